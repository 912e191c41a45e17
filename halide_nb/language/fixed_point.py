"""Integer arithmetic that widens, saturates, halves or rounds, and operations on bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from halide_nb.errors import HalideError, user_facing
from halide_nb.ir import types as ir
from halide_nb.ir.expr import Const, apply
from halide_nb.ir.ops import Op
from halide_nb.language import nodes
from halide_nb.language.expr import (
    Expr,
    ExprLike,
    is_integer_literal,
    node_of,
    nodes_of,
    shifted,
    wrap,
)
from halide_nb.language.nodes import Binary, Node
from halide_nb.language.operators import Unary, published, reinterpret, select
from halide_nb.language.types import Type, public_type, value_type

Pairwise = Callable[[ExprLike, ExprLike], Expr]


def _integer_pair(a: ExprLike, b: ExprLike, name: str) -> tuple[Node, Node]:
    return nodes.matched(nodes.integral(node_of(a), name), nodes.integral(node_of(b), name))


def _pairwise(op: Op, doc: str) -> Pairwise:
    name = op.name.lower()

    def function(a: ExprLike, b: ExprLike) -> Expr:
        operands = _integer_pair(a, b, name)
        return wrap(apply(op, operands[0].type, operands))

    return published(function, name, f"{doc} A Python int counts as an int32 here.")


saturating_add = _pairwise(Op.SATURATING_ADD, "`a + b`, clamped to the range of its type.")
saturating_sub = _pairwise(Op.SATURATING_SUB, "`a - b`, clamped to the range of its type.")
halving_add = _pairwise(Op.HALVING_ADD, "`(a + b) / 2` without overflow, rounded down.")
halving_sub = _pairwise(Op.HALVING_SUB, "`(a - b) / 2` without overflow, rounded down.")
rounding_halving_add = _pairwise(Op.ROUNDING_HALVING_ADD, "`(a + b + 1) / 2` without overflow.")


def _wide(type_: ir.Type) -> ir.Type:
    if type_.bits == 64:
        raise HalideError(f"A {type_} cannot be widened: no type has more than 64 bits.")
    return ir.F32 if type_ is ir.BF16 else type_.with_bits(max(8, 2 * type_.bits))


def _in_type(type_: ir.Type, build: Binary, a: Node, b: Node) -> Expr:
    return wrap(build(nodes.cast(type_, a), nodes.cast(type_, b)))


@user_facing
def widening_add(a: ExprLike, b: ExprLike) -> Expr:
    """`a + b` in the type that is twice as wide as theirs."""
    left, right = nodes.matched(node_of(a), node_of(b))
    return _in_type(_wide(left.type), nodes.add, left, right)


@user_facing
def widening_sub(a: ExprLike, b: ExprLike) -> Expr:
    """`a - b` in the signed type that is twice as wide as theirs."""
    left, right = nodes.matched(node_of(a), node_of(b))
    wide = _wide(left.type)
    signed = wide.with_code(ir.TypeCode.INT) if wide.is_integer else wide
    return _in_type(signed, nodes.subtract, left, right)


@user_facing
def widening_mul(a: ExprLike, b: ExprLike) -> Expr:
    """`a * b` in the type that is twice as wide as theirs. One may be signed and one unsigned."""
    left, right = node_of(a), node_of(b)
    common = nodes.common_type(left.type, right.type)
    if common.is_float:
        left, right = nodes.matched(left, right)
    return _in_type(_wide(common), nodes.multiply, left, right)


def _widen_right(name: str, symbol: str, build: Binary) -> Pairwise:
    def function(a: ExprLike, b: ExprLike) -> Expr:
        left, right = node_of(a), nodes.integral(node_of(b), name)
        if left.type is not _wide(right.type):
            raise HalideError(
                f"{name} takes an integer and one of the same kind that is half as wide, "
                f"not {left.type} and {right.type}."
            )
        return wrap(build(left, right))

    return published(function, name, f"`a {symbol} b`, where b is half as wide as a.")


widen_right_add = _widen_right("widen_right_add", "+", nodes.add)
widen_right_sub = _widen_right("widen_right_sub", "-", nodes.subtract)
widen_right_mul = _widen_right("widen_right_mul", "*", nodes.multiply)


def _widening(shift: Binary) -> Binary:
    def build(value: Node, amount: Node) -> Node:
        value, amount = nodes.equally_wide(value, amount, "A shift")
        return shift(nodes.cast(_wide(value.type), value), amount)

    return build


def _shifter(name: str, forward: Binary, backward: Binary, doc: str) -> Pairwise:
    def function(value: ExprLike, amount: ExprLike) -> Expr:
        return shifted(value, amount, forward, backward)

    return published(function, name, f"{doc} A negative amount shifts the other way.")


_wide_left, _wide_right = _widening(nodes.shift_left), _widening(nodes.shift_right)
_round_left = nodes.shift(Op.ROUNDING_SHIFT_LEFT, "A shift")
_round_right = nodes.shift(Op.ROUNDING_SHIFT_RIGHT, "A shift")
widening_shift_left = _shifter(
    "widening_shift_left", _wide_left, _wide_right, "`value << amount` in a type twice as wide."
)
widening_shift_right = _shifter(
    "widening_shift_right", _wide_right, _wide_left, "`value >> amount` in a type twice as wide."
)
rounding_shift_left = _shifter(
    "rounding_shift_left", _round_left, _round_right, "`value << amount`, rounded to the nearest."
)
rounding_shift_right = _shifter(
    "rounding_shift_right", _round_right, _round_left, "`value >> amount`, rounded to the nearest."
)


def _product_shifter(op: Op, doc: str) -> Callable[[ExprLike, ExprLike, ExprLike], Expr]:
    name = op.name.lower()

    def function(a: ExprLike, b: ExprLike, amount: ExprLike) -> Expr:
        left, right = _integer_pair(a, b, name)
        distance = nodes.integral(node_of(amount), name)
        if is_integer_literal(amount) and isinstance(distance, Const):
            distance = nodes.integer_beside(int(distance.value), nodes.unsigned(left.type))
        if distance.type.is_signed:
            raise HalideError(f"The amount of {name} must be unsigned, not {distance.type}.")
        left, distance = nodes.equally_wide(left, distance, name)
        return wrap(apply(op, left.type, (left, nodes.cast(left.type, right), distance)))

    return published(function, name, doc)


mul_shift_right = _product_shifter(
    Op.MUL_SHIFT_RIGHT, "`(a * b) >> amount` without overflow, saturated to the type of a and b."
)
rounding_mul_shift_right = _product_shifter(
    Op.ROUNDING_MUL_SHIFT_RIGHT, "Like `mul_shift_right`, but rounded to the nearest."
)


def _differs_from_c(a: Expr, b: Expr) -> Expr:
    """Where C's division and Euclid's differ."""
    return (a < 0) & (a % b != 0)


@user_facing
def div_round_to_zero(a: ExprLike, b: ExprLike) -> Expr:
    """Integer division as in C, rounded towards zero. `/` leaves a remainder that is positive."""
    a, b = map(wrap, _integer_pair(a, b, "div_round_to_zero"))
    if a.type().is_uint():
        return a / b
    return Expr(select(_differs_from_c(a, b), select(b < 0, a / b - 1, a / b + 1), a / b))


@user_facing
def mod_round_to_zero(a: ExprLike, b: ExprLike) -> Expr:
    """The remainder as in C: it has the sign of a. `%` is never negative."""
    a, b = map(wrap, _integer_pair(a, b, "mod_round_to_zero"))
    if a.type().is_uint():
        return a % b
    return Expr(select(_differs_from_c(a, b), select(b < 0, a % b + b, a % b - b), a % b))


def _bit_counter(op: Op, doc: str) -> Unary:
    name = op.name.lower()

    def function(x: ExprLike) -> Expr:
        node = nodes.integral(node_of(x), name)
        return wrap(apply(op, node.type, (node,)))

    return published(function, name, doc)


popcount = _bit_counter(Op.POPCOUNT, "The number of bits that are set in an integer.")
count_leading_zeros = _bit_counter(
    Op.COUNT_LEADING_ZEROS, "The number of zero bits above an integer's highest set bit."
)
count_trailing_zeros = _bit_counter(
    Op.COUNT_TRAILING_ZEROS, "The number of zero bits below an integer's lowest set bit."
)


def _bits_of(value: ExprLike) -> Node:
    return reinterpret(public_type(nodes.unsigned(node_of(value).type)), value)._node


@user_facing
def extract_bits(type: Type, value: ExprLike, lowest_bit: ExprLike) -> Expr:
    """The bits of `value` from `lowest_bit` upwards, as a `type`. Bits beyond it are zero."""
    target, bits = nodes.unsigned(value_type(type)), _bits_of(value)
    widened = wrap(nodes.cast(target, bits) if target.bits > bits.type.bits else bits)
    return reinterpret(type, wrap(nodes.cast(target, (widened >> lowest_bit)._node)))


@user_facing
def concat_bits(values: Sequence[ExprLike]) -> Expr:
    """Join values of one type into a wider one of that kind. The first gives the lowest bits."""
    parts = nodes_of(values)
    if len({part.type for part in parts}) != 1:
        raise HalideError("concat_bits takes one or more values of one type.")
    width = parts[0].type.bits
    result = public_type(parts[0].type.with_bits(min(width * len(parts), 255)))
    joined = nodes.unsigned(value_type(result))
    total, *rest = (wrap(nodes.cast(joined, _bits_of(wrap(part)))) for part in parts)
    for index, part in enumerate(rest, 1):
        total |= part << (index * width)
    return reinterpret(result, total)
