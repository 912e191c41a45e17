"""For `memoize`: computed buffers, by key. The least recently used are dropped first.

Keys are compared byte for byte, so zero any padding in them. One table serves the whole process, so
a key must identify the Func's algorithm as well as its parameters and region.
"""

from __future__ import annotations

from typing import Annotated

from halide_nb.runtime.native.abi import HalideBuffer, HalideDimension
from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Bool,
    Inline,
    Ptr,
    Struct,
    size_of,
    stack,
    static,
)
from halide_nb.runtime.native.libc import Byte, Pointer, Word, free, memcmp, memcpy, memset
from halide_nb.runtime.native.lifetime import Once, start_once
from halide_nb.runtime.native.system import allocate, around_fork
from halide_nb.runtime.native.waiting import Lock, acquire, release

DEFAULT_BYTES = 256 << 20
HIT, MISS, FAILURE = 0, 1, -1

_BUCKETS = 1 << 14
_ALIGNMENT = 64


class Entry(Struct):
    """One component of a Func. In memory its key comes before it, and its data after."""

    next: Entry  # in its bucket
    bucket: Bucket  # or null while it is not in the table
    newer: Entry
    older: Entry
    key: Ptr  # Also what to free.
    key_bytes: I64
    bytes: I64
    users: I64  # The table is one.
    eviction_key: I64
    has_eviction_key: Bool


class Bucket(Struct):
    first: Entry


class Memo(Struct):
    once: Annotated[Once, Inline()]
    lock: Annotated[Lock, Inline()]
    bytes: I64
    cap: I64
    ring: Annotated[Entry, Inline()]  # Its `older` is the newest entry, its `newer` the oldest.
    buckets: Annotated[Bucket, Inline(_BUCKETS)]


_memo = static(Memo)


def halide_memoization_cache_lookup(
    context: Ptr, key: Ptr, key_bytes: I32, bounds: HalideBuffer, count: I32, buffers: Pointer
) -> I32:
    """Point each buffer at stored data (a HIT) or at memory to fill (a MISS), to be released."""
    if _provide(key, key_bytes, bounds, count, buffers, HIT):
        return HIT
    return MISS if _provide(key, key_bytes, bounds, count, buffers, MISS) else FAILURE


def halide_memoization_cache_store(
    context: Ptr,
    key: Ptr,
    key_bytes: I32,
    bounds: HalideBuffer,
    count: I32,
    buffers: Pointer,
    has_eviction_key: Bool,
    eviction_key: I64,
) -> I32:
    """Keep the buffers that a MISS gave, except one that is larger than the whole cache."""
    _lock()
    for index in range(count):
        entry = _entry_of(HalideBuffer(buffers[index].value).host)
        if entry.bytes <= _memo.cap and not entry.bucket:
            entry.eviction_key = eviction_key
            entry.has_eviction_key = has_eviction_key
            _insert(entry)
    _shrink_to(_memo.cap)
    _unlock()
    return 0


def halide_memoization_cache_release(context: Ptr, host: Ptr) -> None:
    _lock()
    _let_go(_entry_of(host))
    _unlock()


def halide_memoization_cache_set_size(size: I64) -> None:
    """Set the cap in bytes, or restore the default with 0."""
    _lock()
    _memo.cap = size if size > 0 else DEFAULT_BYTES
    _shrink_to(_memo.cap)
    _unlock()


def halide_memoization_cache_evict(context: Ptr, eviction_key: I64) -> None:
    """Drop every entry that was stored with `eviction_key`."""
    _lock()
    entry = _memo.ring.newer
    while entry != _memo.ring:
        newer = entry.newer
        if entry.has_eviction_key and entry.eviction_key == eviction_key:
            _drop(entry)
        entry = newer
    _unlock()


def halide_memoization_cache_cleanup() -> None:
    """Drop every entry."""
    drop_all()


def drop_all() -> None:
    if _memo.once.is_done:
        _lock()
        _shrink_to(0)
        _unlock()


def _start() -> None:
    _memo.cap = DEFAULT_BYTES
    _memo.ring.newer = _memo.ring
    _memo.ring.older = _memo.ring
    around_fork(_lock, _unlock, _unlock)


def _lock() -> None:
    start_once(_memo.once, _start)
    acquire(_memo.lock)


def _unlock() -> None:
    release(_memo.lock)


