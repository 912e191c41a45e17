"""Put a barrier wherever a thread may touch what another has written, or overwrite what it read.

f[thread.x] = ...                       f[thread.x] = ...
g[thread.x] = f[thread.x + 1]    =>     barrier
                                        g[thread.x] = f[thread.x + 1]
"""

from collections.abc import Callable

from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Buffer
from halide_nb.lowering.devices.accesses import Accesses, accesses_of
from halide_nb.lowering.devices.threads import Alone

Aliases = Callable[[Buffer], list[Buffer]]


def place_barriers(body: st.Body, aliases: Aliases) -> st.Body:
    return _Barriers(aliases).body(body, Accesses())[0]


class _Barriers:
    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases

    def _accesses(self, stmt: st.Stmt) -> Accesses:
        own = accesses_of(st.walk((stmt,)))
        return Accesses(own.reads, frozenset(it for b in own.writes for it in self._aliases(b)))

    def body(self, body: st.Body, pending: Accesses) -> tuple[st.Body, Accesses]:
        """`pending` is what has been accessed since the last barrier, before it and after it."""
        result: list[st.Stmt] = []
        for stmt in body:
            if isinstance(stmt, st.Allocate):
                result.append(stmt)
                continue
            if isinstance(stmt, st.Produce):
                inner, pending = self.body(stmt.body, pending)
                result.append(st.Produce(stmt.origin, inner))
                continue
            used = self._accesses(stmt)
            if used.conflicts_with(pending):
                result.append(st.Barrier(stmt.origin))
                pending = Accesses()
            if isinstance(stmt, Alone):
                result += stmt.body
                pending |= used
            else:
                placed, left = self._nested(stmt, used)
                result.append(placed)
                pending |= left
        return tuple(result), pending

    def _nested(self, stmt: st.Stmt, used: Accesses) -> tuple[st.Stmt, Accesses]:
        left = Accesses()

        def visit(body: st.Body) -> st.Body:
            nonlocal left
            inner, pending = self.body(body, Accesses())
            if isinstance(stmt, st.For) and pending.conflicts_with(used) and not _is_one_way(stmt):
                return (*inner, st.Barrier(stmt.origin))  # before the next iteration
            left |= pending
            return inner

        return stmt.map(st.unchanged, visit), left


def _is_one_way(loop: st.For) -> bool:
    """Whether it holds one stage, which reads what it writes only to update it atomically."""
    statements = list(st.walk(loop.body))
    used = accesses_of(statements)
    is_atomic = all(it.mode is st.StoreMode.ATOMIC for it in statements if isinstance(it, st.Store))
    is_one_stage = _is_single(loop.body) and not any(
        isinstance(it, st.Produce) for it in statements
    )
    return is_one_stage and (is_atomic or used.reads.isdisjoint(used.writes))


def _is_single(body: st.Body) -> bool:
    return len(body) < 2 and all(
        isinstance(stmt, Alone) or all(map(_is_single, stmt.bodies())) for stmt in body
    )
