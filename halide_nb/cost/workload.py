"""How often each statement runs, for given arguments, without running any.

A loop whose variable steers something inside it, such as a guard or a sliding window, is sampled:
its first iteration, its last, and a few that each stand for a stretch between them. So the time
taken does not grow with the image, short loops are counted exactly, and long ones nearly so.
A condition on the contents of a buffer is taken to hold half of the time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from halide_nb.algebra import simplify as s
from halide_nb.cost.points import Points, Values, maximum
from halide_nb.errors import HalideError
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import READS_MEMORY, ZERO, Buffer, Expr, Field, Var
from halide_nb.ir.origin import StatementId
from halide_nb.ir.types import Type
from halide_nb.program.algorithm import Data
from halide_nb.runtime.buffers import Dimension
from halide_nb.runtime.compiler import CompiledPipeline
from halide_nb.runtime.mirrors import Mirrored

_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 16  # of one loop
_POINTS = 1024  # of a whole nest, after which loops get the fewest samples
_SCATTER = np.random.default_rng(0).random(_FEWEST_SAMPLES * _POINTS)

Weights = NDArray[np.float64]
"""How many iterations each point stands for."""


def _tally() -> dict[st.Stmt, float]:
    return defaultdict(float)


@dataclass
class Counts:
    """Totals for the statements of one procedure, over one call of the pipeline."""

    runs: dict[st.Stmt, float] = field(default_factory=_tally)
    iterations: dict[st.Stmt, float] = field(default_factory=_tally)
    """Of each loop, its steady state included."""
    steady_iterations: dict[st.Stmt, float] = field(default_factory=_tally)
    bytes: dict[st.Stmt, float] = field(default_factory=_tally)
    """The largest block that each Allocate asks for, or Unpack of what is only on a device."""
    launches: dict[st.Stmt, Points] = field(default_factory=dict)
    """For each Launch that runs, the host's variables at the most common of its runs."""

    def extent(self, loop: st.Stmt) -> float:
        """A loop's mean number of iterations."""
        return self.iterations[loop] / self.runs[loop] if self.runs[loop] else 0.0


