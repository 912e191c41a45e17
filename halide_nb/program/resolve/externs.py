"""What a schedule may do with extern stages, which take whole rectangular buffers.

One that is split is called for each tile, into storage of its own, and the tile is then copied:

                                            for yo:
    f = extern(g)    split(y, yo, yi, 8)        f_tile = extern(g), over 8 rows
                             =>                 for yi, x: f[x, y] = f_tile[x, y]
"""

from __future__ import annotations

from dataclasses import replace

from halide_nb.ir.expr import Array, Var
from halide_nb.program import schedule as d
from halide_nb.program.calls import extern_callees, redirect_function, redirect_stage
from halide_nb.program.diagnostics import warn
from halide_nb.program.drafts import FuncDraft
from halide_nb.program.plan import OUTERMOST, AxisFuse, AxisSplit, StagePlan
from halide_nb.program.resolve.drafting import Program
from halide_nb.program.resolve.legality import level


def settle_externs(program: Program) -> None:
    for draft in [draft for draft in program.drafts.values() if draft.function.extern]:
        assert draft.function.extern is not None
        callees = extern_callees(draft.function.extern)
        wrappers = program.wrappers.targets(draft.function.array, callees)
        for array in (wrappers.get(callee, callee) for callee in callees):
            if array in program.drafts:
                _unfold(program, program.drafts[array])
        if draft.tiling:
            _tile(program, draft, draft.tiling)
        else:
            _unfold(program, draft)


def _unfold(program: Program, draft: FuncDraft) -> None:
    name = program.spell(draft.function.array)
    for fold in (dimension.fold for dimension in draft.dimensions if dimension.fold):
        warn(f"This has no effect, because an extern stage needs {name} unfolded.", fold.source)
    draft.dimensions = tuple(replace(dimension, fold=None) for dimension in draft.dimensions)


def _tile(program: Program, draft: FuncDraft, tiling: StagePlan) -> None:
    array, source = draft.function.array, tiling.applied[0].source
    if level(draft, d.ComputeAt) is d.Place.INLINE and array not in program.outputs:
        warn(f"This has no effect, because {program.spell(array)} is inlined.", source)
        return
    part = Array(f"{program.names[array]}_tile")
    tile = program.drafts[part] = FuncDraft(redirect_function(draft.function, {array: part}))
    tile.storage_order = draft.storage_order
    tile.apply(d.ComputeAt(d.Site(array, calling_loop(tiling), 0), func=part, source=source))
    program.wrappers.for_consumer[part] = program.wrappers.for_consumer.pop(array, {})
    draft.stages = [redirect_stage(replace(tiling, steps=guarded_steps(tiling)), {array: part})]
    draft.function = replace(draft.function, definitions=(draft.stages[0].definition,), extern=None)


def guarded_steps(tiling: StagePlan) -> tuple[AxisSplit | AxisFuse, ...]:
    """The extern function is asked for nothing outside its region."""
    guard = d.TailStrategy.GuardWithIf
    return tuple(
        replace(step, tail=guard, default_tail=guard)
        if isinstance(step, AxisSplit) and step.tail is d.TailStrategy.Auto
        else step
        for step in tiling.steps
    )


def calling_loop(tiling: StagePlan) -> Var:
    """The innermost loop that is not the extern function's own.

    It keeps each dimension, or the inner loop of its split, unless that is given a kind.
    """
    own = set(tiling.roots.values())
    for step in tiling.steps:
        if isinstance(step, AxisSplit) and step.old in own:
            own.add(step.inner)
    marked = {it.var for it in tiling.applied if isinstance(it, d.SetLoopKind)}
    outer = [loop.var for loop in tiling.loops if loop.axis not in own or loop.var in marked]
    return outer[-1] if outer else OUTERMOST
