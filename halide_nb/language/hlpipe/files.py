"""The output `hlpipe`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from halide_nb.aot.kinds import OutputFileType
from halide_nb.aot.outputs import suffixed
from halide_nb.aot.program import Program
from halide_nb.errors import HalideError
from halide_nb.language.hlpipe.writing import write


def hlpipe_files(
    programs: Sequence[Program], suffixes: Sequence[str], path: Path
) -> dict[Path, str | bytes]:
    """The programs are one function's. If it has several targets, each gets a file."""
    if len(programs) > len(suffixes):
        raise HalideError(f"hlpipe describes one pipeline, not {len(programs)}.")
    files: dict[Path, str | bytes] = {}
    for suffix, it in zip(suffixes, programs, strict=True):
        own = suffixed(path, f"-{suffix}", OutputFileType.hlpipe.value) if programs[1:] else path
        files[own], _ = write(it.algorithm, it.schedule, it.target, it.defaults)
    return files
