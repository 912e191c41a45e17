"""The parts of a message, as a pattern for printf."""

from collections.abc import Sequence

from halide_nb.ir.expr import Expr, Text
from halide_nb.ir.types import F64, HANDLE, Type

_LONGEST_NUMBER = 48  # the lowest float32, with six decimals


def _specifier(type_: Type) -> str:
    if type_.is_float:
        return "%e" if type_ is F64 else "%f"
    if type_.is_integer:
        return "%s" if type_.is_bool else "%lld" if type_.is_signed else "%llu"
    assert type_ is HANDLE
    return "%p"


def printf_pattern(parts: Sequence[Expr]) -> tuple[str, list[Expr]]:
    """And its arguments. Pass floats as doubles, integers in 64 bits, and bools as words."""
    pieces = (p.value.replace("%", "%%") if type(p) is Text else _specifier(p.type) for p in parts)
    return "".join(pieces), [part for part in parts if type(part) is not Text]


def message_bytes(parts: Sequence[Expr]) -> int:
    """Enough for the text and its terminator."""
    return sum(len(p.value.encode()) if type(p) is Text else _LONGEST_NUMBER for p in parts) + 1
