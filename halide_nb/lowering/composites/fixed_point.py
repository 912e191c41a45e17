"""Integer arithmetic that halves, rounds or keeps the top of a product. None of it overflows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from halide_nb.ir.types import U8
from halide_nb.lowering.composites.conversion import saturating_cast
from halide_nb.lowering.composites.term import Term

# Up to this width, processors have averaging instructions, which LLVM finds in the widened form.
_WIDEST_AVERAGE = 16
_LOW_HALF = 0xFFFFFFFF


def _widen(a: Term) -> Term:
    return a.cast(a.type.with_bits(2 * a.type.bits))


def on_bools(expansion: Callable[..., Term], *operands: Term) -> Term:
    """An integer operation on one-bit integers."""
    return (expansion(*(operand.cast(U8) for operand in operands)) & 1).differs(0)


def absd(a: Term, b: Term) -> Term:
    return abs(a - b) if a.type.is_float else a.max(b).bits - a.min(b).bits


def halving_add(a: Term, b: Term) -> Term:
    if a.type.bits <= _WIDEST_AVERAGE:
        return ((_widen(a) + _widen(b)) >> 1).cast(a.type)
    return (a & b) + ((a ^ b) >> 1)


def rounding_halving_add(a: Term, b: Term) -> Term:
    if a.type.bits <= _WIDEST_AVERAGE:
        return ((_widen(a) + _widen(b) + 1) >> 1).cast(a.type)
    return (a | b) - ((a ^ b) >> 1)


def halving_sub(a: Term, b: Term) -> Term:
    return ((a ^ b) >> 1) - (~a & b)


def _last_bit_out(a: Term, distance: Term) -> Term:
    """The last bit that a right shift by an unsigned distance drops, or zero if it drops none."""
    is_shifted = distance.min(1)
    return (a >> (distance - is_shifted)) & is_shifted.cast(a.type)


def rounding_shift_right(a: Term, amount: Term) -> Term:
    return (a >> amount) + _last_bit_out(a, amount.max(0).bits)


def rounding_shift_left(a: Term, amount: Term) -> Term:
    if not amount.type.is_signed:
        return a << amount
    return (a << amount) + _last_bit_out(a, abs(amount.min(0)))


def mul_shift_right(a: Term, b: Term, amount: Term) -> Term:
    if a.type.bits == 64:
        return _multiply(a, b).shift_right(amount).saturate()
    return saturating_cast(a.type, _widen(a) * _widen(b) >> _widen(amount))


def rounding_mul_shift_right(a: Term, b: Term, amount: Term) -> Term:
    if a.type.bits == 64:
        product = _multiply(a, b)
        is_shifted = amount.min(1)
        carry = product.shift_right(amount - is_shifted).low & is_shifted
        return product.shift_right(amount).add(carry).saturate()
    wide, distance = _widen(a) * _widen(b), amount.constant
    if distance is not None and distance <= a.type.bits:
        return saturating_cast(a.type, (wide + (1 << int(distance)) // 2) >> distance)
    return saturating_cast(a.type, rounding_shift_right(wide, _widen(amount)))


@dataclass(frozen=True)
class _Int128:
    """Two 64-bit halves. The high one says whether the whole is signed."""

    high: Term
    low: Term

    def shift_right(self, distance: Term) -> _Int128:
        high, low, within = self.high, self.low, distance & 63
        # Two shifts, because one by 64 - within could be by the whole width.
        low = (low >> within) | (high.bits << 1 << (63 - within))
        high, fill = high >> within, high >> 63 >> 1
        low = low.replace(distance >= 64, high.bits).replace(distance >= 128, fill.bits)
        return _Int128(high.replace(distance >= 64, fill), low)

    def add(self, small: Term) -> _Int128:
        low = self.low + small
        return _Int128(self.high + (low < small).cast(self.high.type), low)

    def saturate(self) -> Term:
        type_ = self.high.type
        value = self.low.cast(type_)
        limit = value.like(type_.highest).replace(self.high < 0, type_.lowest)
        return value.replace(self.high.differs(value >> 63 >> 1), limit)


def _multiply(a: Term, b: Term) -> _Int128:
    a_low, a_high, b_low, b_high = (
        a.bits & _LOW_HALF,
        a.bits >> 32,
        b.bits & _LOW_HALF,
        b.bits >> 32,
    )
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & _LOW_HALF)
    high = a_high * b_high + (first >> 32) + (second >> 32)
    if a.type.is_signed:
        high = high - ((a >> 63) & b).bits - ((b >> 63) & a).bits
    return _Int128(high.cast(a.type), a.bits * b.bits)
