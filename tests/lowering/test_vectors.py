"""The passes over one nest, seen in the Stmt and checked by running it."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from tests.compiling import compiled, run, stmt

x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
DATA = (np.arange(400, dtype=np.int32) * 7919) % 1009
GUARD = hl.TailStrategy.GuardWithIf


def image(dimensions=1):
    return hl.ImageParam(hl.Int(32), dimensions, "src")


def call(f, src, data, shape):
    output = np.zeros(shape, np.int32)
    f.compile_to_callable([src])(data, output)
    return output


@pytest.mark.parametrize(
    "index",
    [
        lambda x: 99 - x,
        lambda x: 2 * x + 1,
        lambda x: 3 * x,
        lambda x: 200 - 2 * x,
        lambda x: x // 2,
        lambda x: (x + 3) // 4,
    ],
)
def test_regular_accesses_are_dense_loads(index):
    src, f = image(), hl.Func("f")
    f[x] = src[index(x)]
    f.vectorize(x, 16)
    # Nothing beyond the last element is there to be read.
    data = DATA[: index(np.arange(37)).max() + 1]
    assert_array_equal(call(f, src, data, 37), data[index(np.arange(37))])
    assert "gather" not in str(compiled(f, [src]).llvm_ir)


@pytest.mark.parametrize("tail", [hl.TailStrategy.ShiftInwards, GUARD])
@pytest.mark.parametrize("width", [1, 5, 16, 61])
def test_clamped_edges_need_no_gather_and_leave_a_steady_state(width, tail):
    src, f = image(), hl.Func("f")
    edged = hl.BoundaryConditions.repeat_edge(src)
    f[x] = edged[x - 20] - edged[x + 2]
    f.vectorize(x, 8, tail)
    padded = np.pad(DATA[:width], (20, 100), "edge")
    assert_array_equal(call(f, src, DATA[:width], 75), padded[:75] - padded[22:97])
    pipeline = compiled(f, [src])
    steady = re.search(r"steady in .*?\n(.*?)} elsewhere", str(pipeline.stmt), re.DOTALL)[1]
    assert "where" not in steady
    assert "select" not in steady
    assert "gather" not in str(pipeline.llvm_ir)


def test_a_small_window_is_free_of_clamps_in_its_consumer_s_steady_state():
    src, f, r = image(2), hl.Func("f"), hl.RDom([(-1, 3), (-1, 3)])
    f[x, y] = hl.sum(hl.BoundaryConditions.repeat_edge(src)[x + r.x, y + r.y])
    data = DATA[:77].reshape(7, 11)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(data, 1, "edge"), (3, 3))
    assert_array_equal(call(f, src, data, (7, 11)), windows.sum(axis=(2, 3)))
    steady = re.search(
        r"for f\.x [^\n]*steady in .*?\n(.*?)} elsewhere", stmt(f, [src]), re.DOTALL
    )[1]
    assert "src[" in steady
    assert "min(" not in steady


def test_a_sliding_point_needs_no_loop_in_the_steady_state():
    f, g = hl.Func("f"), hl.Func("g")
    f[x] = x * x
    g[x] = f[x - 1] + f[x + 1]
    f.store_root().compute_at(g, x)
    assert_array_equal(run(g, 9), 2 * np.arange(9) ** 2 + 2)
    assert "for " not in re.search(r"steady in .*?\n(.*?)} elsewhere", stmt(g), re.DOTALL)[1]


def test_the_partition_policies_are_obeyed():
    def steady_loops(policy):
        src, f = image(2), hl.Func("f")
        f[x, y] = hl.BoundaryConditions.repeat_edge(src)[x - 1, y - 1]
        policy(f)
        data = DATA[:20].reshape(4, 5)
        assert_array_equal(call(f, src, data, (6, 7)), np.pad(data, 1, "edge"))
        return set(re.findall(r"for f\.(\w) in [^\n]* steady in", stmt(f, [src])))

    assert steady_loops(lambda f: f) == {"x"}
    assert steady_loops(lambda f: f.never_partition_all()) == set()
    assert "y" in steady_loops(lambda f: f.partition(y, hl.Partition.Always))


def test_a_guard_on_an_outer_loop_becomes_its_bound():
    f = hl.Func("f")
    f[x, y] = x + y
    f.split(y, y, c, 8, GUARD)
    assert_array_equal(run(f, 3, 11), np.add.outer(np.arange(11), np.arange(3)))
    assert "if " not in stmt(f).partition("\nfunc f(")[0]


def test_interleaved_channels_are_one_dense_store():
    f = hl.Func("f")
    f[c, x] = x * 10 + c
    f.bound(c, 0, 3).unroll(c).vectorize(x, 8)
    f.output_buffer().dim(0).set_bounds(0, 3).dim(1).set_stride(3)
    assert_array_equal(run(f, 3, 19), np.add.outer(np.arange(19) * 10, np.arange(3)))
    assert ", 1, 24)] = shuffle(" in stmt(f)


def test_a_select_on_parity_computes_each_side_in_its_own_lanes():
    src, f = image(), hl.Func("f")
    f[x] = hl.select(x % 2 == 0, src[x / 2] * 3, src[x / 2] + src[x / 2 + 1])
    f.align_bounds(x, 2).vectorize(x, 16)
    expected = np.stack([DATA[:20] * 3, DATA[:20] + DATA[1:21]], axis=1).ravel()
    assert_array_equal(call(f, src, DATA, 40), expected)
    assert "x8(3)" in stmt(f, [src])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
def test_neighbours_in_a_table_are_gathered_together(dtype):
    values = (DATA[:258] % 50).astype(dtype)
    table, src, f = hl.Buffer(values), image(), hl.Func("f")
    at = hl.clamp(src[x], 0, 255)
    f[x] = hl.i32(table[at] + table[at + 1] * 2 - table[at + 2] / 50)
    f.vectorize(x, 16)
    i = np.minimum(DATA[:40], 255)
    last = values[i + 2] / 50 if values.dtype.kind == "f" else 0
    assert_array_equal(call(f, src, DATA, 40), (values[i] + values[i + 1] * 2 - last).astype(int))
    plain = str(compiled(f, [src], "x86-64-linux").stmt)
    assert ("pairs(" in plain) == (dtype is not np.float64)


def test_neighbours_in_a_row_that_data_chooses_are_loaded_densely():
    src, starts, f = image(), hl.Buffer(np.zeros(4, np.uint8)), hl.Func("f")
    at = hl.i32(starts[y]) + x
    f[x, y] = src[at] + src[at + 1]
    assert "pairs(" not in stmt(f.vectorize(x, 16), [src])


def test_a_reduction_accumulates_in_a_register():
    src, f = image(2), hl.Func("f")
    r = hl.RDom([(0, src.height())])
    f[x] += src[x, r]
    f.update().vectorize(x, 8)
    for height in (0, 1, 9):
        data = DATA[: 16 * height].reshape(height, 16)
        assert_array_equal(call(f, src, data, 16), data.sum(axis=0))
    assert "allocate accumulator[8]" in stmt(f, [src])


def test_a_tile_accumulates_in_registers_although_its_consumer_loops_over_it():
    src, total, f, r = image(2), hl.Func("total"), hl.Func("f"), hl.RDom([(0, 20)])
    total[x] += src[x, r]
    f[x] = total[x]
    f.split(x, x, c, 16)
    total.compute_at(f, x).update().reorder(x, r.x).vectorize(x, 8).unroll(x)
    data = DATA[:320].reshape(20, 16)
    assert_array_equal(call(f, src, data, 16), data.sum(axis=0))
    assert "allocate accumulator[8]" in stmt(f, [src])


def test_an_inline_reduction_is_vectorized_with_its_consumer():
    src, f, r = image(), hl.Func("f"), hl.RDom([(0, 5)])
    f[x] = hl.sum(src[x + r])
    f.vectorize(x, 8)
    assert_array_equal(call(f, src, DATA, 21), np.convolve(DATA[:25], np.ones(5, int), "valid"))
    assert re.search(r"src\[ramp\(", stmt(f, [src]))


@pytest.mark.parametrize(
    ("combine", "name", "expected"),
    [(lambda a, b: a + b, "add", np.sum), (hl.max, "max", np.max)],
)
def test_an_atomic_vector_reduction_prints_by_name(combine, name, expected):
    src, f = image(), hl.Func("f")
    r = hl.RDom([(0, src.width())])
    f[()] = 0
    f[()] = combine(f[()], src[r])
    f.update().atomic().vectorize(r.x, 16)
    assert call(f, src, DATA[:77], ()) == expected(DATA[:77])
    assert f"vector_reduce_{name}(" in stmt(f, [src])


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_parallel_atomic_updates_lose_nothing(dtype):
    count = 200_000
    f, both, r = hl.Func("f"), hl.Func("both"), hl.RDom([(0, count)])
    one = hl.f32(1) if dtype is np.float32 else hl.i32(1)
    f[x] = one - one
    f[r % 2] += one
    both[x] = (one - one, 0)
    both[r % 2] = (both[r % 2][0] + one, hl.max(both[r % 2][1], r))
    for func in (f, both):
        func.update().atomic().parallel(r.x, 1000)
    assert_array_equal(run(f, 2), [count // 2] * 2)
    assert [np.array(b).tolist() for b in both.realize([2])] == [
        [count // 2] * 2,
        [count - 2, count - 1],
    ]


def test_a_specialization_knows_its_condition():
    src, f = image(), hl.Func("f")
    f[x] = src[x] + 1
    src.dim(0).set_stride(hl.Expr())
    f.vectorize(x, 8).specialize(src.dim(0).stride() == 1)
    for data in (DATA[:20], DATA[:60:3]):
        assert_array_equal(call(f, src, data, 20), data + 1)
    special = stmt(f, [src]).partition("if src.stride.0 == 1")[2].partition("} else")[0]
    assert "src[ramp(" in special
    assert "stride" not in special


def test_a_guarded_tile_keeps_its_sums_in_registers():
    a, dot = hl.ImageParam(hl.Float(32), 2), hl.Func("dot")
    k, xi, yi, guard = hl.RDom([(0, a.width())]), hl.Var(), hl.Var(), hl.TailStrategy.GuardWithIf
    dot[x, y] = 0.0
    dot[x, y] += a[k.x, y] * a[x, k.x]
    dot.output_buffer().dim(1).set_stride(20)
    dot.update().tile(x, y, xi, yi, 8, 2, guard).reorder(xi, yi, k.x, y).vectorize(xi).unroll(yi)
    assert "accumulator" in stmt(dot, [a])
    data = np.random.default_rng(0).integers(0, 9, (20, 20)).astype(np.float32)
    a.set(hl.Buffer(data))
    assert_array_equal(dot.realize([20, 19]), (data @ data)[:19])
