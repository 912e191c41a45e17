"""The places in a pipeline's loop nests where a Func could go, each linked to those around it.

Spots form a tree, but for one thing: a Func that is computed in several specialisations of a stage
lies within one spot of each.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from halide_nb.ir.kinds import LoopKind
from halide_nb.program.drafts.races import CONCURRENT
from halide_nb.program.plan import Loop, LoopSite
from halide_nb.program.schedule import Level, Place, Site


@dataclass(eq=False, slots=True)
class Spot:
    """The inside of one loop, the place around all of a stage's loops, or the root."""

    site: LoopSite | None
    around: list[Spot]
    loop: Loop | None = None
    names: list[Site] = field(default_factory=list)  # more than one if stages share the loop
    is_between_blocks: bool = False  # of a kernel's grid, where nothing can go

    @property
    def kind(self) -> LoopKind:
        return self.loop.kind if self.loop else LoopKind.Serial

    @property
    def is_concurrent(self) -> bool:
        return self.kind in CONCURRENT

    def is_called(self, level: Level) -> bool:
        if isinstance(level, Place):
            return not self.around
        return any(
            name.var is level.var and name.func is level.func and level.stage in (None, name.stage)
            for name in self.names
        )


@dataclass(frozen=True, slots=True)
class Climb:
    """The way out from some spots to a level."""

    reached: list[Spot]
    crossed: list[Spot]

    @property
    def concurrent(self) -> Spot | None:
        """A parallel, vector or GPU loop that was left on the way."""
        return next((spot for spot in self.crossed if spot.is_concurrent), None)


def climb(start: Iterable[Spot], level: Level) -> Climb | None:
    """Go outwards to a level. None if some way out misses it."""
    found = Climb([], [])
    pending = list(dict.fromkeys(start))
    seen = set(pending)
    for spot in pending:
        if spot.is_called(level):
            found.reached.append(spot)
        elif not spot.around:
            return None
        else:
            found.crossed.append(spot)
            pending.extend(outer for outer in spot.around if outer not in seen)
            seen.update(spot.around)
    return found


def levels_around(start: list[Spot], unshared: bool = False) -> list[Level]:
    """The levels that enclose all of some spots, innermost first.

    With `unshared`, only those that are reached without leaving a concurrent loop.
    """
    candidates: dict[Level, None] = {}
    spot = start[0]
    while spot.around:
        name = spot.names[0]
        candidates[Site(name.func, name.var)] = None
        spot = spot.around[0]
    candidates[Place.ROOT] = None
    climbs = ((level, climb(start, level)) for level in candidates)
    return [
        level
        for level, way in climbs
        if way
        and not (unshared and way.concurrent)
        and not any(spot.is_between_blocks for spot in way.reached)
    ]
