"""Kernels that a driver's own compiler once got wrong."""

import numpy as np
from numpy.testing import assert_array_equal

import halide_nb as hl

x, y = hl.Var("x"), hl.Var("y")
GUARD = hl.TailStrategy.GuardWithIf


def test_loops_between_barriers_in_a_loop():
    data = hl.Buffer(np.random.default_rng(0).integers(0, 99, (40, 60), np.int32))
    data.set_min([-10, -10])
    near, far, out = hl.Func("near"), hl.Func("far"), hl.Func("out")
    r, s = hl.RDom([(0, 3)]), hl.RDom([(0, 5), (-1, 6)])
    near[x, y] = hl.u32(data[x, y + 3])
    near[x, y] = near[x, y] * 2 + hl.u32(data[x + r.x, y + r.x] + data[r.x, y - r.x])
    far[x, y] = hl.u16(near[x + 1, y + 2]) - hl.u16(near[x + 2, y - 1])
    far[x, y] += hl.u16(near[x - 2, y + s.y]) + hl.u16(s.x)
    out[x, y] = far[hl.i32(hl.floor(hl.f32(x) * 0.75)), y + 1] - far[x, 2 * y]
    expected = np.array(out.realize([7, 2]))

    xo, xi, yi, lane, part, pair = map(hl.Var, ["xo", "xi", "yi", "lane", "part", "pair"])
    out.split(x, xo, xi, 5, GUARD).gpu_blocks(y).vectorize(xi, 4, GUARD)
    far.compute_at(out, xi).store_in(hl.MemoryType.GPUShared)
    far.split(x, xo, part, 5, GUARD).split(xo, xo, lane, 3, GUARD)
    far.gpu_lanes(lane).gpu_threads(y).vectorize(part)
    near.compute_at(out, xi).store_at(out, xo).tile(x, y, lane, yi, 16, 2)
    near.split(lane, lane, part, 8).split(x, xo, pair, 2).gpu_lanes(lane).gpu_threads(yi, pair)
    near.vectorize(part).unroll(y, 3, hl.TailStrategy.RoundUp)
    for func, threads in ((far, [x]), (near, [x, y])):
        func.update().gpu_threads(*threads)
    assert_array_equal(out.realize([7, 2], hl.Target("host-opencl")), expected)
