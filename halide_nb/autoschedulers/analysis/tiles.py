"""The region of each Func that one tile of a stage needs, wherever else that Func is used."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from halide_nb.autoschedulers.analysis.coordinates import Interval, Point, envelopes
from halide_nb.autoschedulers.analysis.graph import Graph, Node, Stage
from halide_nb.autoschedulers.analysis.work import Work

Extents = tuple[int, ...]

_ROUNDING = 1e-6


class Tiles:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._places = {node: place for place, node in enumerate(graph.funcs)}
        self._tiles: dict[tuple[Stage, Extents], tuple[dict[Node, Extents], Iterator[None]]] = {}
        self._envelopes = cache(_envelopes)

    def needed(self, stage: Stage, tile: Extents, node: Node) -> Extents:
        """`tile` has an extent for each loop, and the result has one for each dimension."""
        if (stage, tile) not in self._tiles:
            results: dict[Node, Extents] = {}
            self._tiles[stage, tile] = results, self._spread(stage, tile, results)
        results, steps = self._tiles[stage, tile]
        while node not in results and next(steps, True) is None:
            pass
        return results.get(node, node.extents)

    def _spread(self, owner: Stage, tile: Extents, results: dict[Node, Extents]) -> Iterator[None]:
        """One producer at a time, since most questions are about the nearest."""
        boxes: dict[Node, list[Interval]] = {}

        def read(stage: Stage, spans: Sequence[Interval]) -> None:
            for producer, points in self._envelopes(stage).items():
                boxes[producer] = covering(points, spans, boxes.get(producer))

        read(owner, middle(owner, tile))
        for node in self.graph.funcs[self._places[owner.node] + 1 :]:
            if (box := boxes.get(node)) is not None:
                for dimension in node.indivisible:
                    box[dimension] = node.box[dimension][0], node.box[dimension][-1]
                results[node] = extents_of(box, node)
                for stage in node.stages:
                    loops = zip(stage.dimensions, stage.spans, strict=True)
                    read(stage, [(it[0], it[-1]) if at is None else box[at] for at, it in loops])
                yield


def _envelopes(stage: Stage) -> dict[Node, list[Point]]:
    return {producer: envelopes([*points]) for producer, points in stage.reads.items()}


def loop_extents(stage: Stage, region: Extents) -> Extents:
    """Of a stage's loops, when it computes a region of its Func."""
    loops = zip(stage.dimensions, stage.spans, strict=True)
    return tuple([len(span) if at is None else region[at] for at, span in loops])


def middle(stage: Stage, tile: Extents) -> list[Interval]:
    """A typical tile. Two reads that move apart are as far apart there as on average."""
    firsts = [
        span.start + (span.stop - span.start) // extent // 2 * extent
        for span, extent in zip(stage.spans, tile, strict=True)
    ]
    return [(first, first + extent - 1) for first, extent in zip(firsts, tile, strict=True)]


def covering(
    points: Iterable[Point], spans: Sequence[Interval], box: list[Interval] | None = None
) -> list[Interval]:
    for point in points:
        ends = [coordinate.over(spans) for coordinate in point]
        pairs = zip(ends, ends if box is None else box, strict=True)
        box = [(min(a[0], b[0]), max(a[1], b[1])) for a, b in pairs]
    return box or []


def extents_of(box: Sequence[Interval], node: Node) -> Extents:
    return tuple(
        [
            most
            if high - low >= most
            else max(math.floor(high + _ROUNDING) - math.ceil(low - _ROUNDING) + 1, 1)
            for (low, high), most in zip(box, node.extents, strict=True)
        ]
    )


def touched(work: Work, tile: Extents) -> list[Extents]:
    """What a tile of a stage touches of each of `work.envelopes`."""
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
