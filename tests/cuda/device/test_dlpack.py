"""Buffers and other libraries' arrays share a device's memory."""

import ctypes
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from tests.cuda import stand_in
from tests.cuda.device.test_driver import CUDA, DATA, callable_for

Longs = ctypes.POINTER(ctypes.c_int64)


class Tensor(ctypes.Structure):
    """A DLManagedTensor."""

    _fields_ = (
        *(("data", ctypes.c_uint64), ("device", ctypes.c_int32 * 2), ("ndim", ctypes.c_int32)),
        *(("dtype", ctypes.c_uint8 * 4), ("shape", Longs), ("strides", Longs)),
        *(("byte_offset", ctypes.c_uint64), ("manager", ctypes.c_void_p)),
        ("deleter", ctypes.PYFUNCTYPE(None, ctypes.c_void_p)),
    )


def python_function(name, *types):
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


class Foreign:
    """Fills memory in a stream of its own, and exports it as libraries did before versions."""

    def __init__(self, cu, memory, stream):
        self.cu, self.stream, self.deleted = cu, stream, []
        cu("cuMemsetD32Async", memory, 7, 4 + DATA.size, stream)
        shape, deleter = (ctypes.c_int64 * 2)(*DATA.shape), Tensor._fields_[-1][1]
        described = (memory, self.__dlpack_device__(), 2, (0, 32, 1, 0), shape, None, 16)
        self.tensor = Tensor(*described, None, deleter(self.deleted.append))

    def __dlpack_device__(self):
        return 2, hl.cuda.device()

    def __dlpack__(self, stream):
        assert stream == 1
        self.cu("cuEventRecord", event := self.cu.result("cuEventCreate", 2), self.stream)
        self.cu("cuStreamWaitEvent", stream, event, 0)
        self.cu("cuEventDestroy_v2", event)
        new = python_function("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)
        return new(ctypes.addressof(self.tensor), b"dltensor", None)


def result_on_device():
    result = hl.Buffer(hl.Int(32), [16, 6])
    callable_for()(hl.Buffer(DATA).copy(), result)
    return result


def test_a_foreign_array_is_read_and_written_in_place_and_given_back(cu):
    memory, stream = cu.result("cuMemAlloc_v2", 16 + DATA.nbytes), cu.new_stream()
    foreign, result = Foreign(cu, memory, stream), np.zeros_like(DATA)
    buffer = hl.Buffer(foreign)
    callable_for()(buffer, result)
    assert (result == 107).all()
    callable_for()(result_on_device(), buffer)
    assert not foreign.deleted
    del buffer
    assert foreign.deleted == [ctypes.addressof(foreign.tensor)]
    assert_array_equal(cu.read(memory + 16, result, stream), DATA + 200)
    cu("cuMemFree_v2", memory)
    cu("cuStreamDestroy_v2", stream)


def test_a_consumers_stream_waits_for_a_view_that_outlives_its_buffer(cu):
    whole, stream = result_on_device(), cu.new_stream()
    memory = weakref.ref(whole._mirror.memory)
    assert whole.__dlpack_device__() == (2, hl.cuda.device())
    capsule = whole.cropped(1, 2, 3).__dlpack__(stream=stream)
    del whole
    pointer = python_function("PyCapsule_GetPointer", Longs, ctypes.py_object, ctypes.c_char_p)
    tensor = Tensor.from_address(ctypes.addressof(pointer(capsule, b"dltensor").contents))
    assert (tensor.device[0], tensor.dtype[:], tensor.shape[:2]) == (2, [0, 32, 1, 0], [3, 16])
    rows = cu.read(tensor.data + tensor.byte_offset, np.zeros((3, 16), np.int32), stream)
    assert_array_equal(rows, DATA[2:5] + 100)
    assert memory()
    del capsule
    assert not memory()
    cu("cuStreamDestroy_v2", stream)


class Exporter:
    def __init__(self, buffer):
        self.__dlpack__, self.__dlpack_device__ = buffer.__dlpack__, buffer.__dlpack_device__


@pytest.mark.parametrize("dtype", [bool, np.float16, ml_dtypes.bfloat16, np.uint64])
def test_types_strides_and_being_read_only_survive_a_round_trip(dtype):
    array = DATA.astype(dtype)[::-1, ::2].T
    array.flags.writeable = dtype is not np.uint64
    buffer = hl.Buffer(array)
    buffer.copy_to_device(CUDA)
    again = hl.Buffer(Exporter(buffer))
    assert again.type() == buffer.type()
    assert_array_equal(np.asarray(again), array)
    if not array.flags.writeable:
        with pytest.raises(hl.HalideError, match="read-only"):
            again.fill(0)


def test_the_host_gets_a_copy_only_if_it_may():
    buffer = result_on_device()
    assert_array_equal(np.from_dlpack(buffer, device="cpu"), DATA + 100)
    for wrong in ({"dl_device": (1, 0), "copy": False}, {"dl_device": (4, 0)}, {"stream": 0}):
        with pytest.raises(BufferError):
            buffer.__dlpack__(**wrong)
    assert np.shares_memory(np.from_dlpack(hl.Buffer(DATA)), DATA)
    assert not np.shares_memory(np.from_dlpack(hl.Buffer(DATA), copy=True), DATA)


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_real_library(name):
    if stand_in.is_installed():
        pytest.skip(f"{name} cannot use the stand-in.")
    library, result = pytest.importorskip(name), hl.Buffer(hl.Int(32), [16, 6])
    callable_for()(hl.Buffer(library.from_dlpack(result_on_device()) * 2), result)
    assert library.from_dlpack(result).tolist() == (DATA * 2 + 300).tolist()
