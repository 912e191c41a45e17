"""Calls to the dialect's own functions, which become instructions."""

from __future__ import annotations

import ast
import builtins
from typing import TYPE_CHECKING

from halide_nb.errors import HalideError
from halide_nb.runtime.native import dialect
from halide_nb.runtime.native.dialect import I32, Ptr, is_struct
from halide_nb.runtime.translator.module import Function, Module
from halide_nb.runtime.translator.writer import NOTHING, Place, Word
from halide_nb.target import Target, TargetOS

if TYPE_CHECKING:
    from halide_nb.runtime.translator.functions import Body

_ATOMICS: dict[Function, str] = {
    dialect.fetch_add: "add",
    dialect.fetch_and: "and",
    dialect.fetch_or: "or",
    dialect.exchange: "xchg",
}
_PAUSES = {
    "x86_64": "x86.sse2.pause()",
    "arm_64": "aarch64.hint(i32 1)",
    "arm_32": "arm.hint(i32 1)",
}
# LLVM has no intrinsic for cpuid, and llvmlite can assemble only for the host. So these are machine
# code. They take eax and ecx, and give eax, ecx, edx and edi.
_X86_ROUTINES: dict[Function, str] = {
    dialect.cpuid: "53 0F A2 89 DF 5B C3",  # push rbx; cpuid; mov edi, ebx; pop rbx; ret
    dialect.xgetbv: "0F 01 D0 C3",  # xgetbv; ret
}
_X86_RESULTS = "{i32, i32, i32, i32}"


def words_of(target: Target) -> list[str]:
    """What `target_is` and `per_target` know a target by."""
    kin = {TargetOS.Android: TargetOS.Linux, TargetOS.IOS: TargetOS.OSX}.get(target.os, target.os)
    return [f"{target.arch.value}_{target.bits}", kin.value, *str(target).split("-")]


def translate_intrinsic(body: Body, node: ast.Call) -> Word | None:
    """None if the call is to some other function."""
    function, module = body.named(node.func), body.module
    match function, node.args:
        case _, [address] if is_struct(function):
            return Word(body.word(address).operand, function)
        case builtins.min | builtins.max, [a, b]:
            operands = f"i64 {body.word(a).operand}, i64 {body.word(b).operand}"
            return Word(body.emit(f"call i64 @llvm.s{function.__name__}.i64({operands})"))
        case dialect.either, [first, second]:
            (chosen, kind), fallback = body.word(first), body.word(second).operand
            is_null = body.emit(f"icmp eq i64 {chosen}, 0")
            return Word(body.emit(f"select i1 {is_null}, i64 {fallback}, i64 {chosen}"), kind)
        case builtins.len, [table]:
            return Word(str(len(body.named(table))))
        case dialect.size_of, [struct]:
            return Word(str(body.layout(body.named(struct)).size))
        case dialect.stack, [struct, *length]:
            return _stack(body, body.named(struct), *map(body.word, length))
        case dialect.text, [ast.Constant(str(literal))]:
            return body.address(module.symbol(literal))
        case dialect.address_of, [field]:
            return body.address(body.place(field).pointer)
        case _, [field, value] if function in _ATOMICS:
            pointer, kind = body.place(field)
            operands = f"ptr {pointer}, {body.typed(body.word(value), kind)}"
            return body.widen(body.emit(f"atomicrmw {_ATOMICS[function]} {operands} seq_cst"), kind)
        case dialect.compare_exchange, [field, *values]:
            pointer, kind = body.place(field)
            operands = ", ".join(body.typed(body.word(value), kind) for value in values)
            pair = body.emit(f"cmpxchg ptr {pointer}, {operands} seq_cst seq_cst")
            swapped = body.emit(f"extractvalue {{{body.llvm(kind)}, i1}} {pair}, 1")
            return Word(body.emit(f"zext i1 {swapped} to i64"))
        case dialect.bit_length, [value]:
            zeros = body.emit(f"call i64 @llvm.ctlz.i64(i64 {body.word(value).operand}, i1 0)")
            return Word(body.emit(f"sub i64 64, {zeros}"))
        case dialect.pause, []:
            if hint := _PAUSES.get(words_of(module.target)[0]):
                body.lines.append(f"call void @llvm.{hint}")
            return NOTHING
        case _, [registers] if function in _X86_ROUTINES:
            _call_routine(body, _x86_routine(module, function), body.word(registers))
            return NOTHING
        case dialect.va_list, [_]:
            state = body.alloca("[32 x i8], align 8")
            body.lines.append(f"call void @llvm.va_start.p0(ptr {state})")
            machine, *words = words_of(module.target)
            is_struct_of_registers = "windows" not in words and (
                machine == "x86_64" or (machine == "arm_64" and "osx" not in words)
            )
            return body.address(state) if is_struct_of_registers else body.load(Place(state, Ptr))
        case dialect.per_target, []:
            for keyword in node.keywords:
                if keyword.arg in (*words_of(module.target), "other"):
                    return body.word(keyword.value)
            raise HalideError(f"The runtime has not been ported to {module.target}.")
    return None


def _stack(body: Body, struct: type[dialect.Struct], length: Word | None = None) -> Word:
    _, size, alignment = body.layout(struct)
    if length:
        total = body.emit(f"mul i64 {length.operand}, {size}")
        pointer = body.emit(f"alloca i8, i64 {total}, align {alignment}")
    else:
        total, pointer = str(size), body.alloca(f"[{size} x i8], align {alignment}")
    body.lines.append(f"call void @llvm.memset.p0.i64(ptr {pointer}, i8 0, i64 {total}, i1 0)")
    return body.address(pointer, struct)


def _x86_routine(module: Module, function: Function) -> str:
    symbol, code = f"@x86.{function.__name__}", _X86_ROUTINES[function].split()
    data = "".join(f"\\{byte}" for byte in code)
    definition = (
        f"define internal x86_regcallcc {_X86_RESULTS} {symbol}(i32, i32) naked noinline optnone "
        f'nounwind prologue [{len(code)} x i8] c"{data}" {{\nunreachable\n}}'
    )
    if definition not in module.lines:
        module.lines.append(definition)
    return symbol


def _call_routine(body: Body, symbol: str, registers: Word) -> None:
    places = [body.field(registers, name) for name in ("eax", "ecx", "edx", "ebx")]
    operands = ", ".join(body.typed(body.load(place), I32) for place in places[:2])
    # Through a volatile slot, or an optimiser would conclude from its body that it never returns.
    slot = body.alloca("ptr")
    body.lines.append(f"store volatile ptr {symbol}, ptr {slot}")
    callee = body.emit(f"load volatile ptr, ptr {slot}")
    results = body.emit(f"call x86_regcallcc {_X86_RESULTS} {callee}({operands})")
    for index, place in enumerate(places):
        result = body.emit(f"extractvalue {_X86_RESULTS} {results}, {index}")
        body.store(place, body.widen(result, I32))
