# mypy: disable-error-code="empty-body"
"""The subset of Python in which the native runtime is written. Think of it as C.

Every value is a signed 64-bit word: an integer, an address or the bits of a float. Annotations
give the C type of a parameter, a result or a field, and words are converted at those edges only.

- Statements: assignment, `if`, `while`, `for` over `range(stop)`, `break`, `continue`, `return`.
- Operators: arithmetic (which wraps; `//` and `%` truncate), bitwise, comparisons, `a if c else b`,
  `min`, `max`, and `and`, `or` and `not`, which give 0 or 1.
- A module's integers are constants, and its tuples of integers are tables, with `[]` and `len`.
- A function's name is its address, and a value annotated as a `Callable` can be called. A function
  whose body is `...` is one that the linker finds.
"""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar, cast, get_args, get_origin

_HOST_BITS = 8 * ctypes.sizeof(ctypes.c_void_p)


@dataclass(frozen=True)
class Scalar:
    """A C type."""

    ctype: Any  # The integer of its signedness, and of its size on the host.
    llvm: str = ""  # LLVM's name for it, unless it is an integer.
    ordering: str = ""  # If reads and writes are atomic, LLVM's name for how they are ordered.
    is_pointer_sized: bool = False

    def bits(self, pointer_bits: int) -> int:
        return pointer_bits if self.is_pointer_sized else 8 * ctypes.sizeof(self.ctype)


U8 = Annotated[int, Scalar(ctypes.c_uint8)]
U16 = Annotated[int, Scalar(ctypes.c_uint16)]
U32 = Annotated[int, Scalar(ctypes.c_uint32)]
I32 = Annotated[int, Scalar(ctypes.c_int32)]
I64 = Annotated[int, Scalar(ctypes.c_int64)]
Bool = Annotated[bool, Scalar(ctypes.c_uint8)]
Size = Annotated[int, Scalar(ctypes.c_size_t, is_pointer_sized=True)]
Long = Annotated[int, Scalar(ctypes.c_ssize_t, is_pointer_sized=True)]  # except on Windows
Ptr = Annotated[int, Scalar(ctypes.c_ssize_t, "ptr", is_pointer_sized=True)]
Atomic32 = Annotated[int, Scalar(ctypes.c_int32, ordering="seq_cst")]
Atomic64 = Annotated[int, Scalar(ctypes.c_int64, ordering="seq_cst")]
Relaxed32 = Annotated[int, Scalar(ctypes.c_int32, ordering="monotonic")]
Relaxed64 = Annotated[int, Scalar(ctypes.c_int64, ordering="monotonic")]
HalfBits = Annotated[int, Scalar(ctypes.c_uint16, "half")]
FloatBits = Annotated[int, Scalar(ctypes.c_uint32, "float")]
DoubleBits = Annotated[int, Scalar(ctypes.c_int64, "double")]


@dataclass(frozen=True)
class Inline:
    """`Annotated[S, Inline(n)]` is a field that holds n structs themselves, not an address."""

    count: int = 1


class Field(NamedTuple):
    offset: int
    type: Any
    is_inline: bool


class Layout(NamedTuple):
    fields: dict[str, Field]
    size: int
    alignment: int


class Struct(int):
    """The address of a C struct whose fields are the subclass's annotations.

    `S(address)` casts, and `s[i]` indexes an array. Python can read fields through one too.
    """

    alignment: ClassVar[int] = 1

    def __getitem__(self, index: int) -> Self:
        return type(self)(self + index * size_of(type(self)))

    def __init_subclass__(cls) -> None:
        for name in inspect.get_annotations(cls):
            setattr(cls, name, _FieldAccess(name))


class _FieldAccess(NamedTuple):
    name: str

    def __get__(self, struct: Struct, owner: type[Struct]) -> int:
        offset, kind, is_inline = layout_of(owner).fields[self.name]
        address = struct + offset
        word: int = address if is_inline else scalar_of(kind).ctype.from_address(address).value
        return cast(int, kind(word)) if is_struct(kind) else word

    def __set__(self, struct: Struct, word: int) -> None:
        offset, kind, _ = layout_of(type(struct)).fields[self.name]
        scalar_of(kind).ctype.from_address(struct + offset).value = word


