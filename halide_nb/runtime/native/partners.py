"""Threads for work that must run beside its caller, such as an `async_` producer.

The pool cannot do this, since it may run its tasks one after another. A partner that has been
joined waits to be borrowed again, so there are as many as have ever been needed at once.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from halide_nb.runtime.native.dialect import (
    I32,
    Atomic32,
    Bool,
    Inline,
    Ptr,
    Struct,
    fetch_add,
    size_of,
    stack,
    static,
)
from halide_nb.runtime.native.libc import calloc, free, memset
from halide_nb.runtime.native.lifetime import Once, start_once
from halide_nb.runtime.native.sampling import enlist
from halide_nb.runtime.native.system import in_forked_child, join_thread, start_thread
from halide_nb.runtime.native.threads import this_thread
from halide_nb.runtime.native.waiting import Lock, Signal, Wait, acquire, idle, notify, release

Job = Callable[[Ptr], None]

_IDLE, _BUSY, _DISMISSED = 0, 1, 2


class Partner(Struct):
    state: Atomic32
    changed: Annotated[Signal, Inline()]
    job: Job
    closure: Ptr
    call: Ptr
    handle: Ptr
    next: Partner


class Partners(Struct):
    lock: Annotated[Lock, Inline()]
    borrowed: Atomic32
    first_idle: Partner


_partners = static(Partners)
_once = static(Once)


def halide_spawn_thread(job: Job, closure: Ptr) -> Partner:
    """Call `job(closure)` on another thread, which must be joined. Null if there is none."""
    partner = _borrow()
    if partner:
        fetch_add(_partners.borrowed, 1)
        partner.job = job
        partner.closure = closure
        partner.call = this_thread().call
        _set_state(partner, _BUSY)
    return partner


def halide_join_thread(partner: Partner) -> None:
    _await_change(partner, _BUSY)
    acquire(_partners.lock)
    partner.next = _partners.first_idle
    _partners.first_idle = partner
    release(_partners.lock)
    fetch_add(_partners.borrowed, -1)


def stop_partners() -> Bool:
    """End the idle partners' threads, and say whether those were all."""
    while _partners.first_idle:
        partner = _take_idle()
        if partner:
            _set_state(partner, _DISMISSED)
            join_thread(partner.handle)
            free(partner)
    return _partners.borrowed == 0


def _take_idle() -> Partner:
    acquire(_partners.lock)
    partner = _partners.first_idle
    if partner:
        _partners.first_idle = partner.next
    release(_partners.lock)
    return partner


def _borrow() -> Partner:
    start_once(_once, _start)
    partner = _take_idle()
    if partner:
        return partner
    partner = Partner(calloc(1, size_of(Partner)))
    if partner:
        partner.handle = start_thread(_serve, partner)
        if partner.handle:
            return partner
    free(partner)
    return Partner(0)


def _start() -> None:
    in_forked_child(_forget)


def _forget() -> None:
    """Start afresh in a child process, which has none of its parent's other threads."""
    memset(_partners, 0, size_of(Partners))


def _serve(address: Ptr) -> Ptr:
    partner = Partner(address)
    enlist()
    while _await_change(partner, _IDLE) == _BUSY:
        this_thread().call = partner.call
        partner.job(partner.closure)
        _set_state(partner, _IDLE)
    return 0


def _set_state(partner: Partner, state: I32) -> None:
    partner.state = state
    notify(partner.changed)


def _await_change(partner: Partner, state: I32) -> I32:
    wait = stack(Wait)
    while partner.state == state:
        idle(wait, partner.changed)
    return partner.state
