# mypy: disable-error-code="empty-body"
"""The subset of Python in which the native runtime is written. Think of it as C.

Every value is a signed 64-bit word: an integer, an address or the bits of a float. Annotations
give the C type of a parameter, a result or a field, and words are converted at those edges only.

- Statements: assignment, `if`, `while`, `for` over `range(stop)`, `break`, `continue`, `return`.
- Operators: arithmetic (which wraps; `//` and `%` truncate), bitwise, comparisons, `a if c else b`,
  `min`, `max`, and `and`, `or` and `not`, which give 0 or 1.
- A module's integers are constants. A function's name is its address, and a value annotated as a
  `Callable` can be called. A function whose body is `...` is one that the linker finds.
"""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar, cast, get_args, get_origin


@dataclass(frozen=True)
class Scalar:
    """A C type: LLVM's name for it, and the ctypes integer of its size and signedness."""

    llvm: str
    ctype: Any
    ordering: str = ""  # If reads and writes are atomic, LLVM's name for how they are ordered.


U8 = Annotated[int, Scalar("i8", ctypes.c_uint8)]
U16 = Annotated[int, Scalar("i16", ctypes.c_uint16)]
I32 = Annotated[int, Scalar("i32", ctypes.c_int32)]
I64 = Annotated[int, Scalar("i64", ctypes.c_int64)]
Bool = Annotated[bool, Scalar("i8", ctypes.c_uint8)]
Ptr = Annotated[int, Scalar("ptr", ctypes.c_ssize_t)]
Atomic32 = Annotated[int, Scalar("i32", ctypes.c_int32, "seq_cst")]
Atomic64 = Annotated[int, Scalar("i64", ctypes.c_int64, "seq_cst")]
Relaxed32 = Annotated[int, Scalar("i32", ctypes.c_int32, "monotonic")]
Relaxed64 = Annotated[int, Scalar("i64", ctypes.c_int64, "monotonic")]
HalfBits = Annotated[int, Scalar("half", ctypes.c_uint16)]
FloatBits = Annotated[int, Scalar("float", ctypes.c_uint32)]
DoubleBits = Annotated[int, Scalar("double", ctypes.c_int64)]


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


def layout_of(struct: type[Struct]) -> Layout:
    """The fields, placed as a C compiler would place them."""
    return _layout_of(cast(Hashable, struct))


@cache
def _layout_of(struct: type[Struct]) -> Layout:
    fields, end, widest = {}, 0, struct.alignment
    for name, kind in inspect.get_annotations(struct, eval_str=True).items():
        is_inline = any(isinstance(note, Inline) for note in get_args(kind))
        if is_inline:
            kind, inline = get_args(kind)
            size, alignment = size_of(kind) * inline.count, layout_of(kind).alignment
        else:
            size = alignment = ctypes.sizeof(scalar_of(kind).ctype)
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


def static(struct: type[_S]) -> _S:
    """At the top of a module: a global variable, zero at first."""
    return cast(_S, Static(struct))


def stack(struct: type[_S], count: int = 1) -> _S:
    """Zeroed structs that last until the function returns."""


def text(literal: str) -> Ptr:
    """The address of a constant C string."""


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


def bit_length(word: int) -> int:
    """As `int.bit_length`, of the word taken as unsigned."""


def pause() -> None:
    """Tell the processor that this is a spin loop."""


def va_list(variadic: tuple[int, ...]) -> Ptr:
    """The function's `*arguments`, to pass on as a C `va_list`."""


def per_os(*, linux: int, osx: int) -> int:
    """The one expression that suits the target. The other is not compiled."""


def per_arch(*, x86: int, arm: int) -> int:
    """The one expression that suits the target. The other is not compiled."""
