"""For the target feature `debug`: print each call of the pipeline, and what it does.

    unpack src                      unpack src; print "Entering pipeline out", src
    allocate f[w, h]                print "Allocating", 4 * w * h; allocate f[w, h]
    produce f; produce out    =>    produce f; produce out
    free f                          print "Freeing f"; free f; print "Leaving pipeline out"

The pipeline itself prints, so it does not matter how the runtime was built. This runs on the
outline, where the names that it prints become part of what a nest is cached by.
"""

import math
from functools import reduce

from halide_nb.algebra import simplify as s
from halide_nb.algebra.linear import int_value
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import FALSE, TRUE, ZERO, Buffer, Expr, ExternCall, Field, apply, const, text
from halide_nb.ir.kinds import DEVICE_DIRTY, HOST_DIRTY, LARGEST_ON_STACK, LoopKind, MemoryType
from halide_nb.ir.ops import Op
from halide_nb.ir.origin import Origin
from halide_nb.ir.types import I32, I64
from halide_nb.lowering.arguments import has_flag, inspection
from halide_nb.lowering.context import Context
from halide_nb.lowering.symbols import BufferArgument


def add_debug_log(entry: st.Procedure, context: Context) -> st.Procedure:
    name = context.symbols.name(context.plan.outputs[0])
    leaving = _log(Origin(), f"Leaving pipeline {name}")
    stages = {extern.name for func in context.plan.stored if (extern := func.function.extern)}
    logged: set[Buffer] = set()
    arguments = {argument.data for argument in context.symbols.arguments}

    def announce(stmt: st.Stmt, previous: st.Stmt | None) -> list[st.Stmt]:
        match stmt:
            case st.Allocate(buffer=buffer) if _may_use_heap(stmt):
                logged.add(buffer)
                return [_log(stmt.origin, "Allocating ", _bytes(stmt), f" bytes for {buffer.name}")]
            case st.Free(buffer=buffer) if buffer in logged:
                return [_log(stmt.origin, f"Freeing {buffer.name}")]
            case st.Let(value=ExternCall() as call) if call.name in stages:
                return [_log(stmt.origin, f"Calling the extern stage {call.name}")]
            case st.Kernel(body=(first, *_)):
                func = first.origin.func
                of = f" for {context.symbols.name(func)}" if func else ""
                return [_log(stmt.origin, f"Launching a kernel{of}")]
            case st.Transfer():
                return _announce_copy(stmt, previous, arguments)
        return [leaving] if isinstance(stmt, st.Return) else []

    def visit(body: st.Body) -> st.Body:
        result: list[st.Stmt] = []
        for previous, stmt in zip((None, *body), body, strict=False):
            # A print would make the lanes run in turn, and a kernel cannot print.
            is_vector = isinstance(stmt, st.For) and stmt.kind is LoopKind.Vectorized
            is_silent = is_vector or isinstance(stmt, st.Kernel)
            result += [
                *announce(stmt, previous),
                stmt if is_silent else stmt.map(st.unchanged, visit),
            ]
        return tuple(result)

    body = visit(entry.body)
    unpacks = (
        at for at, it in enumerate(body) if isinstance(it, st.Unpack) and it.data in arguments
    )
    start = 1 + max(unpacks)
    entering = [
        _log(Origin(), f"Entering pipeline {name} for {context.target}"),
        *(
            _log(Origin(), f"  {var.name}: {var.type} = ", var)
            for var in entry.parameters
            if not isinstance(var, Buffer)
        ),
        *map(_describe, context.symbols.arguments),
    ]
    return st.Procedure(entry.parameters, (*body[:start], *entering, *body[start:], leaving))


def _log(origin: Origin, *parts: Expr | str) -> st.Stmt:
    pieces = (text(part) if isinstance(part, str) else part for part in (*parts, "\n"))
    return st.Evaluate(origin, apply(Op.PRINT, I32, (ZERO, TRUE, *pieces)))


def _announce_copy(
    stmt: st.Transfer, previous: st.Stmt | None, arguments: set[Buffer]
) -> list[st.Stmt]:
    found = inspection(stmt.origin, stmt.descriptor, stmt.buffer.name, has_device=True)
    assert found.device
    is_discarded = isinstance(previous, st.Transfer) and previous.kind is st.TransferKind.DISCARD
    if stmt.kind is st.TransferKind.COPY_TO_HOST and not is_discarded:
        side, is_needed = "host", has_flag(found, DEVICE_DIRTY)
    elif stmt.kind is st.TransferKind.COPY_TO_DEVICE and not is_discarded:
        is_new = s.eq(found.device, 0) if stmt.buffer in arguments else FALSE
        side, is_needed = "device", s.or_(has_flag(found, HOST_DIRTY), is_new)
    else:
        return []
    line = _log(stmt.origin, f"Copying {stmt.buffer.name} to the {side}")
    return [found, st.If(stmt.origin, is_needed, (line,))]


def _describe(argument: BufferArgument) -> st.Stmt:
    role, data = "output" if argument.is_output else "input", argument.data
    parts: list[Expr | str] = [f"  {data.name}: {role} of {data.element} at ", data]
    for dimension in range(len(argument.dimensions)):
        low, extent, stride = (argument.fields[dimension, field] for field in Field)
        parts += [", {min ", low, ", extent ", extent, ", stride ", stride, "}"]
    return _log(Origin(argument.array), *parts)


def _may_use_heap(stmt: st.Allocate) -> bool:
    extents = [int_value(extent) for extent in stmt.extents]
    size = stmt.buffer.element.bytes * math.prod(extent or 0 for extent in extents)
    return None in extents or size > LARGEST_ON_STACK or stmt.memory is MemoryType.Heap


def _bytes(stmt: st.Allocate) -> Expr:
    counts = [s.cast(I64, s.maximum(extent, 0)) for extent in stmt.extents]
    return reduce(s.mul, [*counts, const(I64, stmt.buffer.element.bytes)])
