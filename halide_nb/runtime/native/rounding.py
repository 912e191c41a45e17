"""What LLVM calls to round where there is no instruction, and only glibc has."""

from halide_nb.runtime.native.dialect import DoubleBits, FloatBits
from halide_nb.runtime.native.libc import nearbyint, nearbyintf


def roundeven(x: DoubleBits) -> DoubleBits:
    return nearbyint(x)


def roundevenf(x: FloatBits) -> FloatBits:
    return nearbyintf(x)
