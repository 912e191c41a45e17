import ctypes

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.runtime.library import native
from halide_nb.runtime.native.journal import halide_nb_current_journal


def scaled_reversal(src, factor, out):
    if src.is_bounds_query():
        ((first, extent),) = out.region
        src.region = [(1 - first - extent, extent)]
    elif not out.is_bounds_query():
        out.array[...] = src.array[::-1] * factor


def test_a_python_callable_computes_a_stage():
    x, (ramp, flipped, out) = hl.Var("x"), hl.funcs("ramp flipped out")
    factor = hl.Param(hl.Int(32), "factor", 3)
    ramp[x] = x
    flipped.define_extern(scaled_reversal, [ramp, factor], hl.Int(32), [x])
    out[x] = flipped[x + 1] + 1
    ramp.compute_root()
    flipped.compute_root()
    assert flipped.is_extern()
    assert np.array(out.realize([3])).tolist() == [-2, -5, -8]


def test_an_extern_output_with_a_tuple_and_a_buffer():
    def split(table, low, high):
        if not low.is_bounds_query():
            low.array[...], high.array[...] = table.array % 16, table.array / 16

    f = hl.Func("f")
    table = hl.Buffer(np.array([17, 40], np.uint8))
    f.define_extern(split, [hl.ExternFuncArgument(table)], [hl.UInt(8), hl.Float(32)], 1)
    assert [np.array(part).tolist() for part in f.realize([2])] == [[1, 8], [17 / 16, 2.5]]


def test_an_exception_in_a_python_extern_reaches_the_caller():
    def broken(out):
        raise KeyError("mine")

    f = hl.Func("f")
    f.define_extern(broken, [], hl.Int(32), 1)
    with pytest.raises(KeyError, match="mine"):
        f.realize([2])


def test_a_ctypes_function_gets_halides_buffer_struct():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double, ctypes.POINTER(ctypes.c_void_p))
    def store(value, buffer):
        if host := buffer[2]:
            ctypes.c_double.from_address(host).value = value
        return 0

    f = hl.Func("f")
    f.define_extern(store, [hl.f64(0.1)], type=hl.Float(64), dimensionality=0)
    assert f.realize()[()] == 0.1


def test_a_symbol_that_is_not_in_the_process_is_an_error():
    f = hl.Func("f")
    f.define_extern("halide_nb_test_absent", [hl.user_context_value()], hl.Int(32), 1)
    assert f.extern_function_name() == "halide_nb_test_absent"
    with pytest.raises(hl.HalideError, match="halide_nb_test_absent"):
        f.realize([2])


def test_an_extern_gets_the_user_context_of_its_call():
    seen = []

    def note(context, out):
        seen.append((context, native(halide_nb_current_journal)()))

    f, g, x, y = hl.Func("f"), hl.Func("g"), hl.Var("x"), hl.Var("y")
    f.define_extern(note, [hl.user_context_value()], hl.Int(32), 2)
    g[x, y] = f[x, y]
    f.compute_at(g.parallel(y), y)
    g.realize([2, 8])
    assert len(seen) >= 8
    assert all(context == call != 0 for context, call in seen)


def test_callables_of_one_name_stay_apart():
    def constant(value):
        f = hl.Func("f")
        f.define_extern(
            lambda out: None if out.is_bounds_query() else out.array.fill(value), [], hl.Int(32), 0
        )
        return f.compute_root()

    assert hl.evaluate((constant(1)[()], constant(2)[()])) == (1, 2)
    assert hl.evaluate((constant(3)[()], constant(4)[()])) == (3, 4)


def through_an_extern():
    """out reads `plus`, which adds one to `ramp` and notes each region that it computes."""
    (x, y), (ramp, plus, out), regions = hl.vars("x y"), hl.funcs("ramp plus out"), []

    def add_one(src, result):
        if src.is_bounds_query():
            src.region = result.region
        elif not result.is_bounds_query():
            regions.append(list(result.region))
            result.array[...] = src.array + 1

    ramp[x, y] = x + y * 10
    plus.define_extern(add_one, [ramp], hl.Int(32), [x, y])
    out[x, y] = plus[x, y] + plus[x, y + 1]
    rows, columns = np.mgrid[:5, :7]
    return ramp, plus, out, regions, (columns + rows * 10) * 2 + 12


def test_an_extern_stage_is_called_for_each_of_its_own_tiles():
    ramp, plus, out, regions, expected = through_an_extern()
    x, y, xi, yi = hl.vars("x y xi yi")
    plus.compute_root().tile(x, y, xi, yi, 4, 4)
    ramp.in_(plus).compute_at(plus, x)
    assert np.array_equal(out.realize([7, 5]), expected)
    assert regions == [[xs, ys] for ys in ((0, 4), (4, 2)) for xs in ((0, 4), (4, 3))]


@pytest.mark.parametrize("is_input", [False, True])
def test_what_an_extern_stage_is_given_is_never_folded(is_input):
    ramp, plus, out, _, expected = through_an_extern()
    y = hl.Var("y")
    plus.compute_at(out, y)
    (ramp if is_input else plus).store_root().compute_at(out, y).fold_storage(y, 2)
    with pytest.warns(hl.ScheduleWarning, match="unfolded"):
        assert np.array_equal(out.realize([7, 5]), expected)
