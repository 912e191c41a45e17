"""Predicts the seconds of each kernel, from its terms as a network scales them."""

from __future__ import annotations

import math
from collections.abc import Container
from functools import cache

import numpy as np

from halide_nb.autoschedulers.analysis.graph import Node, Stage
from halide_nb.autoschedulers.analysis.tiles import Tiles
from halide_nb.autoschedulers.gpu.features import KernelFeatures, copies_of
from halide_nb.autoschedulers.gpu.kernels import (
    MOST_PRIVATE_BYTES,
    Device,
    Kernel,
    Nests,
    is_in_block,
    kernels_of,
)
from halide_nb.autoschedulers.model.network import Matrix, Weights, inputs_of
from halide_nb.autoschedulers.model.processor import HERTZ
from halide_nb.autoschedulers.space.arrangement import Arrangement, Placement

# So that of two equal schedules, the one with less code and fewer directives wins.
_PRICE_OF_A_SPLIT, _LARGE_CODE = 0.005, 10_000


class GpuModel:
    """`questions` counts the stages of the distinct kernels that it was asked about."""

    def __init__(
        self, tiles: Tiles, device: Device, on_host: Container[Stage], weights: Weights
    ) -> None:
        self._tiles, self.device, self._weights = tiles, device, weights
        self.on_host, self.questions = on_host, 0
        self.kernel_seconds = cache(self._kernel_seconds)

    def has_room(self, node: Node, placement: Placement) -> bool:
        """Whether a Func by itself fits in a block's or a thread's memory."""
        room = (
            self.device.limits.shared_bytes if is_in_block(placement.level) else MOST_PRIVATE_BYTES
        )
        return math.prod(placement.allocation) * node.element_bytes <= room

    def kernels(self, arrangement: Arrangement) -> dict[Stage, Kernel]:
        found = kernels_of(arrangement).items()
        return {root: Kernel(nests) for root, nests in found if root not in self.on_host}

    def features(self, kernel: Kernel) -> tuple[Matrix, list[float]]:
        """The terms and the facts."""
        features = KernelFeatures(kernel, self.device.gpu, self._tiles)
        return np.array(features.terms()), features.facts()

    def seconds(self, arrangement: Arrangement) -> float:
        """Of the Funcs that are decided so far. It is infinite if a kernel cannot launch."""
        return sum(map(self.kernel_seconds, kernels_of(arrangement).values()))

    def _kernel_seconds(self, nests: Nests) -> float:
        self.questions += len(nests)
        if (work := nests[0].work).stage in self.on_host:
            points = math.prod(map(len, work.stage.spans))
            return math.inf if nests[1:] else points * (work.size + 1) / HERTZ
        if not (kernel := Kernel(nests)).fits(self.device.limits):
            return math.inf
        terms, facts = self.features(kernel)
        splits = sum(len(it.loops.vectors) + len(it.loops.unrolled) for it in nests)
        code = sum(copies_of(it) * it.work.size for it in nests)
        price = 1 + _PRICE_OF_A_SPLIT * splits + (code / _LARGE_CODE) ** 2
        return float(terms @ self._weights.scales(inputs_of(terms, facts))) * price
