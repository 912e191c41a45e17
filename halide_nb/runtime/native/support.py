"""What generated code calls beyond Halide's ABI. A shipped pipeline carries its own copy.

These use only that ABI and the C library, so they work on Halide's runtime too.
"""

from typing import Annotated

from halide_nb.ir.stmt import ErrorCode
from halide_nb.ir.types import TypeCode
from halide_nb.runtime.native.abi import HalideBuffer, HalideDimension, Task
from halide_nb.runtime.native.allocator import halide_free, halide_malloc
from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Atomic32,
    Atomic64,
    Inline,
    Long,
    Ptr,
    Struct,
    address_of,
    compare_exchange,
    fetch_add,
    size_of,
    stack,
    static,
    target_is,
    text,
    va_list,
)
from halide_nb.runtime.native.libc import Pointer, Word, memcpy
from halide_nb.runtime.native.memo import (
    HIT,
    MISS,
    halide_memoization_cache_lookup,
    halide_memoization_cache_release,
    halide_memoization_cache_store,
)
from halide_nb.runtime.native.messages import deliver, halide_error, halide_print
from halide_nb.runtime.native.partners import halide_join_thread, halide_spawn_thread
from halide_nb.runtime.native.system import format_into, monotonic_nanoseconds
from halide_nb.runtime.native.waiting import Signal, Wait, idle, notify

GENERIC_ERROR = ErrorCode.GENERIC

_UINT = TypeCode.UINT
_ROW_BYTES = 4096


class Semaphore(Struct):
    """Lives in 64 zeroed bytes of the caller's memory, and starts at 0."""

    count: Atomic32
    is_closed: Atomic32
    changed: Annotated[Signal, Inline()]


class Branch(Struct):
    task: Task
    context: Ptr
    closure: Ptr
    result: I32


class Bytes(Struct):
    """A run of bytes as a buffer for the cache. It has rows, since an extent has only 32 bits."""

    buffer: Annotated[HalideBuffer, Inline()]
    dim: Annotated[HalideDimension, Inline(2)]
    tuple: Ptr


class Library(Struct):
    first_use: Atomic64


_library = static(Library)


def halide_nb_error(context: Ptr, format: Ptr, *arguments: Long) -> None:
    """Format a message as printf does, and pass it to `halide_error`."""
    deliver(halide_error, context, format, va_list(arguments), va_list(arguments))


def halide_nb_print(context: Ptr, format: Ptr, *arguments: Long) -> None:
    """Format a message as printf does, and pass it to `halide_print`. No newline is added."""
    deliver(halide_print, context, format, va_list(arguments), va_list(arguments))


def halide_nb_format(to: Ptr, size: I64, format: Ptr, *arguments: Long) -> Ptr:
    """As snprintf, but returns the end of the text."""
    return to + min(max(format_into(to, size, format, va_list(arguments)), 0), size - 1)


def halide_nb_allocate(context: Ptr, size: I64) -> Ptr:
    """A handler may answer a request for nothing with null, which would look like a failure."""
    return halide_malloc(context, max(size, 1))


def halide_nb_free(context: Ptr, data: Ptr) -> None:
    """A handler need not accept null."""
    if data:
        halide_free(context, data)


def halide_nb_fork(context: Ptr, first: Task, second: Task, closure: Ptr) -> I32:
    """Run both tasks with index 0, `first` on another thread, and wait for both.

    Returns the result of `first` if that is not 0, or else that of `second`.
    """
    if target_is("wasm"):  # Lowering has seen to it that neither waits for the other.
        result = first(context, 0, closure)
        return result if result else second(context, 0, closure)
    branch = stack(Branch)
    branch.task = first
    branch.context = context
    branch.closure = closure
    thread = halide_spawn_thread(_run_branch, branch)
    if not thread:
        halide_error(context, text("The system refused a thread for an async producer."))
        return GENERIC_ERROR
    result = second(context, 0, closure)
    halide_join_thread(thread)
    return branch.result if branch.result else result