def is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


def scalar_of(kind: Any) -> Scalar:
    """The C type behind an annotation. Structs and Callables are held by address."""
    return cast(Scalar, get_args(kind if get_origin(kind) is Annotated else Ptr)[1])


def layout_of(struct: type[Struct], pointer_bits: int = _HOST_BITS) -> Layout:
    """The fields, placed as a C compiler would place them."""
    return _layout_of(cast(Hashable, struct), pointer_bits)


@cache
def _layout_of(struct: type[Struct], pointer_bits: int) -> Layout:
    fields, end, widest = {}, 0, struct.alignment
    for name, kind in inspect.get_annotations(struct, eval_str=True).items():
        is_inline = any(isinstance(note, Inline) for note in get_args(kind))
        if is_inline:
            kind, inline = get_args(kind)
            _, each, alignment = layout_of(kind, pointer_bits)
            size = each * inline.count
        else:
            size = alignment = scalar_of(kind).bits(pointer_bits) // 8
        end += -end % alignment
        fields[name] = Field(end, kind, is_inline)
        end, widest = end + size, max(widest, alignment)
    return Layout(fields, end + -end % widest, widest)


def size_of(struct: type[Struct]) -> int:
    return layout_of(struct).size


@dataclass(frozen=True, eq=False)
class Static:
    struct: type[Struct]


_S = TypeVar("_S", bound=Struct)
_F = TypeVar("_F")


def static(struct: type[_S]) -> _S:
    """At the top of a module: a global variable, zero at first."""
    return cast(_S, Static(struct))


def stack(struct: type[_S], count: int = 1) -> _S:
    """Zeroed structs that last until the function returns."""


def text(literal: str) -> Ptr:
    """The address of a constant C string."""


def texts(literals: tuple[str, ...]) -> tuple[Ptr, ...]:
    """At the top of a module: a table of the addresses of C strings."""
    return cast(tuple[Ptr, ...], literals)


def address_of(field: int) -> Ptr:
    """Where a struct's field is, as in `address_of(lock.state)`."""


def fetch_add(field: int, amount: int) -> int:
    """Add to a field atomically, and return its old value."""


def fetch_and(field: int, mask: int) -> int:
    """Clear a field's bits atomically, and return its old value."""


def fetch_or(field: int, mask: int) -> int:
    """Set a field's bits atomically, and return its old value."""


def exchange(field: int, new: int) -> int:
    """Replace a field atomically, and return its old value."""


def compare_exchange(field: int, expected: int, new: int) -> bool:
    """Replace a field atomically if it holds `expected`, and say whether it did."""


def either(function: _F, fallback: _F) -> _F:
    """A pointer to a function, or `fallback` if that is null."""


def bit_length(word: int) -> int:
    """As `int.bit_length`, of the word taken as unsigned."""


def pause() -> None:
    """Tell the processor that this is a spin loop."""


def va_list(variadic: tuple[int, ...]) -> Ptr:
    """The function's `*arguments`, to pass on as a C `va_list`."""


def passed_as(kind: object, word: int) -> int:
    """One of a call's `*arguments`, as another C type than their annotation gives."""


class Registers(Struct):
    eax: U32
    ebx: U32
    ecx: U32
    edx: U32


def cpuid(registers: Registers) -> None:
    """Run this x86 instruction on `registers`."""


def xgetbv(registers: Registers) -> None:
    """Run this x86 instruction on `registers`."""


def target_is(*words: str) -> bool:
    """As the test of an `if`: whether the target's string has one of `words`.

    `x86_64` and the like count as words, Android is also `linux`, and iOS is also `osx`. The
    statements that the test rules out are not compiled.
    """


def per_target(**choices: int | None) -> int:
    """The first choice whose name `target_is`, or else `other`. The rest are not compiled."""
