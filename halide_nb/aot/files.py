"""Writes files so that a reader sees the old contents or the new, and never a part of either."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from halide_nb.errors import HalideError


def write_atomically(path: Path, contents: str | bytes) -> None:
    """Replace the file, or the one that it links to, keeping its permissions."""
    destination = path.resolve()
    draft = destination.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        try:
            draft.write_bytes(contents.encode() if isinstance(contents, str) else contents)
            if destination.exists():
                shutil.copymode(destination, draft)
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise HalideError(f"{path} cannot be written: {error.strerror}.") from None


def write_all(files: Mapping[Path, str | bytes]) -> None:
    for path, contents in files.items():
        write_atomically(path, contents)
