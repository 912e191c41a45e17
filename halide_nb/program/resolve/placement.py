"""Find the loop that each Func is computed in, stored in and hoisted to, consumers first.

A level such as `compute_at(g, x)`, or inlining a Func that has updates, can mean a different loop
for each stage that reads the Func. There is then one instance of the Func for each such loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from halide_nb.errors import ScheduleError
from halide_nb.ir.expr import Array
from halide_nb.ir.kinds import LoopKind
from halide_nb.program import schedule as d
from halide_nb.program.diagnostics import refusal
from halide_nb.program.drafts import FuncDraft
from halide_nb.program.drafts.loops import UnnamedLoop
from halide_nb.program.drafts.races import CONCURRENT
from halide_nb.program.naming import plain_name
from halide_nb.program.plan import OUTERMOST, LoopSite, StagePlan
from halide_nb.program.resolve.drafting import Program
from halide_nb.program.resolve.fusion import fuse_group
from halide_nb.program.resolve.legality import can_be_substituted, check_func, level
from halide_nb.program.resolve.ordering import Group, compute_with
from halide_nb.program.resolve.spots import Spot, climb, levels_around

MOST_COPIES = 2000
"""How many instances a pipeline may have beyond one for each Func."""

_METHODS = {
    d.ComputeAt: ("compute_at", "compute_root"),
    d.StoreAt: ("store_at", "store_root"),
    d.HoistStorage: ("hoist_storage", "hoist_storage_root"),
}
_Placing = type[d.ComputeAt | d.StoreAt | d.HoistStorage]


@dataclass(frozen=True)
class LegalSites:
    """Levels, innermost first. Those for storage go with the Func's present compute level."""

    compute: tuple[d.Level, ...]
    store: tuple[d.Level, ...]


@dataclass(eq=False, slots=True)
class Nest:
    """One variant of one stage of an instance, or the call of an extern stage."""

    func: Array
    stage: int
    variant: StagePlan | None
    spots: list[Spot]  # from around all its loops to the innermost
    body: list[Spot]  # where it reads its producers
    targets: dict[Array, Array] = field(default_factory=dict)  # the copies that it reads


@dataclass(eq=False, slots=True)
class Instance:
    """A stored Func at one place."""

    array: Array
    readers: list[Nest]
    compute: list[Spot]
    store: list[Spot]
    hoist: list[Spot]
    nests: list[Nest] = field(default_factory=list)


