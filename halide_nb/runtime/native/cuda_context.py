"""Which CUDA context and stream to use, with Halide's hooks for supplying them.

By default they are the device's primary context and its legacy default stream, which CUDA's
runtime API uses too, and so PyTorch, CuPy and cuFFT.
"""

from collections.abc import Callable
from typing import Annotated

from halide_nb.runtime.native.cuda_api import check, cu, error_name, load_library
from halide_nb.runtime.native.devices import halide_get_gpu_device
from halide_nb.runtime.native.dialect import (
    I32,
    Atomic32,
    Bool,
    Inline,
    Ptr,
    Struct,
    address_of,
    either,
    stack,
    static,
    text,
)
from halide_nb.runtime.native.driver import FAILED, Session, fail
from halide_nb.runtime.native.libc import Int, Pointer, free
from halide_nb.runtime.native.mutexes import Mutex, halide_mutex_lock, halide_mutex_unlock

AcquireContext = Callable[[Ptr, Pointer, Bool], I32]  # (user context, result, whether to create)
ReleaseContext = Callable[[Ptr], I32]
GetStream = Callable[[Ptr, Ptr, Pointer], I32]  # (user context, context, result)


class State(Struct):
    acquire_context: AcquireContext
    release_context: ReleaseContext
    get_stream: GetStream
    is_loaded: Atomic32
    mutex: Annotated[Mutex, Inline()]  # for the rest, and for loading the library
    primary: Ptr
    device: I32  # that it belongs to
    refusal: I32  # the CUresult that says why there is none
    supplied_context: Ptr
    supplied_stream: Ptr


_state = static(State)


def halide_cuda_acquire_context(user_context: Ptr, context: Pointer, create: Bool) -> I32:
    """If it succeeds, `halide_cuda_release_context` must follow. It makes no context current."""
    handler = either(_state.acquire_context, halide_default_cuda_acquire_context)
    return handler(user_context, context, create)


def halide_cuda_release_context(user_context: Ptr) -> I32:
    return either(_state.release_context, halide_default_cuda_release_context)(user_context)


def halide_cuda_get_stream(user_context: Ptr, context: Ptr, stream: Pointer) -> I32:
    return either(_state.get_stream, halide_default_cuda_get_stream)(user_context, context, stream)


def halide_set_cuda_acquire_context(handler: AcquireContext) -> AcquireContext:
    previous = either(_state.acquire_context, halide_default_cuda_acquire_context)
    _state.acquire_context = handler
    return previous


def halide_set_cuda_release_context(handler: ReleaseContext) -> ReleaseContext:
    previous = either(_state.release_context, halide_default_cuda_release_context)
    _state.release_context = handler
    return previous


def halide_set_cuda_get_stream(handler: GetStream) -> GetStream:
    previous = either(_state.get_stream, halide_default_cuda_get_stream)
    _state.get_stream = handler
    return previous


def halide_default_cuda_acquire_context(user_context: Ptr, context: Pointer, create: Bool) -> I32:
    attempt = stack(Session)
    status = _load(attempt) if create else 0
    free(attempt.problem)
    halide_mutex_lock(_state.mutex)
    if create and not (status or _state.supplied_context or _state.primary):
        _state.refusal = _retain_primary(_chosen_device(user_context))
        status = FAILED if _state.refusal else 0
    context.value = _state.supplied_context if _state.supplied_context else _state.primary
    halide_mutex_unlock(_state.mutex)
    return status


def halide_default_cuda_release_context(user_context: Ptr) -> I32:
    """Nothing is held, since threads may share a context and a stream."""
    return 0


def halide_default_cuda_get_stream(user_context: Ptr, context: Ptr, stream: Pointer) -> I32:
    stream.value = _state.supplied_stream
    return 0


def supply(context: Ptr, stream: Ptr) -> None:
    """Set what the default hooks give. Null stands for the default."""
    halide_mutex_lock(_state.mutex)
    _state.supplied_context = context
    _state.supplied_stream = stream
    halide_mutex_unlock(_state.mutex)


def has_context() -> Bool:
    return _state.primary != 0 or _state.supplied_context != 0


def _chosen_device(user_context: Ptr) -> I32:
    """CUDA lists the fastest first."""
    number = halide_get_gpu_device(user_context)
    return 0 if number == -1 else number


def _retain_primary(number: I32) -> I32:
    code = cu.cuDeviceGet(address_of(_state.device), number)
    context = stack(Pointer)
    code = code if code else cu.cuDevicePrimaryCtxRetain(context, _state.device)
    _state.primary = 0 if code else context.value
    return code


def _load(session: Session) -> I32:
    if _state.is_loaded:
        return 0
    halide_mutex_lock(_state.mutex)
    status = 0 if _state.is_loaded else load_library(session)
    _state.is_loaded = not status
    halide_mutex_unlock(_state.mutex)
    return status


def enter(session: Session) -> I32:
    """The thread's own current context is put back by `leave`."""
    user_context = session.user_context
    if _load(session):
        return FAILED
    code = halide_cuda_acquire_context(user_context, Pointer(address_of(session.context)), True)
    if code == FAILED and _state.refusal:
        format = text("CUDA could not open device number %d: %s.")
        return fail(session, format, _chosen_device(user_context), error_name(_state.refusal))
    if code:
        return fail(session, text("halide_cuda_acquire_context gave the error %d."), code)
    if check(session, text("use the context"), cu.cuCtxPushCurrent_v2(session.context)):
        halide_cuda_release_context(user_context)
        return FAILED
    code = halide_cuda_get_stream(user_context, session.context, Pointer(address_of(session.queue)))
    if code:
        leave(session)
        return fail(session, text("halide_cuda_get_stream gave the error %d."), code)
    return 0


def leave(session: Session) -> None:
    cu.cuCtxPopCurrent_v2(stack(Pointer))
    halide_cuda_release_context(session.user_context)


def close(user_context: Ptr) -> None:
    """If another context is in use, then what the primary one holds has not been freed."""
    context = stack(Pointer)
    if halide_cuda_acquire_context(user_context, context, False):
        return
    halide_mutex_lock(_state.mutex)
    if _state.primary and _state.primary == context.value:
        cu.cuDevicePrimaryCtxRelease_v2(_state.device)
        _state.primary = 0
    halide_mutex_unlock(_state.mutex)
    halide_cuda_release_context(user_context)


def find_device(session: Session, device: Int) -> I32:
    return check(session, text("find the context's device"), cu.cuCtxGetDevice(device))
