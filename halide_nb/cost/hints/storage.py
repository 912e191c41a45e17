"""Waste in where Funcs are stored."""

from __future__ import annotations

from collections.abc import Iterator

from halide_nb.cost.hints.edits import Fix
from halide_nb.cost.hints.evidence import Evidence, Finding, Stage, power_of_two_below
from halide_nb.cost.quantities import format_bytes, format_count
from halide_nb.ir import stmt as st
from halide_nb.ir.kinds import LoopKind
from halide_nb.program import schedule as d

_MANY_ALLOCATIONS = 100
_WORTH_FOLDING = 8  # the storage, as a multiple of the window


def inner_allocations(evidence: Evidence) -> Iterator[Finding]:
    for array in evidence.funcs:
        own = evidence.statements[array, None]
        # Only one from the heap makes a call.
        blocks = [s for s in own if isinstance(s.stmt, st.Allocate) and s.demand.blocking]
        times, stage = sum(s.runs for s in blocks), evidence.stages.get((array, 0))
        if stage is None or times < _MANY_ALLOCATIONS:
            continue
        name, fixes = evidence.name(array), []
        current = stage.loop_at(stage.func.hoist_at)
        parallel = [it for it in stage.outer_loops if it.plan.kind is LoopKind.Parallel]
        if (outermost := parallel[-1] if parallel else None) is not current:
            fix = evidence.fix(
                f"Hoist its storage to {outermost.var.name if outermost else 'the root'}"
            )
            fixes.append(fix.place(d.HoistStorage, array, outermost.site if outermost else None))
        title = f"{name} is allocated in an inner loop"
        detail = f"Its memory comes from the heap, {format_count(times)} times in a call."
        seconds = sum(s.seconds for s in own if isinstance(s.stmt, st.Allocate | st.Free))
        yield Finding("allocation", title, detail, blocks[0], array, seconds, fixes)


def failed_folds(evidence: Evidence) -> Iterator[Finding]:
    for stage in evidence.stages.values():
        func, written = stage.func, stage.written
        if stage.key[1] or func.store_at == func.compute_at or not stage.outer_loops:
            continue
        store = stage.loop_at(func.store_at)
        between = slice(store.depth + 1 if store else 0, stage.outer_loops[-1].depth + 1)
        moving = [i for i, reach in enumerate(written.dimensions) if any(reach.moves[between])]
        size = written.footprints[between.start].bytes
        if len(moving) != 1 or moving[0] == func.storage_order[0]:
            continue
        reach, var = written.dimensions[moving[0]], func.function.vars[moving[0]]
        window = evidence.spans(stage, between.stop)[moving[0]]
        is_small = size <= evidence.machine.levels[0].bytes
        if reach.is_folded or is_small or reach.extent < _WORTH_FOLDING * window:
            continue
        name, ring = evidence.name(stage.array), 2 * power_of_two_below(window)
        detail = (
            f"It keeps {reach.extent:,} values of {var.name} in {format_bytes(size)}, and an "
            f"iteration uses {window}. The compiler found no constant bound on that."
        )
        fix = evidence.fix(f"Fold {var.name} to {ring}").fold_storage(stage.array, var, ring)
        seconds = sum(statement.movement for statement in stage.statements)
        title = f"The storage of {name} does not fold"
        yield Finding("fold", title, detail, stage.hottest, stage.array, seconds, [fix])


def distant_initialisations(evidence: Evidence) -> Iterator[Finding]:
    private = [level for level in evidence.machine.levels if not level.is_shared]
    cache = private[-1] if private else evidence.machine.levels[0]
    for stage in evidence.hot:
        if stage.key[1] or not stage.own_loops or len(stage.func.stages) < 2:
            continue
        size = stage.written.footprints[stage.own_loops[0].depth].bytes
        if size > cache.bytes:
            name = evidence.name(stage.array)
            title = f"{name} is initialised far from its update"
            detail = (
                f"All {format_bytes(size)} of it are written before the update reads any, and "
                f"{cache.name} holds {format_bytes(cache.bytes)}. "
            )
            if stage.array in evidence.plan.outputs:
                detail += (
                    "Make the output a Func that copies it, and compute it in that one's loops."
                )
                fixes = []
            else:
                detail += (
                    f"In the loops of {name}.in_(), each part is finished while it is at hand."
                )
                fixes = list(_wrap(evidence, stage, cache.bytes))
            yield Finding(
                "initialisation", title, detail, stage.hottest, stage.array, stage.seconds, fixes
            )


def _wrap(evidence: Evidence, stage: Stage, room: float) -> Iterator[Fix]:
    """Compute one slice at a time, of dimensions in which every stage is pure and unsplit."""
    func, array = stage.func, stage.array
    variables, reaches = func.function.vars, stage.written.dimensions
    size = stage.written.footprints[stage.own_loops[0].depth].bytes
    for index in reversed(range(1, len(variables))):
        var = variables[index]
        if not all(it.roots.get(var) in [loop.axis for loop in it.loops] for it in func.stages):
            return
        if (size := size / reaches[index].span(stage.own_loops[0].depth)) > room / 2:
            continue
        fix = evidence.fix(f"Compute it in the loops of {evidence.name(array)}.in_()")
        wrapper, around = fix.wrapper(array), stage.outer_loops[-1:]
        fix.place(d.ComputeAt, wrapper, around[0].site if around else None)
        width = power_of_two_below(reaches[0].span(stage.own_loops[0].depth))
        if (lanes := min(evidence.lanes(func.function.types[0]), width)) > 1:
            fix.mark((wrapper, 0), LoopKind.Vectorized, variables[0], lanes)
        parallel = [
            ((array, number), loop.var)
            for number, it in enumerate(func.stages)
            for loop in it.loops
            if loop.kind is LoopKind.Parallel
        ]
        if parallel:
            fix.mark((wrapper, 0), LoopKind.Parallel, var)
        fix.place(d.ComputeAt, array, d.Site(wrapper, var))
        if evidence.has_directive(d.StoreAt, array):
            fix.place(d.StoreAt, array, d.Site(wrapper, var))
        for key, loop_var in parallel:
            fix.mark(key, LoopKind.Serial, loop_var)
        yield fix
        return
