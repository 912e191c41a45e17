"""The bytes that a stage draws from beyond each cache.

Data is reused across the iterations of a loop if all that one iteration touches fits in the cache.
A Func whose whole allocation fits there costs nothing, as its producer has just left it there.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from halide_nb.autoschedulers.analysis.graph import Node
from halide_nb.autoschedulers.analysis.tiles import (
    Extents,
    Tiles,
    covering,
    extents_of,
    loop_extents,
    middle,
)
from halide_nb.autoschedulers.analysis.work import Work
from halide_nb.autoschedulers.space.arrangement import Nest, Storage
from halide_nb.cost.machine import LINE_BYTES


class Flow(NamedTuple):
    bytes: float
    runs: float
    """Of consecutive addresses. Prefetchers take a while to notice each."""


class Traffic:
    def __init__(self, tiles: Tiles, caches: tuple[int, ...]) -> None:
        self._tiles, self._caches = tiles, caches
        self._boxes, self._footprint = cache(_boxes), cache(_footprint)

    def of(self, nest: Nest) -> list[Flow]:
        """For each cache, in a whole call."""
        nodes, flows = list(nest.work.envelopes), list[Flow]()
        storages = [
            it or Storage(node.extents) for node, it in zip(nodes, nest.storages, strict=True)
        ]
        # What is yet to be placed may turn out to be near.
        sizes = [
            math.prod(it.extents) * node.element_bytes if it else 0
            for node, it in zip(nodes, nest.storages, strict=True)
        ]
        for tile, count in self._scopes(nest):
            touched = list(map(self._footprint, nodes, self._boxes(nest.work, tile), storages))
            total = sum([it.bytes for it in touched]) if count else math.inf
            for capacity in self._caches[len(flows) :]:
                if total > capacity:
                    misses = [_miss_rate(size / capacity) * (count or 1) for size in sizes]
                    parts = zip(*touched, strict=True)
                    flows.append(Flow(*(sum(map(float.__mul__, misses, it)) for it in parts)))
            if len(flows) == len(self._caches):
                break
        return flows

    def _scopes(self, nest: Nest) -> Iterator[tuple[Extents, float]]:
        """What one iteration of each loop covers, and their number. The whole call comes last."""
        stage, level = nest.work.stage, nest.placement.level
        for own in nest.levels[-2::-1]:
            yield own.tile, own.count
        if level:
            yield loop_extents(stage, nest.placement.region), level.count
            for outer in level.chain()[1:]:
                region = self._tiles.needed(outer.site.stage, outer.tile, stage.node)
                yield loop_extents(stage, region), outer.count
        yield loop_extents(stage, stage.node.extents), 0


def _boxes(work: Work, tile: Extents) -> list[Extents]:
    spans = middle(work.stage, tile)
    boxes = [extents_of(covering(points, spans), node) for node, points in work.envelopes.items()]
    return [
        _no_more_than(box, work, node, tile)
        for node, box in zip(work.envelopes, boxes, strict=True)
    ]


def _no_more_than(box: Extents, work: Work, node: Node, tile: Extents) -> Extents:
    """Reads that data scatters over a large box touch only some of it."""
    most, extents = math.prod(tile) * len(work.reads.get(node, (None,))), list(box)
    for dimension in reversed(range(len(box))):
        if (excess := math.prod(extents) // most) > 1:
            extents[dimension] = max(extents[dimension] // excess, 1)
    return tuple(extents)


def _footprint(node: Node, box: Extents, storage: Storage) -> Flow:
    run, runs, is_open = node.types[0].bytes, len(node.types), True
    for dimension in sorted(range(len(box)), key=lambda it: it != storage.innermost):
        extent = min(box[dimension], storage.extents[dimension])
        run, runs = (run * extent, runs) if is_open else (run, runs * extent)
        is_open &= extent == storage.extents[dimension]
    return Flow(runs * (run + LINE_BYTES * 0.75), runs)


def _miss_rate(share_of_cache: float) -> float:
    """Other data competes for the cache, so misses begin well before it is full."""
    return min(max(math.log2(share_of_cache) + 2.5, 0.0) / 3, 1.0) if share_of_cache else 0.0
