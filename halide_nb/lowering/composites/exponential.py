"""exp, log and their relatives in float32: split off a power of two, then use a polynomial."""

from __future__ import annotations

from math import e, inf, log2, nan

from halide_nb.ir.ops import Op
from halide_nb.ir.types import F32, I32
from halide_nb.lowering.composites import coefficients
from halide_nb.lowering.composites.term import Term, nearest_integer, polynomial

_LOG2_E = log2(e)
# The first part has so few digits that its product with an exponent is exact.
_LN2_HIGH = int(2**12 / _LOG2_E) / 2**12
_LN2_LOW = 1 / _LOG2_E - _LN2_HIGH
_FRACTION_BITS, _BIAS = 23, 127
_ROOT_HALF_BITS = 0x3F3504F3
_WIDEST_SCALE = 2 * _BIAS


def _power_of_two(exponent_bits: Term) -> Term:
    """For an exponent from -127, which gives zero, to 128, which gives infinity."""
    return ((exponent_bits + _BIAS) << _FRACTION_BITS).reinterpret(F32)


def _scale(x: Term, exponent_bits: Term) -> Term:
    """x times a power of two. Two steps reach the denormals, and round only once."""
    half = exponent_bits >> 1
    return (x * _power_of_two(half)).strict_mul(_power_of_two(exponent_bits - half))


def _reduce(x: Term) -> tuple[Term, Term]:
    """The t near zero, and the bits of the whole number n, for which x is t + n * log(2)."""
    exponent, exponent_bits = nearest_integer(x * _LOG2_E)
    return (x - exponent * _LN2_HIGH) - exponent * _LN2_LOW, exponent_bits


def _exp_near_zero(t: Term) -> Term:
    return polynomial(t, (1, 1, *coefficients.EXP))


def exp(x: Term) -> Term:
    limit = _WIDEST_SCALE / _LOG2_E
    t, exponent_bits = _reduce(x.clamp(-limit, limit))
    return _scale(_exp_near_zero(t), exponent_bits)


def fast_exp(x: Term) -> Term:
    """Results that would be denormal, or nearly infinite, are zero and infinity."""
    x = x.clamp(-_BIAS / _LOG2_E, (_BIAS + 1) / _LOG2_E)
    t, exponent_bits = _reduce(x)
    return polynomial(t, (1, 1, *coefficients.FAST_EXP)) * _power_of_two(exponent_bits)


def _split_normal(x: Term) -> tuple[Term, Term]:
    """The t near zero and the whole number n for which x is (1 + t) * 2**n."""
    exponent = (x.bits - _ROOT_HALF_BITS).cast(I32) >> _FRACTION_BITS
    mantissa = (x.bits - (exponent.bits << _FRACTION_BITS)).reinterpret(F32)
    return mantissa.strict_sub(1), exponent.cast(F32)


def _split(x: Term) -> tuple[Term, Term]:
    """The same for any x that is not negative. For zero, infinity and NaN, n is the logarithm."""
    is_denormal = x < 2.0 ** (1 - _BIAS)
    t, exponent = _split_normal(x.replace(is_denormal, x * 2.0**_FRACTION_BITS))
    exponent = exponent.replace(is_denormal, exponent - _FRACTION_BITS)
    return t, x.replace(x < inf, exponent).replace(x.equals(0), -inf)


def log(x: Term) -> Term:
    t, exponent = _split(x)
    # Both parts of log(2) are positive, so an infinite exponent stays infinite.
    small = t * t * polynomial(t, coefficients.LOG) + exponent * _LN2_LOW
    return (exponent * _LN2_HIGH + (small + t)).replace(x < 0, nan)


def fast_log(x: Term) -> Term:
    t, exponent = _split_normal(x)
    return exponent * (1 / _LOG2_E) + (t * t * polynomial(t, coefficients.FAST_LOG) + t)


def power(x: Term, y: Term) -> Term:
    """With C's special cases. The whole part of log2(x) is kept apart, so that it loses nothing."""
    t, whole = _split(abs(x))
    fraction = (t * t * polynomial(t, coefficients.LOG) + t) * _LOG2_E
    estimate = y * (whole + fraction)
    exponent, exponent_bits = nearest_integer(estimate.clamp(-_WIDEST_SCALE, _WIDEST_SCALE))
    rest = ((y * whole - exponent) + y * fraction).replace(abs(estimate) > _WIDEST_SCALE, 0)
    size = _scale(polynomial(rest, (1, *coefficients.EXP2)), exponent_bits)
    size = size.replace(y.equals(0) | abs(x).equals(1), 1)
    is_whole, half = y.apply(Op.ROUND).equals(y), y * 0.5
    is_odd = is_whole & half.apply(Op.ROUND).differs(half)
    signed = size.replace(is_odd, size.flip_sign(x.sign_bit))
    return signed.replace(~is_whole & (x < 0) & (x > -inf), nan)


def fast_power(x: Term, y: Term) -> Term:
    return fast_exp(fast_log(x) * y).replace(x.equals(0), 0)


def tanh(x: Term) -> Term:
    size = abs(x).at_most(10)
    t, exponent_bits = _reduce(size * 2)
    far = 1 - 2 / (_exp_near_zero(t) * _power_of_two(exponent_bits) + 1)
    square = size * size
    near = size * square * polynomial(square, coefficients.TANH) + size
    return far.replace(size < 0.625, near).flip_sign(x.sign_bit)


def erf(x: Term) -> Term:
    size = abs(x).at_most(4)
    root = polynomial(size - 1, coefficients.ERFC)
    far = 1 - (root * root) * (root * root)
    near = size * polynomial(size * size, coefficients.ERF) + size
    return far.replace(size < 1, near).flip_sign(x.sign_bit)
