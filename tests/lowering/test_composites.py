"""Composite operators through compiled code, against NumPy and official Halide."""

import itertools

import halide
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import halide_nb as hl
from halide_nb.ir.ops import Op
from halide_nb.ir.types import TypeCode, make_type
from halide_nb.program.reference import apply_op

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
SPECIAL = [0, 1, 0.5, 2, 3, 2.5, 1e-45, 1e-39, 1.2e-38, 3.4e38, 2.0**24 + 2, np.inf, np.nan]
SPECIAL = np.array([sign * value for value in SPECIAL for sign in (1.0, -1.0)], np.float32)
COUNT = 1 << 15

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def run(build, *arrays, module=hl):
    """The values that `build` makes of the arrays' elements, from one vectorised loop."""
    x, f = module.Var("x"), module.Func("f")
    buffers = [module.Buffer(array) for array in arrays]
    values = tuple(build(module, *(buffer[x] for buffer in buffers)))
    f[x] = values
    results = f.vectorize(x, 8).realize([len(arrays[0])])
    return [np.array(results[i] if len(values) > 1 else results) for i in range(len(values))]


def call(name, *arrays, module=hl):
    return run(lambda m, *args: [getattr(m, name)(*args)], *arrays, module=module)[0]


def reference(name, dtype, *arrays):
    code = {"i": TypeCode.INT, "u": TypeCode.UINT, "f": TypeCode.FLOAT}[dtype.kind]
    return apply_op(Op[name.upper()], make_type(code, 8 * dtype.itemsize, 1), arrays)


def scalar_type(module, dtype):
    return {"i": module.Int, "u": module.UInt, "f": module.Float}[dtype.kind](8 * dtype.itemsize)


def integer_pairs(dtype):
    """Every pair of 8-bit values. For wider ones, the edges and then values of every size."""
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    edges = range(info.min, info.max + 1)
    if info.bits > 8:
        edges = [info.min, info.min + 1, info.max // 2, info.max - 1, info.max, 0, 1, 2]
    pairs = np.array(list(itertools.product(edges, repeat=2)), dtype).T
    random = rng.integers(info.min, info.max, (2, 4096), dtype)
    random >>= rng.integers(0, info.bits, random.shape, dtype) * rng.integers(0, 2, 4096, dtype)
    return [np.concatenate(parts) for parts in zip(pairs, random, strict=True)]


def integers(low, high, like, dtype):
    return np.random.default_rng(1).integers(low, high, len(like)).astype(dtype)


def uniform(low, high, seed=0):
    return np.random.default_rng(seed).uniform(low, high, COUNT).astype(np.float32)


ANY_FLOAT = np.random.default_rng(0).integers(0, 1 << 32, COUNT, np.uint32).view(np.float32)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_fixed_point_operators_are_exact(dtype):
    a, b = integer_pairs(dtype)
    bits = 8 * dtype.itemsize
    either_way = integers(1 - bits, bits, a, f"i{dtype.itemsize}")
    far = integers(0, 2 * bits, a, f"u{dtype.itemsize}")
    # A left shift must not overflow an int32 or an int64.
    small = a >> np.abs(either_way).astype(dtype) if dtype.kind == "i" and bits >= 32 else a
    operands = {"a": a, "b": b, "small": small, "either_way": either_way, "far": far}
    uses = [
        (name, "a b") for name in ("absd", "halving_add", "halving_sub", "rounding_halving_add")
    ]
    uses += [(f"rounding_shift_{side}", "small either_way") for side in ("left", "right")]
    uses += [(name, "a b far") for name in ("mul_shift_right", "rounding_mul_shift_right")]

    def build(module, *values):
        named = dict(zip(operands, values, strict=True))
        yield from (getattr(module, name)(*map(named.get, keys.split())) for name, keys in uses)
        yield module.rounding_mul_shift_right(named["a"], named["b"], bits - 1)

    *results, fractional = run(build, *operands.values())
    for (name, keys), result in zip(uses, results, strict=True):
        wanted = reference(name, result.dtype, *map(operands.get, keys.split()))
        assert_array_equal(result, wanted, name)
    wanted = reference("rounding_mul_shift_right", dtype, a, b, np.full_like(far, bits - 1))
    assert_array_equal(fractional, wanted)


@pytest.mark.parametrize("source", [*INTEGERS, *map(np.dtype, ("f2", "f4", "f8"))], ids=str)
def test_saturating_casts_give_the_nearest_value(source):
    if source.kind == "f":
        near = [2.0**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, 0)]
        values = np.concatenate([SPECIAL, near, np.negative(near)]).astype(source)
        values = np.concatenate([values, np.nextafter(values, source.type(0))])
    else:
        values = integer_pairs(source)[0]
    results = run(lambda m, a: [m.saturating_cast(scalar_type(m, t), a) for t in INTEGERS], values)
    for dtype, result in zip(INTEGERS, results, strict=True):
        assert_array_equal(result, reference("saturating_cast", dtype, values), str(dtype))


