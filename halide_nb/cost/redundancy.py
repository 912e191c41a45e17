"""What a schedule pays for its locality: points computed more than once, and memory held."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from halide_nb.cost.points import Points
from halide_nb.cost.workload import Counts, Workload
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Array, Buffer
from halide_nb.ir.kinds import LoopKind
from halide_nb.lowering.context import Context
from halide_nb.lowering.regions import infer, stage_regions
from halide_nb.runtime.settings import get_num_threads


def recompute_factors(workload: Workload) -> dict[Array, float]:
    """For each stored Func, the points computed over those of the box that is needed of it.

    It is 1 at the root, but for tails. Extern stages, and what they alone bound, are left out.
    """
    computed: Counter[Array | None] = Counter()
    for stmt, runs in workload.conceptual.runs.items():
        if isinstance(stmt, st.Store) and stmt.origin.stage == 0:
            computed[stmt.origin.func] += round(runs)
    return {
        array: computed[array] / values
        for array, values in _values_needed(workload)
        if values and computed[array]
    }


def _values_needed(workload: Workload) -> Iterator[tuple[Array, int]]:
    compiled = workload.compiled
    plan = compiled.plan
    context = Context(plan, compiled.signature, compiled.target, compiled.outline.options)
    symbols = context.symbols
    fields = [var for argument in symbols.arguments for var in argument.fields.values()]
    given = dict(zip(fields, (n for layout in workload.layouts for n in layout), strict=True))
    for var, value in zip(symbols.parameters, workload.arguments, strict=True):
        if not isinstance(var, Buffer):
            given[var] = np.asarray(value).item()
    points = Points()
    for var, value in given.items():
        points.define(var, value)
    outputs = {a.array: a.box for a in reversed(symbols.arguments) if a.is_output}
    regions = infer(context, outputs, lambda func: True, dict.fromkeys(symbols.funcs, ()))
    for array, window in regions.windows.items():
        func = symbols.funcs[array]
        extents = [span.extent for span in stage_regions(context, func, window.needed)[0]]
        if all(extent.free <= given.keys() for extent in extents):
            volume = math.prod(max(points[extent], 0) for extent in extents)
            yield array, volume * len(func.function.types)


def peak_bytes(workload: Workload) -> dict[Array, int]:
    """The most that each Func holds at once: its largest block, on each thread that has one."""
    largest: Counter[tuple[Array | None, str]] = Counter()

    def visit(body: st.Body, counts: Counts, tasks: float) -> None:
        for stmt in body:
            if isinstance(stmt, st.Allocate):
                origin = entry.own_origin(stmt.origin)
                key, copies = (origin.func, stmt.buffer.name), min(round(tasks), get_num_threads())
                largest[key] = max(largest[key], int(counts.bytes[stmt]) * copies)
            is_parallel = isinstance(stmt, st.For) and stmt.kind is LoopKind.Parallel
            for inner in stmt.bodies():
                visit(inner, counts, tasks * counts.extent(stmt) if is_parallel else tasks)

    entry = workload.compiled.units[0]
    visit(entry.lowered.body, workload.lowered[0], 1)
    for nest in workload.compiled.outline.nests:
        visit(nest.body, workload.conceptual, 1)
    peaks: Counter[Array] = Counter()
    for (array, _), size in largest.items():
        if array:
            peaks[array] += size
    return peaks
