# mypy: disable-error-code="empty-body"
"""Sample where threads are, with a timer for each that interrupts it by a signal. Linux only.

All the timers tick together and by the wall clock, since clocks of processor time tick only a few
hundred times a second. The signal is a real-time one that has no handler, borrowed for the while.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Atomic32,
    Atomic64,
    Inline,
    Ptr,
    Struct,
    bit_length,
    exchange,
    fetch_add,
    per_target,
    size_of,
    stack,
    static,
    target_is,
)
from halide_nb.runtime.native.libc import (
    Timespec,
    Word,
    calloc,
    memcpy,
    memset,
    sched_yield,
    syscall,
)
from halide_nb.runtime.native.lifetime import Once, start_once
from halide_nb.runtime.native.system import in_forked_child, monotonic_nanoseconds
from halide_nb.runtime.native.waiting import Lock, acquire, release

STACK_WORDS = 28
DENSE_TICKS_LOG2 = 11  # From then on, ticks are thinned by half each time their number doubles.
BUSY, NO_SIGNAL, NO_TIMER = 1, 2, 3

_HIGHEST_SIGNAL, _LOWEST_SIGNAL = 63, 40
_SA_SIGINFO, _SA_RESTART, _SIG_IGN = 4, 0x10000000, 1
_SIGEV_THREAD_ID, _CLOCK_MONOTONIC, _TIMER_ABSTIME = 4, 1, 1
_SECOND = 1_000_000_000


class Sample(Struct):
    tick: I32
    weight: I32  # How many ticks it stands for.
    timers: I64  # How many threads were being sampled.
    counter: Ptr
    # The callers' addresses are somewhere in these two.
    link: Ptr
    stack: Annotated[Word, Inline(STACK_WORDS)]


class SignalAction(Struct):
    handler: Callable[[I32, Ptr, Word], None]
    mask: Annotated[Word, Inline(16)]
    flags: I32
    restorer: Ptr


class SignalEvent(Struct):
    value: I64
    signal: I32
    notify: I32
    thread: I32
    padding: Annotated[Word, Inline(5)]


class Period(Struct):
    interval: Annotated[Timespec, Inline()]
    first: Annotated[Timespec, Inline()]


class Subject(Struct):
    thread: I32
    timer: I32  # or -1
    next: Subject


class Sampler(Struct):
    lock: Annotated[Lock, Inline()]
    own_threads: Subject
    caller: Annotated[Subject, Inline()]
    signal: Atomic32  # or 0 while nothing is sampled
    handlers_running: Atomic32
    timers: Atomic64
    start: I64
    period: I64
    samples: Sample
    capacity: I64
    count: Atomic64


_sampler = static(Sampler)
_once = static(Once)


def sigaction(signal: I32, new: SignalAction, old: SignalAction) -> I32: ...


def halide_nb_start_sampling(samples: Sample, capacity: I64, period: I64) -> I32:
    """Sample this thread and the runtime's every `period` nanoseconds. Returns 0, or why not."""
    start_once(_once, _watch_forks)
    acquire(_sampler.lock)
    problem = BUSY if _sampler.signal else _start(samples, capacity, period)
    release(_sampler.lock)
    return problem


def halide_nb_stop_sampling() -> I64:
    """Return how many samples there are. Nothing is written to them after this."""
    acquire(_sampler.lock)
    _stop()
    release(_sampler.lock)
    return min(_sampler.count, _sampler.capacity)


def enlist() -> None:
    """Have this thread sampled whenever another is. Only the JIT has a sampler."""
    if target_is("jit"):
        per_target(linux=_enlist(), other=0)


def _forget_subjects() -> None:
    """Start afresh in a child process, which has none of its parent's other threads or timers."""
    memset(_sampler, 0, size_of(Sampler))


def _watch_forks() -> None:
    in_forked_child(_forget_subjects)


