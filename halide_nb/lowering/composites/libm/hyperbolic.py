"""The hyperbolic functions and their inverses, in either precision."""

from math import factorial, inf, nan

from halide_nb.ir.ops import Op
from halide_nb.ir.types import F64
from halide_nb.lowering.composites.exponents import LN2, power_of_two, reduce, reduce_any, scale
from halide_nb.lowering.composites.libm.pairs import fma
from halide_nb.lowering.composites.libm.powers import expm1_near_zero, log
from halide_nb.lowering.composites.term import Term, polynomial

_LARGE = 2.0**28  # from here, x * x + 1 rounds to x * x


def _half_exp(size: Term) -> Term:
    """Finite for a little longer than exp is."""
    t, exponent_bits = reduce_any(size)
    return scale(expm1_near_zero(t) + 1, exponent_bits - 1)


def sinh(x: Term) -> Term:
    size, terms = abs(x), range(1, 10 if x.type is F64 else 6)
    half, square = _half_exp(size), size * size
    near = size * square * polynomial(square, [1 / factorial(2 * n + 1) for n in terms]) + size
    return (half - 0.25 / half).replace(size < 1, near).flip_sign(x.sign_bit)


def cosh(x: Term) -> Term:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Term) -> Term:
    t, exponent_bits = reduce(abs(x).at_most(20) * 2)
    power = power_of_two(exponent_bits)
    rise = fma(expm1_near_zero(t), power, power - 1)
    return (rise / (rise + 2)).flip_sign(x.sign_bit)


def _log1p(x: Term) -> Term:
    """For an x that is not negative. What the sum loses comes back by the slope."""
    total = x.strict_add(1)
    return log(total) + (x.strict_sub(total.strict_sub(1)) / total).replace(x.equals(inf), 0)


def _log1p_or_log_of_twice(near: Term, size: Term) -> Term:
    is_large = size > _LARGE
    return _log1p(near.replace(is_large, size - 1)) + size.like(0).replace(is_large, float(LN2))


def asinh(x: Term) -> Term:
    size = abs(x)
    near = fma(size, size / (fma(size, size, 1).apply(Op.SQRT) + 1), size)
    return _log1p_or_log_of_twice(near, size).flip_sign(x.sign_bit)


def acosh(x: Term) -> Term:
    t = x.strict_sub(1)
    return _log1p_or_log_of_twice(t + fma(t, t, t + t).apply(Op.SQRT), x).replace(x < 1, nan)


def atanh(x: Term) -> Term:
    size = abs(x)
    ratio = size / (1 - size)
    half = ratio.replace(size < 0.5, fma(size, ratio, size))
    return (_log1p(half + half) * 0.5).replace(size > 1, nan).flip_sign(x.sign_bit)
