"""The symbols of a pipeline's functions: plain, or as a C++ compiler would spell them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from halide_nb.aot.interface import ARGV, METADATA, PLAIN, USER_CONTEXT, Argument, Interface
from halide_nb.ir import types
from halide_nb.target import Target, TargetOS


class CType(NamedTuple):
    """A built-in type or a struct, and any pointers to it."""

    name: str
    pointers: int = 0
    is_const: bool = False

    @property
    def is_struct(self) -> bool:
        return self.name not in _CODES

    def declaring(self, identifier: str) -> str:
        qualifiers = "const " * self.is_const + "struct " * self.is_struct
        return f"{qualifiers}{self.name} {'*' * self.pointers}{identifier}"


# In the Itanium ABI, and in Microsoft's.
_CODES = {
    "void": ("v", "X"),
    "bool": ("b", "_N"),
    "int8_t": ("a", "C"),
    "uint8_t": ("h", "E"),
    "int16_t": ("s", "F"),
    "uint16_t": ("t", "G"),
    "int": ("i", "H"),
    "int32_t": ("i", "H"),
    "uint32_t": ("j", "I"),
    "int64_t": ("x", "_J"),
    "uint64_t": ("y", "_K"),
    "float": ("f", "M"),
    "double": ("d", "N"),
}
_WHERE_LONG = {"int64_t": "l", "uint64_t": "m"}
# C has no portable 16-bit floats, so those pass as their bits.
_SCALARS = {
    types.F16: CType("uint16_t"),
    types.BF16: CType("uint16_t"),
    types.F32: CType("float"),
    types.F64: CType("double"),
    types.BOOL: CType("bool"),
    types.HANDLE: CType("void", 1),
}
_MOST_REMEMBERED = 10  # by Microsoft's back references


def c_type(argument: Argument) -> CType:
    if argument.is_buffer:
        return CType("halide_buffer_t", 1)
    if argument is USER_CONTEXT:
        return CType("void", 1, is_const=True)
    return _SCALARS.get(argument.type, CType(f"{argument.type}_t"))


def prototype(interface: Interface, suffix: str) -> tuple[CType, list[CType]]:
    """The result and parameters of the function whose name ends so."""
    return {
        PLAIN: (CType("int"), list(map(c_type, interface.arguments))),
        ARGV: (CType("int"), [CType("void", 2)]),
        METADATA: (CType("halide_filter_metadata_t", 1, is_const=True), []),
    }[suffix]


def symbol(interface: Interface, suffix: str) -> str:
    path, target = (*interface.namespaces, interface.name + suffix), interface.target
    if not interface.is_mangled:
        return path[-1]
    result, parameters = prototype(interface, suffix)
    if target.os is TargetOS.Windows:
        return _microsoft(path, result, parameters, target)
    return _itanium(path, parameters, target)


def _itanium(path: Sequence[str], parameters: Sequence[CType], target: Target) -> str:
    """Each namespace, struct and derived type is spelt once, and then referred to by number."""
    seen = [f"namespace {depth}" for depth in range(len(path) - 1)]
    has_long_int64 = target.bits == 64 and target.os in (TargetOS.Linux, TargetOS.Android)

    def spell(type_: CType, layers: str) -> str:
        if not layers and not type_.is_struct:
            return (has_long_int64 and _WHERE_LONG.get(type_.name)) or _CODES[type_.name][0]
        if (key := layers + type_.name) in seen:
            return f"S{_base_36(seen.index(key) - 1)}_"
        text = layers[0] + spell(type_, layers[1:]) if layers else f"{len(key)}{key}"
        seen.append(key)
        return text

    name = "".join(f"{len(word)}{word}" for word in path)
    listed = "".join(spell(it, "P" * it.pointers + "K" * it.is_const) for it in parameters)
    return f"_Z{f'N{name}E' if len(path) > 1 else name}{listed or 'v'}"


def _base_36(number: int) -> str:
    digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[number % 36]
    return "" if number < 0 else _base_36(number // 36 or -1) + digit


def _microsoft(
    path: Sequence[str], result: CType, parameters: Sequence[CType], target: Target
) -> str:
    """The first ten names, and the first ten long parameter types, are referred to by a digit."""
    names: list[str] = []
    long_types: list[CType] = []

    def name(word: str) -> str:
        if word in names[:_MOST_REMEMBERED]:
            return str(names.index(word))
        names.append(word)
        return f"{word}@"

    def spell(type_: CType) -> str:
        pointer = "PE" if target.bits == 64 else "P"
        targets = ["A"] * (type_.pointers - 1) + ["B" if type_.is_const else "A"]
        base = f"U{name(type_.name)}@" if type_.is_struct else _CODES[type_.name][1]
        return "".join(pointer + it for it in targets[: type_.pointers]) + base

    def parameter(type_: CType) -> str:
        if type_ in long_types[:_MOST_REMEMBERED]:
            return str(long_types.index(type_))
        if len(text := spell(type_)) > 1:
            long_types.append(type_)
        return text

    start = f"?{''.join(map(name, reversed(path)))}@YA{spell(result)}"
    return start + ("".join(map(parameter, parameters)) + "@Z" if parameters else "XZ")
