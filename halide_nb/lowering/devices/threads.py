"""Turn a kernel's loops over blocks and threads into what one thread does.

    gpu_block b in [0, n]:
        gpu_thread x in [0, 17]: f[x] = ...             if thread.x <= 17: f[thread.x] = ...
        gpu_thread x in [0, 15]: g[x] = f[x]    =>      if thread.x <= 15: g[thread.x] = ...

Every thread of a block takes the same way through whatever has thread loops inside it, so that a
barrier can go there. What differs between threads becomes a mask on the innermost statements.
So does any condition around a barrier, since not every driver compiles such a branch rightly.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Span
from halide_nb.algebra.ranges import range_of
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import TRUE, ZERO, Expr, Var
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.types import I32
from halide_nb.lowering.devices.extents import Loops, largest
from halide_nb.lowering.devices.grid import Grid, has_gpu_loops, may_need_barriers, position_of
from halide_nb.lowering.devices.memory import KernelMemory
from halide_nb.lowering.devices.ownership import Ownership
from halide_nb.lowering.stores import guarded
from halide_nb.lowering.substitution import substitute


class Alone(st.Block):
    """What each thread does without regard to the others. Placing barriers removes it."""


@dataclass(frozen=True)
class _Place:
    loops: Loops
    values: dict[Var, Expr]  # of the loops' variables that are gone
    entered: list[st.GridAxis]  # the axes of the thread loops
    blocks: list[st.GridAxis]
    counts: dict[Var, int]  # at most how many threads get here, along each axis entered
    mask: Expr = TRUE

    def value(self, expr: Expr) -> Expr:
        return s.Substitution(self.values)(expr)


class Threads:
    def __init__(self, grid: Grid, memory: KernelMemory) -> None:
        self._grid, self._memory = grid, memory
        self.ownership = Ownership()
        self._indices = {axis.var for axis in grid.threads}

    def kernel(self, body: st.Body) -> st.Body:
        return self._together(body, _Place({}, {}, [], [], {}))

    def _together(self, body: st.Body, place: _Place) -> st.Body:
        if not any(map(has_gpu_loops, body)):
            return self._alone(body, place)
        result: list[st.Stmt] = []

        def is_joint(stmt: st.Stmt) -> bool:
            return isinstance(stmt, st.Allocate | st.Free) or has_gpu_loops(stmt)

        for are_joint, run in groupby(body, key=is_joint):
            if are_joint:
                result += [it for stmt in run for it in self._joint(stmt, place)]
            else:
                result += self._alone(tuple(run), place)
        return tuple(result)

    def _joint(self, stmt: st.Stmt, place: _Place) -> st.Body:
        match stmt:
            case st.Allocate():
                return tuple(self._memory.place(stmt, place.loops, place.entered, is_own=False))
            case st.Free():
                self._memory.free(stmt.buffer)
                return ()
            case st.For():
                return self._loop(stmt, place)
            case st.If() if may_need_barriers(stmt) or self._varies(place.value(stmt.condition)):
                condition = place.value(stmt.condition)
                masks = (s.and_(place.mask, it) for it in (condition, s.not_(condition)))
                arms = zip(stmt.bodies(), masks, strict=True)
                return tuple(
                    it
                    for arm, mask in arms
                    for it in self._together(arm, replace(place, mask=mask))
                )
        return (stmt.map(place.value, lambda inner: self._together(inner, place)),)

    def _varies(self, *exprs: Expr) -> bool:
        return any(not self._indices.isdisjoint(expr.free) for expr in exprs)

    def _loop(self, loop: st.For, place: _Place) -> st.Body:
        span = Span(loop.min, loop.max)
        inside = replace(place, loops=place.loops | {loop.var: span})
        if not loop.kind.is_gpu and not self._varies(*map(place.value, loop.exprs())):
            return (loop.map(place.value, lambda inner: self._together(inner, inside)),)
        if loop.kind.is_gpu:
            axis = self._grid.axis_of(loop)
            count = position_of(axis)
        else:  # Every thread goes round as often as any must.
            axis = st.GridAxis(Var(loop.var.name, I32), largest(span.extent, place.loops))
            count = axis.var
        extent = place.value(span.extent)
        is_within = TRUE if extent is axis.extent else s.lt(count, extent)
        inside = replace(
            inside, values=place.values | {loop.var: s.add(place.value(loop.min), count)}
        )
        inside = replace(inside, mask=s.and_(place.mask, is_within))
        if loop.kind is LoopKind.GPUBlock:
            return self._together(loop.body, replace(inside, blocks=[*place.blocks, axis]))
        if loop.kind.is_gpu:
            most = int(range_of(largest(span.extent, place.loops))[1])
            entered, counts = [*place.entered, axis], place.counts | {axis.var: most}
            return self._together(loop.body, replace(inside, entered=entered, counts=counts))
        inner = self._together(loop.body, inside)
        return (st.For(loop.origin, axis.var, ZERO, s.sub(axis.extent, 1), inner),)

    def _alone(self, body: st.Body, place: _Place) -> st.Body:
        """Along an axis that no loop around it uses, only the first thread runs it."""
        if not body:
            return ()
        axes = (*self._grid.threads, *self._grid.blocks)
        unused = [axis for axis in axes if axis not in (*place.entered, *place.blocks)]
        mask = s.all_of([place.mask, *(s.eq(position_of(axis), 0) for axis in unused)])
        own = substitute(self._own(body, place.loops, place), s.Substitution(place.values))
        if self._memory.joint:
            self.ownership.note(own, place.counts)
        own = self._memory.without_thread_terms(own)
        for stmt in st.walk(body):
            if isinstance(stmt, st.Free):
                self._memory.free(stmt.buffer)
        origin = body[0].origin
        return (Alone(origin, tuple(guarded(origin, mask, list(own)))),)

    def _own(self, body: st.Body, loops: Loops, place: _Place) -> st.Body:
        result: list[st.Stmt] = []
        for stmt in body:
            if isinstance(stmt, st.Allocate):
                result += self._memory.place(stmt, loops, place.entered, is_own=True)
            elif not isinstance(stmt, st.Free):
                inside = loops
                if isinstance(stmt, st.For):
                    inside = loops | {stmt.var: Span(stmt.min, stmt.max)}
                moved = self._memory.relocated(stmt)
                result.append(
                    moved.map(st.unchanged, partial(self._own, loops=inside, place=place))
                )
        return tuple(result)
