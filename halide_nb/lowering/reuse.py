"""Use one block of memory for every iteration of a serial loop that would ask for the same size.

    for y:                          allocate f[w]
        allocate f[w]       =>      for y: ...
        ...                         free f
        free f

No value is kept: each iteration computes what it did before.
"""

from dataclasses import replace

from halide_nb.algebra import simplify as s
from halide_nb.ir import stmt as st
from halide_nb.ir.kinds import LoopKind
from halide_nb.lowering.options import Options
from halide_nb.lowering.stores import guarded


def reuse_allocations(body: st.Body, options: Options) -> st.Body:
    def reuse(stmt: st.Stmt) -> st.Body:
        if isinstance(stmt, st.For) and stmt.kind is LoopKind.Serial:
            return _reuse(stmt)
        return (stmt,)

    return st.transform(body, reuse)


def _reuse(loop: st.For) -> st.Body:
    events = [stmt for stmt in loop.body if isinstance(stmt, st.Allocate | st.Free)]
    allocations = [stmt for stmt in events if isinstance(stmt, st.Allocate)]
    # Blocks that are never live together would take more memory, and more of the cache.
    if events[: len(allocations)] != allocations:
        return (loop,)
    changing = {loop.var, *(var for stmt in loop.body for var in stmt.defines())}
    buffers = {
        it.buffer
        for it in allocations
        if any(extent.free for extent in it.extents)
        and all(changing.isdisjoint(extent.free) and not extent.traits for extent in it.extents)
        and it.fill is None
    }
    if not buffers:
        return (loop,)
    before = [it for it in allocations if it.buffer in buffers]
    after = [it for it in events[len(allocations) :] if it.buffer in buffers]
    inner = replace(loop, body=tuple(it for it in loop.body if it not in (*before, *after)))
    return tuple(guarded(loop.origin, s.le(loop.min, loop.max), [*before, inner, *after]))
