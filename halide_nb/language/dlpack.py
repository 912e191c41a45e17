"""Share a CUDA device's memory with other libraries, by the DLPack protocol.

NumPy makes and consumes the capsules, and so sees to their lifetimes. For that it is given arrays
at device addresses, which must never be read, and the tensors are relabelled on the way.
"""

from __future__ import annotations

import ctypes
import weakref
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from halide_nb.errors import HalideError
from halide_nb.ir.types import BF16, TypeCode
from halide_nb.ir.types import Type as IrType
from halide_nb.language import buffer_layout as layout
from halide_nb.language import cuda
from halide_nb.language.caller import BadTypeError, BadValueError
from halide_nb.runtime.native.dialect import I32, I64, U8, U16, Ptr, Struct
from halide_nb.target import DeviceAPI

if TYPE_CHECKING:
    from halide_nb.language.buffer import Buffer

Device = tuple[int, int]
"""DLPack's number for a kind of device, and which of those."""

CPU, _CUDA, _CUDA_MANAGED = (1, 0), 2, 13
_LEGACY_STREAM, _NO_STREAM = 1, -1
_VERSION, _IS_READ_ONLY, _IS_COPY = (1, 0), 1, 2

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(Struct):
    """The start of a DLTensor. Its codes for types are Halide's."""

    data: Ptr
    device_type: I32
    device_id: I32
    dimensions: I32
    code: U8
    bits: U8
    lanes: U16


class _Versioned(Struct):
    """The part of a DLManagedTensorVersioned that comes before its tensor."""

    major: I32
    minor: I32
    manager: Ptr
    deleter: Ptr
    flags: I64


def _contents(capsule: object) -> tuple[_Tensor, _Versioned | None]:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor(address), None
    if name != b"dltensor_versioned" or _Versioned(address).major != _VERSION[0]:
        raise BadValueError("This DLPack capsule has been used, or is not of version 0 or 1.")
    return _Tensor(_Versioned(address)[1]), _Versioned(address)


class _Holder:
    """Keeps memory alive. Before it lets go, it may wait for work that could still use it."""

    def __init__(self, held: object, waits: bool) -> None:
        self._held = held
        if waits:
            weakref.finalize(self, _wait, held).atexit = False


def _wait(held: object) -> None:
    with suppress(HalideError):  # The device has failed, and whoever used it has been told.
        cuda.call_driver("halide_nb_cuda_sync_context")


def _our_stream() -> int:
    return cuda.stream() or _LEGACY_STREAM


def device_of(buffer: Buffer) -> Device:
    memory = buffer._mirror.memory
    return (_CUDA, cuda.device()) if memory and memory.api is DeviceAPI.CUDA else CPU


def export(
    buffer: Buffer,
    stream: int | None,
    max_version: tuple[int, int] | None,
    device: Device | None,
    copy: bool | None,
) -> object:
    own = device_of(buffer)
    device = own if device is None else (int(device[0]), int(device[1]))
    if device != CPU and (device[0] != _CUDA or device[1] != cuda.device()):
        raise BufferError(f"A Buffer cannot be put on the DLPack device {device}.")
    if device != own and copy is False:
        raise BufferError(f"A Buffer on the DLPack device {own} must be copied to reach {device}.")
    if stream is not None and (device == CPU or stream == 0 or stream < _NO_STREAM):
        raise BufferError(f"{stream} is not a stream of the DLPack device {device}.")
    buffer = buffer.copy() if copy else buffer
    array = np.asarray(buffer) if device == CPU else _on_device(buffer, stream or _LEGACY_STREAM)
    is_bfloat = buffer._element is BF16
    capsule = (array.view(np.uint16) if is_bfloat else array).__dlpack__(max_version=max_version)
    tensor, versioned = _contents(capsule)
    tensor.device_type, tensor.device_id = device
    if is_bfloat:
        tensor.code = TypeCode.BFLOAT
    if versioned and copy:
        versioned.flags |= _IS_COPY
    return capsule


def _on_device(buffer: Buffer, stream: int) -> np.ndarray[Any, Any]:
    """An array of the device's copy, which is ready for work that is put in that stream."""
    assert buffer._host is not None
    mirror, view = buffer._mirror, buffer._host.array.T
    memory = mirror.share_device(DeviceAPI.CUDA)
    is_other_stream = stream != _our_stream()
    if is_other_stream and stream != _NO_STREAM:
        cuda.call_driver("halide_nb_cuda_make_wait", stream)
    address = memory.handle + view.ctypes.data - mirror.whole.array.ctypes.data
    interface = view.view(np.uint16) if buffer._element is BF16 else view
    described = interface.__array_interface__ | {"data": (address, not view.flags.writeable)}
    holder = _Holder(memory, waits=is_other_stream)
    return np.asarray(SimpleNamespace(__array_interface__=described, holder=holder))


class Imported(NamedTuple):
    type: IrType
    sides: list[layout.Side]
    address: int
    owner: object
    is_read_only: bool


def is_on_cuda(source: Any) -> bool:
    locate = getattr(source, "__dlpack_device__", None)
    return locate is not None and locate()[0] in (_CUDA, _CUDA_MANAGED)


def borrow(source: Any) -> Imported:
    """Its producer sees to it that our stream waits for the values."""
    kind, number = source.__dlpack_device__()
    if kind == _CUDA and number != cuda.device():
        raise BadValueError(
            f"The array is on CUDA device {number}, and pipelines use device {cuda.device()}. "
            f"Move it, or start with HL_GPU_DEVICE={number}."
        )
    try:
        capsule = source.__dlpack__(stream=_our_stream(), max_version=_VERSION)
    except TypeError:  # as the protocol says, for a producer from before versions
        capsule = source.__dlpack__(stream=_our_stream())
    tensor, versioned = _contents(capsule)
    labels = tensor.device_type, tensor.code
    is_bfloat = (tensor.code, tensor.bits) == (TypeCode.BFLOAT, 16)
    tensor.device_type, tensor.code = CPU[0], TypeCode.UINT if is_bfloat else tensor.code
    try:
        array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    except (BufferError, RuntimeError) as error:
        raise BadTypeError(f"A Buffer cannot hold this array: {error}") from None
    finally:
        tensor.device_type, tensor.code = labels
    array, type_ = layout.shared_array(array.T)
    axes = zip(array.shape, array.strides, strict=True)
    sides = [layout.Side(0, extent, stride // array.itemsize) for extent, stride in axes]
    is_read_only = bool(versioned and versioned.flags & _IS_READ_ONLY)
    owner = _Holder(array, waits=True)
    return Imported(BF16 if is_bfloat else type_, sides, array.ctypes.data, owner, is_read_only)
