"""The variables and buffers that stand for a pipeline's arguments and Funcs in its statements.

They are made afresh for each lowering, in a fixed order, so that the order of terms in a sum never
depends on what the process did before.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from halide_nb.algebra.intervals import Box, Span
from halide_nb.algebra.linear import offset
from halide_nb.algebra.ranges import range_of
from halide_nb.algebra.simplify import add
from halide_nb.ir.expr import Array, Buffer, Expr, Field, Param, Range, Var, const, shape
from halide_nb.ir.stmt import Dimension
from halide_nb.ir.types import HANDLE, I32, U8
from halide_nb.program.algorithm import Data, Image
from halide_nb.program.plan import Plan


@dataclass
class BufferArgument:
    """One halide_buffer_t that the caller passes."""

    array: Array
    descriptor: Buffer
    data: Buffer
    fields: dict[tuple[int, Field], Var]  # what the caller passed
    assumed: dict[tuple[int, Field], Expr]  # the same, with the schedule's constraints applied
    is_output: bool

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        values = list(self.assumed.values())
        return tuple(
            Dimension(values[at], values[at + 1], values[at + 2])
            for at in range(0, len(values), len(Field))
        )

    @property
    def box(self) -> Box:
        return tuple(Span(d.min, offset(add(d.min, d.extent), -1)) for d in self.dimensions)


class Symbols:
    def __init__(self, plan: Plan, signature: Sequence[Image | Param]) -> None:
        self._names = plan.names
        self.buffers: dict[Array, tuple[Buffer, ...]] = {}
        self.arguments: list[BufferArgument] = []
        self.parameters: list[Var] = []
        # What each Param and Shape of the algorithm becomes.
        self.values: dict[Expr, Expr] = {}
        # The elements of inputs that bounds or conditions depend on. The entry point reads them.
        self.peeks: dict[Expr, Var] = {}
        # Different for each compiled pipeline, although they may share code.
        self.identity = Var("pipeline", HANDLE)
        self.funcs = {func.function.array: func for func in plan.stored}
        for array, func in self.funcs.items():
            types, name = func.function.types, self.name(array)
            self.buffers[array] = tuple(
                Buffer(f"{name}.{index}" if len(types) > 1 else name, type_)
                for index, type_ in enumerate(types)
            )
        for item in signature:
            if isinstance(item, Image):
                self.buffers[item.array] = (Buffer(self.name(item.array), item.type),)
                self._add_arguments(item.array, item.dimensions, is_output=False, data=item.data)
            else:
                self.values[item] = symbol = Var(self.name(item), item.type, _range(plan, item))
                self.parameters.append(symbol)
        for array in plan.outputs:
            self._add_arguments(array, len(self.funcs[array].function.vars), is_output=True)
        self.arrays = {buffer: array for array, all_ in self.buffers.items() for buffer in all_}

    def name(self, item: Array | Var) -> str:
        return self._names.get(item, item.name)

    def peek(self, element: Expr) -> Var:
        """A variable for the load of an input at `uniform` coordinates."""
        return self.peeks.setdefault(element, Var(str(element), element.type))

    def uniform(self) -> set[Var]:
        """The variables that keep one value throughout a call."""
        fields = (var for argument in self.arguments for var in argument.fields.values())
        return {*self.parameters, *fields, *self.peeks.values()}

    def _add_arguments(
        self, array: Array, dimensions: int, is_output: bool, data: Data | None = None
    ) -> None:
        for buffer in self.buffers[array]:
            descriptor = Buffer(f"{buffer.name}.buffer", U8)
            fields = {
                (dimension, field): _field_var(buffer, field, dimension)
                for dimension in range(dimensions)
                for field in Field
            }
            assumed: dict[tuple[int, Field], Expr] = {
                key: _known_field(data, *key) if data else var for key, var in fields.items()
            }
            for (dimension, field), value in assumed.items():
                self.values.setdefault(shape(array, field, dimension), value)
            self.parameters.append(descriptor)
            self.arguments.append(
                BufferArgument(array, descriptor, buffer, fields, assumed, is_output)
            )


def _range(plan: Plan, param: Param) -> Range | None:
    """The constant ends of an integer's `set_range`, which the entry point checks first of all."""
    limits = plan.param_limits.get(param)
    if limits is None or not param.type.is_integer:
        return None
    low = range_of(limits.lowest)[0] if limits.lowest else param.type.lowest
    high = range_of(limits.highest)[1] if limits.highest else param.type.highest
    return (low, high) if low <= high else None


def _field_var(buffer: Buffer, field: Field, dimension: int) -> Var:
    range_ = (0, I32.highest) if field is Field.EXTENT else None
    return Var(f"{buffer.name}.{field.name.lower()}.{dimension}", I32, range_)


def _known_field(data: Data, dimension: int, field: Field) -> Expr:
    array = data.array
    values = (
        data.mins[dimension],
        array.shape[dimension],
        array.strides[dimension] // array.itemsize,
    )
    return const(I32, values[field])
