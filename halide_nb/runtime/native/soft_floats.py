"""The conversions of `floats.py`, for targets that pass a float16 in an integer register."""

from halide_nb.runtime.native.dialect import I64, U16, U32, DoubleBits, FloatBits
from halide_nb.runtime.native.floats import FLOAT16, FLOAT32, FLOAT64, convert


# WebAssembly, and Apple's systems on x86.
def __extendhfsf2(x: U16) -> FloatBits:
    return convert(x, FLOAT16, FLOAT32)


def __truncsfhf2(x: FloatBits) -> U16:
    return convert(x, FLOAT32, FLOAT16)


def __truncdfhf2(x: DoubleBits) -> U16:
    return convert(x, FLOAT64, FLOAT16)


# 32-bit ARM, where the wider float is in integer registers too.
def __gnu_h2f_ieee(x: U16) -> U32:
    return convert(x, FLOAT16, FLOAT32)


def __gnu_f2h_ieee(x: U32) -> U16:
    return convert(x, FLOAT32, FLOAT16)


def __aeabi_d2h(x: I64) -> U16:
    return convert(x, FLOAT64, FLOAT16)
