"""Check that a stage's final nest gives the result of its definition.

Iterations that depend on each other must run in their defined order and one at a time, unless the
update is a reduction that lets them commute, or the user has taken charge of the races.
"""

from __future__ import annotations

from collections.abc import Set

from halide_nb.ir.expr import Array, Var
from halide_nb.ir.kinds import LoopKind
from halide_nb.program import schedule as d
from halide_nb.program.diagnostics import refusal
from halide_nb.program.drafts.associativity import find_combiners
from halide_nb.program.drafts.dependence import ordered_variables
from halide_nb.program.drafts.tails import BLENDS
from halide_nb.program.naming import plain_name
from halide_nb.program.plan import Axis, AxisSplit, Loop, StagePlan

CONCURRENT = {
    LoopKind.Parallel: "parallel",
    LoopKind.Vectorized: "vectorized",
    LoopKind.GPUBlock: "run on GPU blocks",
    LoopKind.GPUThread: "run on GPU threads",
    LoopKind.GPULane: "run on GPU lanes",
}


def check_stage(func: Array, name: str, stage: StagePlan) -> None:
    """Refuse a nest that could change what the stage called `name` computes."""
    _check_blends(name, stage)
    if not stage.definition.domain:
        return
    concurrent = [ln for ln in stage.loops if ln.axis.is_reduction and ln.kind in CONCURRENT]
    if not concurrent and _keeps_order(stage, {dim.var for dim in stage.definition.domain}):
        return
    ordered = ordered_variables(func, stage.definition)
    check_order(func, name, stage, ordered)
    racing = axes_from(stage, ordered)
    for loop in concurrent:
        if loop.axis in racing and not stage.allows_races:
            _check_atomic(func, name, stage, loop)


def check_order(func: Array, name: str, stage: StagePlan, ordered: Set[Var]) -> None:
    """Refuse a nest that permutes the `ordered` variables, unless the update commutes."""
    if _keeps_order(stage, ordered):
        return
    combiners = find_combiners(func, stage.definition)
    if combiners and all(combiner.commutes for combiner in combiners):
        return
    permuting = [it for it in stage.applied if isinstance(it, d.Reorder | d.Tile | d.Fuse)]
    names = [plain_name(dim.var.name) for dim in stage.definition.domain if dim.var in ordered]
    raise refusal(
        f"{name} must visit {', '.join(names)} in the order of its definition, because the update "
        f"is not known to be {'commutative' if combiners else 'associative'}.",
        permuting[-1].source,
    )


def axes_from(stage: StagePlan, variables: Set[Var]) -> set[Axis]:
    """Every axis that is made, wholly or in part, from one of these variables."""
    axes = {stage.roots[var] for var in variables}
    for step in stage.steps:
        if isinstance(step, AxisSplit):
            if step.old in axes:
                axes.update((step.outer, step.inner))
        elif step.inner in axes or step.outer in axes:
            axes.add(step.fused)
    return axes


def _keeps_order(stage: StagePlan, variables: Set[Var]) -> bool:
    """Undo the steps, looking at these variables only, and see if the defined order is left."""
    relevant = axes_from(stage, variables)
    nest = [loop.axis for loop in stage.loops if loop.axis in relevant]
    for step in reversed(stage.steps):
        if isinstance(step, AxisSplit):
            if step.old in relevant:
                at = nest.index(step.outer)
                if nest[at + 1 : at + 2] != [step.inner]:
                    return False
                nest[at : at + 2] = [step.old]
        elif step.fused in relevant:
            at = nest.index(step.fused)
            nest[at : at + 1] = [axis for axis in (step.outer, step.inner) if axis in relevant]
    domain = reversed(stage.definition.domain)
    return nest == [stage.roots[dim.var] for dim in domain if dim.var in variables]


def _check_atomic(func: Array, name: str, stage: StagePlan, loop: Loop) -> None:
    atomics = [it for it in stage.applied if isinstance(it, d.Atomic)]
    if atomics and atomics[-1].override_associativity_test:
        return
    combiners = find_combiners(func, stage.definition)
    is_reduction = combiners and all(it.commutes or not it.overwrites for it in combiners)
    if atomics and is_reduction:
        return
    subject = f"{name}'s loop {plain_name(loop.var.name)} cannot be {CONCURRENT[loop.kind]}"
    if atomics:
        raise refusal(
            f"{subject}, even atomically, because its result may depend on the order of its steps.",
            atomics[-1].source,
            [f"{name}.atomic(True)"],
        )
    alternatives = [f"{name}.atomic()"] if is_reduction else []
    raise refusal(
        f"{subject}, because two of its iterations may touch the same point.",
        loop.source,
        [*alternatives, f"{name}.allow_race_conditions()"],
    )


def _check_blends(name: str, stage: StagePlan) -> None:
    """A blend rewrites points that belong to a neighbour, so no other thread may have those."""
    for step in stage.steps:
        if not isinstance(step, AxisSplit) or step.tail not in BLENDS:
            continue
        origins = {var for var in stage.roots if step.old in axes_from(stage, {var})}
        related = axes_from(stage, origins)
        for loop in stage.loops:
            if loop.kind.is_threaded and loop.axis in related:
                raise refusal(
                    f"{name} cannot blend the tail of {plain_name(step.old.var.name)}, because it "
                    f"would race with other iterations of the parallel loop "
                    f"{plain_name(loop.var.name)}.",
                    step.source,
                    ["TailStrategy.GuardWithIf"],
                )
