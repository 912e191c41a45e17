"""Has an autoscheduler schedule a case, mostly for sizes other than those that it then runs at."""

from dataclasses import fields, replace

from halide_nb.language.plugins.finding import find
from tests.fuzz.case import Autoscheduling

# By dimension. They are far beyond the real extents, and few are multiples of a vector.
_ESTIMATES = [[20, 64, 100, 250, 1000, 1536], [3, 16, 50, 200, 600], [2, 3, 16]]
_AS_ESTIMATED = 0.2
_QUICK = {"seconds": 2, "beam_size": 2, "any_size": True}


def quick_parameters(name):
    """For a short search whose schedule serves every size."""
    known = {field.name for field in fields(find(name).parameters)}
    return {key: value for key, value in _QUICK.items() if key in known}


def draw_autoscheduling(name, parameters, target, rng, case):
    extents = None if rng.random() < _AS_ESTIMATED else tuple(map(rng.choice, _ESTIMATES))
    parameters = {"parallelism": rng.choice([1, 2, 4, 16]), **quick_parameters(name), **parameters}
    chosen = Autoscheduling(name, tuple(parameters.items()), target or "host", extents)
    return replace(case, autoscheduling=chosen)
