"""Reads a schedule that is written in C++. It walks the syntax tree, and runs none of the text.

parsing      tells C++ from Python, and finds syntax errors, with tree-sitter
statements   declarations, blocks, `if` and `for`
expressions  operators, names and calls
members      what each kind of value offers after a dot
parts        the pipeline's Funcs, by the names and numbers that Halide gives them
"""

from collections.abc import Mapping
from dataclasses import replace

from halide_nb.language.source.cpp_reading.parsing import is_cpp, parse
from halide_nb.language.source.cpp_reading.parts import Parts
from halide_nb.language.source.cpp_reading.statements import StatementReader
from halide_nb.language.source.reading import quotable, read_schedule
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.schedule import Schedule
from halide_nb.target import Target

__all__ = ["is_cpp", "read_cpp_schedule"]


def read_cpp_schedule(
    text: str,
    algorithm: Algorithm,
    target: Target,
    *,
    first_line: int = 1,
    func_numbers: Mapping[str, int] | None = None,
    promises: str = "",
) -> Schedule:
    """The schedule as written, each directive with its line. Any failure is a ScheduleError.

    `func_numbers` has Halide's number for each name, if the algorithm came from Halide. An
    autoscheduler's text, which is applied to a `pipeline`, comes after the pipeline's `promises`:
    the Python text of its bounds and constraints.
    """
    promised, _ = read_schedule(promises, algorithm, target, as_written=True)
    parts = Parts(algorithm, func_numbers or {})
    StatementReader(parts, target).read(parse(quotable(text, first_line)))
    own = parts.handles.schedule(target, as_written=True).directives
    inherited = (replace(it, source=None) for it in promised.directives if it not in own)
    return Schedule((*inherited, *own) if parts.is_applied_to else own)
