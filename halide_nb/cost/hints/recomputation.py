"""Values that are computed many times over."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import takewhile

from halide_nb.cost.hints.edits import Fix
from halide_nb.cost.hints.evidence import Evidence, Finding, NestLoop, Stage, power_of_two_below
from halide_nb.cost.hints.inlining import Inlined, inlined_work
from halide_nb.cost.redundancy import recompute_factors
from halide_nb.ir.expr import Array
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.stmt import For
from halide_nb.program import schedule as d

_HEAVY = 2.0  # points computed for each that is needed
_TOLERABLE = 1.5
_ROOMY = (64, 16)  # a tile with sides this long has little overlap
_LEAST_INLINED_WASTE = 0.35  # of a stage's work; storing a Func has its own cost


def stored_funcs(evidence: Evidence) -> Iterator[Finding]:
    # The exact factors take a bounds inference, which a rough count usually makes needless.
    suspects = dict.fromkeys(
        stage.array
        for stage in evidence.hot
        if stage.outer_loops and _seems_recomputed(evidence, stage.array)
    )
    factors = recompute_factors(evidence.prediction.workload) if suspects else {}
    for array in suspects:
        stage, factor = evidence.stages.get((array, 0)), factors.get(array, 1)
        if stage is None or factor < _HEAVY:
            continue
        name, computed = evidence.name(array), evidence.counts.runs[stage.site.stmt]
        kind, title = "recomputation", f"{name} is computed {factor:.1f} times over"
        detail = "The regions that iterations need of it overlap, or its vectors overhang them."
        if_it_slid = _points(evidence, stage, stage.loop_at(stage.func.store_at))
        if stage.func.store_at != stage.func.compute_at and computed > _TOLERABLE * if_it_slid:
            kind, title = "slide", f"{name} is computed {factor:.1f} times over, despite store_at"
            detail = (
                "Values are reused only if a serial loop moves the region along one dimension, "
                "and in steps that no vector or tile rounds up."
            )
        seconds = sum(it.seconds for it in evidence.stages_of(array)) * (1 - 1 / factor)
        fixes = _move_outwards(evidence, stage, computed / factor)
        yield Finding(kind, title, detail, stage.hottest, array, seconds, fixes)


def _seems_recomputed(evidence: Evidence, array: Array) -> bool:
    stage = evidence.stages.get((array, 0))
    if stage is None:
        return False
    return evidence.counts.runs[stage.site.stmt] > _TOLERABLE * math.prod(evidence.spans(stage, 0))


def _points(evidence: Evidence, stage: Stage, loop: NestLoop | None) -> float:
    """How many it would compute if it were computed in this loop, or else at the root."""
    depth, passes = (loop.depth + 1, evidence.counts.iterations[loop.stmt]) if loop else (0, 1.0)
    spans = evidence.spans(stage, depth)
    for vector in (it for it in stage.own_loops if it.plan.kind is LoopKind.Vectorized):
        for index, reach in enumerate(stage.written.dimensions):
            if reach.moves[vector.depth]:
                spans[index] += -spans[index] % round(vector.extent)
    return passes * math.prod(spans)


def _move_outwards(evidence: Evidence, stage: Stage, needed: float) -> Iterator[Fix]:
    name, moved = evidence.name(stage.array), _with_producers(evidence, stage.array)
    if any(map(evidence.has_promised_region, moved)):
        return
    for loop in (*stage.outer_loops[-2::-1], None):
        if _points(evidence, stage, loop) > _TOLERABLE * needed:
            continue
        depth, site = (loop.depth, loop.site) if loop else (-1, None)
        place = loop.var.name if loop else "the root"
        if _would_slide(stage, depth):
            yield evidence.fix(f"Store {name} at {place}").place(d.StoreAt, stage.array, site)
        fix = evidence.fix(f"Compute {name} at {place}")
        inside = {it.stmt for it in stage.outer_loops if it.depth > depth}
        for other in filter(None, (evidence.stages.get((array, 0)) for array in moved)):
            if other.outer_loops and other.outer_loops[-1].stmt in inside:
                _move(evidence, fix, other, site, inside)
        yield fix


def _would_slide(stage: Stage, depth: int) -> bool:
    """Whether the one loop between this depth and the Func moves it by rows, in order."""
    between = [loop for loop in stage.outer_loops if loop.depth > depth]
    if len(between) != 1 or stage.func.store_at != stage.func.compute_at:
        return False
    moved = [it for it in stage.written.dimensions if it.moves[between[0].depth]]
    return between[0].plan.kind is LoopKind.Serial and len(moved) == 1 and moved[0].stride > 1


def _move(evidence: Evidence, fix: Fix, stage: Stage, site: d.Site | None, left: set[For]) -> None:
    """Take a Func out of some loops, with its storage. It stays parallel if one of them is."""
    fix.place(d.ComputeAt, stage.array, site)
    for kind, level in ((d.StoreAt, stage.func.store_at), (d.HoistStorage, stage.func.hoist_at)):
        loop = stage.loop_at(level)
        if evidence.has_directive(kind, stage.array) and loop and loop.stmt in left:
            fix.place(kind, stage.array, site)
    if any(loop.kind is LoopKind.Parallel for loop in left):
        for each in evidence.stages_of(stage.array):
            free = [it for it in each.plan.loops[:-1] if not it.axis.is_reduction]
            if free and free[0].kind is LoopKind.Serial:
                fix.mark(each.key, LoopKind.Parallel, free[0].var)


def _with_producers(evidence: Evidence, array: Array) -> list[Array]:
    found = [array]
    for consumer in found:
        accesses = (it for stage in evidence.stages_of(consumer) for it in stage.site.accesses)
        read = dict.fromkeys(evidence.arrays[access.buffer] for access in accesses)
        found += [producer for producer in read if producer not in found]
    return found


def inlined_funcs(evidence: Evidence) -> Iterator[Finding]:
    for stage in evidence.hot:
        works = inlined_work(stage.plan.definition, evidence.plan.inlined)
        worst = max(works, key=lambda work: work.waste, default=None)
        if worst and worst.waste >= _LEAST_INLINED_WASTE:
            array = worst.function.array
            title = f"{evidence.name(array)} is inlined {worst.copies} times"
            detail = (
                f"Each point of {stage.name} computes it at {worst.copies} places, and the points "
                "beside it compute most of those again."
            )
            seconds, fixes = worst.waste * stage.seconds, _store(evidence, stage, worst)
            yield Finding("recomputation", title, detail, stage.hottest, array, seconds, fixes)


def _store(evidence: Evidence, stage: Stage, inlined: Inlined) -> Iterator[Fix]:
    """In the innermost loop that spans a fair stretch of two dimensions, or else at the root."""
    function, reaches = inlined.function, stage.written.dimensions
    key, name = (function.array, 0), evidence.name(function.array)

    def is_roomy(loop: NestLoop) -> bool:
        own = reaches[: len(function.vars)]
        spans = sorted((reach.span(loop.depth + 1) for reach in own), reverse=True)
        is_large = all(span >= least for span, least in zip(spans, _ROOMY, strict=False))
        return is_large and any(reach.moves[loop.depth] for reach in own)

    roomy = list(takewhile(is_roomy, stage.loops))
    for loop in (*roomy[::-1], None):
        fix = evidence.fix(f"Compute {name} at {loop.var.name if loop else 'the root'}")
        fix.place(d.ComputeAt, function.array, loop.site if loop else None)
        depth = loop.depth + 1 if loop else 0
        width = reaches[0].span(depth) if reaches else 1
        lanes = min(evidence.lanes(function.types[0]), power_of_two_below(width))
        if function.vars and lanes > 1:
            fix.mark(key, LoopKind.Vectorized, function.vars[0], lanes)
        if function.vars[1:] and any(
            it.kind is LoopKind.Parallel for it in stage.site.loops[depth:]
        ):
            fix.mark(key, LoopKind.Parallel, function.vars[1])
        yield fix
