"""Faults that the fuzzer found, each as a small program with its right values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from halide_nb.language.snapshot import bound_values, snapshot
from halide_nb.runtime.compiler import compile_pipeline

x, y = hl.Var("x"), hl.Var("y")


def define(args, value):
    func = hl.Func()
    func[args] = value
    return func


def assert_gives(func, expected):
    """Both in the checking mode and without it."""
    expected = np.asarray(expected)
    algorithm, schedule = snapshot(func)
    inputs, params = bound_values(algorithm)
    embedded = [image.data for image in algorithm.images if image.data]
    result = np.array(func.realize(list(expected.shape[::-1])))
    assert_array_equal(result, expected)
    result[...] = 0
    checked = compile_pipeline(
        algorithm, schedule, hl.get_host_target(), [*inputs, *params], checking=True
    )
    checked.function(*inputs.values(), *params.values(), *embedded, result)
    assert_array_equal(result, expected)


def test_an_absolute_value_is_a_bounded_coordinate():
    squares = define(x, x * x + x).compute_root()
    i = abs(np.arange(8) - 3)
    assert_gives(define(x, squares[hl.i32(hl.abs(x - 3))]), i * i + i)


@pytest.mark.parametrize("real", [hl.Float(16), hl.Float(32), hl.Float(64)], ids=str)
def test_a_float_coordinate_whose_bound_does_not_fit_its_integer_type(real):
    data = np.array([-300, -3, 40, 100, 126, 900], np.int32)
    table = define(x, 3 * x).compute_root()
    value = hl.min(hl.cast(real, hl.Buffer(data)[x]), hl.cast(real, 200 + x))
    out = define(x, table[hl.i32(hl.saturating_cast(hl.Int(8), value))])
    assert_gives(out, 3 * data.clip(-128, 127))


def test_a_where_reads_only_within_the_bounds_that_a_later_where_sets():
    src, r, f = hl.Buffer(np.array([4, -1, 6], np.int32)), hl.RDom([(0, 9)]), define(x, 0)
    r.where(src[r.x] > 0)
    r.where(r.x < 3)
    f[x] += r.x + 10
    assert_gives(f, [22])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32])
def test_streamed_loads_of_narrow_values(dtype):
    data = np.arange(5, dtype=dtype)
    assert_gives(define(x, hl.u8(hl.Buffer(data)[x]) + 1).stream_loads(), data + 1)


def test_a_tail_reads_within_a_producer_that_is_computed_inside_its_stage():
    inner = define((x, y), x + 10 * y)
    middle = define((x, y), inner[x, y] * 2).compute_root()
    middle.vectorize(x, 4, hl.TailStrategy.ShiftInwards)
    inner.compute_at(middle, y)
    assert_gives(define((x, y), middle[x, y]), [[0, 2, 4], [20, 22, 24]])


def test_a_bound_fixes_the_extent_of_a_stage_that_a_later_one_reads():
    count = hl.Param(hl.Int(32), "count", 5)
    r, f = hl.RDom([(1, count)]), define(x, x)
    f[r.x] += f[r.x - 1]
    f.compute_root().bound(x, 0, 8).vectorize(x)
    out = define(x, f[x])
    assert_gives(out, [0, 1, 3, 6, 10, 15, 6])
    count.set(12)
    with pytest.raises(hl.HalideError, match="do not cover the required region, from 0 to 12"):
        out.realize([7])


@pytest.mark.parametrize("largest", [None, 1 << 40])
def test_data_that_wraps_as_it_narrows_can_reach_any_coordinate(largest):
    data = np.array([1, 0xFFFFFFFE, 0x80000000, 2], np.uint32)
    wide = hl.i64(hl.Buffer(data)[x])
    table, out = hl.Func("table"), hl.Func("out")
    table[x] = x * 10
    narrowed = hl.i32(hl.i64(x) + 4 + (hl.min(wide, hl.i64(largest)) if largest else wide))
    out[x] = table[hl.clamp(narrowed, 0, 8)]
    table.compute_root()
    assert_array_equal(out.realize([4]), [50, 30, 0, 80])


def test_an_accumulator_forgets_the_loads_that_its_loop_streamed():
    r, source, out = hl.RDom([(0, 5)]), hl.Func("source"), hl.Func("out")
    source[x] = x
    out[x] = 0
    out[x] += source[x + r]
    source.compute_at(out, r)
    out.update().stream_loads([source])
    assert_gives(out, [10, 15, 20])
