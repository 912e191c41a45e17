"""Load the two ends of a stencil's row, and shuffle them for the taps between.

    f[ramp(x, 1, 16)]                   a = f[ramp(x, 1, 16)]
    f[ramp(x + 1, 1, 16)]       =>      shuffle(a, b, lanes=[1, 2, ..., 15, 30])
    f[ramp(x + 2, 1, 16)]               b = f[ramp(x + 2, 1, 16)]

A vector as wide as a cache line straddles two unless it is aligned, and so costs two loads.
"""

from collections import defaultdict
from collections.abc import Iterator

from halide_nb.algebra.linear import without_constant
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Buffer, Expr, Load, shuffle
from halide_nb.ir.traversal import keep, postorder, rewrite
from halide_nb.lowering import vectors
from halide_nb.lowering.context import Options
from halide_nb.lowering.narrowing import is_vector_data

_LINE_BYTES = 64
# A loop with more operations than this for each load does not wait for its loads.
_OPERATIONS_PER_LOAD = 3


def share_stencil_loads(body: st.Body, options: Options) -> st.Body:
    def share(stmt: st.Stmt) -> st.Body:
        return (stmt.map(st.unchanged, _share) if isinstance(stmt, st.For) else stmt,)

    return st.transform(body, share) if options.vectors.shuffles_quickly else body


def _share(body: st.Body) -> st.Body:
    nodes = postorder([expr for stmt in body for expr in stmt.exprs()], enter=is_vector_data)
    loads = [node for node in nodes if type(node) is Load]
    if len(loads) < 3 or len(nodes) - len(loads) > _OPERATIONS_PER_LOAD * len(loads):
        return body
    changing = {var for stmt in body for var in stmt.defines()}
    changing.update(stmt.buffer for stmt in st.walk(body) if isinstance(stmt, st.Store))
    rows: dict[tuple[Buffer, Expr, int], dict[int, Expr]] = defaultdict(dict)
    for node in loads:
        is_long = node.type.bytes * node.type.lanes % _LINE_BYTES == 0 and not node.type.is_bool
        if is_long and vectors.constant_stride(*node.args) == 1 and changing.isdisjoint(node.free):
            base, shift = without_constant(node.args[0].args[0])
            rows[node.buffer, base, node.type.lanes][shift] = node
    memo = dict(pair for row in rows.values() for pair in _inner_taps(row))
    if not memo:
        return body
    return tuple(
        stmt.map(lambda expr: rewrite(expr, keep, memo, is_vector_data), lambda inner: inner)
        for stmt in body
    )


def _inner_taps(row: dict[int, Expr]) -> Iterator[tuple[Expr, Expr]]:
    """Each load that lies between two others, and the shuffle that stands for it."""
    shifts = sorted(row)
    type_ = row[shifts[0]].type
    while shifts:
        first = shifts[0]
        near = [shift for shift in shifts if (shift - first) * type_.bytes <= _LINE_BYTES // 2]
        del shifts[: len(near)]
        overlap = type_.lanes - (near[-1] - first)
        for shift in near[1:-1]:
            wanted = range(shift - first, shift - first + type_.lanes)
            lanes = tuple([at if at < type_.lanes else at + overlap for at in wanted])
            yield row[shift], shuffle((row[first], row[near[-1]]), lanes)
