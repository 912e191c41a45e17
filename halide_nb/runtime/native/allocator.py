"""Heap memory for a pipeline's intermediate Funcs."""

from collections.abc import Callable

from halide_nb.runtime.native.blocks import (
    LARGEST,
    MARGIN,
    SHARED_BYTES,
    THREAD_BLOCK_BYTES,
    THREAD_BYTES,
    Block,
    capacity,
    class_of,
    new_block,
    pop,
    push,
    share,
    share_all,
    shared,
    shared_cap,
    take_shared,
    trim_shared,
)
from halide_nb.runtime.native.dialect import I64, Ptr, Size, Struct, either, static
from halide_nb.runtime.native.threads import this_thread

Malloc = Callable[[Ptr, Size], Ptr]
Free = Callable[[Ptr, Ptr], None]


class Handlers(Struct):
    malloc: Malloc
    free: Free


_handlers = static(Handlers)


def halide_malloc(context: Ptr, size: Size) -> Ptr:
    return either(_handlers.malloc, halide_default_malloc)(context, size)


def halide_free(context: Ptr, data: Ptr) -> None:
    either(_handlers.free, halide_default_free)(context, data)


def halide_set_custom_malloc(handler: Malloc) -> Malloc:
    previous = either(_handlers.malloc, halide_default_malloc)
    _handlers.malloc = handler
    return previous


def halide_set_custom_free(handler: Free) -> Free:
    previous = either(_handlers.free, halide_default_free)
    _handlers.free = handler
    return previous


def halide_default_malloc(context: Ptr, size: Size) -> Ptr:
    """`size` bytes aligned to 64, with 128 more readable on each side; or null on failure."""
    if not 0 <= size <= LARGEST:
        return 0
    size_class = class_of(size)
    block = pop(this_thread().blocks, size_class)
    if not block:
        block = take_shared(size_class)
    if not block:
        block = new_block(size_class)
    if not block:
        trim_shared(0)
        block = new_block(size_class)
    return block + MARGIN if block else 0


def halide_default_free(context: Ptr, data: Ptr) -> None:
    """Free what `halide_default_malloc` returned, on any thread. Null is ignored."""
    if not data:
        return
    block = Block(data - MARGIN)
    size = capacity(block.size_class)
    if size > THREAD_BLOCK_BYTES:
        share(block)
        return
    own = this_thread().blocks
    if own.bytes + size > THREAD_BYTES:
        share_all(own)
    push(own, block)


def halide_nb_set_scratch_cap(cap: I64) -> I64:
    """Set how many bytes of freed blocks are shared for reuse. Returns the previous cap."""
    previous = shared_cap()
    shared.extra_cap = max(cap, 0) - SHARED_BYTES
    trim_shared(shared_cap())
    return previous


def halide_nb_scratch_bytes() -> I64:
    """How many bytes of freed blocks are shared for reuse now."""
    return shared.bins.bytes
