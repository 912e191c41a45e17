"""For `memoize`: copies of computed buffers, by key. The least recently used are dropped first.

Keys are compared byte for byte, so zero any padding in them. One table serves the whole process, so
a key must identify the Func's algorithm as well as its parameters and region.
"""

from __future__ import annotations

from typing import Annotated

from halide_nb.runtime.native.dialect import I32, I64, U8, Inline, Ptr, Struct, size_of, static
from halide_nb.runtime.native.libc import free, malloc, memcmp, memcpy
from halide_nb.runtime.native.waiting import Lock, acquire, release

DEFAULT_BYTES = 256 << 20

_BUCKETS = 1 << 14


class Byte(Struct):
    value: U8


class Entry(Struct):
    """Followed in memory by its key and then its data."""

    next: Entry  # in its bucket
    bucket: Bucket
    newer: Entry
    older: Entry
    key_bytes: I64
    data_bytes: I64
    eviction_key: I64
    has_eviction_key: I32


class Bucket(Struct):
    first: Entry


class Memo(Struct):
    lock: Annotated[Lock, Inline()]
    bytes: I64
    cap: I64
    ring: Annotated[Entry, Inline()]  # Its `older` is the newest entry, its `newer` the oldest.
    buckets: Annotated[Bucket, Inline(_BUCKETS)]


memo = static(Memo)


def halide_nb_memo_load(key: Ptr, key_bytes: I64, data: Ptr, data_bytes: I64) -> I32:
    """Copy to `data` what was stored under `key` with this size and return 1, or else return 0."""
    bucket = _bucket_of(key, key_bytes)
    acquire(memo.lock)
    entry = _find(bucket, key, key_bytes)
    is_hit = entry != 0 and entry.data_bytes == data_bytes
    if is_hit:
        memcpy(data, entry[1] + key_bytes, data_bytes)
        _leave_ring(entry)
        _become_newest(entry)
    release(memo.lock)
    return is_hit


def halide_nb_memo_store(
    key: Ptr, key_bytes: I64, data: Ptr, data_bytes: I64, eviction_key: I64, has_eviction_key: I32
) -> None:
    """Keep a copy of `data` under `key`, unless it is larger than the whole cache."""
    size = size_of(Entry) + key_bytes + data_bytes
    entry = Entry(malloc(size) if size <= memo.cap else 0)
    if not entry:
        return
    entry.bucket = _bucket_of(key, key_bytes)
    entry.key_bytes = key_bytes
    entry.data_bytes = data_bytes
    entry.eviction_key = eviction_key
    entry.has_eviction_key = has_eviction_key
    memcpy(entry[1], key, key_bytes)
    memcpy(entry[1] + key_bytes, data, data_bytes)
    acquire(memo.lock)
    previous = _find(entry.bucket, key, key_bytes)
    if previous:
        _drop(previous)
    entry.next = entry.bucket.first
    entry.bucket.first = entry
    _become_newest(entry)
    memo.bytes += size
    _shrink_to(memo.cap)
    release(memo.lock)


def halide_memoization_cache_set_size(size: I64) -> None:
    """Set the cap in bytes, or restore the default with 0."""
    acquire(memo.lock)
    memo.cap = size if size > 0 else DEFAULT_BYTES
    _shrink_to(memo.cap)
    release(memo.lock)


def halide_memoization_cache_evict(context: Ptr, eviction_key: I64) -> None:
    """Drop every entry that was stored with `eviction_key`."""
    acquire(memo.lock)
    entry = memo.ring.newer
    while entry != memo.ring:
        newer = entry.newer
        if entry.has_eviction_key and entry.eviction_key == eviction_key:
            _drop(entry)
        entry = newer
    release(memo.lock)


def halide_memoization_cache_cleanup() -> None:
    """Drop every entry."""
    acquire(memo.lock)
    _shrink_to(0)
    release(memo.lock)


def create_memo() -> None:
    memo.cap = DEFAULT_BYTES
    memo.ring.newer = memo.ring
    memo.ring.older = memo.ring


def _bucket_of(key: Ptr, key_bytes: I64) -> Bucket:
    digest = 0x4BF29CE484222325  # FNV-1a
    for i in range(key_bytes):
        digest = (digest ^ Byte(key)[i].value) * 0x100000001B3
    return memo.buckets[(digest ^ digest >> 32) & (_BUCKETS - 1)]


def _find(bucket: Bucket, key: Ptr, key_bytes: I64) -> Entry:
    entry = bucket.first
    while entry and (entry.key_bytes != key_bytes or memcmp(entry[1], key, key_bytes)):
        entry = entry.next
    return entry


def _become_newest(entry: Entry) -> None:
    entry.newer = memo.ring
    entry.older = memo.ring.older
    entry.older.newer = entry
    memo.ring.older = entry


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
    _leave_ring(entry)
    memo.bytes -= size_of(Entry) + entry.key_bytes + entry.data_bytes
    free(entry)


def _shrink_to(limit: I64) -> None:
    while memo.bytes > limit:
        _drop(memo.ring.newer)