def _run_branch(address: Ptr) -> None:
    branch = Branch(address)
    branch.result = branch.task(branch.context, 0, branch.closure)


def halide_nb_semaphore_release(semaphore: Semaphore, amount: I32) -> I32:
    """Add to the count. What was written before is visible to whoever acquires it."""
    fetch_add(semaphore.count, amount)
    notify(semaphore.changed)
    return 0


def halide_nb_semaphore_acquire(semaphore: Semaphore, amount: I32) -> I32:
    """Wait until `amount` can be taken from the count. Returns -1 if closed while it is short."""
    wait = stack(Wait)
    while True:
        is_closed = semaphore.is_closed  # Read first, so that no release before it is missed.
        count = semaphore.count
        if count >= amount:
            if compare_exchange(semaphore.count, count, count - amount):
                return 0
        elif is_closed:
            return GENERIC_ERROR
        else:
            idle(wait, semaphore.changed)


def halide_nb_semaphore_close(semaphore: Semaphore) -> None:
    """Say that nothing more will be released, so that a failing task frees the other."""
    semaphore.is_closed = 1
    notify(semaphore.changed)


def halide_nb_memo_load(context: Ptr, key: Ptr, key_bytes: I64, data: Ptr, data_bytes: I64) -> I32:
    """Copy to `data` what was stored under `key` and return 1, or else return 0."""
    cached = stack(Bytes)
    stamped = _stamp(stack(Word, 2 + key_bytes // size_of(Word)), key, key_bytes)
    key_bytes += size_of(Word)
    outcome = _look_up(context, stamped, key_bytes, cached, data_bytes)
    if outcome == HIT:
        memcpy(data, cached.buffer.host, data_bytes)
    if outcome >= 0:
        halide_memoization_cache_release(context, cached.buffer.host)
    return outcome == HIT


def halide_nb_memo_store(
    context: Ptr,
    key: Ptr,
    key_bytes: I64,
    data: Ptr,
    data_bytes: I64,
    eviction_key: I64,
    has_eviction_key: I32,
) -> I32:
    """Keep a copy of `data` under `key`, if there is room."""
    cached = stack(Bytes)
    stamped = _stamp(stack(Word, 2 + key_bytes // size_of(Word)), key, key_bytes)
    key_bytes += size_of(Word)
    outcome = _look_up(context, stamped, key_bytes, cached, data_bytes)
    if outcome == MISS:
        memcpy(cached.buffer.host, data, data_bytes)
        buffers = Pointer(address_of(cached.tuple))
        is_evictable = has_eviction_key != 0
        halide_memoization_cache_store(
            context, stamped, key_bytes, cached.buffer, 1, buffers, is_evictable, eviction_key
        )
    if outcome >= 0:
        halide_memoization_cache_release(context, cached.buffer.host)
    return 0


def _stamp(room: Word, key: Ptr, key_bytes: I64) -> Word:
    """A key names its pipeline by an address, which another may have had in an unloaded library."""
    if not _library.first_use:
        compare_exchange(_library.first_use, 0, monotonic_nanoseconds())
    room.value = _library.first_use
    memcpy(room[1], key, key_bytes)
    return room


def _look_up(context: Ptr, key: Ptr, key_bytes: I64, cached: Bytes, size: I64) -> I32:
    buffer = cached.buffer
    buffer.type.code = _UINT
    buffer.type.bits = 8
    buffer.type.lanes = 1
    buffer.dimensions = 2
    buffer.dim = cached.dim
    size = max(size, 1)
    cached.dim[0].extent = min(size, _ROW_BYTES)
    cached.dim[0].stride = 1
    cached.dim[1].extent = (size + _ROW_BYTES - 1) // _ROW_BYTES
    cached.dim[1].stride = _ROW_BYTES
    cached.tuple = buffer
    buffers = Pointer(address_of(cached.tuple))
    return halide_memoization_cache_lookup(context, key, key_bytes, buffer, 1, buffers)
