"""GPU schedules: the launches that they lower to, and their results on OpenCL."""

import re
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from tests.compiling import compiled

OPENCL = hl.Target("host-opencl")
x, y, xo, yo, xi, yi = map(hl.Var, ["x", "y", "xo", "yo", "xi", "yi"])
GUARD = hl.TailStrategy.GuardWithIf
DATA = np.random.default_rng(0).integers(0, 99, (41, 57), np.int32)
ROWS = DATA[:, :-2] + DATA[:, 2:]
BLURRED = ROWS[:-2] * 3 + ROWS[2:]


def blur():
    rows, out = hl.Func("rows"), hl.Func("out")
    src = hl.Buffer(DATA, name="src")
    rows[x, y] = src[x, y] + src[x + 2, y]
    out[x, y] = rows[x, y] * 3 + rows[x, y + 2]
    return rows, out


def lowered(func, arguments=(), target=OPENCL):
    return str(compiled(func, arguments, target).stmt)


def transfers(func):
    return re.findall(r"^ *((?:copy_to_|discard|set_|device_free)\w* \w+)", lowered(func), re.M)


def assert_blurs(out):
    assert_array_equal(out.realize([55, 39], OPENCL), BLURRED)


def test_a_producer_in_a_block_is_shared_behind_one_barrier():
    rows, out = blur()
    out.gpu_tile(x, y, xo, yo, xi, yi, 16, 4, GUARD)
    rows.compute_at(out, xo).gpu_threads(x, y)
    assert "[thread.x < 16, thread.y < 6] sharing 384 bytes [rows at 0]" in lowered(out)
    assert lowered(out).count("barrier") == 1
    assert_blurs(out)


def test_a_threads_own_producer_has_no_guards_in_a_whole_block():
    rows, out = blur()
    out.tile(x, y, xo, yo, 16, 4, GUARD).tile(xo, yo, xi, yi, 4, 2).vectorize(xi).unroll(yi)
    out.gpu(x, y, xo, yo)
    rows.compute_at(out, xo).vectorize(x, 4, GUARD).unroll(y, 4, GUARD)
    steady = lowered(out).partition("launch")[2].partition("} else {")[0]
    assert "produce rows" in steady
    assert "where" not in steady
    assert_blurs(out)


def test_a_window_slides_inside_a_kernel():
    rows, out = blur()
    out.tile(x, y, xo, yo, xi, yi, 8, 13).gpu_blocks(xo, yo).gpu_threads(xi)
    rows.store_at(out, xo).compute_at(out, yi).gpu_threads(x)
    assert "allocate rows[17]" in lowered(out)  # each thread's column of a ring of three rows
    assert_blurs(out)


def test_each_row_of_threads_has_its_own_part_of_shared_memory():
    rows, out = blur()
    out.gpu_tile(x, y, xo, yo, xi, yi, 8, 3, GUARD)
    rows.compute_at(out, yi).gpu_threads(x).store_in(hl.MemoryType.GPUShared)
    assert "sharing 288 bytes" in lowered(out)
    assert_blurs(out)


@pytest.mark.parametrize("memory", ["Auto", "GPUShared", "Heap"])
@pytest.mark.parametrize("site", [xo, xi], ids=str)
def test_storage_inside_a_kernel_goes_where_it_is_told(site, memory):
    rows, out = blur()
    out.gpu_tile(x, y, xo, yo, xi, yi, 8, 2)
    rows.compute_at(out, site).store_in(hl.MemoryType[memory])
    is_own = memory == "Auto" and site is xi
    found = ["sharing" in lowered(out), "device_free rows" in lowered(out)]
    assert found == [memory != "Heap" and not is_own, memory == "Heap"]
    assert_blurs(out)


@pytest.mark.parametrize("memory", ["Auto", "Register"])
def test_what_each_thread_alone_touches_needs_no_shared_memory(memory):
    a, r, total, out = (
        hl.Buffer(DATA, name="a"),
        hl.RDom([(0, 40)]),
        hl.Func("total"),
        hl.Func("out"),
    )
    total[x, y] += a[r, y] * a[x, r]
    out[x, y] = total[x, y]
    ro, ri = hl.RVar("ro"), hl.RVar("ri")
    out.tile(x, y, xo, yo, x, y, 16, 8).gpu_blocks(xo, yo)
    total.compute_at(out, xo).store_in(hl.MemoryType[memory])
    for stage in (out, total, total.update()):
        stage.tile(x, y, xi, yi, 2, 2).unroll(xi).unroll(yi).gpu_threads(x, y)
    total.update().split(r.x, ro, ri, 8).reorder(xi, yi, ri, x, y, ro)
    assert not re.search("sharing|barrier", lowered(out))
    assert_array_equal(out.realize([48, 24], OPENCL), DATA[:24, :40] @ DATA[:40, :48])


def test_a_loop_around_one_stages_threads_has_no_barrier():
    _, out = blur()
    out.tile(x, y, xo, yo, x, y, 8, 13).gpu_blocks(xo, yo).gpu_threads(x)
    assert "barrier" not in lowered(out)
    assert_blurs(out)


