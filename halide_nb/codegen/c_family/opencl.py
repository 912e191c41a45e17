"""The dialect of OpenCL C 1.2.

A Buffer is two parameters, the memory and an offset in bytes. Shared memory is one more, the last.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from string import Template

import numpy as np

from halide_nb.algebra.linear import int_value
from halide_nb.codegen.c_family.dialect import UNARY, Guard, Parameter, Space, Use
from halide_nb.codegen.c_family.kernel import print_in_dialect
from halide_nb.codegen.c_family.names import CPP_KEYWORDS
from halide_nb.codegen.c_family.statements import signature
from halide_nb.codegen.kernels import KernelCode
from halide_nb.errors import HalideError
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Buffer, Const, Expr, ExternCall, Shuffle, Var
from halide_nb.ir.printer import ATOM, SUM, Shown, wrapped
from halide_nb.ir.types import F32, F64, Type
from halide_nb.target import Target

_WIDTHS = (2, 3, 4, 8, 16)
_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_SPACES = {Space.DEVICE: "__global", Space.BLOCK: "__local"}
_BUILT_IN = {
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "fma", "popcount", "min", "max")},
    "abs": "fabs",
    "round": "rint",
    "count_leading_zeros": "clz",
}
_MATH = frozenset(
    """exp log pow erf sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh
    atanh""".split()  # noqa: SIM905
)
_ATOMIC_OPERATIONS = ("add", "sub", "and", "or", "min", "max", "cmpxchg")

# There are no templates or overloads, so each type gets its own. $T is the type, and $S its lane's.
_HELPERS = {
    "min": "// A NaN gives the second operand.\n$T $name($T a, $T b) { return a < b ? a : b; }",
    "max": "// A NaN gives the second operand.\n$T $name($T a, $T b) { return a > b ? a : b; }",
    "count_trailing_zeros": "$T $name($T a) { return popcount(($T)~(a | -a)); }",
    "ramp": "$T $name($S base, $S stride) { return base + ($T)($lanes) * stride; }",
    "swap": """\
bool $name(volatile $space $T *at, $T old, $T value) {
    const $word expected = as_$word(old);
    return $cmpxchg((volatile $space $word *)at, expected, as_$word(value)) == expected;
}""",
    "swap_within": """\
// Atomic operations take whole words.
bool $name(volatile $space $T *at, $T old, $T value) {
    const size_t part = (size_t)at % 4 / sizeof($T);
    volatile $space uint *const word = (volatile $space uint *)(at - part);
    union { uint whole; $T parts[4 / sizeof($T)]; } before = {*word}, after = before;
    before.parts[part] = old;
    after.parts[part] = value;
    return atomic_cmpxchg(word, before.whole, after.whole) == before.whole;
}""",
}
_EXTENSIONS = {
    "cl_khr_fp64": "float64",
    "cl_khr_int64_base_atomics": "atomic updates of 64 bits",
    "cl_khr_int64_extended_atomics": "atomic minima, maxima or bitwise updates of 64 bits",
}
_NO_FUSION = """\
// Some products here must be rounded: they are strict, or a coordinate rests on them.
#pragma OPENCL FP_CONTRACT OFF"""
# The driver defines it.
_EXACT_DIVISION = """\
#ifdef INEXACT_DIVISION
#error "This kernel needs correctly rounded division and square roots, which the device lacks."
#endif"""

_TYPES = [
    f"{name}{lanes}"
    for name in "bool half float double quad char uchar short ushort int uint long ulong".split()  # noqa: SIM905
    for lanes in ("", *_WIDTHS)
]
_RESERVED = frozenset(
    [
        *CPP_KEYWORDS,
        *"""kernel global local constant private generic read_only write_only read_write pipe
        uniform complex imaginary vec_step shared select barrier get_group_id get_local_id
        get_local_size""".split(),  # noqa: SIM905
        *_TYPES,
        *_BUILT_IN.values(),
        *_MATH,
        *(f"{stem}{lanes}" for stem in ("vload", "vstore") for lanes in _WIDTHS),
        *(f"{stem}_{name}" for stem in ("atomic", "atom") for name in _ATOMIC_OPERATIONS),
        *(
            f"{stem}_{type_}"
            for stem in ("as", "convert", "swap_global", "swap_local", *_HELPERS)
            for type_ in _TYPES
        ),
    ]
)


