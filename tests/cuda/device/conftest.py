"""These tests need an NVIDIA GPU, or else the stand-in: see ../test_stand_in.py."""

import ctypes
import gc

import pytest

import halide_nb as hl
from halide_nb.runtime import devices
from tests.cuda import stand_in

CUDA = hl.Target("host-cuda")


@pytest.fixture(scope="module", autouse=True)
def _device():
    if reason := devices.why_unavailable(CUDA):
        pytest.skip(f"It needs an NVIDIA GPU. {reason}")
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _nothing_leaks_or_is_undefined():
    yield
    if stand_in.is_installed():
        gc.collect()
        devices.release(CUDA)
        assert (stand_in.take_complaint(), stand_in.setting("objects").value) == ("", 0)


@pytest.fixture
def setting():
    if not stand_in.is_installed():
        pytest.skip("Only the stand-in can be made to fail.")
    return stand_in.setting


class Driver:
    """Calls libcuda as another library in the process would."""

    def __call__(self, name, *words):
        function = ctypes.CDLL("libcuda.so.1")[name]
        assert function(*map(ctypes.c_uint64, words)) == 0, name

    def result(self, name, *words):
        result = ctypes.c_uint64()
        self(name, ctypes.addressof(result), *words)
        return result.value

    def new_stream(self):
        return self.result("cuStreamCreate", 1)  # which does not wait for the legacy stream

    def read(self, address, array, stream):
        self("cuMemcpyDtoHAsync_v2", array.ctypes.data, address, array.nbytes, stream)
        self("cuStreamSynchronize", stream)
        return array


@pytest.fixture
def cu():
    """With the primary context current."""
    driver = Driver()
    driver("cuCtxPushCurrent_v2", driver.result("cuDevicePrimaryCtxRetain", hl.cuda.device()))
    yield driver
    hl.cuda.set_context(None)
    device = hl.cuda.device()
    gc.collect()
    devices.release(CUDA)
    driver.result("cuCtxPopCurrent_v2")
    driver("cuDevicePrimaryCtxRelease_v2", device)
