import numpy as np

import halide_nb as hl
from halide_nb.language.snapshot import snapshot
from halide_nb.program.algorithm import Data
from halide_nb.program.reference import EXACT, compare, tolerance_for


def tolerance_of(formula):
    x, f, src = hl.Var("x"), hl.Func(), hl.ImageParam(hl.UInt(8), 1)
    f[x] = formula(src[x])
    return tolerance_for(snapshot([f])[0])


def data(values, dtype):
    return Data(np.array(values, dtype), (0,))


def test_the_first_mismatch_is_worded_with_its_coordinates():
    expected = np.zeros((4, 3), np.uint8)
    actual = expected.copy()
    actual[3, 1] = actual[0, 2] = 9
    message = compare(Data(expected, (-1, 10)), Data(actual, (-1, 10)), name="blur")
    assert message == "blur[2, 11] is 9, but should be 0. Wrong at 2 of 12 points."


def test_a_part_is_compared_with_the_same_part():
    whole = data(range(10), np.int32)
    assert compare(Data(whole.array[4:7], (4,)), whole) is None
    assert "covers [0, 9], but should cover [8, 10]" in compare(Data(whole.array[:3], (8,)), whole)
    assert "should be int16" in compare(data(range(10), np.int16), whole)


def test_integer_arithmetic_is_compared_exactly():
    assert tolerance_of(lambda v: hl.u8(hl.max(hl.f32(v * 3), 2.0))) == EXACT
    assert compare(data([2**62], np.int64), data([2**62 + 1], np.int64))


def test_floats_may_differ_by_rounding_only():
    tolerance = tolerance_of(lambda v: hl.f32(v) * 0.1 + 3.0)
    expected = data([100, 0, np.nan, np.inf], np.float32)
    assert compare(expected, data([100.001, 1e-5, np.nan, np.inf], np.float32), tolerance) is None
    for wrong in [101, 0, np.nan, np.inf], [100, np.nan, np.nan, np.inf], [100, 0, np.nan, 100]:
        assert compare(expected, data(wrong, np.float32), tolerance)


def test_a_float_cast_to_an_integer_may_be_off_by_one():
    tolerance = tolerance_of(lambda v: hl.u8(hl.clamp(hl.f32(v) * 1.1, 0.0, 255.0)))
    assert tolerance.outliers == 0
    assert compare(data([0, 255], np.uint8), data([1, 254], np.uint8), tolerance) is None
    assert compare(data([0, 255], np.uint8), data([2, 255], np.uint8), tolerance)


def test_a_threshold_on_floats_may_tip_at_a_few_points():
    tolerance = tolerance_of(lambda v: hl.select(hl.f32(v) * 0.1 > 3.0, 255, 0))
    expected, actual = (data(np.zeros(100_000), np.int32) for _ in range(2))
    actual.array[:5] = 255
    assert compare(expected, actual, tolerance) is None
    actual.array[:50] = 255
    assert compare(expected, actual, tolerance)


def test_masked_points_may_hold_anything():
    expected = Data(np.ma.masked_array([1, 2], [False, True]), (0,))
    assert compare(expected, data([1, 7], np.int64)) is None
    assert compare(expected, data([0, 2], np.int64))
