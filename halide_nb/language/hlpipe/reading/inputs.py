"""The Params, ImageParams and Buffers of a file, and what is required of the arguments."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping

import numpy as np

from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.ir.expr import Field
from halide_nb.ir.kinds import MemoryType
from halide_nb.ir.types import I32, Type, TypeCode, make_type
from halide_nb.language.buffer import Buffer, buffer_of_data, sides_of
from halide_nb.language.buffer_layout import dimension_count, element_type
from halide_nb.language.expr import optional_expr, optional_node, wrap
from halide_nb.language.hlpipe.decoding import damaged, lacking
from halide_nb.language.hlpipe.layout import Table
from halide_nb.language.hlpipe.vocabulary import USER_CONTEXT
from halide_nb.language.image_param import OutputImageParam
from halide_nb.language.nodes import Node
from halide_nb.language.parameter import Parameter
from halide_nb.language.records import ImageRecord, Record
from halide_nb.language.types import public_type, value_type
from halide_nb.program.algorithm import Data

Read = Callable[[Table | None], Node]

_SHAPE = re.compile(r"(.+)\.(min|extent|stride)\.([0-9]{1,3})")
_LONGEST_NAME = 1000
_MOST_ELEMENTS = 1 << 31


def checked_name(name: str) -> str:
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise damaged(f"{name[:40]!r} is not a name")
    return name


def type_of(table: Table) -> Type:
    if table.lanes != 1:
        raise lacking(f"a vector type of {table.lanes} lanes")
    if not table.bits:
        raise damaged("a type has no bits")
    return value_type(public_type(make_type(TypeCode[table.code], table.bits, 1)))


def memory_of(name: str) -> MemoryType:
    if name not in MemoryType.__members__:
        raise lacking(f"MemoryType.{name}")
    return MemoryType[name]


def _dtype(type_: Type) -> np.dtype[np.generic]:
    return np.asarray(Buffer(public_type(type_), [1])).dtype


class Inputs:
    """Halide lists its inputs as externals, which have a type and no more. It describes only the
    buffers of its Funcs, but takes a description of an input too."""

    def __init__(self, file: Table, given: Mapping[str, Parameter]) -> None:
        self.descriptions = {it.name: it for it in file.parameters if it.defined}
        self._given = given
        self._given_records = {it._record for it in given.values()}
        declared = self.descriptions | {it.name: it for it in file.externals}
        for name in (USER_CONTEXT, *(name for func in file.funcs for name in func.buffers)):
            declared.pop(name, None)
        in_order = sorted(declared.values(), key=lambda it: (not it.is_buffer, it.name))
        self.parameters = {it.name: self._parameter(it) for it in in_order}
        self.buffers = {it.name: _buffer(it) for it in file.buffers if it.defined}
        self.outputs: dict[str, tuple[ir.Array, int]] = {}  # each with its dimensions

    def _parameter(self, table: Table) -> Parameter:
        type_, name = public_type(type_of(table.type)), checked_name(table.name)
        own = Parameter(type_, table.is_buffer, table.dimensions, name)
        other = self._given.get(name, own)
        if _signature(other) != _signature(own):
            raise HalideError(f"its {name} is {_signature(own)}, not {_signature(other)}.")
        return other

    def is_given(self, record: Record) -> bool:
        return record in self._given_records

    def image(self, name: str, is_embedded: bool) -> ImageRecord:
        source = (self.buffers if is_embedded else self.parameters).get(name)
        if source is None or not isinstance(source._record, ImageRecord):
            raise damaged(f"it has no buffer called {name!r}")
        return source._record

    def variable(self, name: str) -> Node:
        """A Param, or a part of a buffer's shape."""
        if name == USER_CONTEXT:
            return ir.USER_CONTEXT
        if name in self.parameters and not self.parameters[name].is_buffer():
            param: Node = self.parameters[name]._record.param
            return param
        if match := _SHAPE.fullmatch(name):
            owner, field, dimension = match[1], Field[match[2].upper()], int(match[3])
            if owner in self.buffers:
                for side in sides_of(self.buffers[owner]._data)[dimension : dimension + 1]:
                    return ir.const(I32, getattr(side, match[2]))
            elif dimension < (shaped := self._shaped(owner))[1]:
                return ir.shape(shaped[0], field, dimension)
        raise HalideError(f"it uses the variable {name!r}, which is no Var, Param or shape of its.")

    def _shaped(self, name: str) -> tuple[ir.Array, int]:
        if name in self.outputs:
            return self.outputs[name]
        record = self.image(name, is_embedded=False)
        return record.array, record.dimensions


def _signature(parameter: Parameter) -> str:
    if parameter.is_buffer():
        return f"a buffer of {parameter.type()} with {parameter.dimensions()} dimensions"
    return f"a {parameter.type()}"


def _buffer(table: Table) -> Buffer:
    """The file has a dense copy, in the order of the original's strides."""
    name, sides = checked_name(table.name), table.sides
    dtype = _dtype(element_type(public_type(type_of(table.type))))
    outermost_first = sorted(range(dimension_count(len(sides))), key=lambda i: sides[i].stride)[
        ::-1
    ]
    extents = [sides[i].extent for i in outermost_first]
    is_sound = (
        all(it.extent >= 0 and it.min + it.extent <= I32.highest for it in sides)
        and math.prod(filter(None, extents)) < _MOST_ELEMENTS
        and math.prod(extents) * dtype.itemsize == len(table.data)
    )
    if not is_sound:
        raise damaged(f"the Buffer {name} does not hold as many values as its shape says")
    flat = np.frombuffer(table.data, dtype)
    values = flat.view(np.uint8) != 0 if dtype.kind == "b" else flat.copy()
    array = values.reshape(extents).transpose(np.argsort(outermost_first))
    return buffer_of_data(Data(array, tuple(side.min for side in sides)), name)


def constrain_inputs(inputs: Inputs, read: Read) -> None:
    for name, parameter in inputs.parameters.items():
        table = inputs.descriptions.get(name)
        if table is None or inputs.is_given(parameter._record):
            continue
        if parameter.is_buffer():
            constrain_buffer(parameter._buffer, table, read)
            continue
        default, lowest, highest, estimate = (
            optional_expr(it and read(it))
            for it in (table.default, table.lowest, table.highest, table.estimate)
        )
        parameter.set_default_value(default)
        parameter.set_estimate(estimate)
        if table.lowest or table.highest:
            parameter._scalar.set_range(lowest, highest)


def constrain_buffer(buffer: OutputImageParam, table: Table, read: Read) -> None:
    if len(table.constraints) != buffer.dimensions():
        raise damaged(f"{table.name!r} has two numbers of dimensions")
    if table.alignment != buffer.host_alignment():
        buffer.set_host_alignment(table.alignment)
    buffer.store_in(memory_of(table.memory))
    for index, constraint in enumerate(table.constraints):
        for field in Field:
            written = getattr(constraint, field.name.lower())
            value = written and read(written)
            present = optional_node(Parameter(buffer)._constraint(field, index))
            # The buffers of a Tuple have one shape here, so the first says what is free.
            if value is not present and (value or not buffer._component):
                buffer.dim(index)._constrain(field, optional_expr(value))
        if constraint.min_estimate and constraint.extent_estimate:
            ends = read(constraint.min_estimate), read(constraint.extent_estimate)
            buffer.dim(index).set_estimate(*map(wrap, ends))
