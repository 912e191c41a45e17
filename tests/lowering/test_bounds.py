"""Bounds use all that Halide's do, and no coordinate gets outside them."""

import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb
from halide_nb.language.snapshot import bound_values, identity_of, snapshot
from halide_nb.program.reference import evaluate
from tests.compiling import run
from tests.language.both import assert_same_values

TABLE = np.arange(100, 164, dtype=np.int32)
SETTINGS = np.array([3, 5], np.int32)
LARGEST = 2**31 - 1


def image(hl, array, name):
    param = hl.ImageParam(hl.Int(32), array.ndim, name)
    param.set(hl.Buffer(array))
    return param


def unrolled_where_the_extent_is_known(hl):
    x, c, (f, g) = hl.Var("x"), hl.Var("c"), hl.funcs("f g")
    f[x, c] = x * 3 + c
    g[x, c] = f[x, c] + f[x + 1, c]
    is_rgb = g.output_buffer().dim(1).extent() == 3
    f.compute_root().specialize(is_rgb).unroll(c)
    g.specialize(is_rgb).reorder(c, x).unroll(c)
    return g.realize([9, 3]), g.realize([9, 4])


def vectorized_only_where_wide_enough(hl):
    x, f, out = hl.Var("x"), hl.Func("f"), np.zeros(3, np.int32)
    f[x] = image(hl, TABLE[:3], "table")[x]
    f.specialize(f.output_buffer().width() >= 8).vectorize(x, 8, hl.TailStrategy.ShiftInwards)
    f.realize(hl.Buffer(out))
    return out


def a_branch_not_taken_needs_no_input(hl):
    x, (f, g), is_far = hl.Var("x"), hl.funcs("f g"), hl.Param(hl.Bool(), "is_far", False)
    f[x] = image(hl, TABLE, "table")[x] * 2
    g[x] = hl.select(is_far, f[x + 1000], f[x])
    f.compute_root()
    g.specialize(is_far)
    return g.realize([10])


def unrolled_over_the_range_of_a_param(hl):
    x, (f, g), taps = hl.Var("x"), hl.funcs("f g"), hl.Param(hl.Int(32), "taps", 3)
    taps.set_range(1, 4)
    r = hl.RDom([(0, taps)])
    f[x] = x * x
    g[x] += f[x + r]
    f.compute_at(g, x).store_in(hl.MemoryType.Register).unroll(x)
    g.update().unroll(r)
    return g.realize([9])


def bounds_that_read_an_input(hl):
    x, f = hl.Var("x"), hl.Func("f")
    table, settings = image(hl, TABLE, "table"), image(hl, SETTINGS, "settings")
    r = hl.RDom([(0, hl.Buffer(SETTINGS)[hl.Expr(1)])])
    f[x] = table[x + settings[1]] + table[hl.clamp(x, settings[0], settings[1])] + hl.sum(r * x)
    return f.realize([14])


def a_condition_that_reads_an_input(hl):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    f.specialize(image(hl, SETTINGS, "settings")[0] > 2).vectorize(x, 4)
    f.specialize_fail("The setting is too small.")
    return f.realize([14])


def a_clamp_that_changes_no_value(hl):
    x, f = hl.Var("x"), hl.Func("f")
    start = x / 32 * 32
    f[x] = image(hl, TABLE, "table")[hl.clamp(2 * start + 31 - x, start, start + 31)]
    return f.realize([64])


def shifts_and_other_functions(hl):
    x, f, table, r = hl.Var("x"), hl.Func("f"), image(hl, TABLE, "table"), hl.RDom([(0, 5)])
    f[x] = (
        hl.sum(table[x + (1 << r)] + table[x >> r]),
        table[hl.i32(hl.absd(x, 5))],
        table[hl.i32(hl.exp(x * 0.05))] + table[hl.i32(hl.log(x + 1.0))],
    )
    return f.realize([40])


def tight_rings_along_a_sliding_chain(hl):
    x, y, chain = hl.Var("x"), hl.Var("y"), hl.funcs("a b c d")
    chain[0][x, y] = x * y * y
    for producer, consumer in itertools.pairwise(chain):
        consumer[x, y] = producer[x, y - 1] + producer[x, y + 1]
        producer.store_root().compute_at(chain[-1], y).fold_storage(y, 3)
    return chain[-1].realize([9, 19])


def a_producer_inside_a_ragged_rfactor(hl):
    x, (f, total), table = hl.Var("x"), hl.funcs("f total"), image(hl, TABLE, "table")
    r, outer, inner = hl.RDom(table), hl.RVar("outer"), hl.RVar("inner")
    f[x] = table[x] * 2
    total[()] = 0
    total[()] += f[r.x]
    partial = total.update().split(r.x, outer, inner, 7).rfactor(outer, x).compute_root()
    f.compute_at(partial, inner)
    return total.realize([])