def print_kernel(
    launch: st.Launch,
    name: str,
    numbers: Mapping[st.Stmt, int],
    target: Target,
    name_of: Callable[[Var], str],
) -> KernelCode:
    return print_in_dialect(OpenCL(), launch, name, numbers, name_of)


class OpenCL:
    reserved = _RESERVED
    vector_widths = _WIDTHS
    loop_guard = Guard(
        "get_local_id(0) < get_local_size(0)",
        "Always true. Without it, PoCL switches threads in every iteration.",
    )

    def __init__(self) -> None:
        self.uses: dict[Expr, Use] = {}
        self._helpers: dict[str, str] = {}
        self._extensions: set[str] = set()
        self._rules: set[str] = set()

    def type_name(self, type_: Type) -> str:
        if type_.is_bool:
            return "bool"
        if type_.with_lanes(1) is F64:
            self._extensions.add("cl_khr_fp64")
        if type_.is_float:
            lane = "float" if type_.bits == 32 else "double"
        else:
            lane = "u" * (not type_.is_signed) + _INTEGERS[type_.bits]
        return lane if type_.lanes == 1 else f"{lane}{type_.lanes}"

    def literal(self, node: Const, is_converted: bool) -> str:
        type_, value, name = node.type, node.value, self.type_name(node.type)
        if type_.is_bool:
            return "true" if value else "false"
        if type_.is_float:
            if math.isfinite(value):
                return f"{np.float32(value)!s}f" if type_ is F32 else repr(value)
            sign = "-" * (math.copysign(1, value) < 0)
            return sign + "(double)" * (type_ is F64) + ("NAN" if math.isnan(value) else "INFINITY")
        if type_.never_wraps and value == type_.lowest:
            return f"{name.upper()}_MIN"
        if type_.bits < 32:
            return f"({name})" * (not is_converted) + str(value)
        suffix = "L" * (type_.bits == 64 and not is_converted)
        return f"{value}{'u' * (not type_.is_signed)}{suffix}"

    def cast(self, source: Type, to: Type, value: Shown) -> Shown:
        if to.lanes == 1:
            return f"({self.type_name(to)}){wrapped(value, UNARY)}", UNARY
        keeps_bits = source.is_integer and to.is_integer and source.bits == to.bits
        return f"{'as' if keeps_bits else 'convert'}_{self.type_name(to)}({value[0]})", ATOM

    def use_operator(self, symbol: str, operands: Sequence[Type]) -> None:
        pass

    def call(self, name: str, type_: Type, operands: Sequence[Expr], args: Sequence[str]) -> str:
        if name.startswith("atomic_"):
            return self._atomic(name.removeprefix("atomic_"), operands[0], *args)
        if name in ("load", "store"):
            lanes, (buffer, index, *value) = max(type_.lanes, operands[-1].type.lanes), args
            return f"v{name}{lanes}({', '.join([*value, '0', f'&{buffer}[{index}]'])})"
        args, type_name = self._typed(operands, args), self.type_name(type_)
        listed = ", ".join(args)
        match name:
            case "broadcast" | "vector_of":
                return f"(({type_name})({listed}))"
            case "reinterpret":
                return f"as_{type_name}({listed})"
            case "select":
                return f"select({', '.join(reversed(args))})"
            case "rounded":
                self._rules.add(_NO_FUSION)
                return f"({listed})"
        if name in _BUILT_IN and not (name in _HELPERS and type_.is_float):
            return f"{_BUILT_IN[name]}({listed})"
        return f"{self._helper(name, name, type_)}({listed})"

    def _typed(self, operands: Sequence[Expr], args: Sequence[str]) -> list[str]:
        """Built-in functions are overloaded, so a constant must show its type."""
        return [
            self.literal(operand, False) if type(operand) is Const else arg
            for operand, arg in zip(operands, args, strict=True)
        ]

    def _helper(self, stem: str, template: str, type_: Type, **fields: str) -> str:
        whole, lane = self.type_name(type_), self.type_name(type_.with_lanes(1))
        name, lanes = f"{stem}_{whole}", ", ".join(map(str, range(type_.lanes)))
        code = Template(_HELPERS[template])
        self._helpers[name] = code.substitute(fields, name=name, T=whole, S=lane, lanes=lanes)
        return name

    def has_atomic_operations(self, type_: Type) -> bool:
        return type_.is_integer and type_.bits >= 32

    def _atomic(self, operation: str, buffer: Expr, name: str, index: str, *values: str) -> str:
        assert isinstance(buffer, Buffer)
        type_, space, place = buffer.element, _SPACES[self.uses[buffer].space], f"&{name}[{index}]"
        if operation == "load":
            return f"*(volatile {space} {self.type_name(type_)} *){place}"
        if operation != "swap":
            function = self._atomic_function(operation, type_)
        else:
            function = self._helper(
                f"swap_{space.strip('_')}",
                "swap" if type_.bits >= 32 else "swap_within",
                type_,
                space=space,
                word="ulong" if type_.bits == 64 else "uint",
                cmpxchg=self._atomic_function("cmpxchg", type_),
            )
        return f"{function}({', '.join([place, *values])})"

    def _atomic_function(self, operation: str, type_: Type) -> str:
        if type_.bits < 64:
            return f"atomic_{operation}"
        kind = "base" if operation in ("add", "sub", "cmpxchg") else "extended"
        self._extensions.add(f"cl_khr_int64_{kind}_atomics")
        return f"atom_{operation}"

    def shuffle(self, node: Shuffle, args: Sequence[Shown]) -> str:
        return f"{wrapped(args[0], ATOM)}.s{''.join(f'{lane:x}' for lane in node.lanes)}"

    def extern(self, node: ExternCall, args: Sequence[str]) -> str:
        name = node.name.removesuffix("f") if node.type.bits == 32 else node.name
        if name not in _MATH:
            raise HalideError(f"An OpenCL kernel cannot call the extern function {node.name}.")
        return f"{name}({', '.join(args)})"

    def parameter(self, var: Var, given: Type, name: str, fresh: Callable[[str], str]) -> Parameter:
        if isinstance(var, Buffer):
            use, memory, offset = self.uses[var], fresh(f"{name}.memory"), fresh(f"{name}.offset")
            pointer = f"__global {'const ' * (not use.is_written)}"
            # A compiler may move the accesses of a restrict pointer past a barrier.
            declaration = f"{pointer}uchar *{'restrict ' * (not use.is_exchanged)}{memory}"
            pointer += f"{self.type_name(var.element)} *"
            prologue = f"{pointer}{name} = ({pointer})({memory} + {offset});"
            return Parameter((declaration, f"long {offset}"), prologue)
        if given is var.type:
            return Parameter((f"{self.type_name(given)} {name}",))
        argument = fresh(f"{name}.given")
        prologue = f"const {self.type_name(var.type)} {name} = {argument};"
        return Parameter((f"{self.type_name(given)} {argument}",), prologue)

    def divide_exactly(self) -> None:
        self._rules.add(_EXACT_DIVISION)

    def grid_index(self, is_block: bool, axis: int) -> str:
        return f"get_{'group' if is_block else 'local'}_id({axis})"

    def shared_buffer(self, buffer: Buffer, name: str, start: Shown) -> str:
        pointer, where = f"__local {self.type_name(buffer.element)} *", "shared"
        if start[0] != "0":
            where = f"((__local uchar *)shared + {wrapped(start, SUM + 1)})"
        return f"{pointer}{name} = ({pointer}){where};"

    def private_buffer(self, buffer: Buffer, name: str, size: int) -> str:
        return f"{self.type_name(buffer.element)} {name}[{size}];"

    def barrier(self) -> str:
        is_global = any(use.is_exchanged for use in self.uses.values())
        return f"barrier(CLK_LOCAL_MEM_FENCE{' | CLK_GLOBAL_MEM_FENCE' * is_global});"

    def preamble(self) -> list[str]:
        extensions = [
            f"#ifndef {name}\n"
            f'#error "This kernel needs {what}, which the device lacks ({name})."\n'
            f"#endif\n#pragma OPENCL EXTENSION {name} : enable"
            for name, what in _EXTENSIONS.items()
            if name in self._extensions
        ]
        sections = [*extensions, *sorted(self._rules), *self._helpers.values()]
        return [line for section in sections for line in (*section.split("\n"), "")]

    def heading(self, launch: st.Launch, name: str, parameters: Sequence[str]) -> list[str]:
        # Its type aligns it.
        shared = ["__local uint4 *shared"] * bool(launch.shared)
        shape = [int_value(axis.extent) or 0 for axis in launch.threads]
        size = ", ".join(map(str, [*shape, 1, 1, 1][:3]))
        is_fixed = all(extent > 0 for extent in shape)
        attribute = [f"__attribute__((reqd_work_group_size({size})))"] * is_fixed
        return [*attribute, *signature(f"__kernel void {name}", [*parameters, *shared])]
