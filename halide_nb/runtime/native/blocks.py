"""Blocks of scratch memory, and the lists that keep freed ones for reuse.

Sizes are rounded up to classes, four to each doubling. Each thread keeps up to THREAD_BYTES of
small blocks, which are then still in its core's cache and need no lock. The rest are shared, up to
a cap, and the class that has gone unused longest goes back to the system first.
"""

from __future__ import annotations

from typing import Annotated

from halide_nb.runtime.native.dialect import (
    I64,
    Atomic64,
    Inline,
    Ptr,
    Struct,
    bit_length,
    fetch_add,
    per_target,
    static,
)
from halide_nb.runtime.native.libc import free
from halide_nb.runtime.native.system import allocate, prefer_huge_pages
from halide_nb.runtime.native.waiting import Lock, acquire, release

ALIGNMENT = 64
MARGIN = 128  # Readable bytes on each side of the data. The one in front holds the Block.
LARGEST = 1 << 46
THREAD_BYTES = 4 << 20
THREAD_BLOCK_BYTES = 1 << 20
SHARED_BYTES = 512 << 20

_HUGE_PAGE = 2 << 20
_CLASSES = 4 * (LARGEST.bit_length() - 8) + 4
# Blocks on huge pages start at different offsets, so that they fall in different cache sets.
_COLOURS, _COLOUR_BYTES = 16, 4096 + 5 * ALIGNMENT


class Block(Struct):
    next: Block
    size_class: I64
    memory: Ptr


class Bin(Struct):
    first: Block
    last_used: I64


class Bins(Struct):
    bytes: I64
    by_class: Annotated[Bin, Inline(_CLASSES)]


class Shared(Struct):
    lock: Annotated[Lock, Inline()]
    extra_cap: I64  # beyond SHARED_BYTES
    clock: I64
    colour: Atomic64
    bins: Annotated[Bins, Inline()]


shared = static(Shared)


def shared_cap() -> I64:
    return SHARED_BYTES + shared.extra_cap


def class_of(size: I64) -> I64:
    """The smallest class that holds `size` bytes."""
    last = max(size, 320) - 1
    shift = bit_length(last) - 3
    return 4 * (shift - 6) + ((last >> shift) & 3)


def capacity(size_class: I64) -> I64:
    return (5 + (size_class & 3)) << ((size_class >> 2) + 6)


def new_block(size_class: I64) -> Block:
    """Fresh memory from the system, or null."""
    size = capacity(size_class) + 2 * MARGIN
    is_huge = per_target(linux=size >= _HUGE_PAGE, other=False)
    offset = fetch_add(shared.colour, 1) % _COLOURS * _COLOUR_BYTES if is_huge else 0
    alignment = _HUGE_PAGE if is_huge else ALIGNMENT
    memory = allocate(alignment + offset + size)
    if not memory:
        return Block(0)
    start = (memory + alignment - 1) & -alignment
    if is_huge:
        prefer_huge_pages(start, offset + size)
    block = Block(start + offset)
    block.size_class = size_class
    block.memory = memory
    return block


def push(bins: Bins, block: Block) -> None:
    block.next = bins.by_class[block.size_class].first
    bins.by_class[block.size_class].first = block
    bins.bytes += capacity(block.size_class)


def pop(bins: Bins, size_class: I64) -> Block:
    block = bins.by_class[size_class].first
    if block:
        bins.by_class[size_class].first = block.next
        bins.bytes -= capacity(size_class)
    return block


def take_shared(size_class: I64) -> Block:
    """A kept block of this class, or null. A large request may take one up to four times it."""
    last = min(size_class + (8 if capacity(size_class) > THREAD_BLOCK_BYTES else 0), _CLASSES - 1)
    acquire(shared.lock)
    while size_class < last and not shared.bins.by_class[size_class].first:
        size_class += 1
    block = pop(shared.bins, size_class)
    release(shared.lock)
    return block


def share(block: Block) -> None:
    if capacity(block.size_class) > shared_cap():
        free(block.memory)
        return
    acquire(shared.lock)
    push(shared.bins, block)
    shared.clock += 1
    shared.bins.by_class[block.size_class].last_used = shared.clock
    _shrink_to(shared_cap())
    release(shared.lock)


def share_all(bins: Bins) -> None:
    for size_class in range(_CLASSES):
        while bins.by_class[size_class].first:
            share(pop(bins, size_class))


def trim_shared(limit: I64) -> None:
    """Give shared blocks back to the system until at most `limit` bytes are left."""
    acquire(shared.lock)
    _shrink_to(limit)
    release(shared.lock)


def _shrink_to(limit: I64) -> None:
    bins = shared.bins.by_class
    while shared.bins.bytes > limit:
        stalest = -1
        for i in range(_CLASSES):
            if bins[i].first and (stalest < 0 or bins[i].last_used < bins[stalest].last_used):
                stalest = i
        free(pop(shared.bins, stalest).memory)
