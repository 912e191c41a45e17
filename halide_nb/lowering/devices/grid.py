"""The shape of a launch: which axis each GPU loop runs along, and how long the axes are."""

from __future__ import annotations

from functools import reduce

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Span
from halide_nb.algebra.linear import int_value
from halide_nb.algebra.ranges import range_of
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import ONE, ZERO, Expr, Var
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.types import I32
from halide_nb.lowering.devices.extents import Loops, largest


def is_thread_loop(stmt: st.Stmt) -> bool:
    return isinstance(stmt, st.For) and stmt.kind in (LoopKind.GPUThread, LoopKind.GPULane)


def has_gpu_loops(stmt: st.Stmt) -> bool:
    return any(isinstance(it, st.For) and it.kind.is_gpu for it in st.walk((stmt,)))


def may_need_barriers(stmt: st.Stmt) -> bool:
    """Whether some loop over threads in it comes before or after other work, or is repeated."""
    for outer in filter(has_gpu_loops, st.walk((stmt,))):
        is_repeated = isinstance(outer, st.For) and not outer.kind.is_gpu
        if is_repeated or any(len(it) > 1 and any(map(has_gpu_loops, it)) for it in outer.bodies()):
            return True
    return False


class Grid:
    """The innermost loop of each kind runs along x. An axis is as long as its longest loop."""

    def __init__(self, body: st.Body) -> None:
        self.loops: dict[st.For, int] = {}  # the position of each one's axis
        self._extents: dict[tuple[bool, int], list[Expr]] = {}
        self._measure(body, {})
        self.blocks, self.threads = self._axes("block", False), self._axes("thread", True)

    def axis_of(self, loop: st.For) -> st.GridAxis:
        return (self.threads if is_thread_loop(loop) else self.blocks)[self.loops[loop]]

    def _measure(self, body: st.Body, around: Loops) -> tuple[int, int]:
        """Returns how many block axes and thread axes the statements use."""
        most = [0, 0]
        for stmt in body:
            inside = around
            if isinstance(stmt, st.For):
                inside = around | {stmt.var: Span(stmt.min, stmt.max)}
            counts = [self._measure(inner, inside) for inner in stmt.bodies()]
            used = [max([count[at] for count in counts], default=0) for at in (0, 1)]
            if isinstance(stmt, st.For) and stmt.kind.is_gpu:
                is_thread = is_thread_loop(stmt)
                position = self.loops[stmt] = used[is_thread]
                extent = largest(inside[stmt.var].extent, around)
                self._extents.setdefault((is_thread, position), []).append(extent)
                used[is_thread] += 1
            most = list(map(max, most, used))
        return most[0], most[1]

    def _axes(self, name: str, is_thread: bool) -> tuple[st.GridAxis, ...]:
        axes: list[st.GridAxis] = []
        while extents := self._extents.get((is_thread, len(axes))):
            # With no thread, what lies outside the thread loops would not run.
            extent = reduce(s.maximum, [*extents, ONE] if is_thread else extents)
            last = max(range_of(extent)[1] - 1, 0)
            axes.append(st.GridAxis(Var(f"{name}.{'xyz'[len(axes)]}", I32, (0, last)), extent))
        return tuple(axes)


def position_of(axis: st.GridAxis) -> Expr:
    return ZERO if int_value(axis.extent) == 1 else axis.var


def slots(axes: list[st.GridAxis]) -> tuple[Expr, list[Expr]]:
    """A number that differs for each point of these axes, and their extents."""
    number: Expr = ZERO
    for axis in axes:
        number = s.add(s.mul(number, axis.extent), position_of(axis))
    return number, [axis.extent for axis in axes]
