"""Constants, as bare literals wherever Halide's coercion rules give them the right type."""

from __future__ import annotations

import math

from halide_nb.ir.expr import Const, const
from halide_nb.ir.types import F32, F64, I32, Type
from halide_nb.language.source import syntax as s

_LONGEST_EXACT_FLOAT = 15  # characters; a longer float32 is written to its own precision


def cast_syntax(type_: Type, operand: s.Syntax) -> s.Syntax:
    if name := short_type_name(type_):
        return s.library_call(name, operand)
    return s.library_call("cast", s.type_syntax(type_), operand)


def short_type_name(type_: Type) -> str | None:
    """The name of Halide's concise cast to this type, such as `u8`, if it has one."""
    if type_ in (F32, F64) or (type_.is_integer and not type_.is_bool):
        return f"{type_.code.name[0].lower()}{type_.bits}"
    return None


def standalone(constant: Const) -> s.Syntax:
    """For where a literal is not coerced, and so has the type that the language gives it."""
    if constant.type is I32 or (constant.type is F32 and _is_plain_float(constant.value)):
        return s.Literal(constant.value)
    return s.Constant(constant, s.Form.ARGUMENT)


def coerced(constant: Const) -> s.Syntax:
    """For beside an Expr of its type, in an operator or as a bound of `clamp`."""
    type_, value = constant.type, constant.value
    fits_int = type_.is_integer and not type_.is_bool and I32.lowest <= value <= I32.highest
    if fits_int or (type_ in (F32, F64) and _is_plain_float(value)):
        return s.Literal(value)
    return s.Constant(constant, s.Form.ARGUMENT if type_ is F32 else s.Form.EXPR)


def shortest(constant: Const) -> float:
    """The number with the fewest digits that rounds to this constant."""
    value = constant.value
    if (
        not constant.type.is_float
        or constant.type is F64
        or len(repr(value)) <= _LONGEST_EXACT_FLOAT
    ):
        return value
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next((short for short in candidates if const(constant.type, short) is constant), value)


def _is_plain_float(value: float) -> bool:
    """Halide narrows a bare literal to float32, and warns if that changes it."""
    return (
        math.isfinite(value)
        and const(F32, value).value == value
        and len(repr(value)) <= _LONGEST_EXACT_FLOAT
    )
