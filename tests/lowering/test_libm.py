"""The formulas that stand in for the C math library on devices, compiled for the CPU."""

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.language.expr import node_of, wrap
from halide_nb.lowering.composites import libm
from tests.lowering.test_composites import worst_error

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COUNT = 4096
NEAREST_TO_A_QUARTER_TURN = 6381956970095103 * 2.0**797


def operands(dtype):
    """Every pair of special values, and then random ones of every size."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    edges = [0, 1, 0.5, 2, 3, 2.5, 1 + info.eps, 1 - info.epsneg, np.log(info.max) + 0.5]
    edges += [
        info.smallest_subnormal,
        info.tiny,
        info.max,
        NEAREST_TO_A_QUARTER_TURN,
        np.inf,
        np.nan,
    ]
    grids = np.meshgrid(*[[sign * edge for edge in edges for sign in (1.0, -1.0)]] * 2)
    near_one = 1 + rng.uniform(-1, 1, COUNT) * 2.0 ** -rng.integers(0, 20, COUNT)
    extremes = [near_one, rng.uniform(-700, 700, COUNT) / np.log(near_one)]
    zeros = np.round(2 ** rng.uniform(0, 50, COUNT)) * (np.pi / 2)
    for grid, extreme in zip(grids, extremes, strict=True):
        any_float = np.frombuffer(rng.bytes(COUNT * info.bits // 8), dtype)
        usual = [rng.uniform(-end, end, COUNT) for end in (1, 4, 90, 750)]
        yield np.concatenate([grid.ravel(), any_float, extreme, zeros, *usual]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
def test_each_function_is_accurate_and_has_the_special_cases_of_c(dtype):
    arrays, x, f = list(operands(dtype)), hl.Var("x"), hl.Func("f")
    args = tuple(node_of(hl.Buffer(array)[x]) for array in arrays)
    names = [name for name, type_ in libm.FUNCTIONS if type_ is args[0].type]
    counts = list(map(libm.operand_count, names))
    f[x] = tuple(wrap(libm.definition(it, args[:n])) for it, n in zip(names, counts, strict=True))
    errors = {}
    for name, count, result in zip(names, counts, f.realize([len(arrays[0])]), strict=True):
        exact = getattr(np, name.removesuffix("f"))(*np.array(arrays[:count], np.longdouble))
        errors[name] = worst_error(np.asarray(result), exact)
    assert {name: it for name, it in errors.items() if it > 3} == {}
