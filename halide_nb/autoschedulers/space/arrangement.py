"""The choices made so far, consumers first, with the loops and regions that they lead to."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from halide_nb.autoschedulers.analysis.graph import Graph, Node, Stage
from halide_nb.autoschedulers.analysis.tiles import Extents, Tiles, loop_extents
from halide_nb.autoschedulers.analysis.work import Work
from halide_nb.autoschedulers.space.choices import TASK, THREAD, Choice, Choices, Loops, Site


@dataclass(frozen=True, eq=False)
class Level:
    """A loop that repeats, or one over GPU blocks or threads. Equal ones are the same object."""

    site: Site
    parent: Level | None
    tile: Extents
    """What one iteration covers, along each loop of the stage."""
    trips: int
    count: float
    """Its iterations in a whole call."""
    tasks: int
    """Of the parallel loop that it is in, or 1."""

    def chain(self) -> list[Level]:
        """It and the loops around it, innermost first."""
        found = [self]
        while parent := found[-1].parent:
            found.append(parent)
        return found


class Storage(NamedTuple):
    extents: Extents
    innermost: int = 0


class Placement(NamedTuple):
    """Where a Func is computed, and what it computes each time."""

    level: Level | None
    region: Extents
    allocation: Extents
    slides: bool


class Nest(NamedTuple):
    """All that the time of a stage depends on."""

    work: Work
    loops: Loops
    placement: Placement
    levels: tuple[Level, ...]
    """Its own, outermost first."""
    storages: tuple[Storage | None, ...]
    """For each of `work.envelopes`, or None if that is yet to be decided."""


class Arrangement:
    """An immutable value. `deciding` gives the next one."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.tiles = graph, Tiles(graph)
        self.choices: dict[Node, Choice] = {}
        self.nests: dict[Stage, Nest] = {}
        self.decided = 0
        self._storages = {node: _external_storage(node) for node in graph.inputs}
        self._levels, self.work_of = cache(_levels), cache(Work.of)

    @property
    def next(self) -> Node | None:
        """The Func to decide about, or None when all are decided."""
        return self.graph.funcs[self.decided] if self.decided < len(self.graph.funcs) else None

    def readers(self, node: Node) -> list[Nest]:
        return [nest for nest in self.nests.values() if node in nest.work.reads]

    def sites(self, node: Node) -> list[Level]:
        """The loops that enclose every use of the next Func, innermost first."""
        common: list[Level] | None = None
        for nest in () if node.must_be_root else self.readers(node):
            innermost = nest.levels[-1] if nest.levels else nest.placement.level
            chain = innermost.chain() if innermost else []
            common = chain if common is None else [it for it in common if it in chain]
        return common or []

    def placement(self, node: Node, level: Level | None, slides: bool = False) -> Placement:
        """It does not slide if there would be nothing to reuse."""
        if level is None:
            return Placement(None, node.extents, node.extents, False)
        stage, region = level.site.stage, self.tiles.needed(level.site.stage, level.tile, node)
        if slides and level.site.loop != TASK and len(node.stages) == 1:
            loop, tile = level.site.loop, list(level.tile)
            tile[loop] *= level.trips
            whole = self.tiles.needed(stage, tuple(tile), node)
            moving = [at for at, extent in enumerate(region) if whole[at] > extent]
            # A ring along the dense dimension would scatter the lanes of a vector.
            if len(moving) == 1 and (at := moving[0]) and whole[at] < region[at] * level.trips:
                step = max(round(whole[at] / level.trips), 1) if level.trips < whole[at] else 1
                ring = min(1 << (region[at] - 1).bit_length(), whole[at])
                fresh, kept = ((*region[:at], it, *region[at + 1 :]) for it in (step, ring))
                return Placement(level, fresh, kept, True)
        return Placement(level, region, region, False)

    def nest(
        self, stage: Stage, loops: Loops, placement: Placement, work: Work | None = None
    ) -> Nest:
        work = work or self.work_of(stage)
        levels = self._levels(stage, loops, loop_extents(stage, placement.region), placement.level)
        return Nest(work, loops, placement, levels, tuple(map(self._storages.get, work.envelopes)))

    def deciding(self, choice: Choice | None) -> Arrangement | None:
        """With the next Func stored, or else inlined. None if that is too much code.

        A site that does not enclose all its uses gives way to the nearest one that does.
        """
        node, result = self.next, copy.copy(self)
        assert node is not None
        result.decided, result.nests = self.decided + 1, dict(self.nests)
        if choice:
            result._store(node, choice)
            return result
        for nest in self.readers(node):
            if (work := nest.work.inlining(node)) is None:
                return None
            storages = tuple(map(self._storages.get, work.envelopes))
            result.nests[work.stage] = nest._replace(work=work, storages=storages)
        return result

    def following(self, choices: Choices) -> Arrangement | None:
        """With all the remaining Funcs decided."""
        result: Arrangement | None = self
        while result and (node := result.next):
            result = result.deciding(choices.get(node))
        return result

    def level_for(self, node: Node, site: Site | None) -> Level | None:
        if site is None:
            return None
        sites = self.sites(node)
        wanted = self.nests.get(site.stage)
        if wanted is None:
            return sites[0] if sites else None
        order = (*wanted.loops.order, THREAD, TASK)
        outwards = order[order.index(site.loop) :]
        chain = [it for it in reversed(wanted.levels) if it.site.loop in outwards]
        chain += wanted.placement.level.chain() if wanted.placement.level else []
        return next((level for level in chain if level in sites), None)

    def _store(self, node: Node, choice: Choice) -> None:
        level = self.level_for(node, choice.site)
        placement = self.placement(node, level, choice.slides)
        loops = tuple(it._replace(tasks=()) if level else it for it in choice.loops)
        site = level.site if level else None
        if site and site.loop != TASK:
            loops = tuple(it._replace(threads=()) for it in loops)
        self.choices = self.choices | {
            node: Choice(loops, site, placement.slides, choice.innermost)
        }
        own = Storage(placement.allocation, choice.innermost)
        self._storages = self._storages | {
            node: _external_storage(node) if node.is_external else own
        }
        for nest in self.readers(node):
            storages = tuple(map(self._storages.get, nest.work.envelopes))
            self.nests[nest.work.stage] = nest._replace(storages=storages)
        for stage, it in zip(node.stages, loops, strict=True):
            self.nests[stage] = self.nest(stage, it, placement)


