"""Check a stage's prefetches and streamed loads against what is in memory when it runs."""

from __future__ import annotations

from dataclasses import replace

from halide_nb.ir.expr import Array
from halide_nb.program import schedule as d
from halide_nb.program.diagnostics import refusal, warn
from halide_nb.program.drafts.loops import LoopEditor
from halide_nb.program.naming import plain_name
from halide_nb.program.plan import StagePlan
from halide_nb.program.resolve.placement import Nest, Placement


def settle_hints(stage: StagePlan, nest: Nest, placement: Placement) -> StagePlan:
    """The stage with its hints naming the buffers that they are about."""
    streams = [it for it in stage.applied if type(it) is d.StreamLoads]
    if not streams and not stage.prefetches:
        return stage
    streamed = frozenset(array for it in streams for array in _streamed(it, nest, placement))
    prefetches = [_prefetch(it, stage, nest, placement) for it in stage.prefetches]
    return replace(stage, streamed_loads=streamed, prefetches=tuple(filter(None, prefetches)))


def _loads(nest: Nest, array: Array, placement: Placement) -> bool:
    return nest in placement.readers.get(array, ()) and array not in placement.inlined_in


def _streamed(it: d.StreamLoads, nest: Nest, placement: Placement) -> list[Array]:
    spell = placement.program.spell
    arrays = it.arrays
    if arrays is None:
        arrays = tuple(array for array in placement.readers if _loads(nest, array, placement))
    for array in arrays:
        if not _loads(nest, array, placement):
            cause = (
                "it is inlined"
                if array in placement.inlined_in
                else "it is not another buffer that the stage reads"
            )
            reason = (
                f"{spell(nest.func, nest.stage)} cannot stream {spell(array)}, because {cause}."
            )
            raise refusal(reason, it.source)
    return [nest.targets.get(array, array) for array in arrays]


def _prefetch(
    it: d.Prefetch, stage: StagePlan, nest: Nest, placement: Placement
) -> d.Prefetch | None:
    program = placement.program
    subject = f"{program.spell(nest.func, nest.stage)} cannot prefetch {program.spell(it.array)}"
    loops = LoopEditor(stage, it)
    at = loops.find(it.at)
    if loops.find(it.start) > at:
        inner, outer = plain_name(it.start.name), plain_name(it.at.name)
        raise refusal(f"{subject} from the loop {inner}, which is inside {outer}.", it.source)
    if it.array in program.images:
        return it
    if it.array not in program.reads:
        raise refusal(f"{subject}, because the pipeline does not use it.", it.source)
    array = nest.targets.get(it.array, it.array)
    within = {nest.spots[at + 1]}
    pending = list(within)
    for spot in pending:
        pending.extend(outer for outer in spot.around if outer not in within)
        within.update(spot.around)
    for instance in placement.instances[it.array]:
        if instance.array is array and not within.isdisjoint(instance.store):
            return replace(it, array=array)
    warn(f"{subject}, because it is not in memory at that loop.", it.source)
    return None
