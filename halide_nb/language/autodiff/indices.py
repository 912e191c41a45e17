"""Arithmetic on coordinates, with `algebra`'s help, in the plain form that definitions have."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce

from halide_nb.algebra import simplify
from halide_nb.algebra.intervals import Bounds, Box, Span
from halide_nb.algebra.linear import split
from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.ir.traversal import keep, rewrite
from halide_nb.language import nodes
from halide_nb.language.nodes import Node

Scope = Mapping[ir.Var, Span]


def simplified(node: Node) -> Node:
    return rewrite(node, simplify.rebuild, {})


def plain(node: Node) -> Node:
    """An expression with the simplifier's linear forms written out as sums."""

    def write_out(part: Node, args: tuple[Node, ...]) -> Node:
        if not isinstance(part, ir.Linear):
            return keep(part, args)
        terms = [
            arg if scale == 1 else nodes.multiply(arg, ir.const(part.type, scale))
            for arg, scale in zip(args, part.coefficients, strict=True)
        ]
        constant = [ir.const(part.type, part.constant)] if part.constant else []
        return reduce(nodes.add, [*terms, *constant])

    return rewrite(node, write_out, {})


def substitute(exprs: Iterable[Node], values: Mapping[Node, Node]) -> tuple[Node, ...]:
    """Replace some nodes, all at once."""
    memo = dict(values)
    return tuple(rewrite(expr, keep, memo) for expr in exprs)


def span_of(first: Node, extent: Node) -> Span:
    return Span(simplified(first), simplified(nodes.subtract(nodes.add(first, extent), ir.ONE)))


def within(node: Node, span: Span) -> Node:
    low, high = map(plain, span)
    return nodes.bit_and(nodes.less_or_equal(low, node), nodes.less_or_equal(node, high))


def clamped(node: Node, span: Span) -> Node:
    return nodes.maximum(nodes.minimum(node, plain(span.max)), plain(span.min))


def box_of(call: ir.Call, scope: Scope) -> Box:
    """The coordinates that a call reads while its variables range over `scope`."""
    bounds, spans = Bounds(scope), []
    for arg in call.args:
        low, high = bounds(simplified(arg))
        if low is None or high is None:
            raise HalideError(
                f"{nodes.show(call)} cannot be differentiated, because nothing bounds the "
                f"coordinate {nodes.show(arg)}. Clamp it."
            )
        spans.append(Span(low, high))
    return tuple(spans)


def unit_term(coordinate: Node, var: ir.Var) -> tuple[int, Node] | None:
    """(sign, rest) if the coordinate is `sign * var + rest`, with no `var` in the rest."""
    whole = simplified(coordinate)
    sign = split(whole)[0].get(var, 0)
    rest = simplify.weighted_sum(whole.type, [(whole, 1), (var, -sign)])
    return (sign, plain(rest)) if abs(sign) == 1 and var not in rest.free else None


def difference(a: Node, b: Node) -> int | None:
    """`a - b`, if that is a constant."""
    gap = simplified(nodes.subtract(a, b))
    return int(gap.value) if isinstance(gap, ir.Const) else None
