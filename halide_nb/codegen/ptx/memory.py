"""Loads and stores in a kernel. LLVM works out the address space of each from its pointer."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from halide_nb.algebra.linear import split
from halide_nb.algebra.simplify import add, mul
from halide_nb.codegen.builder import Value
from halide_nb.codegen.llvm_types import in_memory, type_name
from halide_nb.codegen.memory import index_parts, is_pairs, stored_form, update_atomically
from halide_nb.ir.expr import Buffer, Expr, Load, MaskedLoad
from halide_nb.ir.ops import Op
from halide_nb.ir.stmt import Store
from halide_nb.ir.types import F32, F64
from halide_nb.lowering import vectors
from halide_nb.lowering.updates import as_update

if TYPE_CHECKING:
    from halide_nb.codegen.ptx.values import KernelValues

Access = tuple[Buffer, Expr]
"""Memory, and an index into it."""

_WIDEST_BYTES = 16


def unit_bytes(buffer: Buffer, index: Expr) -> int:
    """How much of a dense vector one instruction can move, if its address is a multiple of that."""
    size = buffer.element.bytes * index.type.lanes
    return min(size & -size, _WIDEST_BYTES)


def _address(values: KernelValues, buffer: Buffer, index: Expr, more: Value | None) -> Value:
    """Of an element that is about to be accessed.

    An index fits its type, but its terms alone may not. So its constant is not simply added to the
    pointer: what is added is its distance from that of an earlier access with the same terms.
    """
    (terms, constant), type_, builder = split(index), index.type, values.builder
    parts = [(values.exact(atom), scale) for atom, scale in terms.items()]
    total = values.sum(type_, parts + ([(more, 1)] if more else []))
    base = values.exact(buffer)

    def moved(pointer: Value, step: Value) -> Value:
        element = type_name(in_memory(buffer.element))
        instruction = f"getelementptr {element}, ptr {pointer}, {type_name(type_)} {step}"
        return builder.pure(instruction, pointer, step)

    key = (base.name, total.name)
    if (earlier := values.addresses.get(key)) is None:
        pointer = moved(base, values.sum(type_, [(total, 1)], constant))
        builder.remember(values.addresses, key, Value(pointer.name, builder.depth))
        values.constants[key] = constant
        return pointer
    distance = type_.wrap(constant - values.constants[key])
    return moved(earlier, Value(str(distance))) if distance else earlier


def _lane_address(values: KernelValues, buffer: Buffer, index: Expr, lane: int) -> Value:
    step = 0
    if is_pairs(index):
        index, (lane, step) = index.args[0], divmod(lane, 2)
    base, offsets = index_parts(index)
    if offsets is None:
        return _address(values, buffer, add(base, lane + step), None)
    if ramp := vectors.as_ramp(offsets):
        return _address(values, buffer, add(add(base, step), mul(ramp[1], lane)), None)
    offset = values.lane(offsets.type, values.exact(offsets), lane)
    return _address(values, buffer, add(base, step), offset)


def _lane(values: KernelValues, node: Expr, value: Value, lane: int) -> Value:
    return value if node.type.lanes == 1 else values.lane(node.type, value, lane)


def load(values: KernelValues, node: Load | MaskedLoad) -> Value:
    buffer, (index, *masks), type_ = node.buffer, node.args, in_memory(node.type)
    scalar = type_name(type_.with_lanes(1))

    def read(name: str, alignment: int, lane: int) -> Value:
        pointer = _lane_address(values, buffer, index, lane)
        hint = ", !invariant.load !{}" * (buffer in values.unchanging)
        instruction = f"load {name}, ptr {pointer}, align {alignment}{hint}"
        return values.builder.read(buffer, instruction, pointer)

    def read_lane(lane: int) -> Value:
        if not masks:
            return read(scalar, type_.bytes, lane)
        is_wanted = _lane(values, masks[0], values.exact(masks[0]), lane)
        return values.builder.only_if(is_wanted, scalar, partial(read, scalar, type_.bytes, lane))

    if type_.lanes == 1:
        value = read_lane(0)
    elif not masks and (buffer, index) in values.aligned:
        value = read(type_name(type_), unit_bytes(buffer, index), 0)
    else:
        value = values.vector(type_, [read_lane(lane) for lane in range(type_.lanes)])
    return values.math(type_).binary("icmp ne", value, 0) if node.type.is_bool else value


def store(values: KernelValues, stmt: Store) -> None:
    builder, buffer, (index,) = values.builder, stmt.buffer, stmt.coordinates
    type_, value = in_memory(stmt.value.type), stored_form(values, stmt.value)

    def write(lane: int) -> None:
        element = value if type_.lanes == 1 else values.lane(type_, value, lane)
        scalar, pointer = type_name(type_.with_lanes(1)), _lane_address(values, buffer, index, lane)
        builder.do(f"store {scalar} {element}, ptr {pointer}, align {type_.bytes}")

    values.exact(index)  # which may read what the first lane overwrites
    if stmt.mask:
        mask = values.exact(stmt.mask)
        for lane in range(type_.lanes):
            with builder.when(_lane(values, stmt.mask, mask, lane)):
                write(lane)
    elif (buffer, index) in values.aligned:
        pointer, alignment = _lane_address(values, buffer, index, 0), unit_bytes(buffer, index)
        builder.do(f"store {type_name(type_)} {value}, ptr {pointer}, align {alignment}")
    else:
        for lane in range(type_.lanes):
            write(lane)
    builder.overwrite(frozenset((buffer,)))


def store_atomically(values: KernelValues, stmt: Store) -> None:
    """A device has more atomic instructions than the host. LLVM makes the narrow ones of loops."""
    pointer = _lane_address(values, stmt.buffer, stmt.coordinates[0], 0)
    type_, (op, operand) = stmt.value.type, as_update(stmt) or (None, stmt.value)
    name = None
    if type_ in (F32, F64) and op is Op.ADD:
        name = "fadd"
    elif type_.is_integer and not type_.is_bool and op in (Op.MIN, Op.MAX):
        name = ("" if type_.is_signed else "u") + op.name.lower()
    if name:
        update = f"atomicrmw {name} ptr {pointer}, {values.typed(operand)}"
        values.builder.here(f'{update} syncscope("device") monotonic, align {type_.bytes}')
    else:
        update_atomically(values, stmt, pointer, "device")
    values.builder.overwrite(frozenset((stmt.buffer,)))
