"""exp, log and their relatives in float32: split off a power of two, then use a polynomial."""

from __future__ import annotations

from math import inf, nan

from halide_nb.ir.ops import Op
from halide_nb.ir.types import F32
from halide_nb.lowering.composites import coefficients
from halide_nb.lowering.composites.exponents import (
    FORMATS,
    LOG2_E,
    power_of_two,
    reduce,
    reduce_any,
    scale,
    split,
    split_normal,
)
from halide_nb.lowering.composites.term import Term, nearest_integer, polynomial

_, _BIAS, _LN2_HIGH, _LN2_LOW, _ = FORMATS[F32]
_WIDEST_SCALE = 2 * _BIAS


def _exp_near_zero(t: Term) -> Term:
    return polynomial(t, (1, 1, *coefficients.EXP))


def exp(x: Term) -> Term:
    t, exponent_bits = reduce_any(x)
    return scale(_exp_near_zero(t), exponent_bits)


def fast_exp(x: Term) -> Term:
    """Results that would be denormal, or nearly infinite, are zero and infinity."""
    x = x.clamp(-_BIAS / LOG2_E, (_BIAS + 1) / LOG2_E)
    t, exponent_bits = reduce(x)
    return polynomial(t, (1, 1, *coefficients.FAST_EXP)) * power_of_two(exponent_bits)


def log(x: Term) -> Term:
    t, exponent = split(x)
    # Both parts of log(2) are positive, so an infinite exponent stays infinite.
    small = t * t * polynomial(t, coefficients.LOG) + exponent * _LN2_LOW
    return (exponent * _LN2_HIGH + (small + t)).replace(x < 0, nan)


def fast_log(x: Term) -> Term:
    t, exponent = split_normal(x)
    return exponent * (1 / LOG2_E) + (t * t * polynomial(t, coefficients.FAST_LOG) + t)


def power(x: Term, y: Term) -> Term:
    """With C's special cases. The whole part of log2(x) is kept apart, so that it loses nothing."""
    t, whole = split(abs(x))
    fraction = (t * t * polynomial(t, coefficients.LOG) + t) * LOG2_E
    estimate = y * (whole + fraction)
    exponent, exponent_bits = nearest_integer(estimate.clamp(-_WIDEST_SCALE, _WIDEST_SCALE))
    rest = ((y * whole - exponent) + y * fraction).replace(abs(estimate) > _WIDEST_SCALE, 0)
    size = scale(polynomial(rest, (1, *coefficients.EXP2)), exponent_bits)
    return signed_power(size, x, y)


def signed_power(size: Term, x: Term, y: Term) -> Term:
    """x ** y, from an estimate of its size that need not hold where x is 1 or y is 0."""
    size = size.replace(y.equals(0) | abs(x).equals(1), 1)
    is_whole, half = y.apply(Op.ROUND).equals(y), y * 0.5
    is_odd = is_whole & half.apply(Op.ROUND).differs(half)
    signed = size.replace(is_odd, size.flip_sign(x.sign_bit))
    return signed.replace(~is_whole & (x < 0) & (x > -inf), nan)


def fast_power(x: Term, y: Term) -> Term:
    return fast_exp(fast_log(x) * y).replace(x.equals(0), 0)


def tanh(x: Term) -> Term:
    size = abs(x).at_most(10)
    t, exponent_bits = reduce(size * 2)
    far = 1 - 2 / (_exp_near_zero(t) * power_of_two(exponent_bits) + 1)
    square = size * size
    near = size * square * polynomial(square, coefficients.TANH) + size
    return far.replace(size < 0.625, near).flip_sign(x.sign_bit)


def erf(x: Term) -> Term:
    size = abs(x).at_most(4)
    root = polynomial(size - 1, coefficients.ERFC)
    far = 1 - (root * root) * (root * root)
    near = size * polynomial(size * size, coefficients.ERF) + size
    return far.replace(size < 1, near).flip_sign(x.sign_bit)
