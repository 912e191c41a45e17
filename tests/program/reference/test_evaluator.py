"""Whole algorithms against plain Python and NumPy. The fuzzer checks many more against Halide."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from halide_nb.language.snapshot import bound_values, snapshot
from halide_nb.program.reference import evaluate

x, y = hl.Var("x"), hl.Var("y")
rng = np.random.default_rng(0)


def run(func, *region, window=None, **options):
    """The Func's values, in NumPy's usual order of axes."""
    algorithm, _ = snapshot([func])
    (output,) = algorithm.outputs
    windows = window and {output: window}
    inputs, params = bound_values(algorithm)
    results = evaluate(algorithm, inputs, params, {output: region}, windows=windows, **options)
    arrays = [data.array.T for data in results[output]]
    return arrays if len(arrays) > 1 else arrays[0]


def define(args, value):
    func = hl.Func()
    func[args] = value
    return func


def test_a_stencil_over_more_than_one_tile_and_a_negative_origin():
    image = rng.integers(0, 1000, (400, 500), dtype=np.int32)
    edged = hl.BoundaryConditions.repeat_edge(hl.Buffer(image))
    f = define((x, y), edged[x - 1, y] - 2 * edged[x, y + 1])
    padded = np.pad(image, 4, mode="edge")
    assert_array_equal(run(f, (-3, 506), (-3, 406)), padded[1:-1, :-2] - 2 * padded[2:, 1:-1])


def test_transposed_reversed_and_diagonal_reads():
    image = rng.integers(0, 1000, (9, 9), dtype=np.int32)
    src = hl.Buffer(image)
    f = define((x, y), (src[y, 8 - x], src[x, x], src[x / 2, (x + y) % 9]))
    j, i = np.indices((9, 9))
    assert_array_equal(
        run(f, (0, 9), (0, 9)), [image[8 - i, j], image[i, i], image[(i + j) % 9, i // 2]]
    )


def test_a_func_read_at_unbounded_coordinates_is_evaluated_only_there():
    far = np.array([-(2**31), 7, 2**31 - 1], np.int32)
    half = define(x, x / 2)
    assert_array_equal(run(define(x, half[hl.Buffer(far)[x]]), (0, 3)), far // 2)


def test_a_reduction_read_at_unbounded_coordinates():
    r = hl.RDom([(0, 4)])
    total = define(x, hl.sum(x * r.x))
    where = np.array([-5, 70, 3], np.int32)
    assert_array_equal(run(define(x, total[hl.Buffer(where)[x]]), (0, 3)), 6 * where)


def test_a_read_outside_an_input_is_an_error_only_if_an_output_needs_it():
    src = hl.ImageParam(hl.Int(32), 1, "src")
    src.set(hl.Buffer(np.array([5], np.int32)))
    difference = define((x, y), src[x - y])
    assert_array_equal(run(define(x, difference[x, x]), (0, 4)), [5] * 4)
    with pytest.raises(hl.HalideError, match=r"src is read outside its bounds, which are \[0, 0\]"):
        run(difference, (0, 2), (0, 1))


def test_require_fails_with_its_message():
    f = define(x, hl.require(x < 3, x * 2, "x is", x))
    assert_array_equal(run(f, (0, 3)), [0, 2, 4])
    with pytest.raises(hl.HalideError, match="x is 3"):
        run(f, (0, 9))


def test_float_sums_keep_their_order():
    terms = rng.standard_normal(5000).astype(np.float32) * 1000
    r, f = hl.RDom([(0, len(terms))]), define((), 0.0)
    f[()] += hl.Buffer(terms)[r.x]
    assert run(f) == np.cumsum(terms)[-1]


def test_a_histogram_with_a_predicate_and_its_running_sum():
    image = rng.integers(0, 256, (600, 700), dtype=np.uint8)
    src, r, s = hl.Buffer(image), hl.RDom([(0, 700), (0, 600)]), hl.RDom([(1, 255)])
    r.where(r.x > r.y)
    counts = define(x, 0)
    counts[hl.i32(src[r.x, r.y])] += 1
    counts[s.x] += counts[s.x - 1]
    expected = np.bincount(image[np.triu_indices(600, 1, 700)]).cumsum()
    assert_array_equal(run(counts, (200, 56)), expected[200:])


def test_the_last_of_many_stores_to_one_point_wins():
    r, f = hl.RDom([(0, 5), (0, 4)]), define(x, -1)
    f[(r.x + r.y) % 3] = r.x + 10 * r.y
    assert_array_equal(run(f, (0, 4)), [33, 34, 32, -1])


def test_a_search_over_a_whole_image_finds_the_first_maximum():
    image = rng.integers(0, 200, (1000, 1000), dtype=np.uint8)
    image[700, 123] = image[900, 5] = 255
    r = hl.RDom([(0, 1000), (0, 1000)])
    assert run(define((), hl.argmax(hl.Buffer(image)[r.x, r.y]))) == [123, 700, 255]


def test_a_recurrence_in_two_directions():
    r, f = hl.RDom([(1, 5), (1, 5)]), define((x, y), 1)
    f[r.x, r.y] = f[r.x - 1, r.y] + f[r.x, r.y - 1]
    assert_array_equal(run(f, (0, 6), (5, 1)), [[1, 6, 21, 56, 126, 252]])


def test_a_recurrence_sees_new_values_behind_it_and_old_ones_ahead():
    neighbours = [(-1, 0), (2, -1), (-2, 1), (1, 0), (0, -2)]
    r, f = hl.RDom([(2, 7), (2, 5)]), define((x, y), x * x + y)
    f[r.x, r.y] = sum(k * f[r.x + i, r.y + j] for k, (i, j) in enumerate(neighbours, 1)) % 101
    expected = np.add.outer(np.arange(9), np.arange(11) ** 2)
    for row, column in np.ndindex(5, 7):
        near = [expected[row + 2 + j, column + 2 + i] for i, j in neighbours]
        expected[row + 2, column + 2] = np.dot(near, range(1, 6)) % 101
    assert_array_equal(run(f, (0, 11), (0, 9)), expected)


def test_a_tuple_is_evaluated_before_any_of_it_is_stored():
    r, f = hl.RDom([(0, 10)]), define(x, (x, x + 1))
    f[x] = (f[x][1], f[x][0] + f[x][1] + 0 * r.x)
    assert_array_equal(run(f, (0, 2)), [[55, 144], [89, 233]])


def test_a_scatter_is_evaluated_before_any_of_it_is_stored():
    r, f = hl.RDom([(0, 3)]), define(x, x)
    f[hl.scatter([r.x, r.x + 1])] = hl.gather([f[r.x + 1], f[r.x]])
    assert_array_equal(run(f, (0, 4)), [1, 2, 3, 0])


def test_undef_skips_stores_and_masks_what_was_never_stored():
    r, f = hl.RDom([(1, 4)]), define(x, hl.undef(hl.Int(32)))
    f[r.x] = r.x * 10
    f[x] = hl.select(x == 2, -1, hl.undef(hl.Int(32)))
    assert run(f, (0, 6)).tolist() == [None, 10, -1, 30, 40, None]


def test_a_window_of_an_output_that_asks_for_its_own_shape():
    f = hl.Func(hl.Int(32), 1, "f")
    f[x] = f.output_buffer().dim(0).extent() - x
    assert_array_equal(run(f, (0, 10**9), window=[(10**9 - 2, 2)]), [2, 1])


def test_empty_regions_and_domains():
    count = hl.Param(hl.Int(32), "count", 0)
    r, f = hl.RDom([(0, count)]), define((x, y), x)
    f[x, y] += r.x + 1
    assert run(f, (3, 0), (0, 2)).shape == (2, 0)
    assert_array_equal(run(f, (3, 2), (0, 1)), [[3, 4]])


def test_deep_programs_need_no_recursion():
    value = x
    for _ in range(3000):
        value = value + 1
    f = define(x, value)
    for _ in range(1500):
        f = define(x, f[x] - 1)
    far = np.array([0, 2**30], np.int32)
    assert_array_equal(run(define(x, f[hl.Buffer(far)[x]]), (0, 2)), far + 1500)


def test_an_extern_stage_needs_a_stand_in():
    squares, shifted = define(x, x * x), hl.Func("shifted")
    shifted.define_extern("shift", [squares, 2], hl.Int(32), 1)

    def shift(source, amount, region):
        return [source([(least + amount, extent) for least, extent in region])[0].array]

    assert_array_equal(run(shifted, (1, 3), externs={"shift": shift}), [9, 16, 25])
    with pytest.raises(hl.HalideError, match="cannot run the extern function shift"):
        run(shifted, (1, 3))


def test_missing_and_mistyped_inputs_are_named():
    src = hl.ImageParam(hl.UInt(8), 1, "src")
    with pytest.raises(hl.HalideError, match="No data was given for the input src"):
        run(define(x, src[x]), (0, 1))
