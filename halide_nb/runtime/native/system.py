"""What the runtime needs of the operating system. WebAssembly has one thread, which never waits."""

from collections.abc import Callable

from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Bool,
    Ptr,
    per_target,
    size_of,
    stack,
    target_is,
)
from halide_nb.runtime.native.libc import (
    Hook,
    Pointer,
    ThreadBody,
    Timespec,
    Word,
    __register_atfork,
    __sched_cpucount,
    __ulock_wait,
    __ulock_wake,
    clock_gettime,
    dladdr,
    dlopen,
    madvise,
    malloc,
    pthread_atfork,
    pthread_attr_destroy,
    pthread_attr_init,
    pthread_attr_setstacksize,
    pthread_create,
    pthread_getspecific,
    pthread_join,
    pthread_key_create,
    pthread_setspecific,
    sched_getaffinity,
    sched_yield,
    syscall,
    sysconf,
    vsnprintf,
    write,
)
from halide_nb.runtime.native.win32 import (
    ALL_PROCESSOR_GROUPS,
    INFINITE,
    MODULE_FROM_ADDRESS,
    MODULE_PIN,
    STACK_SIZE_PARAM_IS_A_RESERVATION,
    STANDARD_SNPRINTF_BEHAVIOR,
    CloseHandle,
    CreateThread,
    FlsAlloc,
    FlsGetValue,
    FlsSetValue,
    GetActiveProcessorCount,
    GetModuleHandleExA,
    QueryPerformanceCounter,
    QueryPerformanceFrequency,
    SwitchToThread,
    WaitForSingleObject,
    WaitOnAddress,
    WakeByAddressAll,
    __stdio_common_vsprintf,
    _write,
)

STACK_BYTES = 8 << 20

_SECOND = 1_000_000_000
_FUTEX_WAIT_PRIVATE, _FUTEX_WAKE_PRIVATE = 128, 129
_UL_COMPARE_AND_WAIT, _ULF_WAKE_ALL = 1, 0x100
_MADV_HUGEPAGE = 14
_OSX_SC_NPROCESSORS_ONLN = 58
_OSX_RTLD_LAZY, _OSX_RTLD_NOLOAD = 0x1, 0x10
_PTHREAD_ATTR_WORDS = 8
_CPU_MASK_WORDS = 128


def sleep_while_equal(address: Ptr, value: I32) -> None:
    """Sleep if the 32 bits at `address` hold `value`, until woken. It may also return early."""
    if target_is("linux"):
        _futex(address, _FUTEX_WAIT_PRIVATE, value)
    elif target_is("osx"):
        __ulock_wait(_UL_COMPARE_AND_WAIT, address, value & 0xFFFFFFFF, 0)
    elif target_is("windows"):
        expected = stack(Word)
        expected.value = value
        WaitOnAddress(address, expected, 4, INFINITE)


def wake_all(address: Ptr) -> None:
    if target_is("linux"):
        _futex(address, _FUTEX_WAKE_PRIVATE, 0x7FFFFFFF)
    elif target_is("osx"):
        __ulock_wake(_UL_COMPARE_AND_WAIT | _ULF_WAKE_ALL, address, 0)
    elif target_is("windows"):
        WakeByAddressAll(address)


def _futex(address: Ptr, operation: I32, value: I32) -> None:
    number = per_target(x86_64=202, arm_32=240, arm_64=98, riscv_64=98)
    syscall(number, address, operation, value, 0)


def yield_processor() -> None:
    per_target(wasm=0, windows=SwitchToThread(), other=sched_yield())


def monotonic_nanoseconds() -> I64:
    if target_is("wasm"):
        return 0
    if target_is("windows"):
        ticks = stack(Word)
        rate = stack(Word)
        QueryPerformanceCounter(ticks)
        QueryPerformanceFrequency(rate)
        return (
            ticks.value // rate.value * _SECOND + ticks.value % rate.value * _SECOND // rate.value
        )
    now = stack(Timespec)
    clock_gettime(per_target(linux=1, osx=6), now)
    return now.seconds * _SECOND + now.nanoseconds


