"""Halide's functions on buffers that every runtime has. They leave a device to its interface."""

from collections.abc import Callable

from halide_nb.ir.kinds import DEVICE_DIRTY, HOST_DIRTY
from halide_nb.runtime.native.abi import DeviceInterface, HalideBuffer
from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Atomic64,
    Bool,
    Ptr,
    Struct,
    exchange,
    static,
    text,
)
from halide_nb.runtime.native.libc import memcpy
from halide_nb.runtime.native.messages import halide_error

NO_INTERFACE, IS_NULL, COPY_FAILED, WRONG_INTERFACE = -19, -38, -39, -42


class AllocationPool(Struct):
    """halide_device_allocation_pool"""

    release_unused: Callable[[Ptr], I32]
    next: Ptr


class Settings(Struct):
    frees_eagerly: Bool
    pools: Atomic64


_settings = static(Settings)


def halide_copy_to_host(context: Ptr, buffer: HalideBuffer) -> I32:
    problem = check_buffer(context, buffer)
    if problem or not buffer.device:
        return problem
    return buffer.device_interface.copy_to_host(context, buffer)


def halide_device_sync(context: Ptr, buffer: HalideBuffer) -> I32:
    problem = check_buffer(context, buffer)
    if problem or not buffer.device:
        return problem
    return buffer.device_interface.device_sync(context, buffer)


def halide_device_free(context: Ptr, buffer: HalideBuffer) -> I32:
    problem = check_buffer(context, buffer)
    if problem or not buffer.device:
        return problem
    return buffer.device_interface.device_free(context, buffer)


def halide_reuse_device_allocations(context: Ptr, reuses: Bool) -> I32:
    _settings.frees_eagerly = not reuses
    pool = AllocationPool(0 if reuses else _settings.pools)
    problem = 0
    while pool and not problem:
        problem = pool.release_unused(context)
        pool = AllocationPool(pool.next)
    return problem


def halide_can_reuse_device_allocations(context: Ptr) -> Bool:
    return not _settings.frees_eagerly


def halide_register_device_allocation_pool(pool: AllocationPool) -> None:
    pool.next = exchange(_settings.pools, pool)


def halide_buffer_copy(
    context: Ptr, source: HalideBuffer, interface: DeviceInterface, to: HalideBuffer
) -> I32:
    """Fill `to`, whose region must lie within that of `source`, on a device or else on the host."""
    problem = check_copy(context, source, interface, to)
    if problem:
        return problem
    if interface:
        return interface.buffer_copy(context, source, interface, to)
    if is_only_on_device(source):
        return source.device_interface.buffer_copy(context, source, 0, to)
    copy_on_host(source, to)
    return 0


def is_only_on_device(buffer: HalideBuffer) -> Bool:
    return buffer.device != 0 and (buffer.flags & DEVICE_DIRTY != 0 or not buffer.host)


def check_buffer(context: Ptr, buffer: HalideBuffer) -> I32:
    if not buffer:
        halide_error(context, text("A buffer is null."))
        return IS_NULL
    if buffer.device and not buffer.device_interface:
        halide_error(context, text("A buffer is on a device, but has no device interface."))
        return NO_INTERFACE
    return _check_interface(context, buffer.device_interface)


def _check_interface(context: Ptr, interface: DeviceInterface) -> I32:
    # Halide's interfaces point to these very functions, which would call themselves for ever.
    if interface and interface.copy_to_host == halide_copy_to_host:
        halide_error(
            context,
            text("A buffer is on a device. Link the runtime of that device before this one."),
        )
        return WRONG_INTERFACE
    return 0


def check_copy(
    context: Ptr, source: HalideBuffer, interface: DeviceInterface, to: HalideBuffer
) -> I32:
    problem = check_buffer(context, source)
    problem = problem if problem else check_buffer(context, to)
    problem = problem if problem else _check_interface(context, interface)
    if problem:
        return problem
    if (source.host or source.device) and (to.host or interface) and _can_copy(source, to):
        return 0
    halide_error(
        context,
        text("halide_buffer_copy needs memory of one type, the second region within the first."),
    )
    return COPY_FAILED


def copy_on_host(source: HalideBuffer, to: HalideBuffer) -> None:
    if source != to:
        _copy(source, source.host, to, to.host, to.dimensions - 1)
        to.flags = to.flags & ~DEVICE_DIRTY | HOST_DIRTY


def _can_copy(source: HalideBuffer, to: HalideBuffer) -> Bool:
    if source.dimensions != to.dimensions or source.type.bits != to.type.bits:
        return False
    for d in range(to.dimensions):
        start = to.dim[d].min - source.dim[d].min
        if start < 0 or start + to.dim[d].extent > source.dim[d].extent:
            return False
    return True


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
