"""How a thread waits for another: it spins, then yields, then sleeps. Zeroed memory is valid.

wait = stack(Wait)
while not condition():          # Another thread makes it true, then calls notify(signal).
    idle(wait, signal)
"""

from typing import Annotated

from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Atomic32,
    Inline,
    Struct,
    address_of,
    compare_exchange,
    fetch_or,
    pause,
    stack,
)
from halide_nb.runtime.native.system import (
    monotonic_nanoseconds,
    sleep_while_equal,
    wake_all,
    yield_processor,
)

SPINS_PER_YIELD = 32
PAUSES_PER_SPIN = 8  # Looking more often only takes the cache line from the thread that writes it.
AWAKE_NANOSECONDS = 500_000


class Signal(Struct):
    epoch: Atomic32  # Odd while a thread may be asleep on it.


class Wait(Struct):
    spins: I64
    bedtime: I64
    epoch: I32  # What the signal held when this thread asked to be woken, or 0.


class Lock(Struct):
    is_held: Atomic32
    released: Annotated[Signal, Inline()]


def idle(wait: Wait, signal: Signal) -> None:
    """Let a little time pass, or all the time until `signal` is notified."""
    if wait.epoch:
        sleep_while_equal(address_of(signal.epoch), wait.epoch)
        restart(wait)
        return
    wait.spins += 1
    if wait.spins % SPINS_PER_YIELD:
        for _ in range(PAUSES_PER_SPIN):
            pause()
    elif wait.spins == SPINS_PER_YIELD:
        wait.bedtime = monotonic_nanoseconds() + AWAKE_NANOSECONDS
    elif monotonic_nanoseconds() < wait.bedtime:
        yield_processor()  # The thread that we wait for may need this very core.
    else:
        # Sleep only on the next call, after the caller has checked its condition once more.
        wait.epoch = fetch_or(signal.epoch, 1) | 1


def restart(wait: Wait) -> None:
    wait.spins = 0
    wait.epoch = 0


def notify(signal: Signal) -> None:
    """Wake the threads that sleep on `signal`. With none, this costs one load."""
    epoch = signal.epoch
    if epoch & 1 and compare_exchange(signal.epoch, epoch, epoch + 1):
        wake_all(address_of(signal.epoch))


def acquire(lock: Lock) -> None:
    wait = stack(Wait)
    while lock.is_held or not compare_exchange(lock.is_held, 0, 1):
        idle(wait, lock.released)


def release(lock: Lock) -> None:
    lock.is_held = 0
    notify(lock.released)
