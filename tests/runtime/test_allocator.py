import ctypes
import resource
import threading
from itertools import pairwise

import pytest

from halide_nb.runtime.library import native
from halide_nb.runtime.native import allocator
from halide_nb.runtime.native.dialect import I32, Ptr
from halide_nb.runtime.native.libc import Word, memset
from halide_nb.runtime.settings import scratch_bytes, set_scratch_cap
from tests.runtime.building import compiled
from tests.runtime.symbols import halide_do_par_for, halide_free, halide_malloc

MIB = 1 << 20


def malloc(size):
    return native(allocator.halide_malloc)(0, size)


def free(data):
    native(allocator.halide_free)(0, data)


@pytest.fixture
def cap():
    """An empty shared store with room for 64 MiB."""
    previous = set_scratch_cap(0)
    set_scratch_cap(64 * MIB)
    yield 64 * MIB
    set_scratch_cap(previous)


def test_blocks_are_aligned_and_apart_with_their_margins():
    sizes = [0, 1, *((n << s) + d for s in range(5, 21, 3) for n in (4, 5, 7) for d in (-1, 0, 1))]
    blocks = sorted((malloc(size), size) for size in sizes)
    for (data, size), (following, _) in pairwise(blocks):
        assert data % 64 == 0
        assert data + size + 128 <= following - 128
        ctypes.memset(data, 7, size)
        assert ctypes.string_at(data - 128, size + 256)[128:-128] == b"\7" * size
    for data, _ in blocks:
        free(data)


def test_impossible_sizes_give_null():
    assert [malloc(size) for size in (-1, 2**63 - 1, 2**47)] == [0, 0, 0]
    free(0)


def test_a_large_block_comes_back_without_page_faults(cap):
    data = malloc(40 * MIB)
    ctypes.memset(data, 1, 40 * MIB)
    free(data)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    assert malloc(39 * MIB) == data
    ctypes.memset(data, 2, 39 * MIB)
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before < 10
    free(data)


def test_a_large_request_takes_the_smallest_kept_block_that_holds_it(cap):
    blocks = [malloc(size * MIB) for size in (2, 20, 10)]
    for data in blocks:
        free(data)
    assert malloc(3 * MIB) == blocks[2]
    free(blocks[2])


def test_the_stalest_blocks_go_when_the_cap_is_reached(cap):
    blocks = [malloc(size * MIB) for size in (32, 16, 24, 100)]
    for data in blocks:
        free(data)
    assert scratch_bytes() == (16 + 24) * MIB
    set_scratch_cap(0)
    assert scratch_bytes() == 0


def test_a_thread_keeps_only_a_few_small_blocks(cap):
    shared = []

    def work():
        for data in [malloc(MIB) for _ in range(10)]:
            free(data)
        shared.append(scratch_bytes())

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert shared == [8 * MIB]
    while scratch_bytes() < 10 * MIB:  # The rest follow as the system's thread ends.
        threading.Event().wait(0.001)


def scribble(context: Ptr, index: I32, closure: Ptr) -> I32:
    words = 1 << index % 19
    data = Word(halide_malloc(context, 8 * words))
    memset(data, 0, 8 * words)
    data[0].value += index
    data[words - 1].value -= index
    clash = data[0].value + data[words - 1].value
    halide_free(context, data)
    return clash != 0


def scribble_in_parallel() -> I32:
    return halide_do_par_for(0, scribble, 0, 5000, 0)


def test_parallel_tasks_never_share_a_block():
    assert compiled(scribble_in_parallel)() == 0
