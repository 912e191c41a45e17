"""Times a schedule at every combination of the values of one or two factors."""

import itertools
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from halide_nb.cost.quantities import format_seconds
from halide_nb.errors import HalideError
from halide_nb.explorer.bench import Bench
from halide_nb.explorer.cell import Cell

_MOST_POINTS = 400


@dataclass(frozen=True)
class Trial:
    """One combination. It has either a time or an error."""

    values: tuple[int, ...]
    schedule: str
    seconds: float | None = None
    error: str = ""


@dataclass(repr=False)
class Sweep:
    """The trials so far. They are not versions: `ex.schedule(sweep.best.schedule)` makes one."""

    factors: Mapping[str, Sequence[int]]
    trials: list[Trial] = field(default_factory=list)
    is_running: bool = True

    def __post_init__(self) -> None:
        if len(self.factors) not in (1, 2) or not 0 < self.total <= _MOST_POINTS:
            raise HalideError(
                f"A sweep takes one or two factors, with 1 to {_MOST_POINTS} combinations, "
                "as in rows=[8, 16, 32]."
            )

    @property
    def total(self) -> int:
        """How many trials there are when it is complete."""
        return math.prod(map(len, self.factors.values()))

    @property
    def best(self) -> Trial:
        """The fastest trial."""
        best = min(self.trials, key=lambda trial: trial.seconds or math.inf)
        if best.error:
            raise HalideError(f"Every trial failed. The first: {best.error}")
        return best

    def run(
        self,
        bench: Bench,
        text_for: Callable[[tuple[int, ...]], str],
        on_progress: Callable[[], None],
        cancel: threading.Event | None = None,
    ) -> None:
        """Time each combination in turn. `ex.sweep` and the widget call this."""
        try:
            for values in itertools.product(*self.factors.values()):
                on_progress()
                self.trials.append(_trial(bench, values, Cell(text_for(values)), cancel))
        finally:
            self.is_running = False
            on_progress()

    def describe(self, trial: Trial) -> str:
        """A trial's values and its outcome."""
        pairs = zip(self.factors, trial.values, strict=True)
        outcome = format_seconds(trial.seconds) if trial.seconds else trial.error.splitlines()[0]
        return f"{', '.join(f'{name} = {value}' for name, value in pairs)}: {outcome}"

    def __repr__(self) -> str:
        return "\n".join(map(self.describe, self.trials))


def _trial(
    bench: Bench, values: tuple[int, ...], cell: Cell, cancel: threading.Event | None
) -> Trial:
    try:
        with bench.session(cancel) as session:
            session.call("run", cell)
            return Trial(values, cell.text, session.call("time", cell).best)
    except HalideError as error:
        return Trial(values, cell.text, error=str(error))