def test_a_chain_in_a_block_reuses_shared_memory():
    chain = [hl.Func(f"f{n}") for n in range(5)]
    chain[0][x] = x
    for before, after in pairwise(chain):
        after[x] = before[x] + before[x + 1]
        before.compute_at(chain[-1], xo).gpu_threads(x)
    chain[-1].gpu_tile(x, xo, xi, 60)
    assert "sharing 512 bytes" in lowered(chain[-1])
    assert_array_equal(chain[-1].realize([120], OPENCL), 16 * np.arange(120) + 32)


def test_sizes_that_rest_on_a_param_are_checked_before_the_launch():
    radius, f, out = hl.Param(hl.Int(32), "radius", 3), hl.Func("f"), hl.Func("out")
    f[x] = x
    out[x] = f[x] + f[x + radius]
    out.gpu_tile(x, xo, xi, 16, GUARD)
    f.compute_at(out, xo).gpu_threads(x)
    assert_array_equal(out.realize([40], OPENCL), 2 * np.arange(40) + 3)
    radius.set(2000)
    with pytest.raises(hl.HalideError, match=r"needs 2016 threads in a block.* at most 1,024"):
        out.realize([40], OPENCL)


def test_the_host_makes_a_kernels_checks():
    rows, out = blur()
    size = hl.Param(hl.Int(32), "size", 3)
    out.gpu_tile(x, y, xo, yo, xi, yi, 8, 2)
    rows.compute_at(out, xo).bound_storage(y, size)
    with pytest.raises(hl.HalideError, match="bounded to 3, but 4 is needed"):
        out.realize([55, 39], OPENCL)
    size.set(5)
    assert_blurs(out)


def test_a_func_between_kernels_never_visits_the_host():
    rows, out = blur()
    for f in (rows.compute_root(), out):
        f.gpu_tile(x, y, xi, yi, 8, 8, GUARD)
    assert "allocate rows" not in lowered(out)
    assert transfers(out) == [
        *("copy_to_device src", "copy_to_device rows", "set_device_dirty rows"),
        *("discard out", "copy_to_device out", "set_device_dirty out", "device_free rows"),
    ]
    assert_blurs(out)


@pytest.mark.parametrize("is_in_loop", [False, True])
def test_stages_on_the_host_and_the_device_take_turns(is_in_loop):
    rows, out = blur()
    out[x, 0] += 0
    out.split(y, yo, yi, 8, GUARD).update().gpu_tile(x, xi, 8, GUARD)
    rows.compute_at(out, yo) if is_in_loop else rows.compute_root()
    rows.gpu_tile(x, xi, 8, GUARD)
    assert "copy_to_host rows" in transfers(out)
    assert_blurs(out)


@pytest.mark.parametrize(
    ("schedule", "reason"),
    [
        (
            lambda rows, out: out.gpu_tile(x, y, xi, yi, 64, 64),
            r"needs 4,096 threads in a block \(64 by 64\), and CUDA allows at most 1,024",
        ),
        (
            lambda rows, out: rows.compute_at(
                out.tile(x, y, xi, yi, 128, 98).gpu_blocks(x), x
            ).gpu_threads(x),
            "needs 51,200 bytes of shared memory, and CUDA allows at most 49,152",
        ),
        (
            lambda rows, out: (
                rows.compute_at(out.gpu_tile(y, yo, yi, 8).reorder(yi, yo, x), yo)
                .gpu_threads(y)
                .store_in(hl.MemoryType.Register)
            ),
            "rows cannot be stored in each GPU thread's Register",
        ),
        (
            lambda rows, out: out.gpu_tile(x, xi, 8).trace_stores(),
            "out cannot be traced, because it is computed in a GPU kernel",
        ),
    ],
)
def test_what_cannot_launch_is_refused(schedule, reason):
    rows, out = blur()
    schedule(rows, out)
    with pytest.raises(hl.HalideError, match=reason):
        lowered(out, target="host-cuda")


def test_equal_kernels_show_their_own_names():
    for name in ("first", "second"):
        inner, out = hl.Func(name), hl.Func("out")
        inner[x] = x * x
        out[x] = inner[x] + inner[x + 1]
        out.gpu_tile(x, xo, xi, 16)
        inner.compute_at(out, xo).gpu_threads(x)
        assert f"[{name} at 0]" in lowered(out)


def test_a_wrapper_sends_one_strip_at_a_time_to_the_device():
    src, out = hl.ImageParam(hl.Int(32), 2, "src"), hl.Func("out")
    src.set(hl.Buffer(DATA))
    out[x, y] = src[x, y] + 1
    out.split(y, yo, y, 8, GUARD).gpu_tile(x, y, xi, yi, 8, 2, GUARD)
    src.in_().compute_at(out, yo).copy_to_device()
    assert "copy_to_device src\n" not in lowered(out, [src])
    assert_array_equal(out.realize([57, 41], OPENCL), DATA + 1)
    with pytest.raises(hl.HalideError, match="copy_to_host needs a plain copy"):
        out.copy_to_host()
