"""sin, cos and tan of a float32: take away the nearest multiple of pi, then use a polynomial.

The accurate ones work in float64, where the product of a float32 and 29 bits of 1 / pi is exact.
They are right for every argument, however large.
"""

from __future__ import annotations

from functools import reduce
from math import ldexp, pi

from halide_nb.ir.ops import Op
from halide_nb.ir.types import F32, F64
from halide_nb.lowering.composites import coefficients
from halide_nb.lowering.composites.term import Term, nearest_integer, polynomial

_INVERSE_PI_BITS = 224
_INVERSE_PI = 0x517CC1B727220A94FE13ABE8FA9A6EE06DB14ACC9E21C820FF28B1D5
_PIECE_BITS = 29
_MODEST = 2.0**16  # up to here, two pieces are enough
# The first part has so few digits that its product with a count of half turns is exact.
_PI_HIGH = int(pi * 2**6) / 2**6


def _digits(piece: int, is_last: bool) -> float:
    """One piece of 1 / pi. The last takes all the digits that a float64 has room for."""
    above = _INVERSE_PI_BITS - 1 - piece * _PIECE_BITS
    below = 0 if is_last else above - _PIECE_BITS
    return ldexp(_INVERSE_PI % (1 << above) >> below, below - _INVERSE_PI_BITS)


def _half_turns(size: Term) -> list[Term]:
    """Three numbers, largest first, whose sum is size / pi less an even number."""
    parts = []
    for part in range(3):
        digits = size.like(_digits(part, part == 2))
        # Once it is so large that a piece can only add an even number, the next takes its place.
        for skipped in (1, 2, 3):
            is_large = size >= 2.0 ** (25 + skipped * _PIECE_BITS)
            digits = digits.replace(is_large, _digits(part + skipped, part == 2))
        parts.append(size * digits)
    parts[0] = parts[0].strict_sub((parts[0] * 0.5).apply(Op.ROUND) * 2)
    return parts


def _count_half_turns(half_turns: Term, phase: float) -> tuple[Term, Term]:
    """The nearest zero of sin(pi * (half_turns + phase)), and bits that end in its parity."""
    if not phase:
        return nearest_integer(half_turns)
    count, count_bits = nearest_integer(half_turns.strict_add(phase))
    return count.strict_sub(phase), count_bits


def _reduce(parts: list[Term], phase: float) -> Term:
    """The t within about 1/2 of zero for which sin(pi * t) is sin(pi * (sum(parts) + phase))."""
    large, *smaller = parts
    count, count_bits = _count_half_turns(large.strict_add(smaller[0]), phase)
    return reduce(Term.strict_add, smaller, large.strict_sub(count)).flip_sign(count_bits << 63)


def _sin_pi(x: Term, phase: float) -> Term:
    """sin(|x| + pi * phase). Code generation branches around the long way if no lane needs it."""
    size = abs(x).cast(F64)
    short = _reduce([size * _digits(0, False), size * _digits(1, True)], phase)
    rest = short.replace(abs(x) > _MODEST, _reduce(_half_turns(size), phase))
    return rest * polynomial(rest * rest, coefficients.SIN_PI)


def sin(x: Term) -> Term:
    return _sin_pi(x, 0).cast(F32).flip_sign(x.sign_bit)


def cos(x: Term) -> Term:
    return _sin_pi(x, 0.5).cast(F32)


def tan(x: Term) -> Term:
    return (_sin_pi(x, 0) / _sin_pi(x, 0.5)).cast(F32).flip_sign(x.sign_bit)


def _fast_sin(x: Term, phase: float) -> Term:
    """sin(x + pi * phase)."""
    count, count_bits = _count_half_turns(x * (1 / pi), phase)
    rest = (x - count * _PI_HIGH) - count * (pi - _PI_HIGH)
    square = rest * rest
    value = rest * square * polynomial(square, coefficients.FAST_SIN) + rest
    return value.flip_sign(count_bits << 31)


def fast_sin(x: Term) -> Term:
    return _fast_sin(x, 0)


def fast_cos(x: Term) -> Term:
    return _fast_sin(x, 0.5)
