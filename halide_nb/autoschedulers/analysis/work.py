"""What one point of a stage computes and loads, once some of its producers are inlined."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import product

from halide_nb.autoschedulers.analysis.coordinates import Coordinate, Point, envelopes, loops_of
from halide_nb.autoschedulers.analysis.graph import Node, Stage
from halide_nb.autoschedulers.analysis.operations import Operations
from halide_nb.ir.expr import HAS_LIKELY

Factors = tuple[tuple[int, int], ...]
"""Some loops, each with a number."""

_MOST_READS, _MOST_OPERATIONS = 1500, 8000


class Work:
    """Equal ones that come from one root are the same object, so it can be a key."""

    def __init__(
        self,
        stage: Stage,
        reads: dict[Node, dict[Point, int]],
        inlined: dict[Node, Iterable[Point]],
    ) -> None:
        self.stage, self.reads, self.inlined = stage, reads, inlined
        self._with: dict[Node, Work | None] = {}
        self._sharing: dict[tuple[Node, Factors], float] = {}
        self._operations: dict[Factors, Operations] = {}

    @staticmethod
    def of(stage: Stage) -> Work:
        return Work(stage, stage.reads, {})

    def inlining(self, node: Node) -> Work | None:
        """None if that is too much code. Inline a Func's consumers first."""
        if node not in self._with:
            self._with[node] = self._inline(node)
        return self._with[node]

    def _inline(self, node: Node) -> Work | None:
        body, points, count = node.stages[0], self.reads[node], len(self.stage.variables)
        size = len(points) * sum(map(len, body.reads.values()))
        total = self.operations().count + len(points) * body.operations.count
        is_growing = len(points) > 1 and not node.must_be_inline
        if is_growing and (size > _MOST_READS or total > _MOST_OPERATIONS):
            return None
        reads = {it: found for it, found in self.reads.items() if it is not node}
        for producer, own in body.reads.items():
            reads[producer] = reads.get(producer, {}) | {
                tuple([coordinate.through(point, count) for coordinate in read]): size
                for point in points
                for read, size in own.items()
            }
        return Work(self.stage, reads, self.inlined | {node: points})

    def operations(self, unrolled: Factors = ()) -> Operations:
        """For one point. Neighbours that are `unrolled` together share some inlined values."""
        if unrolled not in self._operations:
            total = self._operations[unrolled] = Operations(dict(self.stage.operations.by_loops))
            for node, points in self.inlined.items():
                share = self.sharing(node, unrolled)
                for own, (count, size) in node.stages[0].operations.by_loops.items():
                    parts = {
                        tuple([at for loop, at in enumerate(point) if own >> loop & 1])
                        for point in points
                    }
                    for loops in filter(None, map(loops_of, parts)):
                        total.add(loops, count * share, size * share)
        return self._operations[unrolled]

    def sharing(self, node: Node, unrolled: Factors) -> float:
        """The share of a Func's points that remain when overlapping ones are used only once."""
        points = list(self.reads.get(node) or self.inlined[node])
        loops = loops_of(points[0])
        unrolled = tuple(it for it in unrolled if loops >> it[0] & 1)
        if (len(points) == 1 and len(unrolled) < 2) or not unrolled:
            return 1.0
        if (node, unrolled) not in self._sharing:
            moved = {
                tuple([_moved(at, unrolled, shifts) for at in point])
                for shifts in product(*(range(factor) for _, factor in unrolled))
                for point in points
            }
            copies = len(points) * math.prod(factor for _, factor in unrolled)
            self._sharing[node, unrolled] = len(moved) / copies
        return self._sharing[node, unrolled]

    @cached_property
    def envelopes(self) -> dict[Node, list[Point]]:
        """Around what it touches of each Func and input, its own Func included."""
        own = envelopes([self.stage.store, *self.stage.own_reads])
        return {self.stage.node: own} | {it: envelopes([*at]) for it, at in self.reads.items()}

    @cached_property
    def groups(self) -> list[tuple[Node, Point, int, int]]:
        """Reads that differ only by constants: one of them, their number, and the bytes of each."""
        found: dict[object, tuple[Node, Point, int, int]] = {}
        for node, points in self.reads.items():
            for point, size in points.items():
                key = node, size, tuple([(it.steps, it.erratic) for it in point])
                found[key] = node, point, found[key][2] + 1 if key in found else 1, size
        return list(found.values())

    @cached_property
    def size(self) -> float:
        """Of its code, in operations and loads."""
        return self.operations().count + sum(map(len, self.reads.values()))

    def strided_share(self, loop: int) -> float:
        """Of its loads and stores, those that are not side by side along a loop."""
        accesses = [(self.stage.store, 1), *((point, count) for _, point, count, _ in self.groups)]
        strided = total = 0.0
        for point, count in accesses:
            spans = (len(it) for at, it in enumerate(self.stage.spans) if loops_of(point) >> at & 1)
            total += (times := count * math.prod(spans))
            is_dense = not point or (
                abs(point[0].steps[loop]) <= 2 and not point[0].erratic >> loop & 1
            )
            strided += times * (not is_dense or loops_of(point[1:]) >> loop & 1)
        return strided / total

    @cached_property
    def is_clamped(self) -> bool:
        """Whether it has a boundary condition, which makes the first and last vectors slow."""
        stages = (self.stage, *(node.stages[0] for node in self.inlined))
        return any(it.traits & HAS_LIKELY for stage in stages for it in stage.definition.values)

    @cached_property
    def narrowest_bytes(self) -> int:
        return min(type_.bytes for node in self.envelopes for type_ in node.types)


def _moved(at: Coordinate, unrolled: Factors, shifts: tuple[int, ...]) -> object:
    pairs = [(loop, shift) for (loop, _), shift in zip(unrolled, shifts, strict=True)]
    distance = sum([at.steps[loop] * shift for loop, shift in pairs])
    erratic = tuple([pair for pair in pairs if at.erratic >> pair[0] & 1])
    return at.steps, at.high + distance, at.identity, erratic
