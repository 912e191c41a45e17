"""Turn coordinates into one index, and leave only primitive operators.

    view f as [(f.min.0, w, 1), (f.min.1, h, s)]
    let x = xo * 8 + xi
    f[x, y] = lerp(a, b, t)
    =>
    f[xo * 8 + xi - f.min.0 + (y - f.min.1) * s] = a + (b - a) * t

The checking mode adds an assertion for every coordinate of every access.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

from halide_nb.algebra import simplify as s
from halide_nb.algebra.linear import int_value, without_constant
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import TRUE, Apply, Buffer, Expr, Load, const, load
from halide_nb.ir.ops import Op
from halide_nb.ir.origin import Origin
from halide_nb.ir.traversal import postorder, rewrite
from halide_nb.ir.types import I32, U32, Type
from halide_nb.lowering.expansion import expand_node
from halide_nb.lowering.options import Options

_FARTHEST = 1 << 27  # a constant of this size for each dimension still adds up to an int32
_TALLEST_STENCIL = 256


def flatten(body: st.Body, options: Options) -> st.Body:
    return _Flattener(options).body(body)


def _slot(at: Expr, low: Expr, size: Expr) -> Expr:
    """Where a coordinate is in a ring. An unsigned remainder takes half the instructions."""
    if (int_value(size) or 0).bit_count() == 1:
        return s.mod(at, size)
    return s.cast(I32, s.mod(s.cast(U32, s.sub(at, low)), s.cast(U32, size)))


def _distance(type_: Type, at: Expr, dimension: st.Dimension) -> list[tuple[Expr, int]]:
    """The terms that one coordinate adds to an index."""
    low, extent, stride, is_folded = dimension
    steps = _slot(at, low, extent) if is_folded else s.sub(at, low)
    # The rows of a stencil share one product, and differ by multiples of the stride.
    base, shift = without_constant(s.cast(type_, steps))
    known = int_value(stride)
    is_far = abs(shift) > _TALLEST_STENCIL if known is None else abs(shift * known) > _FARTHEST
    if is_far and type_ is I32:
        # Apart, the terms could overflow, and an address adds them in 64 bits. The mask changes
        # no value, but keeps the simplifier from taking the sum apart.
        whole = steps if known is None else s.make(Op.AND, I32, (steps, const(I32, I32.highest)))
        return [(s.mul(whole, stride), 1)]
    return [(s.mul(base, s.cast(type_, stride)), 1), (s.cast(type_, stride), shift)]


class _Flattener:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._distance = cache(partial(_distance, options.index_type))
        self._views: dict[Buffer, st.View] = {}
        self._aliases: dict[Expr, Expr] = {}
        self._memo: dict[Expr, Expr] = {}

    def body(self, body: st.Body) -> st.Body:
        result: list[st.Stmt] = []
        for stmt in body:
            if self._options.checks_accesses or self._options.checks_promises:
                result += self._checks(stmt)
            result += self._statement(stmt)
        return tuple(result)

    def _expr(self, expr: Expr) -> Expr:
        return rewrite(expr, self._rebuild, self._memo)

    def _rebuild(self, node: Expr, args: tuple[Expr, ...]) -> Expr:
        if type(node) is Load:
            return load(node.buffer, (self._index(node.buffer, args),))
        return expand_node(node, args)

    def _index(self, buffer: Buffer, coordinates: tuple[Expr, ...]) -> Expr:
        view, type_ = self._views[buffer], self._options.index_type
        parts = [(s.cast(type_, view.offset), 1)]
        for at, dimension in zip(coordinates, view.dimensions, strict=True):
            parts += self._distance(at, dimension)
        return s.recombine(s.weighted_sum(type_, parts))

    def _statement(self, stmt: st.Stmt) -> list[st.Stmt]:
        stmt = stmt.map(self._expr, self.body)
        match stmt:
            case st.View():
                self._forget_if(stmt.buffer in self._views)
                self._views[stmt.buffer] = stmt
                return []
            case st.Let() if not stmt.value.traits:
                self._forget_if(stmt.var in self._aliases)
                self._aliases[stmt.var] = self._memo[stmt.var] = stmt.value
                return []
            case st.Store():
                return [replace(stmt, coordinates=(self._index(stmt.buffer, stmt.coordinates),))]
            case st.Prefetch():
                flat = replace(stmt, coordinates=(self._index(stmt.buffer, stmt.coordinates),))
                inside = s.all_of(self._inside(stmt.buffer, stmt.coordinates))
                return [st.If(stmt.origin, inside, (flat,)) if stmt.stays_inside else flat]
            case st.Pack(data=Buffer() as data):
                held = self._views[data].dimensions
                pairs = zip(stmt.dimensions, held, strict=True)
                dimensions = tuple(own._replace(stride=stored.stride) for own, stored in pairs)
                start = self._index(data, tuple(dimension.min for dimension in dimensions))
                return [replace(stmt, dimensions=dimensions, start=start)]
        return [stmt]

    def _forget_if(self, is_redefined: bool) -> None:
        # Each specialisation of a stage defines the same symbols in its own way.
        if is_redefined:
            self._memo = dict(self._aliases)

    def _inside(self, buffer: Buffer, coordinates: tuple[Expr, ...]) -> list[Expr]:
        return [
            TRUE if d.is_folded else s.and_(s.le(d.min, at), s.lt(at, s.add(d.min, d.extent)))
            for at, d in zip(coordinates, self._views[buffer].dimensions, strict=True)
        ]

    def _checks(self, stmt: st.Stmt) -> list[st.Stmt]:
        checks: list[st.Stmt] = []
        for node in postorder(stmt.exprs(), enter=lambda node: node.args or type(node) is Load):
            if type(node) is Load:
                checks += self._check_access(stmt.origin, node.buffer, node.args)
            elif type(node) is Apply and node.op is Op.UNSAFE_PROMISE_CLAMPED:
                value, low, high = map(self._expr, node.args)
                holds = s.and_(s.le(low, value), s.le(value, high))
                message = "A value given to unsafe_promise_clamped is outside its bounds."
                checks += st.check(stmt.origin, holds, st.ErrorCode.REQUIREMENT_FAILED, message)
        if isinstance(stmt, st.Store):
            checks += self._check_access(stmt.origin, stmt.buffer, stmt.coordinates)
        return checks

    def _check_access(self, origin: Origin, buffer: Buffer, at: tuple[Expr, ...]) -> list[st.Stmt]:
        if not self._options.checks_accesses:
            return []
        holds = s.all_of(self._inside(buffer, tuple(map(self._expr, at))))
        message = "Internal error: the checking mode caught an access outside its buffer."
        return st.check(origin, holds, st.ErrorCode.OUT_OF_BOUNDS, message)
