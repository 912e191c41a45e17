"""Where things came from, and text that remembers it line by line."""

from dataclasses import dataclass
from typing import NamedTuple

from halide_nb.ir.expr import Array


@dataclass(frozen=True, slots=True)
class Source:
    """A line of the user's code. `linecache` has its text, for notebook cells too."""

    file: str
    line: int


@dataclass(frozen=True, slots=True)
class Origin:
    """What a statement is for. `source` is the directive or definition that caused it."""

    func: Array | None = None
    stage: int | None = None
    loop: str | None = None
    source: Source | None = None


StatementId = tuple[int, int]
"""A unit of compilation (0 is the code around the nests) and a statement's number within it."""


@dataclass(frozen=True, slots=True)
class Variable:
    """A name that a line of Stmt defines."""

    name: str
    type: str
    range: str | None  # inclusive, if more is known than its type says


class Line(NamedTuple):
    text: str
    statement: StatementId | None = None
    origin: Origin | None = None
    defines: tuple[Variable, ...] = ()


@dataclass(frozen=True, slots=True)
class Listing:
    """Stmt or assembly. Lines of the two that have the same `statement` are counterparts."""

    lines: tuple[Line, ...]

    def __str__(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)
