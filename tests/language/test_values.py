"""Operators and functions give Halide's values."""

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.language.expr import wrap
from halide_nb.language.random_numbers import hash_of
from tests.language.both import assert_same_values, official


def elementwise(hl, texts, *columns):
    """One Tuple Func with each expression of the columns a, b and c."""
    x, f = hl.Var("x"), hl.Func("f")
    names = dict(zip("abc", (hl.Buffer(column)[x] for column in columns), strict=False))
    f[x] = tuple(eval(text, {"hl": hl, "x": x, **names}) for text in texts)
    return f.realize([len(columns[0])])


def integer_pairs(dtype):
    limits = np.iinfo(dtype)
    values = {limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 3, 100, limits.max - 1, limits.max}
    edges = np.array([value for value in sorted(values) if value >= limits.min], dtype)
    return [grid.ravel().copy() for grid in np.meshgrid(edges, edges)]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint32])
def test_integer_functions(dtype):
    pairwise = """
        absd widening_add widening_sub widening_mul saturating_add saturating_sub halving_add
        halving_sub rounding_halving_add
    """
    texts = [f"hl.{name}(a, b)" for name in pairwise.split()]
    texts += [
        "a / b",
        "a // b",
        "a % b",
        "-a",
        "~a",
        "a ** 3",
        "a << 3",
        "a >> -2",
        "hl.abs(a - b)",
    ]
    texts += ["hl.widening_shift_left(a, 5)", "hl.widening_shift_right(a, 2)"]
    texts += ["hl.rounding_shift_right(a, 2)", "hl.rounding_mul_shift_right(a, b, 7)"]
    texts += ["hl.widen_right_mul(hl.widening_add(a, b), b)", "hl.concat_bits([a, b])"]
    texts += ["hl.extract_bits(hl.UInt(8), a, 3)", "hl.extract_bits(hl.Int(8), a, 0)"]
    texts += ["hl.mux(x - 2, [a, b, a + b])", "hl.cast(hl.Bool(), a)", "hl.u8_sat(a)"]
    texts += ["hl.lerp(a, b, hl.u8(x))", "hl.clamp(a, 2, 50)", "hl.min(a, b, 5)"]
    assert_same_values(elementwise, texts, *integer_pairs(dtype))


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_division_that_rounds_to_zero(dtype):
    a, b = integer_pairs(dtype)
    defined = (b != 0) & ((b != -1) | (a != np.iinfo(dtype).min))
    texts = ["hl.div_round_to_zero(a, b)", "hl.mod_round_to_zero(a, b)"]
    assert_same_values(elementwise, texts, a[defined], b[defined])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_functions(dtype):
    a, b = np.random.default_rng(0).uniform(-3, 3, (2, 50)).astype(dtype)
    unary = "exp sin cos atan sinh tanh asinh floor ceil round trunc fract abs i32 u8_sat"
    texts = [f"hl.{name}(a)" for name in unary.split()]
    texts += [f"hl.{name}(a, b)" for name in ("hypot", "atan2", "absd", "min")]
    texts += ["a // b", "a % b", "a ** -2", "hl.abs(a) ** b", "2 ** a", "hl.lerp(a, b, 0.25)"]
    assert_same_values(elementwise, texts, a, b, tolerance=1e-5)


def test_a_python_float_is_a_float32_even_beside_a_float64():
    with pytest.warns(RuntimeWarning, match=r"hl\.f64\(0\.1\)") as caught:
        rounded = hl.f64(1) * 0.1
    assert caught[0].filename == __file__
    assert hl.evaluate((rounded, hl.f64(0.1))) == (float(np.float32(0.1)), 0.1)


def test_wide_literals():
    assert hl.evaluate(hl.u64(1) + 2**63) == 2**63 + 1
    assert hl.evaluate(hl.u32(2**32 - 1) & 0xF0000000) == 0xF0000000