@pytest.mark.parametrize("dtype", [it for it in INTEGERS if it.itemsize < 8], ids=str)
def test_integer_lerp_rounds_as_halide_does(dtype):
    a, b = integer_pairs(dtype)
    weights = [integers(0, 1 << 8 * size, a, f"u{size}") for size in (1, 2, 4)]
    weights.append(np.random.default_rng(2).random(len(a), np.float32))

    def build(module, zero, one, *shares):
        return [module.lerp(zero, one, share) for share in shares]

    ours, official = (run(build, a, b, *weights, module=module) for module in (hl, halide))
    assert_array_equal(ours, [reference("lerp", dtype, a, b, weight) for weight in weights])
    assert_array_equal(ours, official)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_are_classified(dtype):
    values = SPECIAL.astype(dtype)
    results = run(lambda m, a: [m.is_nan(a), m.is_inf(a), m.is_finite(a)], values)
    assert_array_equal(results, [np.isnan(values), np.isinf(values), np.isfinite(values)])


def worst_error(result, exact):
    """In units of the last place. Zeros, infinities and NaNs must be just those."""
    rounded = exact.astype(result.dtype)
    is_special = ~np.isfinite(rounded) | (exact == 0)
    assert_array_equal(result[is_special], rounded[is_special])
    assert_array_equal(np.signbit(result[exact == 0]), np.signbit(exact[exact == 0]))
    return np.max((np.abs(result - exact) / np.spacing(np.abs(rounded)))[~is_special])


@pytest.mark.parametrize(
    ("name", "exact", "usual", "limit"),
    [
        ("exp", np.exp, (-105, 89), 1.5),
        ("log", np.log, (0.25, 4), 1.5),
        ("tanh", np.tanh, (-4, 4), 1.5),
        ("erf", scipy.special.erf, (-4, 4), 1.5),
        ("sin", np.sin, (-100, 100), 0.51),
        ("cos", np.cos, (-100, 100), 0.51),
        ("tan", np.tan, (-100, 100), 0.51),
    ],
)
def test_inline_functions_are_accurate_for_every_kind_of_float(name, exact, usual, limit):
    near_zeros = (np.arange(1, COUNT) * np.pi / 2).astype(np.float32)
    values = np.concatenate([SPECIAL, ANY_FLOAT, uniform(*usual), near_zeros])
    assert worst_error(call(name, values), exact(values.astype(float))) < limit


def test_pow_has_the_special_cases_of_c():
    base, exponent = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    assert worst_error(call("pow", base, exponent), np.power(base, exponent, dtype=float)) < 4


@pytest.mark.parametrize(
    ("name", "exact", "ranges"),
    [
        ("pow", np.power, [(0, 1), (0.3, 2.5)]),
        ("pow", np.power, [(0.1, 100), (-10, 10)]),
        ("fast_exp", np.exp, [(-80, 80)]),
        ("fast_log", np.log, [(0.1, 10)]),
        ("fast_pow", np.power, [(0.1, 10), (-2, 2)]),
        ("fast_inverse", np.reciprocal, [(0.1, 10)]),
        ("fast_inverse_sqrt", lambda x: x**-0.5, [(0.1, 10)]),
    ],
)
def test_approximations_are_no_worse_than_halides(name, exact, ranges):
    arrays = [uniform(*ends, seed) for seed, ends in enumerate(ranges)]
    wanted = exact(*(array.astype(float) for array in arrays))
    ours, official = (worst_error(call(name, *arrays, module=m), wanted) for m in (hl, halide))
    assert ours <= official


def test_fast_sin_and_cos_are_close():
    angles = uniform(-1000, 1000)
    results = run(lambda m, a: [m.fast_sin(a), m.fast_cos(a)], angles)
    assert_allclose(results, [np.sin(angles, dtype=float), np.cos(angles, dtype=float)], 0, 3e-7)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_every_function_works_in_every_float_type(dtype):
    names = ["exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"]
    names += ["asinh", "atanh"]
    x = uniform(0.1, 0.9)[:64].astype(dtype)
    y = x[::-1] + 1

    def build(m, a, b):
        return [*(getattr(m, name)(a) for name in names), m.acosh(b), m.atan2(a, b), m.pow(a, b)]

    a, b = x.astype(float), y.astype(float)
    wanted = [*(getattr(np, name)(a) for name in names), np.acosh(b), np.atan2(a, b), a**b]
    assert_allclose(run(build, x, y), wanted, 4 * np.finfo(dtype).eps)
