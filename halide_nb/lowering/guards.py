"""Use a guard inside its body, and make one around a loop's whole body the loop's bounds.

for yi in [0, 31]:                          for yi in [0, min(31, height - 1 - yo * 32)]:
    if yo * 32 + yi < height: ...     =>        ...
"""

from dataclasses import replace

from halide_nb.algebra import simplify as s
from halide_nb.algebra.facts import Facts
from halide_nb.algebra.intervals import Span
from halide_nb.algebra.solve import as_at_most_zero, solve
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import TRUE, Apply, Expr
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.ops import Op
from halide_nb.lowering.options import Options
from halide_nb.lowering.substitution import substitute


def without_likely(expr: Expr) -> Expr:
    return expr.args[0] if type(expr) is Apply and expr.op is Op.LIKELY else expr


def has_productions(body: st.Body) -> bool:
    """Whether there are regions in it, which a tail's guard clips."""
    return any(isinstance(stmt, st.Produce) for stmt in st.walk(body))


def use_guards(body: st.Body, options: Options) -> st.Body:
    def use(stmt: st.Stmt) -> st.Body:
        if isinstance(stmt, st.If) and has_productions(stmt.then):
            return (_assume(stmt),)
        return (_tighten(stmt) if isinstance(stmt, st.For) else stmt,)

    return st.transform(body, use)


def _assume(guard: st.If) -> st.If:
    facts = Facts()
    for condition in s.operands(Op.AND, guard.condition):
        if excess := as_at_most_zero(without_likely(condition)):
            facts.learn(excess)
    return replace(guard, then=substitute(guard.then, facts.apply))


def _tighten(loop: st.For) -> st.For:
    match loop.body:
        case (st.If(otherwise=()) as guard,) if loop.kind in (LoopKind.Serial, LoopKind.Parallel):
            pass
        case _:
            return loop
    span, remaining = Span(loop.min, loop.max), []
    for condition in s.operands(Op.AND, guard.condition):
        excess = as_at_most_zero(without_likely(condition))
        is_solvable = excess and loop.var in excess.free and not excess.traits
        solution = solve(excess, loop.var) if excess and is_solvable else None
        if solution and solution.is_exact and solution.provided is TRUE:
            span = solution.within(span)
        else:
            remaining.append(condition)
    if remaining:
        inner: st.Body = (replace(guard, condition=s.all_of(remaining)),)
        return replace(loop, min=span.min, max=span.max, body=inner)
    return _tighten(replace(loop, min=span.min, max=span.max, body=guard.then))
