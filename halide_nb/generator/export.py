"""Exports a scheduled pipeline as a Generator file."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from halide_nb.aot.files import write_atomically
from halide_nb.errors import HalideError
from halide_nb.generator.base import RESERVED_NAMES
from halide_nb.generator.source import python_file
from halide_nb.generator.source.generators import generator_source
from halide_nb.ir.expr import Array, Param
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.schedule import Schedule


def export(
    algorithm: Algorithm,
    schedule: Schedule,
    path: str | os.PathLike[str],
    *,
    arguments: Sequence[Array | Param] = (),
) -> Path:
    """Write a Python Generator that is named after the file, and return the file's path.

    It runs on Halide 21 too, once its import line is changed. Its inputs start with `arguments`,
    and its estimates are the algorithm's. If the export fails, an existing file is left as it was.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() != ".py":
        raise HalideError(f"Cannot export to {path.name}: the name must end in .py, for Python.")
    try:
        text = generator_text(algorithm, schedule, _generator_name(path), arguments)
    except HalideError as error:
        raise HalideError(f"Cannot export to {path.name}: {error}") from None
    write_atomically(path, text)
    return path


def generator_text(
    algorithm: Algorithm, schedule: Schedule, name: str, arguments: Sequence[Array | Param] = ()
) -> str:
    """The text of a Python Generator file. `name` is a C identifier."""
    reserved = python_file.RESERVED | RESERVED_NAMES
    source = generator_source(algorithm, schedule, name, arguments, reserved)
    return python_file.format_generator(source)


def _generator_name(path: Path) -> str:
    name = "_".join(re.findall("[A-Za-z0-9]+", path.stem))
    return name if name.isidentifier() else f"pipeline_{name}".rstrip("_")
