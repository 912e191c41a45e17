"""The sectors and banks that a warp touches, from how an access moves with the thread."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halide_nb.cost.gpu.devices import WARP
from halide_nb.cost.gpu.warps import count_turns

Shape = tuple[int, ...]

_SAMPLED_WARPS = 4
_CHANCE = np.random.default_rng(0).random((4, _SAMPLED_WARPS, WARP))


class Motion(NamedTuple):
    """Of an access, along one dimension of its buffer."""

    stride: int
    """In bytes."""
    steps: tuple[float, ...]
    """From one thread to the next, along each axis."""
    spread: int
    """The points over which data scatters it."""


@lru_cache(1 << 12)
def _lanes(shape: Shape, counts: Shape) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """For each warp that has work, its lanes' positions along each axis, and which have work."""
    total = math.prod(shape)
    numbers = np.arange(-(-total // WARP) * WARP).reshape(-1, WARP)
    positions = np.array(np.unravel_index(numbers % total, shape or (1,), order="F"))
    ends = np.array([*counts, *(1,) * (len(positions) - len(counts))])
    active = (numbers < total) & (positions < ends[:, None, None]).all(axis=0)
    has_work = active.any(axis=1)
    return positions[: len(counts), has_work], active[has_work]


def active_warps(shape: Shape, counts: Shape) -> int:
    """In a block of some shape, if only the first `counts` threads along each axis have work."""
    return len(_lanes(shape, counts)[1])


@lru_cache(1 << 16)
def warp_turns(
    shape: Shape, counts: Shape, motions: tuple[Motion, ...], width: int, is_shared: bool
) -> tuple[float, float, float, float]:
    """As `count_turns` gives them."""
    positions, active = _lanes(shape, counts)
    sample = np.linspace(0, len(active) - 1, _SAMPLED_WARPS).astype(np.int64)
    positions, active = positions[:, sample], active[sample]
    # Rows of a buffer in global memory start anywhere in a cache line.
    addresses = np.zeros_like(active, np.int64) + np.array([[0], [3], [10], [21]]) * width * (
        not is_shared
    )
    for at, (stride, steps, spread) in enumerate(motions):
        places = np.tensordot(steps, positions, 1) + _CHANCE[at % len(_CHANCE)] * spread
        addresses += np.floor(places).astype(np.int64) * stride
    return count_turns(addresses, active, width, is_shared)
