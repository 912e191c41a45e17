"""How types and constants are spelt in LLVM IR."""

import struct
from functools import cache

from halide_nb.ir.expr import Const
from halide_nb.ir.types import BF16, F16, F32, F64, HANDLE, I32, U8, Type
from halide_nb.lowering.narrow_floats import bits_of

_NAMES = {F16: "half", F32: "float", F64: "double", HANDLE: "ptr"}


@cache
def type_name(type_: Type) -> str:
    """A bfloat16 is only ever moved, so its bits do."""
    if type_.lanes > 1:
        return f"<{type_.lanes} x {type_name(type_.with_lanes(1))}>"
    return _NAMES.get(type_, f"i{type_.bits}")


def held_name(type_: Type) -> str:
    """The type of a variable. A scalar int32 is held in 64 bits, ready to be part of an address."""
    return "i64" if type_ is I32 else type_name(type_)


def in_memory(type_: Type) -> Type:
    return U8.with_lanes(type_.lanes) if type_.is_bool else type_


@cache
def suffix(type_: Type) -> str:
    """What names this type among the overloads of an intrinsic."""
    scalar = f"{'f' if type_.with_lanes(1) in (F16, F32, F64) else 'i'}{type_.bits}"
    return scalar if type_.lanes == 1 else f"v{type_.lanes}{scalar}"


def literal(node: Const) -> str:
    type_ = node.type
    if type_ is BF16:
        return str(bits_of(node))
    if type_ is HANDLE:
        return f"inttoptr (i64 {node.value} to ptr)"
    if type_.is_float:
        return "0x" + struct.pack(">d", node.value).hex()
    return ("false", "true")[int(node.value)] if type_.is_bool else str(node.value)


def splat(type_: Type, scalar: object) -> str:
    """A constant in every lane."""
    return str(scalar) if type_.lanes == 1 else f"splat ({type_name(type_.with_lanes(1))} {scalar})"
