"""Operators applied to constants."""

import math
import operator
from collections.abc import Callable

from halide_nb.ir.expr import Const, Expr, const
from halide_nb.ir.ops import Op
from halide_nb.ir.types import BF16, Type


def euclidean_mod(a: int, b: int) -> int:
    return a % abs(b) if b else 0


def euclidean_div(a: int, b: int) -> int:
    return (a - a % abs(b)) // b if b else 0


def shift_left(a: int, amount: int) -> int:
    return a << min(amount, 64) if amount >= 0 else a >> -amount


_Table = dict[Op, Callable[..., float]]
_ANY_TYPE: _Table = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.MIN: min,
    Op.MAX: max,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.ABS: abs,
}
_INTEGER: _Table = {
    **_ANY_TYPE,
    Op.DIV: euclidean_div,
    Op.MOD: euclidean_mod,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.SHIFT_LEFT: shift_left,
    Op.SHIFT_RIGHT: lambda a, amount: shift_left(a, -amount),
}
_FLOAT: _Table = {**_ANY_TYPE, Op.DIV: operator.truediv}
_EXACT_IN_A_DOUBLE = 1 << 53


def fold(op: Op, type_: Type, args: tuple[Const, ...]) -> Expr | None:
    """The constant result, or None where that is left to the hardware."""
    source = args[0].type
    values = [arg.value for arg in args]
    if source.is_float and not all(map(math.isfinite, values)):
        return None
    if op is Op.CAST:
        return _fold_cast(type_, source, values[0])
    function = (_FLOAT if source.is_float else _INTEGER).get(op)
    if function is None or (source.is_float and op is Op.DIV and values[1] == 0):
        return None
    return const(type_, function(*values))


def _fold_cast(type_: Type, source: Type, value: float) -> Expr | None:
    if type_.is_bool:
        return const(type_, value != 0)
    if type_.is_float:
        rounds_twice = type_ is BF16 or (source.is_integer and abs(value) > _EXACT_IN_A_DOUBLE)
        return None if rounds_twice else const(type_, value)
    if source.is_float:
        value = min(max(value, type_.lowest), type_.highest)
    return const(type_, value)
