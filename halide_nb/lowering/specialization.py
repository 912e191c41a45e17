"""Use a specialisation's condition inside its branches.

if stride == 1:                 if stride == 1:
    f[x * stride] = ...   =>        f[x] = ...
"""

from collections.abc import Iterable
from dataclasses import replace

from halide_nb.algebra import simplify as s
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import FALSE, TRUE, Apply, Const, Expr, Var
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import rewrite
from halide_nb.lowering.options import Options
from halide_nb.lowering.substitution import substitute


def assume_specializations(body: st.Body, options: Options) -> st.Body:
    def assume(stmt: st.Stmt) -> st.Body:
        if not (isinstance(stmt, st.If) and stmt.is_specialization):
            return (stmt,)
        then = substitute(stmt.then, assuming(facts_if(stmt.condition)))
        otherwise = substitute(stmt.otherwise, assuming(facts_unless(stmt.condition)))
        return substitute((replace(stmt, then=then, otherwise=otherwise),), st.unchanged)

    return st.transform(body, assume)


def facts_if(condition: Expr) -> list[Expr]:
    return s.operands(Op.AND, condition)


def facts_unless(condition: Expr) -> list[Expr]:
    return [*map(s.not_, s.operands(Op.OR, condition))]


def assuming(facts: Iterable[Expr]) -> st.OnExpr:
    """Simplifies an expression for a place where these conditions hold."""
    known: dict[Expr, Expr] = {}
    for fact in facts:
        if type(fact) is not Const:
            known[fact], known[s.not_(fact)] = TRUE, FALSE
        if type(fact) is Apply and fact.op is Op.EQ:
            var, value = fact.args
            if isinstance(var, Var) and type(value) is Const and var.type.is_integer:
                known[var] = value
    return (lambda expr: rewrite(expr, s.resimplify, known)) if known else st.unchanged
