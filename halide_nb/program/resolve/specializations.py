"""Let each specialisation of a stage assume its condition, so that it needs only what it reads.

g[x] = select(p, a[x], b[x])        if p:  g[x] = a[x]
g.specialize(p)                 =>  else:  g[x] = b[x]
"""

from __future__ import annotations

from dataclasses import replace

from halide_nb.ir.expr import FALSE, TRUE, Apply, Const, Expr
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import keep, rewrite
from halide_nb.program.algorithm import Definition
from halide_nb.program.calls import map_variants
from halide_nb.program.plan import StagePlan
from halide_nb.program.schedule import SpecializeFail


def settle_specializations(stage: StagePlan) -> StagePlan:
    """The stage with the selects that its specialisations decide folded away."""
    if not stage.specializations:
        return stage
    pending: list[tuple[StagePlan, dict[Expr, Expr]]] = [(stage, {})]
    facts: dict[int, dict[Expr, Expr]] = {}
    for variant, known in pending:
        for condition, branch in variant.specializations:
            pending.append((branch, known | _implied(condition, True)))
            known = known | _implied(condition, False)
        facts[id(variant)] = known
    folded = map_variants(
        stage, lambda it: replace(it, definition=_assume(it.definition, facts[id(it)]))
    )
    return map_variants(folded, _drop_failing_nest)


def _drop_failing_nest(stage: StagePlan) -> StagePlan:
    """A nest that never runs must not restrict its producers: make it like one that does."""
    live = next((it for it in stage.variants() if it.failure is None), stage)
    applied = (*live.applied, *(it for it in stage.applied if isinstance(it, SpecializeFail)))
    return replace(
        live, specializations=stage.specializations, failure=stage.failure, applied=applied
    )


def _implied(condition: Expr, holds: bool) -> dict[Expr, Expr]:
    """The conditions that follow from this one, and their values."""
    facts: dict[Expr, Expr] = {}
    pending = [(condition, holds)]
    for node, value in pending:
        if node in facts or isinstance(node, Const):
            continue
        facts[node] = TRUE if value else FALSE
        if isinstance(node, Apply) and node.op is Op.NOT:
            pending.append((node.args[0], not value))
        elif isinstance(node, Apply) and node.op is (Op.AND if value else Op.OR):
            pending.extend((arg, value) for arg in node.args)
    return facts


def _fold(node: Expr, args: tuple[Expr, ...]) -> Expr:
    if isinstance(node, Apply) and node.op is Op.SELECT and args[0] in (TRUE, FALSE):
        return args[1] if args[0] is TRUE else args[2]
    return keep(node, args)


def _assume(definition: Definition, facts: dict[Expr, Expr]) -> Definition:
    memo = dict(facts)
    return replace(
        definition,
        args=tuple(rewrite(arg, _fold, memo) for arg in definition.args),
        values=tuple(rewrite(value, _fold, memo) for value in definition.values),
        predicate=rewrite(definition.predicate, _fold, memo),
    )
