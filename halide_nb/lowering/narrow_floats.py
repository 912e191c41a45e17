"""Compute float16 and bfloat16 in wider floats, rounding after every operation.

    a + b    =>    float16(float32(a) + float32(b))

Only casts of float16 are left for the back end. A bfloat16 is converted with integer operations,
because x86's instruction for it flushes denormals.
"""

import struct

from halide_nb.ir.expr import Const, Expr, apply, const
from halide_nb.ir.ops import COMPARISONS, Op
from halide_nb.ir.types import BF16, BOOL, F16, F32, F64, U16, U32, Type

NARROW_FLOATS = frozenset({F16, BF16})
_ARITHMETIC = frozenset(
    {Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MIN, Op.MAX, Op.ABS, Op.FMA, Op.SQRT}
    | {Op.FLOOR, Op.CEIL, Op.ROUND, Op.TRUNC}
    | {Op.STRICT_ADD, Op.STRICT_SUB, Op.STRICT_MUL, Op.STRICT_DIV}
)


def bits_of(node: Const) -> int:
    """Of a constant that is a 16-bit float."""
    if node.type is F16:
        return int(struct.unpack("H", struct.pack("e", node.value))[0])
    return int(struct.unpack("I", struct.pack("f", node.value))[0] >> 16)


def _cast(type_: Type, value: Expr) -> Expr:
    return apply(Op.CAST, type_, (value,))


def _bits(op: Op, a: Expr, b: Expr | int) -> Expr:
    return apply(op, a.type, (a, const(a.type, b) if isinstance(b, int) else b))


def widen_narrow_floats(op: Op, type_: Type, args: tuple[Expr, ...]) -> Expr | None:
    """None if the back end can do it as it is. The result is not simplified."""
    if op in COMPARISONS:
        return apply(op, type_, tuple(_cast(F32, arg) for arg in args))
    if op in _ARITHMETIC:
        wide = F64 if op is Op.FMA else F32
        return _cast(type_, apply(op, wide, tuple(_cast(wide, arg) for arg in args)))
    if op is not Op.CAST or (source := args[0].type) is type_:
        return None
    if source is BF16:
        bits = _bits(Op.SHIFT_LEFT, _cast(U32, apply(Op.REINTERPRET, U16, args)), 16)
        return _cast(type_, apply(Op.REINTERPRET, F32, (bits,)))
    if source is F16:
        return None if type_ is F32 else _cast(type_, _cast(F32, args[0]))
    if type_ is F16:
        return None if source.is_float else _cast(F16, _cast(F32, args[0]))
    is_exact_in_float = source is F32 or source.bits <= 16
    return _round_to_bfloat(_cast(F32, args[0]) if is_exact_in_float else round_to_odd(args[0]))


def round_to_odd(value: Expr) -> Expr:
    """A float32 that rounds to the same 16-bit float as the wider value does."""
    exact = _cast(F64, value)
    near = _cast(F32, exact)
    back = _cast(F64, near)
    grew = apply(Op.LT, BOOL, (apply(Op.ABS, F64, (exact,)), apply(Op.ABS, F64, (back,))))
    toward_zero = _bits(Op.SUB, apply(Op.REINTERPRET, U32, (near,)), _cast(U32, grew))
    is_inexact = _cast(U32, apply(Op.NE, BOOL, (exact, back)))
    return apply(Op.REINTERPRET, F32, (_bits(Op.OR, toward_zero, is_inexact),))


def _round_to_bfloat(value: Expr) -> Expr:
    bits = apply(Op.REINTERPRET, U32, (value,))
    is_odd = _bits(Op.AND, _bits(Op.SHIFT_RIGHT, bits, 16), 1)
    rounded = _bits(Op.ADD, _bits(Op.ADD, bits, 0x7FFF), is_odd)
    is_nan = apply(Op.NE, BOOL, (value, value))
    chosen = apply(Op.SELECT, U32, (is_nan, _bits(Op.OR, bits, 0x400000), rounded))
    return apply(Op.REINTERPRET, BF16, (_cast(U16, _bits(Op.SHIFT_RIGHT, chosen, 16)),))
