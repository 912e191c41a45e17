"""The C++ dialect, for GCC and Clang. One of these gathers the helpers that a file needs."""

import math
import re
from collections.abc import Sequence

import numpy as np

from halide_nb.codegen.c_family.cpp_memory import MEMORY
from halide_nb.codegen.c_family.cpp_scalars import RUNTIME, SCALARS
from halide_nb.codegen.c_family.cpp_vectors import REDUCTION_OPERATORS, VECTORS
from halide_nb.codegen.c_family.dialect import UNARY
from halide_nb.codegen.c_family.names import CPP_KEYWORDS, Names, string_literal
from halide_nb.errors import HalideError
from halide_nb.ir.expr import Const, Expr, ExternCall, Shuffle
from halide_nb.ir.printer import ATOM, Shown, wrapped
from halide_nb.ir.types import F32, F64, HANDLE, I32, U32, Type

_HELPERS = SCALARS | VECTORS | MEMORY | RUNTIME
# What a helper uses is found by name, apart from operators and overloads.
_ALSO_USES = {
    **{name: [name.removesuffix(" scalar")] for name in _HELPERS if name.endswith(" scalar")},
    **{f"vector_reduce_{name}": [f"operator{it}"] for name, it in REDUCTION_OPERATORS.items()},
    **{f"vector_reduce_{name}": [f"vector {name}"] for name in ("min", "max")},
    "ramp": ["operator+", "operator*"],
    "load_pairs": ["vector reinterpret"],
    **{f"vector {it}": [it] for it in ("rounded", "sqrt", "round", "floor", "ceil", "trunc")},
}
_FOUND_BY_NAME = _HELPERS.keys() - SCALARS.keys()
_TOLD_THEIR_TYPE = re.compile(r"load(_.*)?|broadcast|ramp|vector_of|reinterpret")

_OPENING = """\
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <type_traits>
#include <utility>

#if __cplusplus < 201703L || __FINITE_MATH_ONLY__
#error "Compile this file as C++17 or later, and without -ffast-math."
#endif

#ifdef __OPTIMIZE__
#define HALIDE_NB_INLINED __attribute__((always_inline))
#else
#define HALIDE_NB_INLINED
#endif
#define HALIDE_NB_INLINE inline HALIDE_NB_INLINED

// An algorithm may compare what is always so, and a schedule may compute spare points from garbage.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

namespace {
namespace halide_nb {
"""
_CLOSING = """\
}  // namespace halide_nb
}  // namespace

#pragma GCC diagnostic pop
"""