class Placement:
    """Where Funcs go. Groups must be placed after all their consumers."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.root = Spot(None, [])
        # The nests that read each Func or input, directly or through inlined Funcs.
        self.readers: dict[Array, dict[Nest, None]] = defaultdict(dict)
        self.instances: dict[Array, list[Instance]] = {}
        self.inlined_in: dict[Array, list[Nest]] = {}
        self.copies = 0

    def place(self, group: Group) -> None:
        """Check and place Funcs that share loops, or one that does not."""
        for draft in group:
            check_func(self.program, draft, self.compute_alternatives)
        if len(group) > 1:
            fuse_group(self.program, group)
        for draft in group:
            array = draft.function.array
            instances = self.instances[array] = self._instantiate(draft)
            for instance in instances:
                self._place_storage(draft, instance)
                self._build_nests(draft, instance)
            if inlined_in := self.inlined_in.get(array):
                readers = dict.fromkeys(inlined_in)
                for callee in self.program.reads[array][0]:
                    self.readers[callee].update(readers)

    def legal_sites(self, draft: FuncDraft) -> LegalSites:
        """Where a Func could go, whose consumers have been placed."""
        spots = self._reading_spots(draft.function.array)
        compute = level(draft, d.ComputeAt)
        way = None if compute is d.Place.INLINE else climb(spots, compute)
        store = _nameable(levels_around(way.reached, unshared=True)) if way else ()
        return LegalSites(_nameable(levels_around(spots)), store)

    def compute_alternatives(self, draft: FuncDraft) -> list[str]:
        """The directives that could compute a Func: those that suit its storage, if any do."""
        spots = self._reading_spots(draft.function.array)
        storage = [level(draft, it) for it in (d.StoreAt, d.HoistStorage) if it in draft.settings]

        def suits_storage(compute: d.Level) -> bool:
            way = climb(spots, compute)
            for outer in storage:
                way = way and climb(way.reached, outer)
                if way is None or way.concurrent:
                    return False
            return True

        levels = levels_around(spots)
        return self._spell_all(draft, d.ComputeAt, list(filter(suits_storage, levels)) or levels)

    def _reading_spots(self, array: Array) -> list[Spot]:
        if array in self.program.outputs:
            return [self.root]
        return [spot for nest in self.readers[array] for spot in nest.body]

    def _instantiate(self, draft: FuncDraft) -> list[Instance]:
        array, compute = draft.function.array, level(draft, d.ComputeAt)
        readers = list(self.readers[array])
        if compute is d.Place.ROOT or array in self.program.outputs:
            return [Instance(array, readers, [self.root], [self.root], [self.root])]
        by_site: dict[LoopSite | None, tuple[list[Nest], dict[Spot, None]]] = {}
        for nest in readers:
            spots = nest.body
            if compute is not d.Place.INLINE:
                way = climb(spots, compute)
                if way is None:
                    raise self._misplaced(draft, nest)
                spots = way.reached
            elif can_be_substituted(draft) and nest.variant:
                self.inlined_in.setdefault(array, []).append(nest)
                continue
            nests, found = by_site.setdefault(spots[0].site, ([], {}))
            nests.append(nest)
            found.update(dict.fromkeys(spots))
        instances: list[Instance] = []
        for nests, found in by_site.values():
            is_copy = instances or array in self.inlined_in
            spots = list(found)
            instances.append(
                Instance(self.copy(array) if is_copy else array, nests, spots, spots, spots)
            )
        return instances

    def copy(self, array: Array) -> Array:
        """The identity of one more copy of a Func."""
        self.copies += 1
        if self.copies > MOST_COPIES:
            name = self.program.spell(array)
            raise refusal(
                f"{name} is computed anew for each stage that reads it, and with its consumers "
                f"that makes more than {MOST_COPIES} copies of Funcs.",
                None,
                [f"{name}.compute_root()"],
            )
        copy = Array(array.name)
        self.program.names.add(copy, self.program.names[array])
        return copy

    def _place_storage(self, draft: FuncDraft, instance: Instance) -> None:
        instance.store = self._climb_storage(draft, d.StoreAt, instance.compute)
        instance.hoist = self._climb_storage(draft, d.HoistStorage, instance.store)
        if (memoize := draft.setting(d.Memoize)) and instance.hoist[0] is not instance.compute[0]:
            name = self.program.spell(draft.function.array)
            here = [level(draft, d.ComputeAt)]
            kind = d.HoistStorage if instance.store[0] is instance.compute[0] else d.StoreAt
            raise refusal(
                f"{name} cannot be memoized, because its storage is outside its compute level.",
                memoize.source,
                self._spell_all(draft, kind, here),
            )
        if (ring := draft.setting(d.RingBuffer)) and instance.hoist[0] is instance.store[0]:
            name = self.program.spell(draft.function.array)
            outside = levels_around(instance.store, unshared=True)[1:]
            raise refusal(
                f"{name}'s ring buffer needs its storage to be hoisted out of a loop.",
                ring.source,
                self._spell_all(draft, d.HoistStorage, outside),
            )

    def _climb_storage(self, draft: FuncDraft, kind: _Placing, inner: list[Spot]) -> list[Spot]:
        if kind not in draft.settings:
            return inner
        wanted = level(draft, kind)
        way = climb(inner, wanted)
        if way and not way.concurrent:
            return way.reached
        name = self.program.spell(draft.function.array)
        verb, inner_verb = ("stored", "computed") if kind is d.StoreAt else ("hoisted", "stored")
        if way and (shared := way.concurrent) and shared.loop:
            loop = self._describe(shared.names[0])
            cause = (
                f"the iterations of {loop}, which is {CONCURRENT[shared.loop.kind]}, would share it"
            )
        else:
            cause = self._why_absent(wanted) or f"that is not around where it is {inner_verb}"
        place = "at the root" if isinstance(wanted, d.Place) else f"in {self._describe(wanted)}"
        raise refusal(
            f"{name} cannot be {verb} {place}, because {cause}.",
            draft.settings[kind].source,
            self._spell_all(draft, kind, levels_around(inner, unshared=True)),
        )

    def _build_nests(self, draft: FuncDraft, instance: Instance) -> None:
        array = draft.function.array
        if draft.function.extern:
            # Its inputs are whole buffers, so its only loop level is its own site.
            name = d.Site(array, OUTERMOST, 0)
            for spot in instance.compute:
                spot.names.append(name)
            instance.nests.append(Nest(array, 0, None, [], instance.compute))
        for index, stage in enumerate(draft.stages):
            outer = self._outer_spots(draft, instance, index)
            for variant in stage.variants():
                spots = list(outer)
                for loop in variant.loops[len(outer) - 1 :]:
                    site = LoopSite(instance.array, index, loop.var)
                    spots.append(Spot(site, spots[-1:], loop, [d.Site(array, loop.var, index)]))
                for spot, inner in pairwise(spots):
                    spot.is_between_blocks |= spot.kind is inner.kind is LoopKind.GPUBlock
                instance.nests.append(Nest(array, index, variant, spots, spots[-1:]))
        for nest, reads in zip(instance.nests, self.program.reads[array], strict=True):
            for callee in reads:
                if callee is not array:
                    self.readers[callee][nest] = None

    def _outer_spots(self, draft: FuncDraft, instance: Instance, index: int) -> list[Spot]:
        """The place around a stage's loops, and then the loops that it shares with another."""
        array, stage = draft.function.array, draft.stages[index]
        if stage.fusion is None:
            site = LoopSite(instance.array, index, OUTERMOST)
            return [Spot(site, list(instance.compute), None, [d.Site(array, OUTERMOST, index)])]
        site = stage.fusion.site
        parent, *others = self.instances[site.func]
        if (
            others
            or len(self.instances[array]) > 1
            or parent.compute[0].site != instance.compute[0].site
        ):
            raise self._apart(draft, index, site.func)
        nest = next(nest for nest in parent.nests if nest.stage == site.stage)
        shared = nest.spots[: len(stage.fusion.alignments) + 1]
        shared[0].around.extend(spot for spot in instance.compute if spot not in shared[0].around)
        for spot, var in zip(shared, (OUTERMOST, *(it.var for it in stage.loops)), strict=False):
            spot.names.append(d.Site(array, var, index))
        return shared

    def _apart(self, draft: FuncDraft, index: int, parent: Array) -> ScheduleError:
        spell, array = self.program.spell, draft.function.array
        directive = compute_with(draft.stages[index])
        assert directive
        return refusal(
            f"{spell(array, index)} cannot be computed with {spell(parent)}, "
            "because the two are not both computed at one and the same place.",
            directive.source,
            [f"{spell(array)}.compute_root(); {spell(parent)}.compute_root()"],
        )

    def _misplaced(self, draft: FuncDraft, outside: Nest) -> ScheduleError:
        array, wanted = draft.function.array, level(draft, d.ComputeAt)
        assert isinstance(wanted, d.Site)
        cause = self._why_absent(wanted)
        if cause is None:
            reader = self.program.spell(outside.func, outside.stage)
            if outside.func is wanted.func and wanted.stage in (None, outside.stage):
                is_specialized = (
                    self.program.drafts[outside.func].stages[outside.stage].specializations
                )
                reader = f"a branch of {reader}" if is_specialized else reader
                cause = f"{reader} reads it and has no such loop"
            elif any(climb(nest.body, wanted) for nest in self.readers[array]):
                cause = f"{reader} also reads it"
            else:
                cause = f"{reader} reads it outside that loop"
        return refusal(
            f"{self.program.spell(array)} cannot be computed inside {self._describe(wanted)}, "
            f"because {cause}.",
            draft.settings[d.ComputeAt].source,
            self.compute_alternatives(draft),
        )

    def _why_absent(self, wanted: d.Level) -> str | None:
        """Why there is no such loop anywhere, if there is not."""
        if isinstance(wanted, d.Place):
            return None
        name = self.program.spell(wanted.func)
        if wanted.func not in self.program.reads:
            return f"the pipeline does not use {name}"
        draft = self.program.drafts[wanted.func]
        if wanted.func in self.inlined_in:
            return f"{name} is inlined"
        stages = draft.stages if wanted.stage is None else draft.stages[wanted.stage :][:1]
        loops = {loop.var for stage in stages for it in stage.variants() for loop in it.loops}
        return None if wanted.var is OUTERMOST or wanted.var in loops else "there is no such loop"

    def _describe(self, site: d.Site) -> str:
        owner = self.program.spell(site.func, site.stage)
        return f"{owner}'s loop {plain_name(site.var.name)}"

    def _spell_all(self, draft: FuncDraft, kind: _Placing, levels: Sequence[d.Level]) -> list[str]:
        at, root = _METHODS[kind]
        spell, name = self.program.spell, self.program.spell(draft.function.array)
        return [
            f"{name}.{at}({spell(it.func)}, {self.program.spell_loop(it.var)})"
            if isinstance(it, d.Site)
            else f"{name}.{root}()"
            for it in _nameable(levels)
            if isinstance(it, d.Place) or it.var is not OUTERMOST or it is levels[0]
        ]


def _nameable(levels: Sequence[d.Level]) -> tuple[d.Level, ...]:
    return tuple(
        it for it in levels if not (isinstance(it, d.Site) and type(it.var) is UnnamedLoop)
    )
