"""Factor a reduction into partial results and a stage that merges them.

                                              partial[x, u] = 0
    f[x] += g[x, r.x, r.y]    rfactor(r.y, u)  =>   partial[x, u] += g[x, r.x, u]
                                              f[x] += partial[x, r.y]

The splits and fuses of reduction loops so far become part of the partial results' definition.
Those of pure loops stay in the schedules of both updates.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

from halide_nb.ir.expr import (
    FALSE,
    ONE,
    READS_MEMORY,
    TRUE,
    ZERO,
    Array,
    Call,
    Const,
    Expr,
    ReductionVar,
    Var,
    apply,
    call,
    const,
)
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import keep, rewrite
from halide_nb.ir.types import BOOL, I32
from halide_nb.program import schedule as d
from halide_nb.program.algorithm import Definition, Function, ReductionDim
from halide_nb.program.drafts import races
from halide_nb.program.drafts.associativity import Combiner, find_combiners
from halide_nb.program.drafts.dependence import ordered_variables
from halide_nb.program.drafts.loops import LoopEditor
from halide_nb.program.naming import plain_name
from halide_nb.program.plan import Axis, AxisFuse, AxisSplit, Loop, StagePlan


@dataclass(frozen=True)
class Factored:
    intermediate: Function
    partial: StagePlan  # the intermediate's update
    merge: StagePlan  # what takes the place of the original update


def rfactor(function: Function, stage: StagePlan, directive: d.RFactor) -> Factored:
    """Carry out an rfactor, or refuse it."""
    editor = LoopEditor(stage, directive)
    wanted = {stage.loops[editor.find(var)].axis: new for var, new in directive.preserved}
    _check_names(function, editor, directive)
    combiners = _check_reduction(function.array, editor, set(wanted))
    preserved = {ln.axis: wanted[ln.axis] for ln in reversed(stage.loops) if ln.axis in wanted}
    domain = _Domain(stage, preserved)
    array, new_vars = directive.intermediate, tuple(preserved.values())

    # Without an identity, an extra component tells whether a partial result covers any point.
    starts = tuple(combiner.start for combiner in combiners)
    is_flagged = not all(combiner.start_is_identity for combiner in combiners)
    update = domain.partial_update(function.array, array, new_vars)
    if is_flagged:
        starts, update = (*starts, FALSE), replace(update, values=(*update.values, TRUE))
    variables, types = (*function.vars, *new_vars), tuple(start.type for start in starts)
    initial = Definition(variables, starts, source=directive.source)
    intermediate = Function(array, variables, types, (initial, update))

    dims = tuple(domain.dims[axis] for axis in preserved)
    where = (*function.vars, *(dim.var for dim in dims))
    earlier = [call(function.array, i, t, function.vars) for i, t in enumerate(function.types)]
    later = [call(array, i, type_, where) for i, type_ in enumerate(types)]
    merged = tuple(combiner.merge(earlier, later) for combiner in combiners)
    merge = Definition(
        function.vars, merged, dims, later[-1] if is_flagged else TRUE, directive.source
    )

    partial_loops, merge_loops = [], []
    for loop in stage.loops:
        if loop.axis in preserved:
            var = preserved[loop.axis]
            partial_loops.append(Loop(Axis(var), var, source=directive.source))
        else:
            partial_loops.append(loop)
        if loop.axis in preserved or not loop.axis.is_reduction:
            merge_loops.append(loop)
    for var in function.vars:
        if var not in stage.roots:
            merge_loops.insert(0, Loop(Axis(var), var, source=directive.source))
    partial = domain.restage(update, partial_loops)
    unshared = (d.ComputeWith, d.Specialize, d.SpecializeFail)
    applied = tuple(it for it in stage.applied if not isinstance(it, unshared))
    partial = replace(partial, specializations=(), failure=None, applied=applied)
    return Factored(
        intermediate, partial, replace(domain.restage(merge, merge_loops), prefetches=())
    )


def _check_names(function: Function, editor: LoopEditor, directive: d.RFactor) -> None:
    stage = editor.stage
    taken, seen = {*function.vars, *(loop.var for loop in stage.loops)}, set()
    for var, new in directive.preserved:
        if not stage.loops[editor.find(var)].axis.is_reduction or var in seen:
            problem = "is named twice" if var in seen else "is not a reduction loop"
            raise editor.refuse(
                f"{editor.name} cannot be factored: {plain_name(var.name)} {problem}."
            )
        if new in taken or isinstance(new, ReductionVar):
            raise editor.refuse(
                f"{editor.name} cannot be factored over {plain_name(new.name)}, "
                "which must be a Var that it does not use yet."
            )
        seen.add(var)
        taken.add(new)
    for loop in stage.loops:
        var = loop.var
        if var in function.vars and (loop.axis.is_reduction or var not in stage.roots):
            raise editor.refuse(
                f"{editor.name} cannot be factored while it has a loop called "
                f"{plain_name(var.name)}, because the merge needs that name."
            )


def _check_reduction(func: Array, editor: LoopEditor, preserved: set[Axis]) -> list[Combiner]:
    stage, subject = editor.stage, f"{editor.name} cannot be factored, because"
    if not stage.definition.domain:
        raise editor.refuse(f"{subject} it has no reduction domain.")
    for step in stage.steps:
        if isinstance(step, AxisFuse) and step.inner.is_reduction != step.outer.is_reduction:
            raise editor.refuse(f"{subject} a pure loop is fused with a reduction loop.")
    combiners = find_combiners(func, stage.definition)
    if combiners is None:
        raise editor.refuse(f"{subject} the update is not known to be associative.")
    if not all(combiner.commutes for combiner in combiners):
        ordered = ordered_variables(func, stage.definition)
        races.check_order(func, editor.name, stage, ordered)
        axes = races.axes_from(stage, ordered)
        kept = [loop.axis in preserved for loop in stage.loops if loop.axis in axes]
        if kept != sorted(kept, reverse=True):
            raise editor.refuse(
                f"{subject} the update is not commutative, "
                "so only its outermost reduction loops can be preserved."
            )
    return combiners


def _int(op: Op, a: Expr, b: Expr) -> Expr:
    """Integer arithmetic that folds constants, so that constant domains stay constant."""
    if isinstance(a, Const) and isinstance(b, Const):
        return const(I32, _FOLDS[op](int(a.value), int(b.value)))
    return a if b is ZERO and op is Op.ADD else apply(op, I32, (a, b))


_FOLDS: dict[Op, Callable[[int, int], int]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.floordiv,
    Op.MAX: max,
}


class _Domain:
    """A stage's reduction loops as a domain of their own."""

    def __init__(self, stage: StagePlan, preserved: dict[Axis, Var]) -> None:
        self.stage = stage
        self.preserved = preserved
        self.steps = [step for step in stage.steps if _is_reduction(step)]
        self.ranges = {
            stage.roots[dim.var]: (dim.min, dim.extent) for dim in stage.definition.domain
        }
        for step in self.steps:
            if isinstance(step, AxisSplit):
                last = _int(Op.ADD, self.ranges[step.old][1], _int(Op.SUB, step.factor, ONE))
                self.ranges[step.outer] = ZERO, _int(Op.DIV, last, step.factor)
                self.ranges[step.inner] = ZERO, step.factor
            else:
                inner, outer = self.ranges[step.inner][1], self.ranges[step.outer][1]
                product = _int(Op.MUL, _int(Op.MAX, inner, ZERO), outer)
                self.ranges[step.fused] = ZERO, product
        self.dims = {
            loop.axis: ReductionDim(loop.var, *self.ranges[loop.axis])
            for loop in reversed(stage.loops)
            if loop.axis.is_reduction
        }

    def partial_update(self, func: Array, partial: Array, new_vars: tuple[Var, ...]) -> Definition:
        """The original update, in terms of the loops and acting on the partial results."""
        original = self.stage.definition
        values, guards = self._solve(lambda *args: apply(Op.UNSAFE_PROMISE_CLAMPED, I32, args))
        # Nothing guards a predicate's own reads, so they need a real clamp.
        in_predicate = values
        if original.predicate.traits & READS_MEMORY:
            in_predicate, _ = self._solve(
                lambda v, low, high: _int(Op.MAX, _int(Op.MIN, v, high), low)
            )
        if original.predicate is not TRUE:
            guards.append(rewrite(original.predicate, keep, dict(in_predicate)))

        def retarget(node: Expr, args: tuple[Expr, ...]) -> Expr:
            if isinstance(node, Call) and node.array is func:
                return call(partial, node.component, node.type, (*args, *new_vars))
            return keep(node, args)

        return Definition(
            (*(rewrite(arg, retarget, values) for arg in original.args), *new_vars),
            tuple(rewrite(value, retarget, values) for value in original.values),
            tuple(dim for axis, dim in self.dims.items() if axis not in self.preserved),
            reduce(lambda a, b: apply(Op.AND, BOOL, (a, b)), guards) if guards else TRUE,
            original.source,
        )

    def _solve(
        self, clamp: Callable[[Expr, Expr, Expr], Expr]
    ) -> tuple[dict[Expr, Expr], list[Expr]]:
        """Each original variable in terms of the loops, and the guards of ragged splits."""
        values: dict[Axis, Expr] = {axis: dim.var for axis, dim in self.dims.items()}
        values.update(self.preserved)
        guards = []
        for step in reversed(self.steps):
            if isinstance(step, AxisFuse):
                (inner_min, width), outer_min = self.ranges[step.inner], self.ranges[step.outer][0]
                fused = values[step.fused]
                values[step.inner] = _int(Op.ADD, _int(Op.MOD, fused, width), inner_min)
                values[step.outer] = _int(Op.ADD, _int(Op.DIV, fused, width), outer_min)
                continue
            lowest, extent = self.ranges[step.old]
            offset = _int(Op.ADD, _int(Op.MUL, values[step.outer], step.factor), values[step.inner])
            value = _int(Op.ADD, offset, lowest)
            if _int(Op.MUL, self.ranges[step.outer][1], step.factor) is not extent:
                highest = _int(Op.SUB, _int(Op.ADD, extent, lowest), ONE)
                # A schedule may widen the range of a new pure variable at either end.
                if not value.free.isdisjoint(self.preserved.values()):
                    guards.append(apply(Op.LE, BOOL, (lowest, value)))
                guards.append(apply(Op.LIKELY, BOOL, (apply(Op.LE, BOOL, (value, highest)),)))
                value = clamp(value, lowest, highest)
            values[step.old] = value
        domain = self.stage.definition.domain
        return {dim.var: values[self.stage.roots[dim.var]] for dim in domain}, guards

    def restage(self, definition: Definition, loops: list[Loop]) -> StagePlan:
        """The stage with a new definition and these loops, of which only pure ones are derived."""
        roots = {var: axis for var, axis in self.stage.roots.items() if not axis.is_reduction}
        old_axes = {loop.axis for loop in self.stage.loops}
        for loop in loops:
            if loop.axis.is_reduction:
                roots[self.dims[loop.axis].var] = loop.axis
            elif loop.axis not in old_axes:
                roots[loop.var] = loop.axis
        steps = tuple(step for step in self.stage.steps if not _is_reduction(step))
        return replace(
            self.stage, definition=definition, roots=roots, steps=steps, loops=tuple(loops)
        )


def _is_reduction(step: AxisSplit | AxisFuse) -> bool:
    return step.inner.is_reduction
