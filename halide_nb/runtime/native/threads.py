"""What the runtime remembers about each thread that has run a pipeline or a task."""

from __future__ import annotations

from typing import Annotated

from halide_nb.runtime.native.blocks import Bins, share_all, shared
from halide_nb.runtime.native.dialect import I64, Inline, Ptr, Struct, size_of, static
from halide_nb.runtime.native.libc import Word, calloc, free, pthread_key_delete
from halide_nb.runtime.native.lifetime import Once, start_once
from halide_nb.runtime.native.system import (
    around_fork,
    create_thread_key,
    set_thread_value,
    thread_value,
)
from halide_nb.runtime.native.waiting import Lock, acquire, release


class Thread(Struct):
    call: Ptr  # The journal of the call from Python that it works for, or null.
    enclosing: I64  # A bit for each of the pool's loops that it is inside.
    next: Thread
    blocks: Annotated[Bins, Inline()]


class Threads(Struct):
    once: Annotated[Once, Inline()]
    key: Annotated[Word, Inline()]
    lock: Annotated[Lock, Inline()]
    first: Thread


_threads = static(Threads)


def this_thread() -> Thread:
    if not _threads.once.is_done:
        start_once(_threads.once, _start)
    thread = Thread(thread_value(_threads.key))
    return thread if thread else _remember()


def forget_threads() -> None:
    """Share every thread's blocks. None of them may be running a pipeline."""
    if _threads.once.is_done:
        pthread_key_delete(_threads.key.value)
        _threads.once.is_done = 0
        while _threads.first:
            _forget(_threads.first)


def _start() -> None:
    create_thread_key(_threads.key, _forget)
    around_fork(_lock, _unlock, _unlock)


def _remember() -> Thread:
    thread = Thread(calloc(1, size_of(Thread)))
    set_thread_value(_threads.key, thread)
    acquire(_threads.lock)
    thread.next = _threads.first
    _threads.first = thread
    release(_threads.lock)
    return thread


def _forget(address: Ptr) -> None:
    thread = Thread(address)
    acquire(_threads.lock)
    if _threads.first == thread:
        _threads.first = thread.next
    else:
        before = _threads.first
        while before.next != thread:
            before = before.next
        before.next = thread.next
    release(_threads.lock)
    share_all(thread.blocks)
    free(thread)


def _lock() -> None:
    """Keep a fork from copying a list that another thread is half way through changing."""
    acquire(_threads.lock)
    acquire(shared.lock)


def _unlock() -> None:
    release(shared.lock)
    release(_threads.lock)
