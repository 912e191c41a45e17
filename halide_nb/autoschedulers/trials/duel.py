"""Times two schedules by turns, for no longer than it takes to tell them apart."""

from collections.abc import Callable
from statistics import median

# After each round, the ratio from which the challenger has lost. At the last, it is over anyway.
_LOSSES = (1.25, 1.08, 1.03, 1.01, 1.0, 1.0, 0.995, 0.995, 0.99, 0.99, 0.99, 0.0)
_CLEAR_WIN, _ROUNDS_TO_WIN = 0.95, 4
_LONGEST, _FEWEST_ROUNDS = 0.12, 3  # long runs, in seconds, even out their own noise


def duel(
    old: Callable[[], float], new: Callable[[], float], first: float, least_rounds: int
) -> tuple[float, float]:
    """The challenger's best time and its ratio to the other's. `first` is a time that it just took.

    The machine's speed drifts, so only neighbouring times are compared, and no lucky one decides.
    """
    times, ratios = [first], list[float]()
    while True:
        ratios.append(times[-1] / old())
        loss = _LOSSES[min(len(ratios), len(_LOSSES)) - 1]
        has_won = len(ratios) >= _ROUNDS_TO_WIN and max(ratios) < _CLEAR_WIN
        is_costly = len(ratios) >= _FEWEST_ROUNDS and sum(times) > _LONGEST
        if is_costly or (len(ratios) >= least_rounds and (has_won or median(ratios) > loss)):
            return min(times), median(ratios)
        times.append(new())
