"""Casts, comparisons of several values, and choices between values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from halide_nb.errors import HalideError, user_facing
from halide_nb.ir import types as ir
from halide_nb.ir.expr import apply, const
from halide_nb.ir.ops import Op
from halide_nb.language import nodes
from halide_nb.language.caller import BadValueError
from halide_nb.language.expr import Expr, ExprLike, Tuple, is_tuple, node_of, nodes_of, wrap
from halide_nb.language.func_ref import FuncRef
from halide_nb.language.nodes import Node
from halide_nb.language.types import Type, public_type, value_type
from halide_nb.signatures import shown_as

Unary = Callable[[ExprLike], Expr]


def published(function: Callable[..., Expr], name: str, doc: str) -> Callable[..., Expr]:
    """Name and document a function that a factory made."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return user_facing(function)


@user_facing
def cast(type: Type, value: ExprLike) -> Expr:
    """Convert a value to another type.

    An integer keeps its low bits, even as a bool, and a float is rounded towards zero. See
    `saturating_cast` for values that may not fit.

    >>> hl.evaluate(hl.cast(hl.UInt(8), hl.Expr(300)))
    44
    """
    target = value_type(type)
    if isinstance(value, float):
        return wrap(nodes.cast(target, nodes.real_beside(value, target)))
    return wrap(nodes.cast(target, node_of(value)))


@user_facing
def saturating_cast(type: Type, value: ExprLike) -> Expr:
    """Convert a value to the nearest one that another type holds.

    >>> hl.evaluate(hl.saturating_cast(hl.UInt(8), hl.Expr(300)))
    255
    """
    target, node = nodes.number_type(value_type(type)), node_of(value)
    if nodes.number_type(node.type) is target:
        return wrap(node)
    return wrap(apply(Op.SATURATING_CAST, target, (node,)))


@user_facing
def reinterpret(type: Type, value: ExprLike) -> Expr:
    """The same bits as a value of another type of the same width."""
    target, node = value_type(type), node_of(value)
    if target.bits != node.type.bits:
        raise HalideError(f"A {node.type} cannot be reinterpreted as a {target} of another width.")
    return wrap(node if target is node.type else apply(Op.REINTERPRET, target, (node,)))


def _caster(name: str, target: ir.Type) -> Unary:
    def convert(value: ExprLike) -> Expr:
        if target.is_float and isinstance(value, int | float | np.number):
            return wrap(const(target, float(value)))
        return wrap(nodes.cast(target, node_of(value)))

    return published(convert, name, f"Cast a value to {target}, or make a constant of that type.")


def _saturating_caster(name: str, target: ir.Type) -> Unary:
    def convert(value: ExprLike) -> Expr:
        return saturating_cast(public_type(target), value)

    doc = f"Clamp a value between {target.lowest} and {target.highest}, and cast it to {target}."
    return published(convert, f"{name}_sat", doc)


_INTEGERS = {"i8": ir.I8, "i16": ir.I16, "i32": ir.I32, "i64": ir.I64}
_INTEGERS |= {"u8": ir.U8, "u16": ir.U16, "u32": ir.U32, "u64": ir.U64}
f32, f64 = _caster("f32", ir.F32), _caster("f64", ir.F64)
i8, i16, i32, i64, u8, u16, u32, u64 = (_caster(*entry) for entry in _INTEGERS.items())
i8_sat, i16_sat, i32_sat, i64_sat, u8_sat, u16_sat, u32_sat, u64_sat = (
    _saturating_caster(*entry) for entry in _INTEGERS.items()
)


def _extremum(name: str, build: nodes.Binary, values: Sequence[ExprLike]) -> Expr:
    if len(values) < 2:
        raise BadValueError(f"{name} takes two or more values. Over an RDom, use hl.{name}imum.")
    last_first = map(node_of, reversed(values))
    return wrap(functools.reduce(lambda rest, value: build(value, rest), last_first))


@user_facing
def min(*values: ExprLike) -> Expr:
    """The least of two or more values. A Python int counts as an int32 here."""
    return _extremum("min", nodes.minimum, values)


@user_facing
def max(*values: ExprLike) -> Expr:
    """The greatest of two or more values. A Python int counts as an int32 here."""
    return _extremum("max", nodes.maximum, values)


def limit_for(value: Node, limit: Node, role: str) -> Node:
    """A bound of `value`, in its type."""
    narrowed = nodes.lossless_cast(value.type, limit)
    if narrowed is None:
        raise HalideError(
            f"{role} of a {value.type} cannot use the bound {nodes.show(limit)}, a {limit.type}. "
            "Cast one of them."
        )
    return narrowed


@user_facing
def clamp(value: ExprLike, lowest: ExprLike, highest: ExprLike) -> Expr:
    """`max(min(value, highest), lowest)`, in the value's type, which must hold both bounds.

    Clamp an index that comes from data, so that the region it can read is known.

    >>> out[x, y] = src[hl.clamp(hl.i32(src[x, y]), 0, 63), y]
    """
    node = node_of(value)
    low, high = (limit_for(node, node_of(limit), "A clamp") for limit in (lowest, highest))
    return wrap(nodes.maximum(nodes.minimum(node, high), low))


