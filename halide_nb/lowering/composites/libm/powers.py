"""exp, log and pow in float64, from their series."""

from fractions import Fraction
from math import factorial, nan

from halide_nb.ir.types import F64
from halide_nb.lowering.composites import exponential
from halide_nb.lowering.composites.exponents import FORMATS, LN2, reduce_any, scale, split
from halide_nb.lowering.composites.libm.pairs import Pair, fma, negated
from halide_nb.lowering.composites.term import Term, polynomial

_LARGEST_LOGARITHM = 750  # beyond which a float64 is zero or infinite


def expm1_near_zero(t: Term) -> Term:
    """For a t that `reduce` gives, in either precision."""
    last = 13 if t.type is F64 else 7
    return t * t * polynomial(t, [1 / factorial(n) for n in range(2, last + 1)]) + t


def exp(x: Term) -> Term:
    t, exponent_bits = reduce_any(x)
    return scale(expm1_near_zero(t) + 1, exponent_bits)


def log(x: Term) -> Term:
    """With s = t / (2 + t), log(1 + t) is 2 * atanh(s), and 2 * s is t - s * t."""
    if x.type is not F64:
        return exponential.log(x)
    form, (t, exponent) = FORMATS[F64], split(x)
    s = t / (t + 2)
    series = s * s * polynomial(s * s, [2 / (2 * n + 1) for n in range(1, 11)])
    small = s * (series - t) + exponent * form.ln2_low
    return (exponent * form.ln2_high + (small + t)).replace(x < 0, nan)


def _long_log(t: Term, exponent: Term) -> Pair:
    divisor = Pair.sum(t, t.like(2))
    ratio = t / divisor.high
    remainder = fma(negated(ratio), divisor.low, fma(negated(ratio), divisor.high, t))
    s = Pair(ratio, remainder / divisor.high)
    square = s * s
    tail = square.high * polynomial(square.high, [2 / (2 * n + 1) for n in range(3, 13)])
    series = square * (square * (Pair.of(Fraction(2, 5), t) + tail) + Pair.of(Fraction(2, 3), t))
    return Pair.of(LN2, t) * exponent + s * (series + t.like(2))


def power(x: Term, y: Term) -> Term:
    """The logarithm needs more digits than the result, since y magnifies its error."""
    t, exponent = split(abs(x))
    product, estimate = _long_log(t, exponent) * y, y * (exponent * float(LN2) + t)
    is_modest = abs(product.high) < _LARGEST_LOGARITHM  # and so not a NaN
    rest, exponent_bits = reduce_any((estimate * 2).replace(is_modest, product.high))
    rest = rest.replace(is_modest, rest + product.low)
    return exponential.signed_power(scale(expm1_near_zero(rest) + 1, exponent_bits), x, y)
