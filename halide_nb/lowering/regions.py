"""Bounds inference: the region of each Func that one iteration of a loop needs.

    for y:                                      for y:
        compute blur_x                    =>        compute blur_x over [0, w) x [y - 1, y + 1]
        for x in [0, w): out[x, y] = ...            for x in [0, w): out[x, y] = ...

Demand flows from consumers to producers, through every Func computed inside the loop. It leaves
out the extra points of tails: those may be computed from garbage, and only need memory.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Box, Span, union
from halide_nb.algebra.linear import offset
from halide_nb.ir.expr import Array, Expr, Var
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import ErrorCode, Stmt, check
from halide_nb.lowering import externs
from halide_nb.lowering.context import Context
from halide_nb.lowering.sliding import Path, Window, slide
from halide_nb.lowering.stages import Footprint
from halide_nb.program.plan import FuncPlan, StagePlan


@dataclass
class Regions:
    """What the Funcs computed at one site compute there."""

    windows: dict[Array, Window] = field(default_factory=dict)  # consumers first
    needed: Footprint = field(default_factory=dict)  # of everything that is used inside the site
    queries: list[Stmt] = field(default_factory=list)  # ask extern stages for their bounds
    checks: list[Stmt] = field(default_factory=list)
    answers: dict[Array, externs.Answer] = field(default_factory=dict)


def merge(into: Footprint, more: Mapping[Array, Box]) -> None:
    for array, box in more.items():
        into[array] = union(into[array], box) if array in into else box


def either(condition: Expr, chosen: Footprint, otherwise: Footprint) -> Footprint:
    """What a specialisation and its alternative access. Where only one does, that is kept."""
    both = {
        array: tuple(
            Span(s.select(condition, a.min, b.min), s.select(condition, a.max, b.max))
            for a, b in zip(chosen[array], box, strict=True)
        )
        for array, box in otherwise.items()
        if array in chosen
    }
    return otherwise | chosen | both


def stage_regions(context: Context, func: FuncPlan, box: Box) -> list[Box]:
    """Each stage covers what is wanted of the Func, and what its later stages read of it.

    Where `bound` gives an extent, `box` has been checked to cover those reads, and is kept.
    """
    is_fixed = [bool(d.bound and d.bound.extent) for d in func.dimensions]
    return [
        tuple(
            own if fixed else wide for own, wide, fixed in zip(box, region, is_fixed, strict=True)
        )
        for region in _with_own_reads(context, func, box)
    ]


def _with_own_reads(context: Context, func: FuncPlan, box: Box) -> list[Box]:
    array = func.function.array
    regions = [box]
    for stage_plan in reversed(func.stages[1:]):
        region = regions[-1]
        for variant in stage_plan.variants():
            stage = context.stage(func, variant)
            if own := stage.footprint(stage.scope(regions[-1])).get(array):
                region = union(region, own)
        regions.append(region)
    return regions[::-1]


def infer(
    context: Context,
    demand: Footprint,
    is_inside: Callable[[FuncPlan], bool],
    here: Mapping[Array, Path],
) -> Regions:
    """`here` has each Func computed at the site, with the way there from where it is stored."""
    regions = Regions()
    # Consumers that slide compute less than they need, and so ask less of producers that do not.
    needed, fresh = dict(demand), dict(demand)
    queue = [-context.order[array] for array in demand if array in context.order]
    heapq.heapify(queue)
    while queue:
        func = context.plan.stored[-heapq.heappop(queue)]
        array = func.function.array
        if not is_inside(func):
            continue
        is_here = array in here
        whole = _apply_bounds(context, func, needed[array], is_here, regions.checks)
        window = slide(func, whole, here[array]) if here.get(array) else None
        if window is None or not window.slides:
            is_same = fresh[array] == needed[array] or func.function.extern
            part = whole if is_same else _apply_bounds(context, func, fresh[array], is_here, [])
            window = Window(part, part)
        if fresh[array] != needed[array]:
            window = replace(window, feeds_a_window=True)
        if func.function.extern:
            answer = regions.answers[array] = externs.query(context, func, whole, regions.queries)
            window = Window(answer.own, answer.own)
            all_reads = new_reads = answer.inputs
        else:
            all_reads = new_reads = _reads(context, func, whole)
            if window.fresh != whole:
                new_reads = _reads(context, func, window.nonempty)
        if is_here:
            regions.windows[array] = window
        for producer in all_reads.keys() - needed.keys():
            if producer in context.order:
                heapq.heappush(queue, -context.order[producer])
        merge(needed, all_reads)
        merge(fresh, new_reads)
    regions.needed = needed
    return regions


def _reads(context: Context, func: FuncPlan, box: Box) -> Footprint:
    reads: Footprint = {}
    for stage_plan, region in zip(func.stages, stage_regions(context, func, box), strict=True):
        merge(reads, _stage_reads(context, func, stage_plan, region))
    reads.pop(func.function.array, None)
    return reads


def _stage_reads(context: Context, func: FuncPlan, plan: StagePlan, region: Box) -> Footprint:
    stage = context.stage(func, plan)
    reads = stage.footprint(stage.scope(region))
    for condition, variant in reversed(plan.specializations):
        reads = either(context.expr(condition), _stage_reads(context, func, variant, region), reads)
    return reads


def _apply_bounds(
    context: Context, func: FuncPlan, box: Box, is_here: bool, checks: list[Stmt]
) -> Box:
    """Widen a region as `bound`, `bound_extent`, `align_bounds` and `align_extent` ask."""
    expr = context.expr
    spans = list(box)
    for index, (var, dimension) in enumerate(zip(func.function.vars, func.dimensions, strict=True)):
        low, high = box[index]
        if bound := dimension.bound:
            required = _with_own_reads(context, func, box)[0] if bound.extent else box
            low, high = required[index]
            low = expr(bound.min) if bound.min else low
            if bound.extent:
                # Further in, the Func's region may start anywhere within this one.
                start = low if is_here or bound.min else high
                high = offset(s.add(start, expr(bound.extent)), -1)
            if is_here:
                origin = Origin(func.function.array, source=bound.source)
                checks += _check_covers(context, origin, var, Span(low, high), required, index)
        if alignment := dimension.align_bounds:
            modulus = expr(alignment.modulus)
            if alignment.remainder:
                remainder = expr(alignment.remainder)
                low = s.add(s.mul(s.div(s.sub(low, remainder), modulus), modulus), remainder)
                end = s.mul(offset(s.div(s.sub(high, remainder), modulus), 1), modulus)
                high = offset(s.add(end, remainder), -1)
            elif is_here:
                count = offset(s.div(s.sub(high, low), modulus), 1)
                high = offset(s.add(low, s.mul(count, modulus)), -1)
            else:
                high = offset(s.add(high, modulus), -1)
        spans[index] = Span(low, high)
    return tuple(spans)


def _check_covers(
    context: Context, origin: Origin, var: Var, bound: Span, needed: Box, index: int
) -> list[Stmt]:
    assert origin.func is not None
    low, high = needed[index]
    covers = s.and_(s.le(bound.min, low), s.le(high, bound.max))
    is_empty = s.any_of(s.lt(span.max, span.min) for span in needed)
    return check(
        origin,
        s.or_(covers, is_empty),
        ErrorCode.BOUNDS_TOO_SMALL,
        f"The bounds given for {context.symbols.name(var)} "
        f"in {context.symbols.name(origin.func)}, from ",
        *(bound.min, " to ", bound.max, ", do not cover the required region, from "),
        *(low, " to ", high, "."),
    )
