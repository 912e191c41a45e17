"""Take a power of two out of a float32 or a float64, and put one back."""

from decimal import Context
from fractions import Fraction
from math import e, inf, log2
from typing import NamedTuple

from halide_nb.ir.types import F32, F64, TypeCode
from halide_nb.lowering.composites.term import Term, nearest_integer

LOG2_E = log2(e)
LN2 = Fraction(Context(prec=40).ln(2))


class Format(NamedTuple):
    fraction_bits: int
    bias: int
    ln2_high: float  # has so few digits that its product with an exponent is exact
    ln2_low: float
    root_half_bits: int


def _ln2_in_parts(bits: int) -> tuple[float, float]:
    high = Fraction(int(LN2 * 2**bits), 2**bits)
    return float(high), float(LN2 - high)


FORMATS = {
    F32: Format(23, 127, *_ln2_in_parts(12), 0x3F3504F3),
    F64: Format(52, 1023, *_ln2_in_parts(32), 0x3FE6A09E667F3BCD),
}


def power_of_two(exponent_bits: Term) -> Term:
    """For an exponent from minus the bias, which gives zero, to the one that gives infinity."""
    type_ = exponent_bits.type.with_code(TypeCode.FLOAT)
    form = FORMATS[type_]
    return ((exponent_bits + form.bias) << form.fraction_bits).reinterpret(type_)


def scale(x: Term, exponent_bits: Term) -> Term:
    """x times a power of two. Two steps reach the denormals, and round only once."""
    half = exponent_bits >> 1
    return (x * power_of_two(half)).strict_mul(power_of_two(exponent_bits - half))


def reduce(x: Term) -> tuple[Term, Term]:
    """The t near zero, and the bits of the whole number n, for which x is t + n * log(2)."""
    form = FORMATS[x.type]
    exponent, exponent_bits = nearest_integer(x * LOG2_E)
    return (x - exponent * form.ln2_high) - exponent * form.ln2_low, exponent_bits


def reduce_any(x: Term) -> tuple[Term, Term]:
    """The same, with an n that `scale` can take. Where that matters, exp(x) is 0 or infinite."""
    limit = 2 * FORMATS[x.type].bias / LOG2_E
    return reduce(x.clamp(-limit, limit))


def split_normal(x: Term) -> tuple[Term, Term]:
    """The t near zero and the whole number n for which x is (1 + t) * 2**n."""
    form, signed = FORMATS[x.type], x.type.with_code(TypeCode.INT)
    exponent = (x.bits - form.root_half_bits).cast(signed) >> form.fraction_bits
    mantissa = (x.bits - (exponent.bits << form.fraction_bits)).reinterpret(x.type)
    return mantissa.strict_sub(1), exponent.cast(x.type)


def split(x: Term) -> tuple[Term, Term]:
    """The same for any x that is not negative. For zero, infinity and NaN, n is the logarithm."""
    form = FORMATS[x.type]
    is_denormal = x < 2.0 ** (1 - form.bias)
    t, exponent = split_normal(x.replace(is_denormal, x * 2.0**form.fraction_bits))
    exponent = exponent.replace(is_denormal, exponent - form.fraction_bits)
    return t, x.replace(x < inf, exponent).replace(x.equals(0), -inf)
