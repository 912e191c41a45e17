"""Choose which of two vectorized loops, one inside the other, gets the lanes.

    vectorized x in [0, 15]:                    vectorized x in [0, 15]:
        vectorized r in [0, 3]:          =>         unrolled r in [0, 3]:
            f[x] += g[4 * x + r]                        f[x] += g[4 * x + r]

The other is written out. Later passes put its copies together again, as interleaved stores and as
dot products.
"""

from dataclasses import replace

from halide_nb.ir import stmt as st
from halide_nb.ir.kinds import LoopKind
from halide_nb.lowering.options import Options
from halide_nb.lowering.unrolling import trip_count


def choose_vector_loops(body: st.Body, options: Options) -> st.Body:
    def write_out(stmt: st.Stmt) -> st.Body:
        if isinstance(stmt, st.For) and stmt.kind is LoopKind.Vectorized:
            return (replace(stmt, kind=LoopKind.Unrolled),)
        return (stmt,)

    def choose(stmt: st.Stmt) -> st.Body:
        if not (isinstance(stmt, st.For) and stmt.kind is LoopKind.Vectorized):
            return (stmt,)
        loops = [inner for inner in st.walk(stmt.body) if isinstance(inner, st.For)]
        widest = max([trip_count(it) for it in loops if it.kind is LoopKind.Vectorized], default=0)
        if not widest:
            return (stmt,)
        # Loops whose lengths differ from lane to lane would make the outer one serial.
        is_straight = all(it.kind in (LoopKind.Vectorized, LoopKind.Unrolled) for it in loops)
        if is_straight and trip_count(stmt) > widest:
            return (replace(stmt, body=st.transform(stmt.body, write_out)),)
        return write_out(stmt)

    return st.transform(body, choose)
