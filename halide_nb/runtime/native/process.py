"""Starting the runtime, and carrying it across `fork`."""

from halide_nb.runtime.native.blocks import SHARED_BYTES, shared
from halide_nb.runtime.native.concurrency import forget_partners
from halide_nb.runtime.native.memo import create_memo, memo
from halide_nb.runtime.native.messages import (
    halide_default_error,
    halide_default_print,
    halide_set_custom_print,
    halide_set_error_handler,
)
from halide_nb.runtime.native.pool import forget_workers
from halide_nb.runtime.native.sampling import forget_subjects
from halide_nb.runtime.native.system import around_fork
from halide_nb.runtime.native.threads import create_thread_key
from halide_nb.runtime.native.waiting import acquire, release


def halide_nb_initialize() -> None:
    """Must run once, before anything else in the runtime. It starts no thread."""
    create_thread_key()
    create_memo()
    shared.cap = SHARED_BYTES
    halide_set_error_handler(halide_default_error)
    halide_set_custom_print(halide_default_print)
    around_fork(_lock_all, _unlock_all, _start_child)


def _lock_all() -> None:
    """Keep a fork from copying a list that another thread is half way through changing."""
    acquire(shared.lock)
    acquire(memo.lock)


def _unlock_all() -> None:
    release(memo.lock)
    release(shared.lock)


def _start_child() -> None:
    _unlock_all()
    forget_workers()
    forget_partners()
    forget_subjects()
