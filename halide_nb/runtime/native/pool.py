"""The thread pool that runs parallel loops. Starting and joining a loop take no lock.

The thread that reaches a loop owns it. It cuts the range into one share for each thread, opens the
loop in a table that idle workers watch, and starts on the first share. Worker i starts on share i,
so it sees the same rows in one loop after another and finds them in its cache. A thread that has
finished its share takes from the others. The owner alone can finish a loop, so it never waits for
a worker to turn up, only for those that have joined; meanwhile it helps with their inner loops.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from halide_nb.runtime.native.abi import Task
from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Atomic32,
    Bool,
    Inline,
    Ptr,
    Relaxed32,
    Relaxed64,
    Struct,
    address_of,
    compare_exchange,
    either,
    fetch_add,
    fetch_and,
    size_of,
    stack,
    static,
    target_is,
    text,
)
from halide_nb.runtime.native.libc import Pointer, atoi, getenv, memset
from halide_nb.runtime.native.lifetime import Once, start_once
from halide_nb.runtime.native.messages import halide_error
from halide_nb.runtime.native.partners import stop_partners
from halide_nb.runtime.native.sampling import enlist
from halide_nb.runtime.native.system import (
    in_forked_child,
    join_thread,
    sleep_while_equal,
    start_thread,
    usable_processors,
    wake_all,
)
from halide_nb.runtime.native.threads import Thread, this_thread
from halide_nb.runtime.native.waiting import (
    Lock,
    Signal,
    Wait,
    acquire,
    idle,
    notify,
    release,
    restart,
)

MAX_THREADS = 1024
MAX_LOOPS = 64  # Further loops that run at the same time are serial.

# A Loop's state is these flags plus a HELPER for each thread that has joined it.
_OWNED, _OPEN, _HELPER = 1, 2, 4
_STOPPING = -1  # The pool's size while its workers exit.

DoParFor = Callable[[Ptr, Task, I32, I32, Ptr], I32]
DoTask = Callable[[Ptr, Task, I32, Ptr], I32]


class Share(Struct):
    alignment = 64
    next: Relaxed64
    end: I64


class Loop(Struct):
    """One cache line. Only `state` and `enclosing` may be read before joining."""

    alignment = 64
    state: Atomic32
    result: Relaxed32
    enclosing: Relaxed64  # A bit for this loop and for each one that it is inside.
    task: Task
    context: Ptr
    closure: Ptr
    shares: Share
    share_count: I64
    call: Ptr


class Pool(Struct):
    size: Atomic32  # Threads that work on a loop, its owner included; 0 until the first loop.
    loops_used: Atomic32  # No later entry of `loops` has ever been owned.
    changed: Annotated[Signal, Inline()]  # A loop has opened, or has lost its last helper.
    resizing: Annotated[Lock, Inline()]
    workers: I32
    loops: Annotated[Loop, Inline(MAX_LOOPS)]
    handles: Annotated[Pointer, Inline(MAX_THREADS)]  # By seat.


class Settings(Struct):
    once: Annotated[Once, Inline()]
    requested_size: I32
    do_par_for: DoParFor
    do_task: DoTask


_pool = static(Pool)
_settings = static(Settings)


def halide_do_par_for(context: Ptr, task: Task, first: I32, extent: I32, closure: Ptr) -> I32:
    handler = either(_settings.do_par_for, halide_default_do_par_for)
    return handler(context, task, first, extent, closure)


def halide_do_task(context: Ptr, task: Task, index: I32, closure: Ptr) -> I32:
    return either(_settings.do_task, halide_default_do_task)(context, task, index, closure)


def halide_set_custom_do_par_for(handler: DoParFor) -> DoParFor:
    previous = either(_settings.do_par_for, halide_default_do_par_for)
    _settings.do_par_for = handler
    return previous


def halide_set_custom_do_task(handler: DoTask) -> DoTask:
    previous = either(_settings.do_task, halide_default_do_task)
    _settings.do_task = handler
    return previous


def halide_default_do_task(context: Ptr, task: Task, index: I32, closure: Ptr) -> I32:
    return task(context, index, closure)


def halide_default_do_par_for(
    context: Ptr, task: Task, first: I32, extent: I32, closure: Ptr
) -> I32:
    """Call `task(context, i, closure)` for `extent` values of i from `first`, on many threads.

    Returns the first result that is not 0, after which tasks that have not begun are skipped.
    """
    if not _pool.size:
        _resize()
    share_count = min(extent, _pool.size)
    index = _own_a_loop() if share_count > 1 else -1
    if index < 0:
        for i in range(extent):
            result = halide_do_task(context, task, first + i, closure)
            if result:
                return result
        return 0

    shares = stack(Share, share_count)
    start = first
    for i in range(share_count):
        end = first + extent * (i + 1) // share_count
        shares[i].next = start
        shares[i].end = end
        start = end
    thread = this_thread()
    loop = _pool.loops[index]
    loop.task = task
    loop.context = context
    loop.closure = closure
    loop.shares = shares
    loop.share_count = share_count
    loop.call = thread.call
    loop.result = 0
    loop.enclosing = thread.enclosing | 1 << index
    loop.state = _OWNED | _OPEN
    notify(_pool.changed)

    _work_on(loop, thread, 0)
    wait = stack(Wait)
    while loop.state != _OWNED:
        # Unrelated loops are left alone: one could wait for something that we do next.
        if _help(thread, 1 << index, 1):
            restart(wait)
        else:
            idle(wait, _pool.changed)
    result = loop.result
    loop.state = 0
    return result


def halide_set_num_threads(size: I32) -> I32:
    """Set how many threads run a parallel loop, or restore the default with 0.

    The default is HL_NUM_THREADS, or else the number of processors that this process may use.
    Returns the previous number.
    """
    previous = halide_get_num_threads()
    if size < 0:
        halide_error(0, text("halide_set_num_threads needs a number that is not negative."))
    else:
        _settings.requested_size = size
        _resize()
    return previous


def halide_get_num_threads() -> I32:
    """How many threads run a parallel loop, its caller included."""
    size = _pool.size
    return size if size > 0 else _wanted_size()


def halide_shutdown_thread_pool() -> None:
    """End the runtime's threads, unless they are at work. The next parallel loop starts others."""
    stop_workers()
    stop_partners()


