"""One schedule that has been compiled, checked and timed."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Literal

from halide_nb.explorer.timing import Timing, format_seconds
from halide_nb.ir.origin import StatementId

ListingName = Literal["conceptual_stmt", "stmt", "assembly"]


@dataclass(frozen=True)
class LinkedText:
    """A Listing without its IR, so that it is cheap to send and to keep."""

    lines: list[str]
    statements: list[StatementId | None]

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)


@dataclass(frozen=True)
class Compilation:
    """What the worker makes of a schedule's text."""

    listings: Mapping[ListingName, LinkedText]
    directives: Mapping[StatementId, int]  # the index of the line of the text that caused each
    program: bytes  # the Algorithm and the Schedule, for `transport.loads`
    warnings: tuple[str, ...]
    seconds: float


@dataclass(frozen=True)
class Check:
    """Whether a version's output is what the algorithm defines. It is true if it passed."""

    state: Literal["passed", "failed", "unchecked"]
    detail: str

    def __bool__(self) -> bool:
        return self.state == "passed"


@dataclass(frozen=True, eq=False, repr=False)
class Version:
    """A schedule, the code that it compiled to, and how long that code takes."""

    number: int
    """Its index in the explorer's history."""
    schedule: str
    """Its text. `ex.schedule(version.schedule)` brings it back."""
    timing: Timing
    compilation: Compilation
    checking: Future[Check] = field(default_factory=Future)

    @property
    def seconds(self) -> float:
        """The time of the fastest of several runs."""
        return self.timing.best

    @property
    def conceptual_stmt(self) -> str:
        """The loop nest as the schedule describes it."""
        return str(self.compilation.listings["conceptual_stmt"])

    @property
    def stmt(self) -> str:
        """The loop nest as it was compiled."""
        return str(self.compilation.listings["stmt"])

    @property
    def assembly(self) -> str:
        """The instructions that were timed."""
        return str(self.compilation.listings["assembly"])

    @property
    def device_code(self) -> str:
        """The code for a GPU. It is empty for a schedule that runs on the CPU."""
        return ""

    @property
    def check(self) -> Check:
        """Whether the output is right. The check runs in the background, and this waits for it."""
        return self.checking.result()

    def __repr__(self) -> str:
        check = f"check {self.check.state}" if self.checking.done() else "check pending"
        return f"<Version {self.number}: {format_seconds(self.seconds)}, {check}>"
