"""Launch kernels. Those that were used last stay loaded, and are known by their text's digest."""

from halide_nb.runtime.native.abi import DeviceInterface, HalideBuffer
from halide_nb.runtime.native.device_memory import memory_of, offset_of
from halide_nb.runtime.native.device_sessions import (
    ACTIVITY,
    close_session,
    count,
    enter,
    open_session,
    start_timing,
    stop_timing,
    synchronize,
)
from halide_nb.runtime.native.dialect import I32, I64, Ptr, address_of, stack, text
from halide_nb.runtime.native.driver import (
    FAILED,
    MOST_KERNELS,
    Device,
    Extents,
    KernelText,
    Launch,
    LoadedKernel,
    Session,
    fail,
)
from halide_nb.runtime.native.libc import Pointer, Word
from halide_nb.runtime.native.waiting import acquire, release

RUN_FAILED = -23


def halide_nb_launch(
    context: Ptr, interface: DeviceInterface, code: KernelText, launch: Launch
) -> I32:
    """Queue a kernel, unless it has no threads. The value of a buffer is its halide_buffer_t."""
    if min(_least(launch.blocks), _least(launch.threads)) < 1:
        return 0
    session = stack(Session)
    status = open_session(session, context, interface, HalideBuffer(0))
    status = status if status else _find_memory(session, launch)
    status = status if status else enter(session)
    return close_session(session, status if status else _run(session, code, launch))


def unload_kernels(session: Session) -> None:
    """Those of this context, whose queue must be idle."""
    device = Device(session.device)
    acquire(device.kernel_lock)
    for index in range(MOST_KERNELS):
        kernel = device.kernels[index]
        if kernel.last_use and kernel.context == session.context:
            device.driver.unload(session, kernel.handle)
            kernel.last_use = 0
    release(device.kernel_lock)


def _least(extents: Extents) -> I64:
    return min(extents.x, min(extents.y, extents.z))


def _find_memory(session: Session, launch: Launch) -> I32:
    for index in range(launch.count):
        argument = launch.arguments[index]
        if not argument.size:
            buffer = HalideBuffer(Pointer(address_of(argument.value)).value)
            if buffer.device_interface != session.device:
                fail(session, text("A kernel was given a buffer that is not on its device."))
                return RUN_FAILED
            argument.value = memory_of(buffer)
            argument.offset = offset_of(buffer)
    return 0


def _run(session: Session, code: KernelText, launch: Launch) -> I32:
    device = Device(session.device)
    acquire(device.kernel_lock)
    kernel = _loaded(session, code)
    started = start_timing(session)
    status = device.driver.launch(session, kernel.handle, launch) if kernel else FAILED
    release(device.kernel_lock)
    return RUN_FAILED if status else stop_timing(session, started, ACTIVITY.kernels, 0)


def _loaded(session: Session, code: KernelText) -> LoadedKernel:
    device = Device(session.device)
    device.launches += 1
    oldest = device.kernels[0]
    for index in range(MOST_KERNELS):
        kernel = device.kernels[index]
        if kernel.last_use and kernel.digest == code.digest and kernel.context == session.context:
            kernel.last_use = device.launches
            return kernel
        if kernel.last_use < oldest.last_use:
            oldest = kernel
    # Another context may have been destroyed, so its kernel is left for that to free.
    if oldest.last_use and oldest.context == session.context and not synchronize(session):
        device.driver.unload(session, oldest.handle)
    oldest.last_use = 0
    if device.driver.load(session, code, Word(address_of(oldest.handle))):
        return LoadedKernel(0)
    count(ACTIVITY.loads, code.size)
    oldest.digest = code.digest
    oldest.context = session.context
    oldest.last_use = device.launches
    return oldest
