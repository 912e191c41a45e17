"""Halide's functions on buffers, for a runtime whose buffers are all on the host."""

from halide_nb.ir.stmt import ErrorCode
from halide_nb.runtime.native.abi import HalideBuffer
from halide_nb.runtime.native.dialect import I32, I64, Bool, Ptr, Struct, static, text
from halide_nb.runtime.native.libc import memcpy
from halide_nb.runtime.native.messages import halide_error

_IS_NULL, _COPY_FAILED = -38, -39
_NO_DEVICES = ErrorCode.DEVICE_DIRTY


class Settings(Struct):
    frees_eagerly: Bool


_settings = static(Settings)


def halide_copy_to_host(context: Ptr, buffer: HalideBuffer) -> I32:
    return _require_host(context, buffer)


def halide_device_sync(context: Ptr, buffer: HalideBuffer) -> I32:
    return _require_host(context, buffer)


def halide_device_free(context: Ptr, buffer: HalideBuffer) -> I32:
    return _require_host(context, buffer)


def halide_reuse_device_allocations(context: Ptr, reuses: Bool) -> I32:
    _settings.frees_eagerly = not reuses
    return 0


def halide_can_reuse_device_allocations(context: Ptr) -> Bool:
    return not _settings.frees_eagerly


def halide_buffer_copy(context: Ptr, source: HalideBuffer, device: Ptr, to: HalideBuffer) -> I32:
    """Fill `to`, whose region must lie within that of `source`."""
    problem = _require_host(context, source)
    problem = problem if problem else _require_host(context, to)
    if problem:
        return problem
    if device or not _can_copy(source, to):
        halide_error(
            context,
            text("halide_buffer_copy needs host buffers of one type, the second within the first."),
        )
        return _COPY_FAILED
    _copy(source, source.host, to, to.host, to.dimensions - 1)
    return 0


def _require_host(context: Ptr, buffer: HalideBuffer) -> I32:
    if not buffer:
        halide_error(context, text("A buffer is null."))
        return _IS_NULL
    if buffer.device:
        halide_error(
            context,
            text("A buffer is on a device. Link the runtime of that device before this one."),
        )
        return _NO_DEVICES
    return 0


def _can_copy(source: HalideBuffer, to: HalideBuffer) -> Bool:
    if source.dimensions != to.dimensions or source.type.bits != to.type.bits:
        return False
    for d in range(to.dimensions):
        start = to.dim[d].min - source.dim[d].min
        if start < 0 or start + to.dim[d].extent > source.dim[d].extent:
            return False
    return source.host != 0 and to.host != 0


def _copy(source: HalideBuffer, start: Ptr, to: HalideBuffer, place: Ptr, d: I64) -> None:
    """Copy dimension `d` and those inside it."""
    size = (to.type.bits + 7) >> 3
    if d < 0:
        memcpy(place, start, size)
        return
    step = source.dim[d].stride * size
    start += (to.dim[d].min - source.dim[d].min) * step
    if d == 0 and step == size and to.dim[0].stride == 1:
        memcpy(place, start, max(to.dim[0].extent, 0) * size)
        return
    for i in range(to.dim[d].extent):
        _copy(source, start + i * step, to, place + i * to.dim[d].stride * size, d - 1)
