"""Rewrite the expressions of statements."""

from halide_nb.ir import stmt as st
from halide_nb.ir.expr import FALSE, TRUE


def substitute(body: st.Body, change: st.OnExpr) -> st.Body:
    """Change every expression, and drop the branches and assertions that this decides."""
    result: list[st.Stmt] = []
    for stmt in body:
        if isinstance(stmt, st.If) and (condition := change(stmt.condition)) in (TRUE, FALSE):
            result += substitute(stmt.then if condition is TRUE else stmt.otherwise, change)
            continue
        changed = stmt.map(change, lambda inner: substitute(inner, change))
        if not (isinstance(changed, st.Assert) and changed.condition is TRUE):
            result.append(changed)
    return tuple(result)