class Workload:
    """One call of a pipeline. `arguments` are those of `compiled.function`.

    Only the shapes of buffers are read. Lists are indexed by the number of the unit.
    """

    def __init__(self, compiled: CompiledPipeline, arguments: Sequence[object]) -> None:
        self.compiled, self.arguments = compiled, arguments
        entry = compiled.units[0].lowered
        if len(arguments) != len(entry.parameters):
            raise HalideError(
                f"The pipeline takes {len(entry.parameters)} arguments, not {len(arguments)}."
            )
        outside, own = Points(), compiled.units[0].own_symbol
        unpacks = {it.descriptor: it for it in entry.body if isinstance(it, st.Unpack)}
        self.buffers: dict[Var, list[Dimension]] = {}
        """The layout of each buffer that is passed."""
        for var, value in zip(entry.parameters, arguments, strict=True):
            if not isinstance(var, Buffer):
                outside.define(var, np.asarray(value).item())
                continue
            data, fields = own(unpacks[var].data), unpacks[var].fields
            self.buffers[data] = layout = _layout(value)
            if len(layout) * len(Field) != len(fields):
                raise HalideError(f"{data.name} needs {len(fields) // len(Field)} dimensions.")
            for part, number in zip(fields, chain.from_iterable(layout), strict=True):
                outside.define(part, number)
        self.layouts = [list(chain.from_iterable(layout)) for layout in self.buffers.values()]
        """The same, as the min, extent and stride of each dimension in turn."""
        counter = _Counter(entry.body, outside, 1.0)
        self._calls = counter.calls
        self.lowered = [counter.counts]
        """The counts for each `unit.lowered`."""
        self.lowered += [self._count(unit.number, unit.lowered) for unit in compiled.units[1:]]

    def parameters(self, unit: int, nest: st.Procedure) -> Points:
        """The values that a nest is called with. It may be lowered or not."""
        points = Points()
        for var, value in zip(nest.parameters, self._calls[unit - 1][1], strict=False):
            points.define(var, value)
        return points

    def _count(self, unit: int, nest: st.Procedure) -> Counts:
        return _Counter(nest.body, self.parameters(unit, nest), self._calls[unit - 1][0]).counts

    @cached_property
    def conceptual(self) -> Counts:
        """The counts for `compiled.outline.nests`, where one run of a Store computes one point."""
        total = Counts()
        for unit, nest in enumerate(self.compiled.outline.nests, 1):
            for name, tally in vars(self._count(unit, nest)).items():
                getattr(total, name).update(tally)
        return total

    @cached_property
    def root_bytes(self) -> dict[Var, float]:
        """The size of each buffer that is passed, or that is allocated outside the nests."""
        entry, sizes = self.compiled.units[0], {}
        for stmt in st.walk(entry.lowered.body):
            if isinstance(stmt, st.Allocate):
                sizes[entry.own_symbol(stmt.buffer)] = self.lowered[0].bytes[stmt]
            elif isinstance(stmt, st.Unpack) and stmt in self.lowered[0].bytes:
                sizes[entry.own_symbol(stmt.data)] = self.lowered[0].bytes[stmt]
            elif isinstance(stmt, st.Unpack) and entry.own_symbol(stmt.data) in self.buffers:
                data = entry.own_symbol(stmt.data)
                last = sum((d.extent - 1) * abs(d.stride) for d in self.buffers[data])
                sizes[data] = (last + 1) * stmt.data.element.bytes
        return sizes

    def bytes_of(self, buffer: Var) -> float:
        """The size of any buffer that is passed or allocated."""
        return self.root_bytes.get(buffer) or max(
            (size for stmt, size in self.conceptual.bytes.items() if buffer in stmt.defines()),
            default=0.0,
        )

    @cached_property
    def statements(self) -> dict[StatementId, st.Stmt]:
        """Every lowered statement."""
        return {
            (unit.number, number): stmt
            for unit in self.compiled.units
            for stmt, number in st.number_statements(unit.lowered.body).items()
        }

    @cached_property
    def trips(self) -> dict[StatementId, float]:
        """How often each lowered statement runs. A loop counts once, however long it is."""
        return {id_: self.lowered[id_[0]].runs[stmt] for id_, stmt in self.statements.items()}


