"""Each part of the runtime starts on first use, so even a static constructor may run a pipeline."""

from typing import Annotated

from halide_nb.runtime.native.dialect import Atomic32, Bool, Inline, Struct, static, target_is
from halide_nb.runtime.native.libc import Hook, atexit
from halide_nb.runtime.native.system import stay_loaded
from halide_nb.runtime.native.waiting import Lock, acquire, release


class Once(Struct):
    is_done: Atomic32
    lock: Annotated[Lock, Inline()]


class Process(Struct):
    is_exiting: Atomic32


_process = static(Process)


def start_once(once: Once, start: Hook) -> None:
    if once.is_done:
        return
    acquire(once.lock)
    if not once.is_done:
        _prepare_for_unloading()
        start()
        once.is_done = 1
    release(once.lock)


def is_exiting() -> Bool:
    """In a destructor: whether the process is ending, and not just unloading a library."""
    return _process.is_exiting != 0


def _prepare_for_unloading() -> None:
    if target_is("jit", "wasm"):
        return
    if target_is("linux"):
        # At exit this runs before the library's destructors, and in dlclose after them.
        atexit(_note_exit)
    else:
        # Windows cannot join threads while it unloads, and macOS keeps a library's fork handlers.
        stay_loaded(_process)


def _note_exit() -> None:
    _process.is_exiting = 1
