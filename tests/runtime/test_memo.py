import ctypes
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from halide_nb.runtime.library import native
from halide_nb.runtime.native import support
from halide_nb.runtime.settings import (
    memoization_cache_clear,
    memoization_cache_evict,
    memoization_cache_set_size,
)


@pytest.fixture(autouse=True)
def _empty_memo():
    memoization_cache_clear()
    yield
    memoization_cache_set_size(0)
    memoization_cache_clear()


def store(key, data, eviction_key=None):
    buffers = [ctypes.create_string_buffer(value) for value in (key, data)]
    key_at, data_at = map(ctypes.addressof, buffers)
    native(support.halide_nb_memo_store)(
        0, key_at, len(key), data_at, len(data), eviction_key or 0, eviction_key is not None
    )


def load(key, size):
    buffers = [ctypes.create_string_buffer(value) for value in (key, size)]
    key_at, data_at = map(ctypes.addressof, buffers)
    return (
        buffers[1].raw
        if native(support.halide_nb_memo_load)(0, key_at, len(key), data_at, size)
        else None
    )


def test_a_hit_needs_the_same_key_and_size():
    store(b"key", b"old")
    store(b"key", b"data")
    assert load(b"key", 4) == b"data"
    assert [load(b"key", 2), load(b"ke", 4), load(b"key\0", 4)] == [None] * 3


def test_the_least_recently_used_is_dropped_at_the_cap():
    memoization_cache_set_size(4000)
    for key in (b"a", b"b", b"c"):
        store(key, key * 1000)
    load(b"a", 1000)
    store(b"d", b"d" * 1000)
    store(b"too large", b"x" * 4001)
    assert [key for key in "abcd" if load(key.encode(), 1000)] == ["a", "c", "d"]


def test_eviction_by_key_among_many_entries():
    keys = range(30_000)  # More than there are buckets.
    for i in keys:
        store(b"%d" % i, b"x", eviction_key=[None, 0, 2**63][i % 3])
    memoization_cache_evict(0)
    assert all((load(b"%d" % i, 1) is None) == (i % 3 == 1) for i in keys)
    memoization_cache_evict(2**63)
    assert [load(b"%d" % i, 1) for i in range(3)] == [b"x", None, None]


def test_many_threads():
    memoization_cache_set_size(500_000)

    def churn(seed):
        for byte in random.Random(seed).choices(range(20), k=1000):
            key = bytes([byte])
            assert load(key, 50_000) in (None, key * 50_000)
            store(key, key * 50_000)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, range(4)))
