"""Narrowing, regrouped sums, tables and shared loads give the values of the scalar loop."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from halide_nb.language.snapshot import snapshot
from halide_nb.program.reference import evaluate
from tests.compiling import compiled, stmt

x, y = hl.Var("x"), hl.Var("y")
HOST = hl.get_host_target()
ELDERS = ("avx512_cannonlake", "avx512", "avx2", "sse41") if HOST.arch == hl.TargetArch.X86 else ()
TARGETS = list(dict.fromkeys([HOST, *(hl.Target(f"host-no_{name}") for name in ELDERS)]))
COUNT = 200


def extreme_data(rng, dtype, count):
    limits = np.iinfo(dtype)
    data = rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
    data[: count // 3] = rng.choice(np.array([limits.min, limits.max], dtype), count // 3)
    return data


def assert_agrees(func, target, extents=(COUNT,)):
    algorithm, _ = snapshot(func)
    inputs = {image.array: image.data for image in algorithm.images}
    (output,) = algorithm.outputs
    expected = evaluate(algorithm, inputs, {}, {output: [(0, n) for n in extents]})[output]
    results = func.realize(list(extents), target)
    for actual, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert_array_equal(np.array(actual).T, wanted.array, err_msg=repr(func))


def widened_arithmetic(draw, sources, wide):
    """Its values stay far from the limits of int32, whose overflow is undefined."""

    def leaf():
        return hl.cast(wide, draw.choice(sources)[x + draw.randrange(5)])

    def small():
        return hl.cast(wide, draw.choice([1, 2, 3, 3, 5, 100, 127, -1, -3, -128]))

    def weighted_sum():
        terms = (leaf() * (leaf() % 99 if draw.random() < 0.1 else small()) for _ in range(9))
        return sum(list(terms)[: draw.randint(1, 9)])

    def byte_products():
        narrow = draw.choice([hl.Int(16), wide])
        a, b = draw.choice(sources[:2]), draw.choice(sources[:2])
        pairs = ((hl.cast(narrow, a[x + k]), hl.cast(narrow, b[x + 4 - k])) for k in range(4))
        return sum(hl.cast(wide, p * q) for p, q in pairs)

    def term(depth):
        if depth == 0:
            return draw.choice([leaf, leaf, weighted_sum, byte_products])()
        a, b, n = term(depth - 1), term(draw.randrange(depth)), draw.randint(1, 9)
        options = (
            *(a + b, a - b, a & b, a | b, a ^ b, hl.min(a, b), hl.max(a, small()), a + small()),
            *(a >> n, a << 1, a / n, a % n, a / b, a % b, a / small(), hl.cast(wide, hl.abs(a))),
            hl.select(a < b, a, leaf()),
            hl.select(a == small(), b, small()),
            hl.cast(wide, hl.cast(draw.choice(sources).type(), a)),
            hl.cast(wide, hl.saturating_cast(draw.choice(sources).type(), a)),
        )
        return draw.choice(options)

    return hl.cast(draw.choice([wide, *(s.type() for s in sources)]), term(draw.randint(0, 3)))


@pytest.mark.parametrize("seed", range(20))
def test_widened_arithmetic_keeps_its_values(seed):
    draw, rng = random.Random(seed), np.random.default_rng(seed)
    dtypes = ["u1", "i1", *draw.choice([[], ["u2", "i2"]])]
    sources = [hl.Buffer(extreme_data(rng, dtype, COUNT + 4)) for dtype in dtypes]
    wides = [hl.Int(16), hl.UInt(16), hl.Int(32), hl.Int(32), hl.UInt(32), hl.Int(64)]
    f = hl.Func("f")
    f[x] = tuple(widened_arithmetic(draw, sources, draw.choice(wides)) for _ in range(4))
    f.vectorize(x, draw.choice([8, 16, 24, 32, 64]))
    assert_agrees(f, TARGETS[seed % len(TARGETS)])


@pytest.mark.parametrize("seed", range(30))
def test_a_small_table_is_looked_up_rightly(seed):
    draw, rng = random.Random(seed), np.random.default_rng(seed)
    count, first = draw.choice([2, 7, 16, 33, 64, 129, 256, 257, 1000]), draw.randint(-9, 9)
    entries = extreme_data(rng, "i4", 2 * count).reshape(2, count)
    table = hl.Buffer(entries.astype(draw.choice(["u1", "i1", "u1", "i2", "i4", "f4"])))
    table.set_min([first, 0])
    keys = hl.Buffer(rng.integers(first - 2, first + count + 2, COUNT, np.int16))
    entry, f = table[hl.clamp(keys[x], first, first + count - 1), y], hl.Func("f")
    f[x, y] = (entry, entry if table.type().is_float() else hl.i8(entry))
    tail = draw.choice([hl.TailStrategy.GuardWithIf, hl.TailStrategy.Auto])
    f.vectorize(x, draw.choice([4, 16, 24, 64, 128]), tail)
    assert_agrees(f, TARGETS[seed % len(TARGETS)], (COUNT, 2))


@pytest.mark.parametrize(
    ("key", "is_shuffled"),
    [
        (lambda data, limit: data, True),
        (lambda data, limit: hl.min(data, limit), False),
        (lambda data, limit: hl.unsafe_promise_clamped(data, 0, 9), False),
    ],
)
def test_no_more_of_a_table_is_read_than_its_buffer_must_hold(key, is_shuffled):
    keys, table = hl.ImageParam(hl.UInt(8), 1), hl.ImageParam(hl.UInt(8), 1)
    limit, f = hl.Param(hl.Int(32)), hl.Func("f")
    f[x] = table[key(hl.i32(keys[x]), limit)]
    f.vectorize(x, 64)
    text = str(compiled(f, [keys, table, limit], "x86-64-linux-avx512_zen4").stmt)
    assert ("permute(" in text) == is_shuffled


@pytest.mark.parametrize("target", TARGETS, ids=str)
@pytest.mark.parametrize("order", ["r inside", "r outside", "r unrolled"])
def test_a_reduction_nested_with_a_vector_becomes_dot_products(order, target):
    rng = np.random.default_rng(0)
    a, b = hl.Buffer(extreme_data(rng, "u1", 24)), hl.Buffer(extreme_data(rng, "i1", 24 * 64))
    r, f = hl.RDom([(0, 4), (0, 6)]), hl.Func("f")
    f[x] = 5
    f[x] += hl.i32(a[4 * r.y + r.x]) * b[r.x + 4 * x + 256 * r.y]
    update = f.update().split(x, x, lane := hl.Var("lane"), 16).vectorize(lane)
    update.reorder(*((lane, r.x) if order == "r outside" else (r.x, lane)), r.y, x)
    update.unroll(r.x) if order == "r unrolled" else update.atomic().vectorize(r.x)
    assert_agrees(f, target, (64,))
    assert "dot(" in str(compiled(f, [], "x86-64-linux-avx512_zen4").stmt)


def test_equal_weights_share_one_product():
    a, f = hl.ImageParam(hl.UInt(16), 1, "a"), hl.Func("f")
    f[x] = a[x] * 11 + a[x + 40] * 7 - a[x + 80] * 11 + a[x + 120] * 11
    assert stmt(f.vectorize(x, 8), [a]).count("x8(uint16(11))") == 1


@pytest.mark.parametrize(("target", "loads"), [("avx512_zen5", 2), ("avx512_skylake", 5)])
def test_a_stencil_loads_only_its_ends_where_shuffles_are_quicker(target, loads):
    a, f = hl.ImageParam(hl.Float(32), 1, "a"), hl.Func("f")
    f[x] = sum(a[x + k] for k in range(5))
    text = str(compiled(f.vectorize(x, 16), [a], f"x86-64-linux-{target}").llvm_ir)
    assert text.count("load <16 x float>") == loads


@pytest.mark.parametrize(("lanes", "columns"), [(8, 8), (16, 4), (4, 11), (12, 7), (16, 16)])
def test_adjacent_columns_are_loaded_as_rows(lanes, columns):
    data = np.arange(40 * 33, dtype=np.int16).reshape(40, 33)
    a, f = hl.ImageParam(hl.Int(16), 2, "a"), hl.Func("f")
    f[x, y] = a[y, x]
    f.vectorize(x, lanes).split(y, y, row := hl.Var("row"), columns).unroll(row)
    f.reorder(row, x)
    f.compile_to_callable([a])(data, output := np.zeros((33, 40), np.int16))
    assert_array_equal(output, data.T)
    assert stmt(f, [a]).count("a.stride.1, ") <= 2 + columns % 2


@pytest.mark.parametrize("count", [0, 5, 16, 77])
@pytest.mark.parametrize("is_parallel", [False, True])
def test_a_vector_is_reduced_once_after_its_loop(count, is_parallel):
    data = extreme_data(np.random.default_rng(0), "i2", 6 * 77).reshape(6, 77)
    a, length = hl.Buffer(data), hl.Param(hl.Int(32), "length", count)
    r, total, least, both = hl.RDom([(0, length), (0, 6)]), *map(hl.Func, "tlb")
    total[()], least[y] = 3, 1e9
    total[()] -= a[r.x, r.y]
    least[r.y] = hl.min(least[r.y], hl.f32(a[r.x, r.y]))
    both[y] = (total[()], least[y])
    for f in (total, least):
        update = f.compute_root().update().atomic().vectorize(r.x, 16)
        if is_parallel:
            update.parallel(r.y)
    totals, minima = both.realize([6])
    assert_array_equal(totals, 3 - data[:, :count].sum())
    assert_array_equal(minima, data[:, :count].astype(np.float32).min(axis=1, initial=1e9))
    assert stmt(both, [length]).count("allocate partial") == 2


def test_lines_are_fetched_ahead_of_stores_at_the_root_only():
    row, f = hl.Func("row"), hl.Func("f")
    row[x, y] = x + y
    f[x, y] = row[x, y] * row[x + 1, y]
    f.vectorize(x, 32)
    row.compute_at(f, y).vectorize(x, 16)
    text = str(compiled(f, [], "x86-64-linux-avx2").stmt)
    assert (text.count("prefetch f["), text.count("prefetch row[")) == (2, 0)


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_widening_reductions_are_summed_by_dot_products(target):
    rng, r = np.random.default_rng(1), hl.RDom([(0, 200)])
    u, i, w = (hl.Buffer(extreme_data(rng, dtype, 204))[r + x] for dtype in ("u1", "i1", "i2"))
    terms = (
        hl.i32(u) * i,
        hl.u32(u) * u,
        hl.u32(u),
        hl.u16(u),
        hl.i16(u) * i,
        hl.u32(hl.i32(w) * w),
    )
    totals, f = [hl.Func() for _ in terms], hl.Func("f")
    for total, term in zip(totals, terms, strict=True):
        total[x] += term
        total.compute_root().update().atomic().vectorize(r.x, 64)
    f[x] = tuple(total[x] for total in totals)
    assert_agrees(f, target, (4,))
    assert str(compiled(f, [], "x86-64-linux-avx2").stmt).count("dot(") == 4


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_the_channels_of_a_pixel_share_one_load(channels):
    a, f = hl.Buffer(extreme_data(np.random.default_rng(2), "u1", 5 * COUNT), name="a"), hl.Func()
    f[x] = hl.max(*[a[channels * x + k] ^ k for k in range(channels + 1)])
    assert_agrees(f.vectorize(x, 16), HOST)
    assert f", 1, {16 * channels})]" in stmt(f)


@pytest.mark.parametrize(
    ("dtype", "widen"), [(np.uint8, hl.u16), (np.uint8, hl.i16), (np.int8, hl.i32)]
)
def test_only_a_sum_that_is_clamped_to_its_type_saturates(dtype, widen):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    a, b = map(hl.Buffer, np.random.default_rng(0).integers(low, high + 1, (2, 512), dtype))
    f = hl.Func()
    f[x] = tuple(
        hl.cast(a.type(), clamped)
        for v in (widen(a[x]) + widen(b[x]), widen(a[x]) - widen(b[x]))
        for clamped in (
            hl.clamp(v, low, high),
            hl.min(v, high),
            hl.max(v, low),
            hl.min(v, high - 1),
        )
    )
    scalar = [np.array(it) for it in f.realize([512])]
    assert_array_equal([*map(np.array, f.vectorize(x, 32).realize([512]))], scalar)


def test_the_elements_of_a_tuple_share_a_math_function():
    src, f = hl.ImageParam(hl.Float(32), 1), hl.Func()
    root = hl.pow(src[x], 1 / 3)
    f[x] = (root + 1, root * 2)
    assert str(compiled(f, [src]).conceptual_stmt).count("pow(") == 1
    src.set(hl.Buffer(np.float32([8, 27])))
    np.testing.assert_allclose([*map(np.array, f.realize([2]))], [[3, 4], [4, 6]], 1e-6)
