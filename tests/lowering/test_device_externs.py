"""Extern stages on a device get its memory, with no copy to the host."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from halide_nb.runtime import devices
from halide_nb.runtime.buffers import dimensions_of, set_region
from halide_nb.runtime.native.abi import HalideBuffer

OPENCL = hl.Target("host-opencl")
x, y, xi, yi = map(hl.Var, ["x", "y", "xi", "yi"])
DATA = np.arange(32 * 8, dtype=np.int32).reshape(8, 32)
STAGE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


def pipeline(hosts, device=hl.DeviceAPI.OpenCL):
    @STAGE
    def copy(source, destination):
        src, dst = HalideBuffer(source), HalideBuffer(destination)
        if not src.device:
            set_region(src, tuple((dim.min, dim.extent) for dim in dimensions_of(dst)))
        else:
            hosts.extend([src.host, dst.host])
            devices.call("halide_buffer_copy", source, hl.DeviceAPI.OpenCL, destination)
        return 0

    doubled, copied, out = hl.Func("doubled"), hl.Func("copied"), hl.Func("out")
    doubled[x, y] = hl.Buffer(DATA)[x, y] * 2
    copied.define_extern(copy, [doubled], hl.Int(32), [x, y], device_api=device)
    out[x, y] = copied[x, y] + 1
    doubled.compute_root().gpu_tile(x, y, xi, yi, 8, 2)
    copied.compute_root()
    return copied, out


def test_between_two_kernels_nothing_visits_the_host():
    hosts = []
    _, out = pipeline(hosts)
    out.gpu_tile(x, y, xi, yi, 8, 2)
    with devices.measure(OPENCL) as activity:
        assert_array_equal(out.realize([32, 8], OPENCL), DATA * 2 + 1)
    assert not any(hosts)
    assert (activity.to_device.count, activity.to_host.count) == (1, 1)


def test_a_row_at_a_time_for_the_host():
    hosts = []
    copied, out = pipeline(hosts)
    copied.compute_at(out, y).store_root()
    assert_array_equal(out.realize([32, 8], OPENCL), DATA * 2 + 1)
    assert len(hosts) == 2 * 8


def test_what_cannot_work_is_refused():
    copied, out = pipeline([], hl.DeviceAPI.CUDA)
    with pytest.raises(hl.HalideError, match="copied is scheduled on CUDA, which is not"):
        out.realize([32, 8], OPENCL)
    copied, out = pipeline([])
    copied.compute_at(out.parallel(y), y)
    with pytest.raises(hl.HalideError, match="copied runs on a device, so it cannot be computed"):
        out.realize([32, 8], OPENCL)
    copied, out = pipeline([])
    copied.async_()
    with pytest.raises(hl.HalideError, match="copied runs on a device, so it cannot be async"):
        out.realize([32, 8], OPENCL)
    with pytest.raises(hl.HalideError, match="is a Python callable"):
        hl.Func().define_extern(print, [], hl.Int(32), 1, device_api=hl.DeviceAPI.OpenCL)
