"""One schedule that has been compiled, checked and timed."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, cast

from halide_nb.cost.quantities import format_seconds
from halide_nb.explorer.cell import Cell
from halide_nb.explorer.compilation import Compilation, LinkedText
from halide_nb.explorer.timing import Comparison, Timing
from halide_nb.ir.origin import StatementId

if TYPE_CHECKING:
    from halide_nb.cost.hints import Hint
    from halide_nb.cost.model import StatementCost
    from halide_nb.cost.profile import Profile
    from halide_nb.cost.roofline import Roofline
    from halide_nb.cost.traversal import Traversal
    from halide_nb.explorer.bench import Bench


@dataclass(frozen=True)
class Build:
    """What the worker makes of a schedule's text."""

    compilation: Compilation
    program: bytes  # the Algorithm and the Schedule, for `transport.loads`
    warnings: tuple[str, ...]
    seconds: float


@dataclass(frozen=True)
class Forecast:
    """What the cost model says, without the IR that it was worked out on."""

    seconds: float
    conceptual_stmt: "dict[StatementId, StatementCost]"
    stmt: "dict[StatementId, StatementCost]"
    hints: "tuple[Hint, ...]"


@dataclass(frozen=True)
class Check:
    """Whether a version's output is what the algorithm defines. It is true if it passed."""

    state: Literal["passed", "failed", "unchecked"]
    detail: str

    def __bool__(self) -> bool:
        return self.state == "passed"


@dataclass(eq=False, repr=False)
class Version:
    """A schedule, the code that it compiled to, and how long that code takes."""

    number: int
    """Its index in the explorer's history."""
    cell: Cell
    build: Build
    bench: "Bench"
    timing: Timing
    comparison: Comparison | None = None
    """With the version before it."""
    name: str = ""
    """Yours to set. It shows in the history, and stands for this version in `ex.diff`."""
    is_settled: bool = False
    """False while the widget shows a first timing, and the benchmark is yet to finish."""
    checking: Future[Check] = field(default_factory=Future)

    @property
    def schedule(self) -> str:
        """Its text. `ex.schedule(version.schedule)` brings it back."""
        return self.cell.text

    @property
    def seconds(self) -> float:
        """The time of the fastest of several runs."""
        return self.timing.best

    @property
    def conceptual_stmt(self) -> str:
        """The loop nest as the schedule describes it."""
        return str(self.build.compilation.listings["conceptual_stmt"])

    @property
    def stmt(self) -> str:
        """The loop nest as it was compiled."""
        return str(self.build.compilation.listings["stmt"])

    @property
    def assembly(self) -> str:
        """The instructions that were timed."""
        return str(self.build.compilation.listings["assembly"])

    @property
    def llvm_ir(self) -> str:
        """What LLVM was given."""
        return str(self.linked_llvm_ir)

    @property
    def device_code(self) -> str:
        """The code for a GPU. It is empty for a schedule that runs on the CPU."""
        return ""

    @property
    def check(self) -> Check:
        """Whether the output is right. The check runs in the background, and this waits for it."""
        return self.checking.result()

    @property
    def predicted_seconds(self) -> float:
        """The cost model's estimate of `seconds`."""
        return self.forecast.seconds

    @property
    def hints(self) -> "tuple[Hint, ...]":
        """The waste that the cost model sees, largest first. Many have an edit that removes it."""
        return self.forecast.hints

    # The worker is asked for each of these when it is first wanted.

    @cached_property
    def profile(self) -> "Profile":
        """Where the time goes, found by sampling the code that was timed. Print it for a table."""
        return cast("Profile", self.bench.ask("profile", self.cell, self.seconds))

    @cached_property
    def roofline(self) -> "Roofline":
        """How near it comes to this machine's limits of arithmetic and of memory."""
        return cast("Roofline", self.bench.ask("roofline", self.cell, self.seconds))

    @cached_property
    def traversal(self) -> "Traversal":
        """The order in which a small region is computed, stored and reused."""
        return cast("Traversal", self.bench.ask("traversal", self.cell))

    @cached_property
    def forecast(self) -> Forecast:
        """The predicted cost of each statement."""
        return cast("Forecast", self.bench.ask("predict", self.cell))

    @cached_property
    def linked_llvm_ir(self) -> LinkedText:
        return cast("LinkedText", self.bench.ask("llvm_ir", self.cell))

    def __repr__(self) -> str:
        check = f"check {self.check.state}" if self.checking.done() else "check pending"
        name = f" {self.name!r}" if self.name else ""
        return f"<Version {self.number}{name}: {format_seconds(self.seconds)}, {check}>"
