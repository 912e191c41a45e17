"""Conversions of 16-bit floats, which LLVM calls where the processor has no instruction.

All round once, to the nearest value and to even on a tie. A bfloat16 is passed like a float16.
"""

from halide_nb.runtime.native.dialect import I64, U16, DoubleBits, FloatBits, HalfBits, bit_length

# A format is its width and the bits of its fraction, in one word.
FLOAT16, BFLOAT16, FLOAT32, FLOAT64 = 16 << 8 | 10, 16 << 8 | 7, 32 << 8 | 23, 64 << 8 | 52


def __extendhfsf2(x: HalfBits) -> FloatBits:
    return convert(x, FLOAT16, FLOAT32)


def __extendhfdf2(x: HalfBits) -> DoubleBits:
    return convert(x, FLOAT16, FLOAT64)


def __truncsfhf2(x: FloatBits) -> HalfBits:
    return convert(x, FLOAT32, FLOAT16)


def __truncdfhf2(x: DoubleBits) -> HalfBits:
    return convert(x, FLOAT64, FLOAT16)


def __truncsfbf2(x: FloatBits) -> HalfBits:
    return convert(x, FLOAT32, BFLOAT16)


def __truncdfbf2(x: DoubleBits) -> HalfBits:
    return convert(x, FLOAT64, BFLOAT16)


def convert(x: I64, old_format: I64, new_format: I64) -> I64:
    """The bits, in `new_format`, of the float whose bits in `old_format` are `x`."""
    old_point = old_format & 255
    new_point = new_format & 255
    old_top = _top_exponent(old_format)
    new_top = _top_exponent(new_format)
    sign = (x >> ((old_format >> 8) - 1) & 1) << ((new_format >> 8) - 1)
    exponent = x >> old_point & old_top
    significand = x & ((1 << old_point) - 1)
    infinity = new_top << new_point
    if exponent == old_top:
        quiet_nan = 1 << (new_point - 1) if significand else 0
        return sign | infinity | quiet_nan
    if exponent:
        significand |= 1 << old_point
    if not significand:
        return sign
    # The value is significand * 2**(scale - new bias).
    scale = max(exponent, 1) - (old_top >> 1) + (new_top >> 1) - old_point
    new_exponent = max(scale + bit_length(significand) - 1, 1)
    new_significand = _shift_to_nearest(significand, new_exponent - new_point - scale)
    # Its leading one, or a carry out of it, adds itself to the exponent.
    return sign | min(((new_exponent - 1) << new_point) + new_significand, infinity)


def _top_exponent(format: I64) -> I64:
    return (1 << ((format >> 8) - 1 - (format & 255))) - 1


def _shift_to_nearest(value: I64, right: I64) -> I64:
    if right <= 0:
        return value << -right
    right = min(right, 62)
    return (value + (1 << (right - 1)) - 1 + (value >> right & 1)) >> right


def halide_float16_bits_to_float(x: U16) -> FloatBits:
    return convert(x, FLOAT16, FLOAT32)


def halide_float16_bits_to_double(x: U16) -> DoubleBits:
    return convert(x, FLOAT16, FLOAT64)