@pytest.mark.parametrize(
    "program",
    [
        tight_rings_along_a_sliding_chain,
        a_producer_inside_a_ragged_rfactor,
        unrolled_where_the_extent_is_known,
        vectorized_only_where_wide_enough,
        a_branch_not_taken_needs_no_input,
        unrolled_over_the_range_of_a_param,
        bounds_that_read_an_input,
        a_condition_that_reads_an_input,
        a_clamp_that_changes_no_value,
        shifts_and_other_functions,
    ],
)
def test_program(program):
    assert_same_values(program)


hl = halide_nb
x = hl.Var("x")


def test_an_element_that_bounds_depend_on_is_read_on_every_call_and_must_exist():
    settings, table = image(hl, SETTINGS, "settings"), image(hl, TABLE, "table")
    taps, f = hl.RDom([(settings[0], settings[1])]), hl.Func("f")
    f[x] = hl.sum(table[x + taps])
    assert run(f, 1) == TABLE[3:8].sum()
    settings.set(np.array([1, 2], np.int32))
    assert run(f, 1) == TABLE[1:3].sum()
    algorithm, _ = snapshot(f)
    (reference,) = evaluate(algorithm, *bound_values(algorithm), {identity_of(f): [(0, 1)]})[
        identity_of(f)
    ]
    assert reference.array == TABLE[1:3].sum()
    settings.set(SETTINGS[:1])
    with pytest.raises(hl.HalideError, match=r"settings does not hold settings\[1\]"):
        run(f, 1)


@pytest.mark.parametrize("is_specialized", [False, True])
def test_a_func_that_a_param_deselects_is_skipped_with_its_producers(is_specialized):
    (a, b, c, out), flag = hl.funcs("a b c out"), hl.Param(hl.Bool(), "flag")
    a[x] = x * x
    b[x] = a[x] + a[x + 1]
    c[x] = -x
    out[x] = hl.select(flag, b[x], c[x])
    for func in (a, b, c):
        func.compute_root().trace_stores()
    if is_specialized:
        out.specialize(flag)
    for value, computed, result in ((True, {"a", "b"}, [1, 5]), (False, {"c"}, [0, -1])):
        events = []
        flag.set(value)
        out.set_custom_trace(events.append)
        assert_array_equal(run(out, 2), result)
        assert {e.func for e in events if e.event is hl.TraceEventCode.Store} == computed


def test_a_condition_cannot_read_a_func():
    f, g = hl.lambda_func(x, x), hl.lambda_func(x, x)
    with pytest.raises(hl.HalideError, match="which is a Func"):
        f.specialize(g[0] > 0)


@pytest.mark.parametrize(
    "coordinate",
    [
        lambda p: x * p * p * 4,
        lambda p: hl.min(x * x * p, 50),
        lambda p: hl.min(x * 100_000_000, 50),
        lambda p: x << (p >> 26),
        lambda p: (x + p) / 3,
    ],
)
def test_a_coordinate_that_overflows_is_an_error(coordinate):
    table = hl.lambda_func(x, x).compute_root()
    f = hl.lambda_func(x, table[coordinate(hl.Param(hl.Int(32), "p", LARGEST - 9))])
    with pytest.raises(hl.HalideError, match="may overflow an int32"):
        run(f.vectorize(x, 8), 64)


