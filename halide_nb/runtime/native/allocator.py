"""Heap memory for a pipeline's intermediate Funcs."""

from halide_nb.runtime.native.blocks import (
    LARGEST,
    MARGIN,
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
    take_shared,
    trim_shared,
)
from halide_nb.runtime.native.dialect import I64, Ptr
from halide_nb.runtime.native.threads import this_thread


def halide_malloc(context: Ptr, size: I64) -> Ptr:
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


def halide_free(context: Ptr, data: Ptr) -> None:
    """Free what `halide_malloc` returned, on any thread. Null is ignored."""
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
    previous = shared.cap
    shared.cap = max(cap, 0)
    trim_shared(shared.cap)
    return previous


def halide_nb_scratch_bytes() -> I64:
    """How many bytes of freed blocks are shared for reuse now."""
    return shared.bins.bytes
