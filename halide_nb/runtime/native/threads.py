"""What the runtime remembers about each thread that has run a pipeline or a task."""

from collections.abc import Callable
from typing import Annotated

from halide_nb.runtime.native.blocks import Bins, share_all
from halide_nb.runtime.native.dialect import I32, I64, Inline, Ptr, Struct, size_of, static
from halide_nb.runtime.native.libc import (
    Word,
    calloc,
    free,
    pthread_getspecific,
    pthread_key_create,
    pthread_setspecific,
)

Task = Callable[[Ptr, I32, Ptr], I32]  # (user context, index, closure) to 0 or an error code


class Thread(Struct):
    call: Ptr  # The journal of the call from Python that it works for, or null.
    enclosing: I64  # A bit for each of the pool's loops that it is inside.
    blocks: Annotated[Bins, Inline()]


_key = static(Word)


def create_thread_key() -> None:
    pthread_key_create(_key, _forget)


def this_thread() -> Thread:
    thread = Thread(pthread_getspecific(_key.value))
    if not thread:
        thread = Thread(calloc(1, size_of(Thread)))
        pthread_setspecific(_key.value, thread)
    return thread


def _forget(thread: Ptr) -> None:
    share_all(Thread(thread).blocks)
    free(thread)