def test_fma_rounds_once():
    a = hl.Param(hl.Float(32), "a", 1 + 2**-12)
    fused, separate = hl.evaluate((hl.fma(a, a, -1), hl.strict_float(a * a - 1)))
    assert (fused, separate) == (2**-11 + 2**-24, 2**-11)


def test_bits_beyond_a_value_are_zero():
    assert hl.evaluate(hl.extract_bits(hl.UInt(16), hl.i8(-1), 4)) == 0xF


def test_print_and_require(capsys):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = hl.require(x < 3, hl.print_when(x == 1, x * 10, "at", x, 0.5), "x is", x)
    assert np.array(f.realize([3])).tolist() == [0, 10, 20]
    assert capsys.readouterr().out == "10 at 1 0.500000\n"
    with pytest.raises(hl.HalideError, match=r"Requirement failed: \(x < 3\) x is 3"):
        f.realize([4])


def test_target_facts_follow_the_target():
    x, f = hl.Var("x"), hl.Func("f")
    lanes = hl.target_natural_vector_size(hl.Float(32))
    is_strict = hl.target_has_feature(hl.TargetFeature.StrictFloat)
    host = hl.get_host_target()
    f[x] = (
        lanes,
        hl.target_bits(),
        is_strict,
        hl.target_arch_is(host.arch) & hl.target_os_is(host.os),
    )
    f.vectorize(x, lanes)
    for target, strict in ((host, False), (host.with_feature(hl.TargetFeature.StrictFloat), True)):
        values = [buffer[0] for buffer in f.realize([64], target)]
        assert values == [host.natural_vector_size(hl.Float(32)), 64, strict, True]


def noise(name, seed=None):
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func(name)
    f[x, y] = (hl.random_float(seed), hl.random_float(seed))
    return f, x, y


def test_random_numbers_are_uniform_and_independent():
    (a, x, y), (twin, _, _), both = noise("a"), noise("a"), hl.Func("both")
    both[x, y] = (*a[x, y], *twin[x, y], a[x + 1, y][0], a[x, y + 1][0])
    samples = np.array([np.ravel(buffer) for buffer in both.realize([200, 200])])
    assert 0 <= samples.min() < samples.max() < 1
    assert np.abs(samples.mean(axis=1) - 0.5).max() < 0.01
    assert np.abs(np.corrcoef(samples) - np.eye(6)).max() < 0.03


def test_random_numbers_depend_on_the_seed_but_not_on_the_schedule_or_the_past():
    seed = hl.Param(hl.Int(32), "seed", 1)
    first = np.array(noise("a", seed)[0].realize([16, 4])[0])
    f, x, y = noise("a", seed)
    out = hl.Func("out")
    out[x, y] = f[x, y][0]
    assert np.array_equal(out.vectorize(x, 8).parallel(y).realize([16, 4]), first)
    seed.set(2)
    assert not np.any(np.array(out.realize([16, 4])) == first)


def test_the_hash_is_halides():
    def draw(halide):
        x, f = halide.Var("x"), halide.Func("f")
        f[x] = halide.random_uint()
        return np.array(f.realize([8]))

    # Halide's numbers for the call and the definition depend on the tests that ran before.
    x, call, definition, ours = *hl.vars("x call definition"), hl.Func("ours")
    ours[x, call, definition] = wrap(hash_of([call._node, definition._node, x._node]))
    table = np.array(ours.realize([8, 8, 20000]))
    assert (table == official(draw)).all(axis=2).any()


def test_a_reduction_covers_the_rdom_that_it_is_given_even_if_unused():
    assert hl.evaluate(hl.sum(hl.RDom([(1, 4)]), 5)) == 20


def test_numpy_scalars_and_arrays_combine_with_exprs():
    x, r = hl.Var("x"), hl.RDom([(1, 2)])
    f = hl.lambda_func(x, hl.u8(x))
    assert (np.int64(3) * f[x]).type() == hl.UInt(8)
    weighted = (np.array([1.5, 2.5]) * hl.Expr(2)).sum()
    assert hl.evaluate((np.float32(2) * f[3], hl.sum(np.int8(2) * r), weighted)) == (6, 6, 8)
