"""What sharing a context or memory with another library takes. Each reports its own errors."""

from halide_nb.runtime.native.abi import HalideBuffer
from halide_nb.runtime.native.cuda import halide_cuda_device_interface
from halide_nb.runtime.native.cuda_api import CU_EVENT_DISABLE_TIMING, check, cu
from halide_nb.runtime.native.cuda_context import find_device, has_context, supply
from halide_nb.runtime.native.device_sessions import close_session, enter, open_session
from halide_nb.runtime.native.devices import halide_device_release, halide_device_sync_global
from halide_nb.runtime.native.dialect import I32, Bool, Ptr, stack, text
from halide_nb.runtime.native.driver import Session
from halide_nb.runtime.native.libc import Int, Pointer


def _open(session: Session, user_context: Ptr) -> I32:
    status = open_session(session, user_context, halide_cuda_device_interface(), HalideBuffer(0))
    return status if status else enter(session)


def halide_nb_cuda_current(
    user_context: Ptr, context: Pointer, stream: Pointer, device: Int
) -> I32:
    session = stack(Session)
    status = _open(session, user_context)
    context.value = session.context
    stream.value = session.queue
    return close_session(session, status if status else find_device(session, device))


def halide_nb_cuda_leave(user_context: Ptr, frees: Bool) -> None:
    """Finish with the stream, and perhaps with the context. It makes no context for that."""
    if frees:
        halide_device_release(user_context, halide_cuda_device_interface())
    elif has_context():
        halide_device_sync_global(user_context, halide_cuda_device_interface())


def halide_nb_cuda_supply(user_context: Ptr, context: Ptr, stream: Ptr) -> None:
    supply(context, stream)


def halide_nb_cuda_make_wait(user_context: Ptr, stream: Ptr) -> I32:
    """Make a stream wait for all that has been put in ours. The host does not wait."""
    session = stack(Session)
    status = _open(session, user_context)
    if not status:
        event = stack(Pointer)
        code = cu.cuEventCreate(event, CU_EVENT_DISABLE_TIMING)
        if not code:
            code = cu.cuEventRecord(event.value, session.queue)
            code = code if code else cu.cuStreamWaitEvent(stream, event.value, 0)
            cu.cuEventDestroy_v2(event.value)
        status = check(session, text("make one stream wait for another"), code)
    return close_session(session, status)


def halide_nb_cuda_sync_context(user_context: Ptr) -> I32:
    """Wait for every stream."""
    session = stack(Session)
    status = _open(session, user_context)
    status = status if status else check(session, text("finish its work"), cu.cuCtxSynchronize())
    return close_session(session, status)