def stop_workers() -> Bool:
    """End the workers and say so, unless a loop is running, which this thread may be part of."""
    for index in range(_pool.loops_used):
        if _pool.loops[index].state:
            return False
    acquire(_pool.resizing)
    _pool.size = _STOPPING
    wake_all(address_of(_pool.size))
    notify(_pool.changed)
    while _pool.workers:
        join_thread(_pool.handles[_pool.workers].value)
        _pool.workers -= 1
    _pool.size = 0
    release(_pool.resizing)
    return True


def _watch_forks() -> None:
    in_forked_child(_forget_workers)


def _forget_workers() -> None:
    """Start afresh in a child process, which has none of its parent's other threads."""
    memset(_pool, 0, size_of(Pool))


def _wanted_size() -> I32:
    if target_is("wasm"):
        return 1
    size = _settings.requested_size
    setting = getenv(text("HL_NUM_THREADS"))
    if size <= 0 and setting:
        size = atoi(setting)
    return min(size if size > 0 else usable_processors(), MAX_THREADS)


def _resize() -> None:
    start_once(_settings.once, _watch_forks)
    acquire(_pool.resizing)
    size = _wanted_size()
    while _pool.workers + 1 < size:
        handle = start_thread(_serve, _pool.workers + 1)
        if not handle:
            break
        _pool.workers += 1
        _pool.handles[_pool.workers].value = handle
    _pool.size = min(size, _pool.workers + 1)
    wake_all(address_of(_pool.size))
    release(_pool.resizing)


def _serve(seat: Ptr) -> Ptr:
    """The life of worker number `seat`."""
    enlist()
    thread = this_thread()
    wait = stack(Wait)
    while True:
        size = _pool.size
        if size == _STOPPING:
            return 0
        if seat >= size:
            sleep_while_equal(address_of(_pool.size), size)
        elif _help(thread, 0, seat):
            restart(wait)
        else:
            idle(wait, _pool.changed)


def _own_a_loop() -> I64:
    """Take a free entry of the table and return its index, or -1."""
    for index in range(MAX_LOOPS):
        loop = _pool.loops[index]
        if not loop.state and compare_exchange(loop.state, 0, _OWNED):
            while _pool.loops_used <= index:
                compare_exchange(_pool.loops_used, index, index + 1)
            return index
    return -1


def _help(thread: Thread, inside: I64, seat: I64) -> Bool:
    """Work on an open loop within all the loops whose bits are in `inside`, if there is one."""
    for index in range(_pool.loops_used):
        loop = _pool.loops[index]
        state = loop.state
        if not state & _OPEN or ~loop.enclosing & inside:
            continue
        if compare_exchange(loop.state, state, state + _HELPER):
            if not ~loop.enclosing & inside:  # The entry may have been reused since we looked.
                _work_on(loop, thread, seat)
            if fetch_add(loop.state, -_HELPER) == _OWNED + _HELPER:
                notify(_pool.changed)
        return True
    return False


def _work_on(loop: Loop, thread: Thread, seat: I64) -> None:
    """Run the loop's tasks until none is left to begin, then close it to newcomers."""
    outer_call = thread.call
    outer_loops = thread.enclosing
    thread.call = loop.call
    thread.enclosing = loop.enclosing
    for turn in range(loop.share_count):
        _drain(loop, loop.shares[(seat + turn) % loop.share_count])
    thread.call = outer_call
    thread.enclosing = outer_loops
    if loop.state & _OPEN:
        fetch_and(loop.state, ~_OPEN)


def _drain(loop: Loop, share: Share) -> None:
    task = loop.task
    while share.next < share.end:
        # Batches make tiny tasks cheap, and shrink to one task so that all threads end together.
        batch = max((share.end - share.next) >> 3, 1)
        start = fetch_add(share.next, batch)
        for i in range(min(batch, share.end - start)):
            if loop.result:
                return
            result = halide_do_task(loop.context, task, start + i, loop.closure)
            if result:
                compare_exchange(loop.result, 0, result)