def usable_processors() -> I32:
    count = per_target(
        linux=_affinity_count(),
        osx=sysconf(_OSX_SC_NPROCESSORS_ONLN),
        windows=GetActiveProcessorCount(ALL_PROCESSOR_GROUPS),
        wasm=1,
    )
    return max(count, 1)


def _affinity_count() -> I32:
    mask = stack(Word, _CPU_MASK_WORDS)
    sched_getaffinity(0, _CPU_MASK_WORDS * size_of(Word), mask)
    return __sched_cpucount(_CPU_MASK_WORDS * size_of(Word), mask)


def start_thread(run: ThreadBody, argument: Ptr) -> Ptr:
    """The new thread's handle, or null."""
    if target_is("wasm"):
        return 0
    if target_is("windows"):
        return CreateThread(0, STACK_BYTES, run, argument, STACK_SIZE_PARAM_IS_A_RESERVATION, 0)
    attributes = stack(Word, _PTHREAD_ATTR_WORDS)
    pthread_attr_init(attributes)
    pthread_attr_setstacksize(attributes, STACK_BYTES)
    thread = stack(Word)
    error = pthread_create(thread, attributes, run, argument)
    pthread_attr_destroy(attributes)
    return 0 if error else thread.value


def join_thread(handle: Ptr) -> None:
    if target_is("windows"):
        WaitForSingleObject(handle, INFINITE)
        CloseHandle(handle)
    elif not target_is("wasm"):
        pthread_join(handle, 0)


def create_thread_key(key: Word, on_thread_exit: Callable[[Ptr], None]) -> None:
    """Make `key` stand for a pointer of which each thread has its own."""
    if target_is("windows"):
        key.value = FlsAlloc(on_thread_exit)
    elif not target_is("wasm"):
        pthread_key_create(key, on_thread_exit)


def thread_value(key: Word) -> Ptr:
    return per_target(
        wasm=key.value, windows=FlsGetValue(key.value), other=pthread_getspecific(key.value)
    )


def set_thread_value(key: Word, value: Ptr) -> None:
    if target_is("wasm"):
        key.value = value
    else:
        per_target(
            windows=FlsSetValue(key.value, value), other=pthread_setspecific(key.value, value)
        )


def around_fork(before: Hook, in_parent: Hook, in_child: Hook) -> None:
    if target_is("osx"):
        pthread_atfork(before, in_parent, in_child)
    elif target_is("linux"):
        per_target(
            jit=__register_atfork(before, in_parent, in_child, 0),
            other=pthread_atfork(before, in_parent, in_child),
        )


def in_forked_child(hook: Hook) -> None:
    around_fork(_do_nothing, _do_nothing, hook)


def _do_nothing() -> None:
    return


def stay_loaded(address: Ptr) -> None:
    """Keep the shared library that holds `address` from being unloaded. For macOS and Windows."""
    if target_is("windows"):
        GetModuleHandleExA(MODULE_PIN | MODULE_FROM_ADDRESS, address, stack(Word))
        return
    information = stack(Pointer, 4)  # A Dl_info, which starts with the library's path.
    if dladdr(address, information):
        dlopen(information.value, _OSX_RTLD_LAZY | _OSX_RTLD_NOLOAD)


def allocate(size: I64) -> Ptr:
    """malloc, for a size that a size_t may not hold."""
    return 0 if size >> (8 * size_of(Pointer) - 1) else malloc(size)


def prefer_huge_pages(memory: Ptr, size: I64) -> None:
    per_target(linux=madvise(memory, size, _MADV_HUGEPAGE), other=0)


def format_into(to: Ptr, size: I64, format: Ptr, arguments: Ptr) -> I32:
    """vsnprintf, which on Windows is in the headers and not in the library."""
    if target_is("windows"):
        return __stdio_common_vsprintf(STANDARD_SNPRINTF_BEHAVIOR, to, size, format, 0, arguments)
    return vsnprintf(to, size, format, arguments)


def write_all(file: I32, data: Ptr, size: I64) -> Bool:
    while size > 0:
        written = per_target(windows=_write(file, data, size), other=write(file, data, size))
        if written <= 0:
            return False
        data += written
        size -= written
    return True