def test_a_coordinate_that_overflows_only_far_from_the_origin():
    f = hl.lambda_func(x, hl.lambda_func(x, x).compute_root()[x * 2 / 3]).vectorize(x, 8)
    out = hl.Buffer(hl.Int(32), [64])
    out.set_min([2**30 - 64])
    f.realize(out)
    assert_array_equal(out, np.arange(2**30 - 64, 2**30) * 2 // 3)
    out.set_min([2**30 - 20])
    with pytest.raises(hl.HalideError, match="may overflow an int32"):
        f.realize(out)


def test_a_hash_may_overflow():
    f = hl.lambda_func(x, image(hl, TABLE, "table")[(x * x * 1103515245 + 12345) % 64])
    expected = TABLE[(np.arange(64) ** 2 * 1103515245 + 12345) % 64]
    assert_array_equal(run(f.vectorize(x, 8), 64), expected)


def test_values_that_overflow_move_no_access_out_of_bounds():
    table, data = image(hl, TABLE, "table"), image(hl, np.full(16, LARGEST, np.int32), "data")
    f = hl.lambda_func(x, table[hl.min(hl.max(data[x], 0) + 5, 50)])
    assert set(run(f.vectorize(x, 8), 16)) <= set(TABLE)
    wide = hl.i32(hl.u16(data[x]))
    with pytest.raises(hl.HalideError, match="has no bounds"):
        run(hl.lambda_func(x, table[hl.min(wide * wide, 50)]), 16)


def test_the_root_of_a_negative_coordinate_stays_in_bounds():
    f = hl.lambda_func(x, image(hl, TABLE, "table")[hl.i32(hl.sqrt(x - 3.0))])
    assert_array_equal(run(f, 30)[3:], TABLE[np.sqrt(np.arange(27)).astype(int)])


def test_zero_over_zero_stays_within_limits_that_are_params():
    zero, nine = hl.Param(hl.Float(32), "zero", 0), hl.Param(hl.Float(32), "nine", 9)
    at = hl.i32(hl.max(zero, hl.min(nine, (x - 3) / (x - 3.0))))
    assert set(run(hl.lambda_func(x, image(hl, TABLE, "table")[at]), 8)) == {TABLE[1], TABLE[9]}


def test_a_parallel_loop_may_start_below_the_least_int32():
    g, out = hl.lambda_func(x, x).compute_root().parallel(x), hl.Buffer(hl.Int(32), [10])
    out.set_min([-LARGEST - 1])
    hl.lambda_func(x, g[x - 3] - g[x]).realize(out)
    assert_array_equal(out, [-3] * 10)


def test_storage_asked_for_on_the_stack_does_not_overflow_a_small_one():
    parts = [hl.lambda_func(x, x + n).compute_root() for n in range(40)]
    total = hl.lambda_func(x, sum(part.store_in(hl.MemoryType.Stack)[x] for part in parts))
    total.compile_jit()
    results, usual = [], threading.stack_size(512 << 10)
    thread = threading.Thread(target=lambda: results.append(run(total, 2)))
    thread.start()
    thread.join()
    threading.stack_size(usual)
    assert_array_equal(results, [[780, 820]])


def test_statements_nested_too_deeply_are_refused():
    f, p = hl.lambda_func(x, x), hl.Param(hl.Int(32), "p")
    for value in range(1000):
        f.specialize(p == value)
    with pytest.raises(hl.HalideError, match="nested too deeply"):
        run(f, 1)


@pytest.mark.parametrize("name", ["", "llvm.trap", "a\0b", "nest"])
def test_an_odd_extern_name_is_an_error(name):
    f = hl.Func("f")
    with pytest.raises(hl.HalideError, match="The extern stage f names"):
        f.define_extern(name, [], hl.Int(32), 1)


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("layout", ["embedded", "fixed stride", "any stride", "computed"])
@pytest.mark.parametrize("row", ["shifted", "chosen by data", "clamped"])
def test_far_coordinates_reach_their_rows_though_their_products_with_strides_overflow(
    row, layout, lanes
):
    hl, far = halide_nb, 3 << 26
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    rows = np.arange(4 * 32, dtype=np.int32).reshape(4, 32)
    source = buffer = hl.Buffer(rows)
    buffer.set_min([0, far])
    if layout == "computed":
        source = hl.Func("source")
        source[x, y] = (y - far) * 32 + x
        source.compute_root().bound(x, 0, 32)
    elif layout != "embedded":
        source = hl.ImageParam(hl.Int(32), 2)
        source.set(buffer)
        if layout == "fixed stride":
            source.dim(1).set_stride(32)
    keys, first = hl.Buffer(np.arange(32, dtype=np.uint8)), hl.Param(hl.Int(32), "first", far)
    chosen = {
        "shifted": x % 4 + far,
        "chosen by data": hl.i32(keys[x] % 4) + far,
        "clamped": hl.clamp(hl.i32(keys[x] % 4) + first, first, first + 3),
    }
    f[x] = source[x, chosen[row]]
    assert_array_equal(run(f.vectorize(x, lanes), 32), rows[np.arange(32) % 4, np.arange(32)])


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("far", [LARGEST - 300, 300 - LARGEST])
def test_far_coordinates_reach_their_elements_though_their_sum_overflows(far, lanes):
    hl, keys = halide_nb, np.arange(32, dtype=np.uint8)
    x, f = hl.Var("x"), hl.Func("f")
    values = np.arange(32 * 32, dtype=np.int32).reshape(32, 32)
    embedded, passed, row = hl.Buffer(values), hl.ImageParam(hl.Int(32), 2), far // 10**7
    embedded.set_min([far, row])
    passed.set(embedded)
    key = hl.i32(hl.Buffer(keys)[x])
    clamped = hl.BoundaryConditions.repeat_edge(passed)[key + far, key + row]
    f[x] = embedded[x + far, x + row] + clamped
    assert_array_equal(run(f.vectorize(x, lanes), 32), 2 * values.diagonal())
