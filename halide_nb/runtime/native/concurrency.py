"""For `async_`: run two tasks at the same time, and let them wait for each other.

The pool cannot do this, since it may run its tasks one after another. Each fork borrows a partner
thread instead, and there are as many partners as there have ever been forks at once.
"""

from __future__ import annotations

from typing import Annotated

from halide_nb.runtime.native.dialect import (
    I32,
    Atomic32,
    Inline,
    Ptr,
    Struct,
    compare_exchange,
    fetch_add,
    size_of,
    stack,
    static,
    text,
)
from halide_nb.runtime.native.libc import calloc, free, memset
from halide_nb.runtime.native.messages import halide_error
from halide_nb.runtime.native.sampling import enlist
from halide_nb.runtime.native.system import start_thread
from halide_nb.runtime.native.threads import Task, this_thread
from halide_nb.runtime.native.waiting import Lock, Signal, Wait, acquire, idle, notify, release

GENERIC_ERROR = -1


class Semaphore(Struct):
    """Lives in 64 zeroed bytes of the caller's memory, and starts at 0."""

    count: Atomic32
    is_closed: Atomic32
    changed: Annotated[Signal, Inline()]


class Partner(Struct):
    is_busy: Atomic32
    changed: Annotated[Signal, Inline()]
    task: Task
    context: Ptr
    closure: Ptr
    call: Ptr
    result: I32
    next: Partner


class Partners(Struct):
    lock: Annotated[Lock, Inline()]
    first_idle: Partner


_partners = static(Partners)


def halide_nb_fork(context: Ptr, first: Task, second: Task, closure: Ptr) -> I32:
    """Run both tasks with index 0, `first` on another thread, and wait for both.

    Returns the result of `first` if that is not 0, or else that of `second`.
    """
    partner = _borrow_partner()
    if not partner:
        halide_error(context, text("The system refused a thread for an async producer."))
        return GENERIC_ERROR
    partner.task = first
    partner.context = context
    partner.closure = closure
    partner.call = this_thread().call
    _set_busy(partner, 1)
    result = second(context, 0, closure)
    _await_busy(partner, 0)
    if partner.result:
        result = partner.result
    acquire(_partners.lock)
    partner.next = _partners.first_idle
    _partners.first_idle = partner
    release(_partners.lock)
    return result


def halide_nb_semaphore_release(semaphore: Semaphore, amount: I32) -> None:
    """Add to the count. What was written before is visible to whoever acquires it."""
    fetch_add(semaphore.count, amount)
    notify(semaphore.changed)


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


def forget_partners() -> None:
    """Start afresh in a child process, which has none of its parent's other threads."""
    memset(_partners, 0, size_of(Partners))


def _borrow_partner() -> Partner:
    acquire(_partners.lock)
    partner = _partners.first_idle
    if partner:
        _partners.first_idle = partner.next
    release(_partners.lock)
    if partner:
        return partner
    partner = Partner(calloc(1, size_of(Partner)))
    if partner and start_thread(_serve, partner):
        return partner
    free(partner)
    return Partner(0)


def _serve(address: Ptr) -> Ptr:
    partner = Partner(address)
    enlist()
    while True:
        _await_busy(partner, 1)
        this_thread().call = partner.call
        partner.result = partner.task(partner.context, 0, partner.closure)
        _set_busy(partner, 0)


def _set_busy(partner: Partner, is_busy: I32) -> None:
    partner.is_busy = is_busy
    notify(partner.changed)


def _await_busy(partner: Partner, is_busy: I32) -> None:
    wait = stack(Wait)
    while partner.is_busy != is_busy:
        idle(wait, partner.changed)