class Cpp:
    reserved = CPP_KEYWORDS | _HELPERS.keys() | {"std", "argv", "status"}

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._vector_types: dict[str, str] = {}
        self._externs: dict[tuple[str, str, str], str] = {}
        self._extern_names = Names()

    def use(self, helper: str) -> str:
        if helper not in self._used:
            self._used.add(helper)
            code = re.sub(r"//.*", "", _HELPERS[helper])
            for name in (
                *_FOUND_BY_NAME & set(re.findall(r"\w+", code)),
                *_ALSO_USES.get(helper, ()),
            ):
                self.use(name)
        return helper

    def surroundings(self) -> tuple[str, str]:
        """What goes before and after the functions, once they are all printed."""
        helpers = [code for name, code in _HELPERS.items() if name in self._used]
        aliases = [f"using {name} = {it};" for name, it in sorted(self._vector_types.items())]
        externs = [
            f'extern "C" {result} {name}({parameters}) HALIDE_NB_SYMBOL({string_literal(symbol)});'
            for (symbol, result, parameters), name in self._externs.items()
        ]
        sections = (_OPENING.rstrip(), *helpers, "\n".join(aliases), "\n".join(externs))
        return "\n\n".join(filter(None, sections)) + "\n", _CLOSING

    def type_name(self, type_: Type) -> str:
        if type_.lanes > 1:
            if type_.with_lanes(1) is HANDLE:
                raise HalideError(
                    "C++ source has no vectors of handles. Do not vectorize their use."
                )
            lane = self.type_name(type_.with_lanes(1))
            self._vector_types[str(type_)] = f"{self.use('Vec')}<{lane}, {type_.lanes}>"
            return str(type_)
        if type_.is_integer:
            return "bool" if type_.is_bool else f"{type_}_t"
        return self.use("handle") if type_ is HANDLE else {F32: "float", F64: "double"}[type_]

    def literal(self, node: Const, is_converted: bool) -> str:
        type_, value = node.type, node.value
        if type_.is_bool:
            return "true" if value else "false"
        if type_ is HANDLE:
            return f"{self.use('handle')}({value or 'nullptr'})"
        if type_.is_float:
            sign, suffix = "-" * (math.copysign(1, value) < 0), "f" * (type_ is F32)
            if math.isfinite(value):
                return f"{np.float32(value)!s}f" if type_ is F32 else repr(value)
            return sign + (
                f'__builtin_nan{suffix}("")' if math.isnan(value) else f"__builtin_inf{suffix}()"
            )
        if type_.never_wraps and value == type_.lowest:
            return f"INT{type_.bits}_MIN"
        digits = f"{value}{'u' * (type_.bits >= 32 and not type_.is_signed)}"
        return digits if is_converted or type_ in (I32, U32) else f"{type_}_t({digits})"

    def cast(self, source: Type, to: Type, value: Shown) -> Shown:
        if to.lanes > 1:
            return f"{self.use('convert')}<{self.type_name(to)}>({value[0]})", ATOM
        # Written as a call, a cast of a cast could be read as a declaration.
        between = "(uintptr_t)" * (HANDLE in (source, to))
        return f"({self.type_name(to)}){between}{wrapped(value, UNARY)}", UNARY

    def use_operator(self, symbol: str, operands: Sequence[Type]) -> None:
        if operands[0].lanes > 1:
            self.use(f"operator{symbol}" + " scalar" * (operands[-1].lanes == 1))

    def call(self, name: str, type_: Type, operands: Sequence[Expr], args: Sequence[str]) -> str:
        listed = ", ".join(args)
        if type_.lanes > 1 and name in SCALARS:
            if f"vector {name}" not in VECTORS:
                function = f"{self.use(name)}<{self.type_name(type_.with_lanes(1))}>"
                return self._each_lane(type_, function, listed)
            self.use(f"vector {name}" + " scalar" * (operands[-1].type.lanes == 1))
        else:
            self.use(name)
        told = f"<{self.type_name(type_)}>" if _TOLD_THEIR_TYPE.fullmatch(name) else ""
        if name == "store_streaming":
            told = f"<{operands[-1].type.lanes}>"
        return f"{name}{told}({listed})"

    def _each_lane(self, type_: Type, function: str, listed: str) -> str:
        return f"{self.use('each_lane')}<{self.type_name(type_)}, {function}>({listed})"

    def shuffle(self, node: Shuffle, args: Sequence[Shown]) -> str:
        lanes, parts = ", ".join(map(str, node.lanes)), ", ".join(text for text, _ in args)
        text = f"{self.use('shuffle')}<{lanes}>({parts})"
        return text if node.type.lanes > 1 else f"{text}[0]"

    def extern(self, node: ExternCall, args: Sequence[str]) -> str:
        self.use("HALIDE_NB_SYMBOL")
        result, *parameters = (self.type_name(it.type.with_lanes(1)) for it in (node, *node.args))
        key = (node.name, result, ", ".join(parameters))
        if key not in self._externs:
            self._externs[key] = self._extern_names.fresh(f"extern_{node.name}")
        name, listed = self._externs[key], ", ".join(args)
        return (
            f"{name}({listed})"
            if node.type.lanes == 1
            else self._each_lane(node.type, name, listed)
        )
