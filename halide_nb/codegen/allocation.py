"""Memory for Funcs, on the stack or the heap, and Halide's descriptors of it."""

from __future__ import annotations

from halide_nb.codegen import memory
from halide_nb.codegen.builder import Value
from halide_nb.codegen.effects import fill_struct, message_call
from halide_nb.codegen.storage import OUT_OF_MEMORY, StackFrame, size_limit
from halide_nb.codegen.values import Values
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Buffer, text
from halide_nb.ir.kinds import LARGEST_ON_STACK
from halide_nb.ir.types import F64, HANDLE, I32, I64

BUFFER = "{i64, ptr, ptr, i64, i32, i32, ptr, ptr}"  # halide_buffer_t
_DEVICE, _INTERFACE, _HOST, _FLAGS, _TYPE, _DIMENSIONS, _DIM = range(7)
_FIELDS = 4  # a halide_dimension_t has a min, an extent, a stride and flags


class Allocations:
    """Those of one function."""

    def __init__(self, values: Values) -> None:
        self._values, self._builder = values, values.builder
        self._frame = StackFrame(values.module.target)
        self._on_stack: dict[tuple[Buffer, int], Value] = {}
        # Holds each block from the heap while it is live, so that a failure can free it. They
        # are volatile, or else each would need a phi with an operand for every way to fail.
        self._owners: dict[Buffer, Value] = {}

    def allocate(self, stmt: st.Allocate) -> None:
        values, buffer = self._values, stmt.buffer
        if (fixed := self._frame.fixed_size(stmt)) is not None:
            pointer, size = self._stack(buffer, fixed), Value(str(fixed))
        else:
            size = self._checked_size(stmt)
            place = self._stack_or_heap if self._frame.takes_if_small(stmt) else self._heap
            pointer = place(buffer, size)
        if stmt.fill is not None:
            operands = f"ptr {pointer}, i8 {stmt.fill}, i64 {size}, i1 false"
            self._builder.do(f"call void @llvm.memset.p0.i64({operands})")
        values.define(buffer, pointer)
        self._builder.overwrite(frozenset((buffer,)))

    def _stack(self, buffer: Buffer, size: int) -> Value:
        if (buffer, size) not in self._on_stack:
            alignment = self._frame.reserve(buffer, size)
            self._on_stack[buffer, size] = self._builder.alloca(f"[{max(size, 1)} x i8]", alignment)
        return self._on_stack[buffer, size]

    def _checked_size(self, stmt: st.Allocate) -> Value:
        values, (limit, reason) = self._values, size_limit(self._values.module.target)
        whole, real = values.math(I64), values.math(F64)
        # The estimate in floating point cannot overflow.
        size, estimate = (
            whole.constant(stmt.buffer.element.bytes),
            real.constant(stmt.buffer.element.bytes),
        )
        for extent in stmt.extents:
            count = whole.intrinsic("smax", values.held(extent), whole.constant(0))
            size = whole.binary("mul", size, count)
            estimate = real.binary("fmul", estimate, whole.convert("sitofp", count, F64))
        fits = real.binary("fcmp ole", estimate, real.constant(limit))
        self._require(fits, st.ErrorCode.ALLOCATION_TOO_LARGE, reason)
        return size

    def _require(self, condition: Value, code: st.ErrorCode, reason: str) -> None:
        call = message_call(self._values, "halide_nb_error", [text(reason)])
        self._values.fail(condition, code.value, call)

    def _heap(self, buffer: Buffer, size: Value) -> Value:
        builder = self._builder
        if buffer not in self._owners:
            self._owners[buffer] = builder.alloca("ptr")
            builder.allocas.append(f"  store volatile ptr null, ptr {self._owners[buffer]}")
        malloc = self._values.module.declare("halide_nb_allocate", "ptr", "ptr, i64")
        pointer = builder.here(f"call ptr {malloc}(ptr %context, i64 {size})")
        builder.do(f"store volatile ptr {pointer}, ptr {self._owners[buffer]}")
        succeeded = builder.here(f"icmp ne ptr {pointer}, null")
        self._require(succeeded, st.ErrorCode.OUT_OF_MEMORY, OUT_OF_MEMORY)
        return pointer

    def _stack_or_heap(self, buffer: Buffer, size: Value) -> Value:
        is_large = self._values.math(I64).binary("icmp sgt", size, LARGEST_ON_STACK)
        with self._builder.when(is_large):
            self._heap(buffer, size)
        block = self._builder.here(f"load volatile ptr, ptr {self._owners[buffer]}")
        return self._values.math(HANDLE).select(
            is_large, block, self._stack(buffer, LARGEST_ON_STACK)
        )

    def free(self, buffer: Buffer) -> None:
        if owner := self._owners.get(buffer):
            free = self._values.module.declare("halide_nb_free", "void", "ptr, ptr")
            block = self._builder.here(f"load volatile ptr, ptr {owner}")
            self._builder.do(f"call void {free}(ptr %context, ptr {block})")
            self._builder.do(f"store volatile ptr null, ptr {owner}")

    def free_all(self) -> None:
        for buffer in self._owners:
            self.free(buffer)


def flags_of(values: Values, descriptor: Value) -> Value:
    """The address of a halide_buffer_t's flags."""
    return values.builder.here(f"getelementptr {BUFFER}, ptr {descriptor}, i32 0, i32 {_FLAGS}")


def _field(values: Values, descriptor: Value, index: int) -> Value:
    place = values.builder.here(f"getelementptr {BUFFER}, ptr {descriptor}, i32 0, i32 {index}")
    return values.builder.here(f"load ptr, ptr {place}")


def inspect(values: Values, stmt: st.Inspect) -> None:
    builder, descriptor = values.builder, values.exact(stmt.descriptor)
    for index, var in zip((_FLAGS, _TYPE, _DIMENSIONS, _DEVICE), stmt.defines(), strict=False):
        place = builder.here(f"getelementptr {BUFFER}, ptr {descriptor}, i32 0, i32 {index}")
        values.define(var, builder.here(f"load i{var.type.bits}, ptr {place}"))


def unpack(values: Values, stmt: st.Unpack) -> None:
    builder, descriptor = values.builder, values.exact(stmt.descriptor)
    values.define(stmt.data, _field(values, descriptor, _HOST))
    dimensions = _field(values, descriptor, _DIM)
    for number, var in enumerate(stmt.fields):
        dimension, field = divmod(number, 3)
        place = builder.here(
            f"getelementptr i32, ptr {dimensions}, i32 {dimension * _FIELDS + field}"
        )
        values.define(
            var, values.math(I32).convert("sext", builder.here(f"load i32, ptr {place}"), I64)
        )


def pack(values: Values, stmt: st.Pack) -> None:
    fields = [
        field
        for dimension in stmt.dimensions
        for field in (
            *map(values.typed, (dimension.min, dimension.extent, dimension.stride)),
            "i32 0",
        )
    ]
    layout = f"[{len(fields)} x i32]"
    if stmt.exists:
        fill_struct(values, layout, fields, _field(values, values.exact(stmt.descriptor), _DIM))
        return
    data = None if stmt.owner else stmt.data
    host = memory.address(values, data, stmt.start) if data and stmt.start else "null"
    header = ["i64 0", "ptr null", f"ptr {host}", "i64 0", f"i32 {stmt.element.abi_code}"]
    shape = [
        f"i32 {len(stmt.dimensions)}",
        f"ptr {fill_struct(values, layout, fields)}",
        "ptr null",
    ]
    values.define(stmt.descriptor, fill_struct(values, BUFFER, header + shape))