def _columns(rows: Sequence[tuple[Node, ...]], role: str) -> list[tuple[Node, ...]]:
    if len(sizes := {len(row) for row in rows}) > 1:
        raise HalideError(f"The Tuples of a {role} must have one size, not {sorted(sizes)}.")
    return list(zip(*rows, strict=True))


def _select_chain(args: Sequence[Node]) -> Expr:
    result = args[-1]
    for index in reversed(range(0, len(args) - 1, 2)):
        result = nodes.select(args[index], args[index + 1], result)
    return wrap(result)


class _ChosenCall(Expr):
    """Halide makes a select among calls of Funcs a tuple of one, so its programs take `[0]`."""

    __slots__ = ()

    def __getitem__(self, index: int) -> Expr:
        return [wrap(self._node)][index]


@user_facing
@shown_as(lambda condition, true_value, false_value, /: ...)
def select(*args: Any) -> Any:
    """`select(condition, a, b)` is `a` where the condition holds and `b` elsewhere.

    `select(c1, a, c2, b, ..., otherwise)` takes the first condition that holds. The values must
    have one type, and may be tuples. All of them may be computed, so each must be safe to read.

    >>> sign = hl.lambda_func(x, hl.select(x < 1, -1, x == 1, 0, 1))
    >>> np.asarray(sign.realize([3])).tolist()
    [-1, 0, 1]
    """
    if len(args) < 3 or len(args) % 2 == 0:
        raise BadValueError("select takes pairs of a condition and a value, then a last value.")
    if not is_tuple(args[-1]):
        chosen = _select_chain([node_of(arg) for arg in args])
        return _ChosenCall(chosen) if isinstance(args[-1], FuncRef) else chosen
    rows = [nodes_of(arg) for arg in args]
    for index in range(0, len(args) - 1, 2):
        if len(rows[index]) == 1:
            rows[index] *= len(rows[-1])
    return tuple(_select_chain(column) for column in _columns(rows, "select"))


def _mux(index: Node, values: Sequence[Node]) -> Expr:
    if len(types := {repr(value.type) for value in values}) > 1:
        raise HalideError(
            f"The values of a mux must have one type, not {' and '.join(sorted(types))}."
        )
    chain: list[Node] = []
    for position, value in enumerate(values[:-1]):
        if position <= index.type.highest:
            chain += nodes.equal(index, const(index.type, position)), value
    return _select_chain([*chain, values[-1]])


@user_facing
def mux(index: ExprLike, values: Any) -> Any:
    """`values[index]` for an Expr index; the last value if it is out of range.

    `mux(c, [red, green, blue])` costs nothing once the loop over `c` is unrolled.

    >>> np.asarray(hl.lambda_func(x, hl.mux(x, [10, 20, 30])).realize([4])).tolist()
    [10, 20, 30, 30]
    """
    choices = list(values) if isinstance(values, Sequence) else list(map(wrap, nodes_of(values)))
    if not choices:
        raise BadValueError("mux needs at least one value.")
    columns = _columns([nodes_of(choice) for choice in choices], "mux")
    chosen = [_mux(node_of(index), column) for column in columns]
    return Tuple(chosen) if is_tuple(choices[0]) else chosen[0]


@user_facing
def lerp(zero_value: ExprLike, one_value: ExprLike, weight: ExprLike) -> Expr:
    """Interpolate linearly between two values of one type, rounding integers to the nearest.

    A float weight runs from 0 to 1, and an unsigned one from 0 to its type's maximum.

    >>> hl.evaluate(hl.lerp(hl.u8(10), hl.u8(20), 0.3))
    13
    """
    zero, one, amount = node_of(zero_value), node_of(one_value), node_of(weight)
    if nodes.is_int_literal(zero):
        zero = nodes.cast(one.type, zero)
    if nodes.is_int_literal(one):
        one = nodes.cast(zero.type, one)
    if nodes.number_type(zero.type) is not one.type:
        raise HalideError(f"lerp needs two values of one type, not {zero.type} and {one.type}.")
    if zero.type.is_integer and zero.type.bits > 32:
        raise HalideError("lerp cannot interpolate between 64-bit integers.")
    if nodes.number_type(amount.type).is_signed:
        raise HalideError(f"A lerp's weight must be a float or unsigned, not {amount.type}.")
    return wrap(apply(Op.LERP, zero.type, (zero, one, amount)))


@user_facing
def abs(value: ExprLike) -> Expr:
    """The absolute value. That of a signed integer is unsigned, so it cannot overflow."""
    node = node_of(value)
    if nodes.number_type(node.type).is_float:
        return wrap(apply(Op.ABS, node.type, (node,)))
    return wrap(apply(Op.ABS, nodes.unsigned(node.type), (node,)) if node.type.is_signed else node)


@user_facing
def absd(a: ExprLike, b: ExprLike) -> Expr:
    """The absolute difference. That of integers is unsigned, so it cannot overflow."""
    left, right = nodes.matched(node_of(a), node_of(b))
    if left.type.is_float:
        return abs(wrap(nodes.subtract(left, right)))
    return wrap(apply(Op.ABSD, nodes.unsigned(left.type), (left, right)))


@user_facing
def logical_not(value: ExprLike) -> Expr:
    """True where a bool is false: the same as `~value`."""
    return Expr(value).logical_not()
