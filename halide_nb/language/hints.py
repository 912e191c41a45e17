"""Expressions that tell the compiler something, or that do something besides giving a value."""

from __future__ import annotations

from collections.abc import Sequence

from halide_nb.errors import HalideError, user_facing
from halide_nb.ir import expr as ir
from halide_nb.ir.ops import Op
from halide_nb.language import nodes
from halide_nb.language.caller import BadValueError
from halide_nb.language.expr import Expr, ExprLike, node_of, nodes_of, optional_node, wrap
from halide_nb.language.nodes import Node
from halide_nb.language.operators import limit_for
from halide_nb.language.types import Type, value_type


def _hint(op: Op, value: ExprLike | str, *rest: Node) -> Expr:
    node = node_of(value)
    return wrap(ir.apply(op, node.type, (node, *rest)))


@user_facing
def likely(value: ExprLike) -> Expr:
    """Mark the side of a min, max or select that nearly all iterations take.

    Loops are partitioned so that the steady state has only that side. It changes no value.
    """
    return _hint(Op.LIKELY, value)


@user_facing
def likely_if_innermost(value: ExprLike) -> Expr:
    """The same as `likely`, which here cuts an outer loop only if it is `always_partition`."""
    return _hint(Op.LIKELY, value)


@user_facing
def unsafe_promise_clamped(value: ExprLike, lowest: ExprLike, highest: ExprLike) -> Expr:
    """Promise that a value is within bounds, without the cost of a clamp.

    A false promise reads or writes outside a buffer. Pass `Expr()` for a side with no bound.
    """
    node = node_of(value)
    limits = (
        limit_for(
            node,
            optional_node(limit) or ir.const(nodes.number_type(node.type), widest),
            "A promise",
        )
        for limit, widest in ((lowest, node.type.lowest), (highest, node.type.highest))
    )
    return _hint(Op.UNSAFE_PROMISE_CLAMPED, value, *limits)


@user_facing
def memoize_tag(result: ExprLike, *cache_keys: ExprLike) -> Expr:
    """`result`, cached by `Func.memoize` under these keys and not under the Params within it.

    >>> frame = hl.Param(hl.Int(32), "frame")  # set it anew whenever src changes
    >>> cached = hl.lambda_func(x, y, hl.memoize_tag(src[x, y] * 2, frame))
    >>> cached.compute_root().memoize()
    """
    return _hint(Op.MEMOIZE_TAG, result, *map(node_of, cache_keys))


@user_facing
def undef(type: Type) -> Expr:
    """No value: a store that depends on it does not happen, and memory keeps what it held.

    `f[x] = undef(t)` skips a Func's initialisation, so that updates can work in place.
    """
    return wrap(ir.apply(Op.UNDEF, value_type(type), ()))


def message_parts(values: Sequence[ExprLike | str], end: str = "") -> tuple[Node, ...]:
    """Values and strings with a space between each two, and neighbouring strings joined."""
    parts: list[Node] = []
    pending = ""
    for index, node in enumerate(map(node_of, values)):
        pending += " " if index else ""
        if isinstance(node, ir.Text):
            pending += node.value
        else:
            parts += [ir.text(pending), node] if pending else [node]
            pending = ""
    return (*parts, ir.text(pending + end)) if pending + end else tuple(parts)


@user_facing
def print_when(condition: ExprLike, *values: ExprLike | str) -> Expr:
    """The first value. Each time that it is computed and the condition holds, all are printed.

    >>> out[x, y] = hl.print_when((x == 3) & (y == 7), rows[x, y], "at", x, y)
    """
    if not values:
        raise BadValueError("There is nothing to print.")
    when = nodes.boolean(node_of(condition), "The condition of print_when")
    return _hint(Op.PRINT, values[0], when, *message_parts(values, "\n"))


@user_facing
def print(*values: ExprLike | str) -> Expr:
    """The first value. Each time that it is computed, all the values and strings are printed.

    >>> doubled = hl.lambda_func(x, hl.print(x * 2, "at", x)).realize([2])
    0 at 0
    2 at 1
    """
    return print_when(True, *values)


@user_facing
def require(condition: ExprLike, value: ExprLike, *message: ExprLike | str) -> Expr:
    """`value` where the condition holds. Elsewhere the pipeline stops with a HalideError.

    >>> out[x, y] = hl.require(src[x, y] >= 0, hl.sqrt(src[x, y]), "negative at", x, y)
    """
    holds = nodes.boolean(node_of(condition), "The condition of require")
    parts = message_parts(["Requirement failed:", f"({nodes.show(holds)})", *message])
    return _hint(Op.REQUIRE, value, holds, *parts)


@user_facing
def gather(values: Sequence[ExprLike]) -> Expr:
    """Several values that one update stores at once, to the places that `scatter` lists.

    All are read before any is stored, so `f[scatter([a, b])] = gather([f[b], f[a]])` is a swap.
    """
    lanes = nodes_of(values)
    if len({lane.type for lane in lanes}) != 1:
        raise HalideError("gather and scatter take one or more values of one type.")
    return wrap(ir.apply(Op.GATHER, lanes[0].type, lanes))


@user_facing
def scatter(coordinates: Sequence[ExprLike]) -> Expr:
    """Several places, on the left of an update, that it stores to at once. See `gather`."""
    return gather(coordinates)
