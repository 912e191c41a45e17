"""Halide's mutexes and condition variables, for handlers and externs. Zeroed ones are ready."""

from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Atomic32,
    Ptr,
    Struct,
    address_of,
    compare_exchange,
    exchange,
    fetch_add,
    size_of,
)
from halide_nb.runtime.native.libc import calloc, free
from halide_nb.runtime.native.system import sleep_while_equal, wake_all

_FREE, _HELD, _AWAITED = 0, 1, 2


class Mutex(Struct):
    """Unlike a Lock, it fits in a halide_mutex where pointers have 32 bits."""

    state: Atomic32


class Condition(Struct):
    signals: Atomic32


def halide_mutex_lock(mutex: Mutex) -> None:
    if not compare_exchange(mutex.state, _FREE, _HELD):
        while exchange(mutex.state, _AWAITED) != _FREE:
            sleep_while_equal(address_of(mutex.state), _AWAITED)


def halide_mutex_unlock(mutex: Mutex) -> None:
    if exchange(mutex.state, _FREE) == _AWAITED:
        wake_all(address_of(mutex.state))


def halide_cond_wait(condition: Condition, mutex: Mutex) -> None:
    """As in POSIX, it may return although nothing has changed."""
    signals = condition.signals
    halide_mutex_unlock(mutex)
    sleep_while_equal(address_of(condition.signals), signals)
    halide_mutex_lock(mutex)


def halide_cond_broadcast(condition: Condition) -> None:
    fetch_add(condition.signals, 1)
    wake_all(address_of(condition.signals))


def halide_cond_signal(condition: Condition) -> None:
    halide_cond_broadcast(condition)


def halide_mutex_array_create(count: I64) -> Mutex:
    return Mutex(0 if count >> 31 else calloc(count, size_of(Mutex)))


def halide_mutex_array_destroy(context: Ptr, mutexes: Mutex) -> None:
    free(mutexes)


def halide_mutex_array_lock(mutexes: Mutex, index: I32) -> I32:
    halide_mutex_lock(mutexes[index])
    return 0


def halide_mutex_array_unlock(mutexes: Mutex, index: I32) -> I32:
    halide_mutex_unlock(mutexes[index])
    return 0
