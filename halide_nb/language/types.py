"""The types that users name: `Int(32)`, `UInt(8)`, `Float(32)`, `Bool()`."""

from __future__ import annotations

from enum import IntEnum
from functools import cache

from halide_nb.errors import HalideError, user_facing
from halide_nb.ir import types as ir
from halide_nb.ir.expr import const
from halide_nb.language import nodes
from halide_nb.language.caller import expect, user_facing_methods, whole_number
from halide_nb.language.expr import Expr, wrap

ELEMENT_TYPES = {
    repr(type_): type_
    for type_ in (
        *(ir.BOOL, ir.U8, ir.U16, ir.U32, ir.U64, ir.I8, ir.I16, ir.I32, ir.I64),
        *(ir.F16, ir.BF16, ir.F32, ir.F64),
    )
}
"""The types that a Buffer can hold, by name. NumPy's dtypes have the same names."""
_VALUE_TYPES = frozenset((*ELEMENT_TYPES.values(), ir.HANDLE))


class TypeCode(IntEnum):
    """The kind of a Type."""

    Int = 0
    UInt = 1
    Float = 2
    Handle = 3
    BFloat = 4


@user_facing_methods
class Type:
    """The type of a value. Make one with `Int`, `UInt`, `Float`, `BFloat`, `Bool` or `Handle`."""

    __slots__ = ("_type",)

    def __init__(self, code: TypeCode = TypeCode.Handle, bits: int = 0, lanes: int = 0) -> None:
        bits, lanes = whole_number(bits, "A type's bits"), whole_number(lanes, "A type's lanes")
        kind = ir.TypeCode(expect(code, TypeCode, "A type's code"))
        if not (0 if code is TypeCode.Handle else 1) <= bits <= 255 or lanes < 0:
            raise HalideError(f"There is no type of {bits} bits and {lanes} lanes.")
        self._type = ir.make_type(kind, bits, lanes)

    def code(self) -> TypeCode:
        """Whether this is a signed or unsigned integer, a float or a handle."""
        return TypeCode(self._type.code)

    def bits(self) -> int:
        """The width of one lane in bits."""
        return self._type.bits

    def bytes(self) -> int:
        """The bytes that one lane takes in memory."""
        return self._type.bytes

    def lanes(self) -> int:
        """The number of vector lanes: 1 for a scalar."""
        return self._type.lanes

    def with_code(self, code: TypeCode) -> Type:
        """The type of another kind with the same bits and lanes."""
        return Type(code, self.bits(), self.lanes())

    def with_bits(self, bits: int) -> Type:
        """The type of another width with the same kind and lanes."""
        return Type(self.code(), bits, self.lanes())

    def with_lanes(self, lanes: int) -> Type:
        """The type with another number of lanes."""
        return Type(self.code(), self.bits(), lanes)

    def element_of(self) -> Type:
        """The type of one lane."""
        return self.with_lanes(1)

    def is_bool(self) -> bool:
        """Whether this is the one-bit unsigned integer."""
        return self._type.is_bool

    def is_int(self) -> bool:
        """Whether this is a signed integer."""
        return self._type.is_signed

    def is_uint(self) -> bool:
        """Whether this is an unsigned integer or a bool."""
        return self.code() is TypeCode.UInt

    def is_float(self) -> bool:
        """Whether this is a float or a bfloat."""
        return self._type.is_float

    def is_bfloat(self) -> bool:
        """Whether this is a bfloat."""
        return self.code() is TypeCode.BFloat

    def is_handle(self) -> bool:
        """Whether this is an opaque pointer."""
        return self.code() is TypeCode.Handle

    def is_scalar(self) -> bool:
        """Whether this has one lane."""
        return self.lanes() == 1

    def is_vector(self) -> bool:
        """Whether this has several lanes."""
        return self.lanes() != 1

    def same_handle_type(self, other: Type) -> bool:
        """Whether two handles point to the same type. In Python they all point to void."""
        expect(other, Type, "The other type")
        return True

    def can_represent(self, other: Type) -> bool:
        """Whether every value of `other` is also a value of this type."""
        expect(other, Type, "The other type")
        elements = self.element_of()._type, other.element_of()._type
        return self.lanes() == other.lanes() and nodes.can_represent(*elements)

    def is_max(self, value: int) -> bool:
        """Whether `value` is the largest value of this integer type."""
        return self._type.is_integer and value == self._type.highest

    def is_min(self, value: int) -> bool:
        """Whether `value` is the smallest value of this integer type."""
        return self._type.is_integer and value == self._type.lowest

    def max(self) -> Expr:
        """The largest value of this type: infinity for a float."""
        return wrap(const(nodes.number_type(value_type(self)), self._type.highest))

    def min(self) -> Expr:
        """The smallest value of this type: minus infinity for a float."""
        return wrap(const(nodes.number_type(value_type(self)), self._type.lowest))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self._type is other._type

    def __hash__(self) -> int:
        return hash(self._type)

    def __str__(self) -> str:
        return repr(self._type)

    def __repr__(self) -> str:
        return f"<Type {self}>"


@cache
def public_type(type_: ir.Type) -> Type:
    """The user's Type for an IR type."""
    return Type(TypeCode(type_.code), type_.bits, type_.lanes)


def value_type(type_: object) -> ir.Type:
    """The IR type of a Type that expressions can have."""
    inner = expect(type_, Type, "A type, such as hl.UInt(8),")._type
    if inner not in _VALUE_TYPES:
        names = ", ".join(ELEMENT_TYPES)
        raise HalideError(f"No value can have the type {inner}. The types are {names}.")
    return inner


@user_facing
def Int(bits: int, lanes: int = 1) -> Type:  # noqa: N802
    """A signed integer type. 8 and 16 bits wrap around; overflow of 32 and 64 is undefined."""
    return Type(TypeCode.Int, bits, lanes)


@user_facing
def UInt(bits: int, lanes: int = 1) -> Type:  # noqa: N802
    """An unsigned integer type of 8, 16, 32 or 64 bits. Its arithmetic wraps around."""
    return Type(TypeCode.UInt, bits, lanes)


@user_facing
def Float(bits: int, lanes: int = 1) -> Type:  # noqa: N802
    """An IEEE floating-point type of 16, 32 or 64 bits."""
    return Type(TypeCode.Float, bits, lanes)


@user_facing
def BFloat(bits: int, lanes: int = 1) -> Type:  # noqa: N802
    """`BFloat(16)` is the upper half of a float32: the same range, with 8 bits of precision."""
    return Type(TypeCode.BFloat, bits, lanes)


@user_facing
def Bool(lanes: int = 1) -> Type:  # noqa: N802
    """The type of comparisons: an unsigned integer of one bit, stored in a byte."""
    return Type(TypeCode.UInt, 1, lanes)


@user_facing
def Handle(lanes: int = 1) -> Type:  # noqa: N802
    """An opaque pointer, to pass to an extern function."""
    return Type(TypeCode.Handle, 64, lanes)
