"""What PTX's instructions compute, by NVIDIA's manual of the instruction set.

A value is an array of uint64 bit patterns, with an element for each thread. An instruction that
is not here is an error, and so is one whose result the manual leaves undefined.
"""

import ctypes
import operator
import re

import numpy as np

_TYPE = re.compile(r"[bsuf]\d+(x2)?|pred")
_ROUNDINGS = {"rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil, "rni": np.rint}
_ORDERS = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "num": lambda a, b: np.True_,
    "nan": lambda a, b: np.False_,
}
_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_UNARY = {"abs": np.abs, "neg": np.negative, "not": np.invert, "sqrt": np.sqrt}
_fma64 = np.frompyfunc(ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", ctypes.CDLL(None))), 3, 1)


def types_in(words):
    return [word for word in words if _TYPE.fullmatch(word)]


def size_of(type_):
    return int(type_[1:]) // 8


def typed(bits, type_):
    if type_ == "pred":
        return bits & 1 != 0
    kind, size = {"s": "i", "b": "u"}.get(type_[0], type_[0]), size_of(type_)
    return bits.astype(f"u{size}").view(f"{kind}{size}")


def bits_of(value):
    """A signed integer is extended, as it is in a wider register."""
    is_float = value.dtype.kind == "f"
    return (value.view(f"u{value.itemsize}") if is_float else value).astype(np.uint64)


def compute(words, operands):
    type_ = types_in(words)[-1]
    assert {"approx", "ftz", "full"}.isdisjoint(words), "It would lose precision."
    if words == ["cvt", "rn", "f16x2", "f32"]:
        high, low = (compute(["cvt", "rn", "f16", "f32"], [it]) for it in operands)
        return low | high << 16
    if type_.endswith("x2"):
        scalar = [type_[:-2] if word == type_ else word for word in words]
        low, high = (compute(scalar, [it >> shift for it in operands]) for shift in (0, 16))
        return low & 0xFFFF | (high & 0xFFFF) << 16
    return bits_of(_value(words, type_, operands))


def _value(words, type_, operands):
    name, (a, b, c, *_) = words[0], [*(typed(it, type_) for it in operands), None, None]
    match name:
        case "mov":
            return a
        case "selp":
            return np.where(operands[2] & 1, a, b)
        case "setp":
            is_unordered = (a != a) | (b != b)
            holds = _ORDERS[words[1].removesuffix("u")](a, b) & ~is_unordered
            return holds | is_unordered if words[1].endswith(("u", "nan")) else holds
        case "cvt":
            return _convert(words, a)
        case "min" | "max" if "NaN" in words or "relu" in words:
            raise NotImplementedError(words)
        case "add" | "sub" if "sat" in words:
            wide = _BINARY[name](a.astype(np.int64), b)
            return np.clip(wide, -(1 << 31), (1 << 31) - 1)
        case _ if name in _BINARY:
            return _BINARY[name](a, b)
        case _ if name in _UNARY:
            return _UNARY[name](a)
        case "mul" | "mad":
            product = a * b if words[1] not in ("hi", "wide") else _long_product(words[1], a, b)
            return product if name == "mul" else product + operands[2].astype(product.dtype)
        case "fma":
            wide = _fma64(a, b, c) if type_ == "f64" else a.astype(float) * b + c
            return wide.astype(a.dtype)
        case "rcp":
            return 1 / a
        case "copysign":
            return np.copysign(b, a)
        case "div" if type_[0] == "f":
            return a / b
        case "div" | "rem":
            assert b.all(), "A division by zero."
            return np.fmod(a, b) if name == "rem" else (a - np.fmod(a, b)) // b
    return _bitwise(words, a, [typed(it, "u32").astype(np.uint64) for it in operands])


def _long_product(mode, a, b):
    wide = f"{a.dtype.kind}{2 * a.itemsize}" if a.itemsize < 8 else object
    product = a.astype(wide) * b.astype(wide)
    return product if mode == "wide" else (product >> 8 * a.itemsize).astype(a.dtype)


def _convert(words, a):
    to = typed(np.zeros(1, np.uint64), types_in(words)[0]).dtype
    if words[1] in _ROUNDINGS:
        a = _ROUNDINGS[words[1]](a)
    else:
        assert words[1] == "rn" or types_in(words[1:2]), words
    if a.dtype.kind != "f" or to.kind == "f":
        return a.astype(to)
    limits, a = np.iinfo(to), np.nan_to_num(a.astype(float))
    return np.where(a >= limits.max, to.type(limits.max), np.maximum(a, limits.min).astype(to))


def _bitwise(words, a, words32):
    """NumPy's shifts by the width or more give what PTX's do."""
    width = 8 * a.itemsize
    match words[0], words32:
        case "shl" | "shr", [_, amount]:
            amount = np.minimum(amount, width).astype(a.dtype)
            return a << amount if words[0] == "shl" else a >> amount
        case "shf", [low, high, amount]:
            amount = amount & 31 if "wrap" in words else np.minimum(amount, 32)
            both = high << 32 | low
            return (both << amount >> 32 if "l" in words else both >> amount).astype(np.uint32)
        case "popc", _:
            return np.bitwise_count(a)
        case "clz", _:
            return np.array([width - int(it).bit_length() for it in a])
        case "brev", _:
            return np.array([int(f"{it:0{width}b}"[::-1], 2) for it in a], a.dtype)
        case "bfe", [_, start, count]:
            assert ((count > 0) & (start + count <= width)).all()
            return a << (width - start - count).astype(a.dtype) >> (width - count).astype(a.dtype)
        case "bfi", [field, rest, start, count] if width == 32:
            mask = ((1 << count) - 1) << start
            return (rest & ~mask | field << start & mask).astype(np.uint32)
        case "prmt", [low, high, choices] if len(words) == 2:
            result = 0
            for place in range(4):
                choice = choices >> 4 * place
                byte = (high << 32 | low) >> 8 * (choice & 7) & 255
                result |= np.where(choice & 8, (byte >> 7) * 255, byte) << 8 * place
            return result
    raise NotImplementedError(words)
