"""Has an autoscheduler schedule a case, mostly for sizes other than those that it then runs at."""

from dataclasses import replace

from tests.fuzz.case import Autoscheduling

# By dimension. They are far beyond the real extents, and few are multiples of a vector.
_ESTIMATES = [[20, 64, 100, 250, 1000, 1536], [3, 16, 50, 200, 600], [2, 3, 16]]
_AS_ESTIMATED = 0.2


def draw_autoscheduling(name, parameters, target, rng, case):
    extents = None if rng.random() < _AS_ESTIMATED else tuple(map(rng.choice, _ESTIMATES))
    parameters = {"parallelism": rng.choice([1, 2, 4, 16]), **parameters}
    chosen = Autoscheduling(name, tuple(parameters.items()), target or "host", extents)
    return replace(case, autoscheduling=chosen)