def _layout(value: Any) -> list[Dimension]:
    value = value._host if isinstance(value, Mirrored) else value
    if not isinstance(value, Data):
        value = Data(np.asarray(value).T, (0,) * np.ndim(value))
    array = value.array
    strides = (stride // array.itemsize for stride in array.strides)
    return list(map(Dimension, value.mins, array.shape, strides))


def _steering_vars(body: st.Body) -> set[Var]:
    """Those on which a loop's bounds, a condition, a size or a nest's argument depends."""
    found: set[Var] = set()
    for stmt in reversed(list(st.walk(body))):
        steers = isinstance(stmt, st.For | st.If | st.Allocate | st.Pack | st.CallNest)
        if steers or (isinstance(stmt, st.Let) and stmt.var in found):
            found.update(*(expr.free for expr in stmt.exprs()))
        elif isinstance(stmt, st.Launch):
            found.update(st.free_vars((stmt,)))
    return found


def _largest(element: Type, extents: Sequence[Expr], points: Points, weights: Weights) -> float:
    size: Values = float(element.bytes)
    for extent in extents:
        size = size * maximum(points[extent], 0)
    return float((size * (weights > 0)).max())


def _as_loops(launch: st.Launch) -> st.Body:
    body = launch.body
    for axis in (*launch.threads, *launch.blocks):
        body = (st.For(launch.origin, axis.var, ZERO, s.sub(axis.extent, 1), body),)
    return body


class _Counter:
    def __init__(self, body: st.Body, points: Points, runs: float) -> None:
        self.counts = Counts()
        self.calls: dict[int, tuple[float, list[Values]]] = defaultdict(lambda: (0.0, []))
        self._packed: dict[Buffer, float] = {}
        self._steering = _steering_vars(body)
        self._visit(body, points, np.array([runs]))

    def _visit(self, body: st.Body, points: Points, weights: Weights) -> None:
        if not body or not (total := float(weights.sum())):
            return
        counts = self.counts
        for stmt in body:
            counts.runs[stmt] += total
            match stmt:
                case st.For():
                    self._loop(stmt, points, weights)
                case st.Let() if stmt.var in self._steering:
                    points.define(stmt.var, points[stmt.value])
                case st.If():
                    holds = 0.5 if stmt.condition.traits & READS_MEMORY else points[stmt.condition]
                    self._visit(stmt.then, points, weights * holds)
                    self._visit(stmt.otherwise, points, weights * (1 - holds))
                    if stmt.then and isinstance(stmt.then[-1], st.Return) and np.all(holds == 1):
                        return
                case st.Allocate():
                    size = _largest(stmt.buffer.element, stmt.extents, points, weights)
                    counts.bytes[stmt] = max(counts.bytes[stmt], size)
                case st.Pack(exists=False):
                    extents = [dimension.extent for dimension in stmt.dimensions]
                    self._packed[stmt.descriptor] = _largest(stmt.element, extents, points, weights)
                case st.Unpack() if stmt.descriptor in self._packed:
                    counts.bytes[stmt] = max(counts.bytes[stmt], self._packed[stmt.descriptor])
                case st.CallNest():
                    self.calls[stmt.index] = (total, [points[arg] for arg in stmt.arguments])
                case st.Launch():
                    counts.launches[stmt] = points.one(int(weights.argmax()), st.free_vars((stmt,)))
                    self._visit(_as_loops(stmt), points, weights)
                case st.Block() | st.Fork() | st.Kernel():
                    for inner in stmt.bodies():
                        self._visit(inner, points, weights)

    def _loop(self, loop: st.For, points: Points, weights: Weights) -> None:
        first = points[loop.min]
        extent = maximum(points[loop.max] - first + 1, 0)
        self.counts.iterations[loop] += float((weights * extent).sum())
        gap_start = gap = 0
        if steady := loop.steady:
            gap_start = points[steady.min]
            gap = maximum(points[steady.max] - gap_start + 1, 0) * (extent > 0)
            self.counts.steady_iterations[loop] += float((weights * gap).sum())
            self._iterate(loop.var, steady.body, points, weights, gap_start, gap)
            extent = maximum(extent - gap, 0)
        self._iterate(loop.var, loop.body, points, weights, first, extent, (gap_start, gap))

    def _iterate(
        self,
        var: Var,
        body: st.Body,
        points: Points,
        weights: Weights,
        first: Values,
        extent: Values,
        skipped: tuple[Values, Values] = (0, 0),
    ) -> None:
        """`skipped` is the start and the length of a stretch that these iterations leave out."""
        if var not in self._steering:
            self._visit(body, points, weights * extent)
        elif (totals := weights * extent).any():
            within, offsets, shares = _sample(totals, extent)
            inner = Points(points, within)
            values = inner.inherited(first) + offsets
            start, length = map(inner.inherited, skipped)
            inner.define(var, values + (values >= start) * length)
            self._visit(body, inner, shares)


def _sample(totals: Weights, extent: Values) -> tuple[NDArray[np.intp], NDArray[np.int64], Weights]:
    """Iterations of a loop: the outer point of each, its offset in the loop, and its weight."""
    outer = totals.nonzero()[0]
    if len(outer) > _POINTS:
        step = totals.sum() / _POINTS
        outer = np.searchsorted(totals.cumsum(), (np.arange(_POINTS) + 0.5) * step)
        totals = np.full_like(totals, step)
    extents = (np.zeros(len(totals), np.int64) + extent)[outer, None]
    count = max(_FEWEST_SAMPLES, min(_POINTS // len(outer), _MOST_SAMPLES, int(extents.max())))
    edges = np.zeros((len(outer), count + 1), np.int64)
    edges[:, 1:-1] = 1 + np.maximum(extents - 2, 0) * np.arange(count - 1) // (count - 2)
    edges[:, -1:] = extents
    widths = edges[:, 1:] - edges[:, :-1]
    # Evenly spaced samples could all fall on one phase of something periodic.
    scatter = _SCATTER[: widths.size].reshape(widths.shape)
    offsets = edges[:, :-1] + (scatter * widths).astype(np.int64)
    shares = totals[outer, None] / extents * widths
    return outer.repeat(count), offsets.ravel(), shares.ravel()
