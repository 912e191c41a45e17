"""Saturating casts, interpolation, and the tests that classify a float."""

from __future__ import annotations

from halide_nb.ir.types import BF16, F16, F32, F64, Type
from halide_nb.lowering.composites.term import Term, unsigned

_FRACTION_BITS = {F16: 10, BF16: 7, F32: 23, F64: 52}


def saturating_cast(type_: Type, x: Term) -> Term:
    """The nearest value of a type. A NaN gives the integer zero."""
    if type_.is_float:
        return x.cast(type_)
    if type_.is_bool:
        return x > 0
    if x.type.is_float:
        return _saturate_float(type_, x if x.type is F64 else x.cast(F32))
    if x.type.lowest < type_.lowest:
        x = x.max(type_.lowest)
    if x.type.highest > type_.highest:
        x = x.min(type_.highest)
    return x.cast(type_)


def _saturate_float(type_: Type, x: Term) -> Term:
    number = x.replace(x.differs(x), 0) if type_.is_signed else x
    raised = x.like(type_.lowest).replace(number > type_.lowest, number)
    # The largest whole float that fits, which is less than the limit if that has too many digits.
    highest = int(type_.highest)
    dropped = max(0, highest.bit_length() - _FRACTION_BITS[x.type] - 1)
    fitting = highest >> dropped << dropped
    result = x.like(fitting).replace(raised < fitting, raised).cast(type_)
    return result.replace(x > fitting, highest) if dropped else result


def lerp(zero: Term, one: Term, weight: Term) -> Term:
    """Integers are mixed exactly, by a weight as wide as they are, and rounded to the nearest."""
    type_ = zero.type
    if type_.is_float:
        if not weight.type.is_float:
            weight = weight.cast(F64 if type_ is F64 else F32) / weight.type.highest
        weight = weight.cast(type_)
        return zero * (1 - weight) + one * weight
    if type_.is_bool:
        return zero.replace(
            weight > (0.5 if weight.type.is_float else weight.type.highest // 2), one
        )
    narrow = unsigned(type_)
    wide, bias = narrow.with_bits(2 * type_.bits), -type_.lowest
    share = _scale_weight(narrow, weight)
    a, b = ((value.bits ^ bias).cast(wide) for value in (zero, one))
    mixed = a * (~share).cast(wide) + b * share.cast(wide) + (1 << type_.bits - 1)
    # For these values, this is division by the largest weight.
    quotient = (mixed + (mixed >> type_.bits)) >> type_.bits
    return (quotient.cast(narrow) ^ bias).cast(type_)


def _scale_weight(type_: Type, weight: Term) -> Term:
    """A weight as a share of an unsigned type's largest value, rounded down."""
    if weight.type.is_float:
        real = F64 if type_.bits >= 32 or weight.type is F64 else F32
        return saturating_cast(type_, weight.cast(real) * type_.highest)
    if weight.type.bits <= type_.bits:
        return weight.cast(type_) * (type_.highest // weight.type.highest)
    return (weight / (weight.type.highest // type_.highest)).cast(type_)


def _magnitude_and_infinity(x: Term) -> tuple[Term, int]:
    """Both as bits, which order as floats do, with every NaN above infinity."""
    mask = (1 << x.type.bits - 1) - 1
    return x.bits & mask, mask >> _FRACTION_BITS[x.type] << _FRACTION_BITS[x.type]


def is_nan(x: Term) -> Term:
    magnitude, infinity = _magnitude_and_infinity(x)
    return magnitude > infinity


def is_inf(x: Term) -> Term:
    magnitude, infinity = _magnitude_and_infinity(x)
    return magnitude.equals(infinity)


def is_finite(x: Term) -> Term:
    magnitude, infinity = _magnitude_and_infinity(x)
    return magnitude < infinity
