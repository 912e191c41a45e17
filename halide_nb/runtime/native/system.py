"""What the runtime needs of the operating system. All that differs between them is here."""

from collections.abc import Callable

from halide_nb.runtime.native.dialect import I32, I64, Bool, Ptr, per_arch, per_os, size_of, stack
from halide_nb.runtime.native.libc import (
    Hook,
    Timespec,
    Word,
    __register_atfork,
    __sched_cpucount,
    __ulock_wait,
    __ulock_wake,
    clock_gettime,
    madvise,
    pthread_atfork,
    pthread_attr_destroy,
    pthread_attr_init,
    pthread_attr_setstacksize,
    pthread_create,
    pthread_detach,
    sched_getaffinity,
    syscall,
    sysconf,
)

STACK_BYTES = 8 << 20

_FUTEX_WAIT_PRIVATE, _FUTEX_WAKE_PRIVATE = 128, 129
_UL_COMPARE_AND_WAIT, _ULF_WAKE_ALL = 1, 0x100
_MADV_HUGEPAGE = 14
_OSX_SC_NPROCESSORS_ONLN = 58
_PTHREAD_ATTR_WORDS = 8
_CPU_MASK_WORDS = 128


def sleep_while_equal(address: Ptr, value: I32) -> None:
    """Sleep if the 32 bits at `address` hold `value`, until woken. It may also return early."""
    per_os(
        linux=_futex(address, _FUTEX_WAIT_PRIVATE, value),
        osx=__ulock_wait(_UL_COMPARE_AND_WAIT, address, value & 0xFFFFFFFF, 0),
    )


def wake_all(address: Ptr) -> None:
    per_os(
        linux=_futex(address, _FUTEX_WAKE_PRIVATE, 0x7FFFFFFF),
        osx=__ulock_wake(_UL_COMPARE_AND_WAIT | _ULF_WAKE_ALL, address, 0),
    )


def _futex(address: Ptr, operation: I32, value: I32) -> I64:
    return syscall(per_arch(x86=202, arm=98), address, operation, value, 0)


def monotonic_nanoseconds() -> I64:
    now = stack(Timespec)
    clock_gettime(per_os(linux=1, osx=6), now)
    return now.seconds * 1_000_000_000 + now.nanoseconds


def usable_processors() -> I32:
    return max(1, per_os(linux=_affinity_count(), osx=sysconf(_OSX_SC_NPROCESSORS_ONLN)))


def _affinity_count() -> I32:
    mask = stack(Word, _CPU_MASK_WORDS)
    sched_getaffinity(0, _CPU_MASK_WORDS * size_of(Word), mask)
    return __sched_cpucount(_CPU_MASK_WORDS * size_of(Word), mask)


def start_thread(run: Callable[[Ptr], Ptr], argument: Ptr) -> Bool:
    """Start a thread that nobody joins, and say whether that worked."""
    attributes = stack(Word, _PTHREAD_ATTR_WORDS)
    pthread_attr_init(attributes)
    pthread_attr_setstacksize(attributes, STACK_BYTES)
    thread = stack(Word)
    started = pthread_create(thread, attributes, run, argument) == 0
    pthread_attr_destroy(attributes)
    if started:
        pthread_detach(thread.value)
    return started


def around_fork(before: Hook, in_parent: Hook, in_child: Hook) -> None:
    per_os(
        linux=__register_atfork(before, in_parent, in_child, 0),
        osx=pthread_atfork(before, in_parent, in_child),
    )


def prefer_huge_pages(memory: Ptr, size: I64) -> None:
    per_os(linux=madvise(memory, size, _MADV_HUGEPAGE), osx=0)