def _provide(
    key: Ptr, key_bytes: I64, bounds: HalideBuffer, count: I32, buffers: Pointer, kind: I32
) -> Bool:
    """Give all of the buffers stored memory (for a HIT) or all of them fresh, or else none any."""
    for index in range(count):
        buffer = HalideBuffer(buffers[index].value)
        # The whole key has the component's number, its computed region and its layout too.
        dimensions = bounds.dimensions + buffer.dimensions
        whole_bytes = size_of(Word) + dimensions * size_of(HalideDimension) + key_bytes
        whole = stack(Word, whole_bytes // size_of(Word) + 1)
        whole.value = index
        memcpy(_put_shape(_put_shape(whole[1], bounds), buffer), key, key_bytes)
        entry = _use(whole, whole_bytes) if kind == HIT else _new(whole, whole_bytes, buffer)
        if not entry:
            for earlier in range(index):
                halide_memoization_cache_release(0, HalideBuffer(buffers[earlier].value).host)
            return False
        buffer.host = entry[1]
    return True


def _put_shape(to: Ptr, buffer: HalideBuffer) -> Ptr:
    size = buffer.dimensions * size_of(HalideDimension)
    return memcpy(to, buffer.dim, size) + size


def _use(key: Ptr, key_bytes: I64) -> Entry:
    _lock()
    entry = _find(_bucket_of(key, key_bytes), key, key_bytes)
    if entry:
        entry.users += 1
        _leave_ring(entry)
        _become_newest(entry)
    _unlock()
    return entry


def _new(key: Ptr, key_bytes: I64, buffer: HalideBuffer) -> Entry:
    last = 0
    for d in range(buffer.dimensions):
        last += max(buffer.dim[d].extent - 1, 0) * buffer.dim[d].stride
    size = key_bytes + size_of(Entry) + (last + 1) * ((buffer.type.bits + 7) >> 3)
    memory = allocate(size + 2 * _ALIGNMENT)
    if not memory:
        return Entry(0)
    entry = _entry_of((memory + key_bytes + size_of(Entry) + _ALIGNMENT - 1) & -_ALIGNMENT)
    memset(entry, 0, size_of(Entry))
    entry.key = memcpy(memory, key, key_bytes)
    entry.key_bytes = key_bytes
    entry.bytes = size
    entry.users = 1
    return entry


def _entry_of(host: Ptr) -> Entry:
    return Entry(host)[-1]


def _let_go(entry: Entry) -> None:
    entry.users -= 1
    if not entry.users:
        free(entry.key)


def _bucket_of(key: Ptr, key_bytes: I64) -> Bucket:
    digest = 0x4BF29CE484222325  # FNV-1a
    for i in range(key_bytes):
        digest = (digest ^ Byte(key)[i].value) * 0x100000001B3
    return _memo.buckets[(digest ^ digest >> 32) & (_BUCKETS - 1)]


def _find(bucket: Bucket, key: Ptr, key_bytes: I64) -> Entry:
    entry = bucket.first
    while entry and (entry.key_bytes != key_bytes or memcmp(entry.key, key, key_bytes)):
        entry = entry.next
    return entry


def _insert(entry: Entry) -> None:
    entry.bucket = _bucket_of(entry.key, entry.key_bytes)
    previous = _find(entry.bucket, entry.key, entry.key_bytes)
    if previous:
        _drop(previous)
    entry.next = entry.bucket.first
    entry.bucket.first = entry
    entry.users += 1
    _become_newest(entry)
    _memo.bytes += entry.bytes


def _become_newest(entry: Entry) -> None:
    entry.newer = _memo.ring
    entry.older = _memo.ring.older
    entry.older.newer = entry
    _memo.ring.older = entry


def _leave_ring(entry: Entry) -> None:
    entry.newer.older = entry.older
    entry.older.newer = entry.newer


def _drop(entry: Entry) -> None:
    if entry.bucket.first == entry:
        entry.bucket.first = entry.next
    else:
        before = entry.bucket.first
        while before.next != entry:
            before = before.next
        before.next = entry.next
    entry.bucket = Bucket(0)
    _leave_ring(entry)
    _memo.bytes -= entry.bytes
    _let_go(entry)


def _shrink_to(limit: I64) -> None:
    while _memo.bytes > limit:
        _drop(_memo.ring.newer)
