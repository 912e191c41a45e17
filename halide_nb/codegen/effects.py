"""Calls out of generated code: extern functions, printing, failing and tracing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from halide_nb.codegen import memory
from halide_nb.codegen.builder import Value
from halide_nb.codegen.llvm_types import in_memory, type_name
from halide_nb.codegen.messages import message_bytes, printf_pattern
from halide_nb.ir.expr import Apply, Expr, ExternCall, Text
from halide_nb.ir.ops import Op
from halide_nb.ir.stmt import ErrorCode
from halide_nb.ir.types import BF16, F32, F64, HANDLE, I64, U32, Type
from halide_nb.lowering.tracing import Event

if TYPE_CHECKING:
    from halide_nb.codegen.values import Values

OPS = frozenset({Op.ADDRESS_OF, Op.FORMAT, Op.PRINT, Op.REQUIRE, Op.TRACE, Op.TRACED})
Fail = Callable[[Value, object, str | None], None]
"""Unless a condition holds: make a call, if there is one, and return a status."""

_TRACE_EVENT = "{ptr, ptr, ptr, ptr, i32, i32, i32, i32, i32}"


def emit(values: Values, node: Apply) -> Value:
    if node.op is Op.TRACE:
        return _trace(values, node)
    if node.op is Op.FORMAT:
        return _format(values, node.args)
    if node.op is Op.ADDRESS_OF:
        assert isinstance(node.args[0], Text)
        return Value(values.module.declare(node.args[0].value, "void", ""))
    value, condition, *parts = node.args
    if node.op is Op.PRINT:
        with values.builder.when(values.exact(condition)):
            values.builder.do(message_call(values, "halide_nb_print", parts))
    elif node.op is Op.REQUIRE:
        call = message_call(values, "halide_nb_error", parts)
        values.fail(values.exact(condition), ErrorCode.REQUIREMENT_FAILED.value, call)
    return values.exact(value)


def message_call(values: Values, function: str, parts: Sequence[Expr]) -> str:
    symbol = values.module.declare(function, "void", "ptr, ptr, ...")
    return f"call void (ptr, ptr, ...) {symbol}(ptr %context, {_printf_arguments(values, parts)})"


def _format(values: Values, parts: Sequence[Expr]) -> Value:
    size = message_bytes(parts)
    text = values.builder.alloca(f"[{size} x i8]")
    symbol = values.module.declare("halide_nb_format", "ptr", "ptr, i64, ptr, ...")
    arguments = f"ptr {text}, i64 {size}, {_printf_arguments(values, parts)}"
    values.builder.here(f"call ptr (ptr, i64, ptr, ...) {symbol}({arguments})")
    return Value(text.name, values.builder.depth)


def _printf_arguments(values: Values, parts: Sequence[Expr]) -> str:
    pattern, rest = printf_pattern(parts)
    return ", ".join(
        [f"ptr {values.module.string(pattern)}", *(_promoted(values, p) for p in rest)]
    )


def _promoted(values: Values, part: Expr) -> str:
    type_, math = part.type, values.math(part.type)
    if type_ in (HANDLE, F64):
        return values.typed(part)
    if type_.is_bool:
        yes, no = (Value(values.module.string(word)) for word in ("true", "false"))
        return f"ptr {values.math(HANDLE).select(values.exact(part), yes, no)}"
    if type_ is BF16:
        bits = values.math(U32).binary("shl", math.convert("zext", values.exact(part), U32), 16)
        single = values.math(U32).convert("bitcast", bits, F32)
        return f"double {values.math(F32).convert('fpext', single, F64)}"
    if type_.is_float:
        return f"double {math.convert('fpext', values.exact(part), F64)}"
    value = values.held(part)
    if type_.bits < 64 and not type_.never_wraps:
        value = math.convert("sext" if type_.is_signed else "zext", value, I64)
    return f"i64 {value}"


def _parameter(type_: Type) -> str:
    """The C ABI extends small integers. RISC-V's wants even a uint32 sign-extended."""
    if not type_.is_integer or type_.bits == 64:
        return type_name(type_)
    return type_name(type_) + (" signext" if type_.is_signed or type_.bits == 32 else " zeroext")


def extern(values: Values, node: ExternCall) -> Value:
    builder, scalar = values.builder, node.type.with_lanes(1)
    parameters = [_parameter(arg.type.with_lanes(1)) for arg in node.args]
    symbol = values.module.declare(node.name, type_name(scalar), ", ".join(parameters))

    def call(operands: list[Value]) -> Value:
        listed = ", ".join(
            f"{name} {value}" for name, value in zip(parameters, operands, strict=True)
        )
        instruction = f"call {type_name(scalar)} {symbol}({listed})"
        if node.is_pure:
            return builder.pure(instruction, *operands)
        builder.overwrite(None)
        return builder.here(instruction)

    operands = [values.exact(arg) for arg in node.args]
    if node.type.lanes == 1:
        return call(operands)
    pairs = list(zip(node.args, operands, strict=True))
    lanes = range(node.type.lanes)
    results = [call([values.lane(arg.type, value, at) for arg, value in pairs]) for at in lanes]
    return values.vector(node.type, results)


def fill_struct(
    values: Values, layout: str, fields: Sequence[str], at: Value | None = None
) -> Value:
    """Store typed values in a struct or an array, which is new unless `at` says where it is."""
    builder = values.builder
    at = at or builder.alloca(layout)
    for index, field in enumerate(fields):
        place = builder.pure(f"getelementptr {layout}, ptr {at}, i32 0, i32 {index}", at)
        builder.do(f"store {field}, ptr {place}, align 1")
    return at


def _trace(values: Values, node: Apply) -> Value:
    value, event, name, tag, component, parent, *coordinates = node.args
    held = type_name(in_memory(value.type))
    code = values.exact(event).name
    has_value, has_tag = int(code) in (Event.LOAD, Event.STORE), int(code) == Event.TAG
    datum = fill_struct(values, f"{{{held}}}", [f"{held} {memory.stored_form(values, value)}"])
    lanes = value.type.lanes
    where = values.builder.alloca(f"[{len(coordinates) * lanes} x i32]")
    for index, coordinate in enumerate(coordinates):
        place = values.builder.pure(f"getelementptr i32, ptr {where}, i64 {index * lanes}")
        values.builder.do(f"store {values.typed(coordinate)}, ptr {place}, align 4")
    fields = (
        values.typed(name),
        f"ptr {datum if has_value else 'null'}",
        f"ptr {where}",
        values.typed(tag) if has_tag else "ptr null",
        f"i32 {value.type.abi_code}",
        *map(values.typed, (event, parent, component)),
        f"i32 {len(coordinates) * lanes}",
    )
    symbol = values.module.declare("halide_trace", "i32", "ptr, ptr")
    record = fill_struct(values, _TRACE_EVENT, fields)
    return values.builder.here(f"call i32 {symbol}(ptr %context, ptr {record})")