def _enlist() -> I32:
    start_once(_once, _watch_forks)
    subject = Subject(calloc(1, size_of(Subject)))
    if subject:
        subject.thread = _thread_id()
        acquire(_sampler.lock)
        subject.next = _sampler.own_threads
        _sampler.own_threads = subject
        if _sampler.signal:
            _arm(subject)
        release(_sampler.lock)
    return 0


def _thread_id() -> I32:
    return syscall(per_target(x86=186, arm=178))


def _start(samples: Sample, capacity: I64, period: I64) -> I32:
    signal = _unused_signal()
    if not signal:
        return NO_SIGNAL
    action = stack(SignalAction)
    action.handler = _record
    action.flags = _SA_SIGINFO | _SA_RESTART
    sigaction(signal, action, SignalAction(0))
    _sampler.samples = samples
    _sampler.capacity = capacity
    _sampler.count = 0
    _sampler.timers = 0
    _sampler.period = period
    _sampler.start = monotonic_nanoseconds()
    _sampler.signal = signal
    subject = _sampler.caller
    subject.thread = _thread_id()
    subject.next = _sampler.own_threads
    while subject:
        _arm(subject)
        subject = subject.next
    if _sampler.caller.timer < 0:
        _stop()
        return NO_TIMER
    return 0


def _unused_signal() -> I32:
    action = stack(SignalAction)
    for rank in range(_HIGHEST_SIGNAL - _LOWEST_SIGNAL):
        is_valid = sigaction(_HIGHEST_SIGNAL - rank, SignalAction(0), action) == 0
        if is_valid and not Word(action).value:
            return _HIGHEST_SIGNAL - rank
    return 0


def _arm(subject: Subject) -> None:
    event = stack(SignalEvent)
    event.signal = _sampler.signal
    event.notify = _SIGEV_THREAD_ID
    event.thread = subject.thread
    timer = stack(Word)
    subject.timer = -1
    if syscall(per_target(x86=222, arm=107), _CLOCK_MONOTONIC, event, timer) == 0:
        subject.timer = timer.value
        _sampler.timers += 1
        period = stack(Period)
        _set_time(period.interval, _sampler.period)
        _set_time(period.first, _sampler.start + _sampler.period)
        syscall(per_target(x86=223, arm=110), subject.timer, _TIMER_ABSTIME, period, 0)


def _set_time(time: Timespec, nanoseconds: I64) -> None:
    time.seconds = nanoseconds // _SECOND
    time.nanoseconds = nanoseconds % _SECOND


def _stop() -> None:
    subject = _sampler.caller
    subject.next = _sampler.own_threads
    while subject:
        if subject.timer >= 0:
            syscall(per_target(x86=226, arm=111), subject.timer)
        subject = subject.next
    signal = exchange(_sampler.signal, 0)
    # Ignoring it first discards those on their way, which by default would end the process.
    action = stack(SignalAction)
    Word(action).value = _SIG_IGN
    sigaction(signal, action, SignalAction(0))
    sigaction(signal, stack(SignalAction), SignalAction(0))
    while _sampler.handlers_running:
        sched_yield()


def _record(signal: I32, information: Ptr, context: Word) -> None:
    """The signal's handler. `context` is a ucontext_t."""
    fetch_add(_sampler.handlers_running, 1)
    tick = (monotonic_nanoseconds() - _sampler.start) // _sampler.period
    weight = 1 << max(bit_length(tick) - DENSE_TICKS_LOG2, 0)
    if _sampler.signal and tick % weight == 0:
        index = fetch_add(_sampler.count, 1)
        if index < _sampler.capacity:
            sample = _sampler.samples[index]
            sample.tick = tick
            sample.weight = weight
            sample.timers = _sampler.timers
            sample.counter = context[per_target(x86=21, arm=55)].value
            sample.link = per_target(x86=0, arm=context[53].value)
            top = context[per_target(x86=20, arm=54)].value
            memcpy(sample.stack, top, STACK_WORDS * size_of(Word))
    fetch_add(_sampler.handlers_running, -1)