def _external_storage(node: Node) -> Storage:
    return Storage(node.extents, next((at for at, it in node.strides.items() if it == 1), 0))


def _levels(
    stage: Stage, loops: Loops, extents: Extents, parent: Level | None
) -> tuple[Level, ...]:
    tile, found = list(extents), list[Level]()

    def cut(loop: int, sizes: dict[int, int]) -> None:
        trips = math.prod(-(-tile[at] // size) for at, size in sizes.items())
        # A last tile is cut short, but a last vector costs as much as any other.
        share = math.prod(max(tile[at] / size, 1) for at, size in sizes.items())
        for at, size in sizes.items():
            tile[at] = min(tile[at], size)
        if trips > 1 or (loops.threads and sizes and loop in (TASK, THREAD)):
            outer = found[-1] if found else parent
            count = (outer.count if outer else 1) * (share if loop == TASK else trips)
            tasks = trips if loop == TASK else outer.tasks if outer else 1
            found.append(Level(Site(stage, loop), outer, tuple(tile), trips, count, tasks))

    cut(TASK, dict(loops.tasks))
    cut(THREAD, dict(loops.threads))
    factors = dict((*loops.vectors, *loops.unrolled))
    for loop in reversed(loops.order):
        cut(loop, {loop: factors.get(loop, 1)})
    return tuple(found)
