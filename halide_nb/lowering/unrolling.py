"""Write out the iterations of unrolled loops.

unrolled c in [0, 2]: f[c] = g[c]    =>    f[0] = g[0]; f[1] = g[1]; f[2] = g[2]
"""

from halide_nb.algebra.linear import int_value
from halide_nb.algebra.simplify import Substitution
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import const
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.traversal import postorder
from halide_nb.lowering.options import Options
from halide_nb.lowering.substitution import substitute
from halide_nb.program.diagnostics import refusal

MOST_UNROLLED_OPERATIONS = 100_000
"""In one loop, with those inside it. A vector operation counts once for every 16 lanes."""
MOST_LANES = 2048


def trip_count(loop: st.For) -> int:
    last = int_value(loop.max)
    assert last is not None
    return last + 1


def refuse_large_code(body: st.Body, options: Options) -> st.Body:
    """Before any time goes into making it."""
    _checked_size(body)
    return body


def _checked_size(body: st.Body) -> int:
    size = len(postorder([e for stmt in body for e in stmt.exprs()], enter=lambda n: n.args))
    for stmt in body:
        inner = 1 + sum(map(_checked_size, stmt.bodies()))
        if isinstance(stmt, st.For) and stmt.kind in (LoopKind.Unrolled, LoopKind.Vectorized):
            count, is_vector = trip_count(stmt), stmt.kind is LoopKind.Vectorized
            inner *= -(-count // 16) if is_vector else count
            if is_vector and count > MOST_LANES:
                reason = f"{stmt.var.name} has {count:,} lanes, and the limit is {MOST_LANES:,}."
                raise refusal(f"The vectorized loop {reason}", stmt.origin.source)
            if inner > MOST_UNROLLED_OPERATIONS:
                raise refusal(
                    f"Writing out the {count:,} iterations of {stmt.var.name} makes {inner:,} "
                    f"operations, and the limit is {MOST_UNROLLED_OPERATIONS:,}. "
                    "Split the loop by a smaller factor, or inline less into it.",
                    stmt.origin.source,
                )
        size += inner
    return size


def unroll_loops(body: st.Body, options: Options) -> st.Body:
    def unroll(stmt: st.Stmt) -> st.Body:
        if not (isinstance(stmt, st.For) and stmt.kind is LoopKind.Unrolled):
            return (stmt,)
        return tuple(
            copy
            for index in range(trip_count(stmt))
            for copy in substitute(stmt.body, Substitution({stmt.var: const(stmt.var.type, index)}))
        )

    return st.transform(body, unroll)
