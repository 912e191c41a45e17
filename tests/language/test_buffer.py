import io
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import halide_nb as hl
from tests.language.both import official

VIEWS = [
    "b",
    "b.copy()",
    "b.reverse_axes()",
    "b.cropped(1, 1, 2)",
    "b.cropped([(1, 2), (0, 1)])",
    "b.cropped(dimension=0, min=1, extent=2).copy()",
    "b.translated(2, -5).sliced(2, -4)",
    "b.translated([1, 2]).sliced(1)",
    "b.embedded(1, 5)",
    "b.embedded(3)",
    "b.transposed(0, 2)",
    "b.transposed([1, 2, 0])",
    "b.sliced(0).sliced(0).sliced(0, 1)",
    "hl.Buffer(array[::-1, :, ::2])",
    "hl.Buffer(array, 'name', False)",
    "hl.Buffer(bytearray(b'bytes'))",
]


def shape_of(buffer):
    sides = map(buffer.dim, range(buffer.dimensions()))
    return (
        [(side.min(), side.max(), side.extent(), side.stride()) for side in sides],
        (buffer.width(), buffer.height(), buffer.channels(), str(buffer.type())),
        (buffer.number_of_elements(), buffer.size_in_bytes()),
    )


@pytest.mark.parametrize("text", VIEWS)
def test_views_are_as_in_halide(text):
    def describe(hl):
        array = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
        view = eval(text, {"hl": hl, "array": array, "b": hl.Buffer(array)})
        visited = []
        view.for_each_element(lambda point: visited.append((list(point), view[point])))
        return shape_of(view), np.array(view).tolist(), visited

    assert describe(hl) == official(describe)


def test_new_buffers_are_as_in_halide():
    def shapes(hl):
        pixels = hl.Buffer.make_interleaved(hl.UInt(8), 5, 4, 3)
        made = [
            pixels,
            hl.Buffer.make_with_shape_of(pixels.cropped(0, 1, 2)),
            hl.Buffer.make_scalar(hl.Float(64)),
            hl.Buffer.make_bounds_query(hl.Int(16), [3, 4]),
            hl.Buffer(hl.Float(32), [2, 3, 4], [1, 2, 0]),
            hl.Buffer(type=hl.Bool(), sizes=[2, 3], name="flags"),
        ]
        return list(map(shape_of, made))

    assert shapes(hl) == official(shapes)


def test_memory_is_shared_with_numpy_both_ways():
    array = np.zeros((3, 4), np.float32)
    buffer = hl.Buffer(array)
    buffer[3, 1] = 2.5
    np.asarray(buffer)[2, 0] = 7
    buffer.cropped(1, 0, 1).fill(1)
    assert array.tolist() == [[1, 1, 1, 1], [0, 0, 0, 2.5], [7, 0, 0, 0]]
    assert buffer[0, 2] == 7
    assert buffer.sliced(1).all_equal(1)
    assert not np.shares_memory(np.array(buffer), array)


def test_a_view_outlives_the_memory_being_let_go():
    buffer = hl.Buffer(hl.Int(32), [1000])
    buffer.fill(3)
    view = np.asarray(buffer)
    buffer.deallocate()
    buffer.allocate()
    assert (view == 3).all()
    assert buffer.all_equal(0)
    assert np.asarray(buffer).ctypes.data % 128 == 0


def test_copy_from_copies_where_coordinates_meet():
    target, source = hl.Buffer(hl.Int(32), [5]), hl.Buffer(np.arange(1, 5, dtype=np.int32))
    target.copy_from(source.translated([3]))
    target.copy_from(source.translated([-9]))
    assert np.asarray(target).tolist() == [0, 0, 0, 1, 2]


@pytest.mark.parametrize("dtype", [np.bool_, np.uint64, np.float16, ml_dtypes.bfloat16])
def test_every_kind_of_element_passes_through_a_pipeline(dtype):
    array = np.arange(6).astype(dtype)
    result = hl.Func(hl.Buffer(array)).realize([6])
    assert np.asarray(result).dtype == dtype
    assert_array_equal(result, array)
    assert result[1] == 1


def test_pickling_keeps_values_and_coordinates():
    buffer = hl.Buffer(np.arange(6.0).reshape(2, 3), "table").translated([5, -1])
    copy = pickle.loads(pickle.dumps(buffer))
    assert (copy.left(), copy.top(), copy[7, 0]) == (5, -1, 5.0)


def test_a_pipeline_sees_later_changes_to_a_buffer_that_it_reads():
    x, f, table = hl.Var("x"), hl.Func("f"), hl.Buffer(np.arange(4, dtype=np.int32))
    f[x] = table[x]
    f.realize([2])
    table[0] = 9
    assert np.array(f.realize([2])).tolist() == [9, 1]
    table.translate(0, -2)
    assert np.array(f.realize([2])).tolist() == [2, 3]


def test_a_buffer_with_no_memory_asks_a_callable_for_bounds():
    x, f, src = hl.Var("x"), hl.Func("f"), hl.ImageParam(hl.Int(32), 1)
    f[x] = src[x - 1] + src[x + 2]
    run, needed = f.compile_to_callable([src]), hl.Buffer.make_bounds_query(hl.Int(32), [0])
    out = np.zeros(10, np.int32)
    run(needed, out)
    assert (needed.left(), needed.right()) == (-1, 11)
    needed.allocate()
    needed.fill(2)
    run(needed, out)
    assert (out == 4).all()


@pytest.mark.parametrize("shape", [(200, 300), (3, 200, 300), (200, 300, 4), (1, 200, 300)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.bool_])
def test_a_buffer_shows_as_a_picture(shape, dtype):
    array = np.zeros(shape, dtype)
    array.flat[0] = 255 if dtype is np.uint8 else 1
    picture = Image.open(io.BytesIO(hl.Buffer(array)._repr_png_()))
    assert picture.size == (300, 200)
    assert np.array(picture).flat[:2].tolist() == [255, 0]


def test_other_shapes_show_as_text():
    for shape in [(), (5,), (0, 4), (5, 6, 7)]:
        assert hl.Buffer(np.zeros(shape))._repr_png_() is None
    assert hl.Buffer(np.full((2, 2), np.nan))._repr_png_()


def test_a_tuple_is_realized_over_a_region_that_its_schedule_rounds_up():
    x, y, xi, f = hl.Var(), hl.Var(), hl.Var(), hl.Func()
    f[x, y] = (x, x + y)
    f.split(x, x, xi, 4, hl.TailStrategy.RoundUp)
    first, second = f.realize([7, 2])
    assert (first.width(), second.width(), first[6, 1], second[6, 1]) == (7, 7, 6, 7)
