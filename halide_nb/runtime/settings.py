"""The settings of the native runtime. Each holds for the whole process."""

from __future__ import annotations

import operator

from halide_nb.errors import HalideError
from halide_nb.runtime import devices
from halide_nb.runtime.library import native
from halide_nb.runtime.native import allocator, device_memory, memo, pool

_INT64_MAX = 2**63 - 1


def get_num_threads() -> int:
    """How many threads run a parallel loop."""
    return native(pool.halide_get_num_threads)()


def set_num_threads(count: int) -> int:
    """Set how many threads run a parallel loop, and return the previous number.

    0 restores the default: `HL_NUM_THREADS`, or else every processor that this process may use.
    """
    return native(pool.halide_set_num_threads)(_within(count, pool.MAX_THREADS, "A thread count"))


def set_scratch_cap(size: int) -> int:
    """Set how many bytes of freed intermediates are kept for later calls; return the last cap."""
    return native(allocator.halide_nb_set_scratch_cap)(_within(size, _INT64_MAX, "A size"))


def scratch_bytes() -> int:
    """How many bytes of freed intermediates are kept now, towards the cap."""
    return native(allocator.halide_nb_scratch_bytes)()


def set_device_cap(size: int) -> None:
    """Set how many bytes of freed device memory each API keeps, from the next time any is freed."""
    native(device_memory.halide_nb_set_device_cap)(_within(size, _INT64_MAX, "A size"))


def reuse_device_allocations(reuses: bool) -> None:
    """With False, free the device memory that is kept, and keep none from now on."""
    devices.call("halide_reuse_device_allocations", bool(reuses))


def memoization_cache_set_size(size: int) -> None:
    """Set how many bytes the results of `memoize` may take. 0 restores the default, 256 MiB."""
    native(memo.halide_memoization_cache_set_size)(_within(size, _INT64_MAX, "A size"))


def memoization_cache_evict(eviction_key: int) -> None:
    """Forget the results of every Func that was memoized with this eviction key."""
    native(memo.halide_memoization_cache_evict)(0, operator.index(eviction_key))


def memoization_cache_clear() -> None:
    """Forget the results of every memoized Func."""
    native(memo.halide_memoization_cache_cleanup)()


def _within(value: int, highest: int, what: str) -> int:
    if not 0 <= operator.index(value) <= highest:
        raise HalideError(f"{what} must be from 0 to {highest}, not {value}.")
    return operator.index(value)
