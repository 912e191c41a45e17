"""The arguments of a pipeline, with their constraints and estimates, and its embedded Buffers."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Mapping

from halide_nb.ir import expr as ir
from halide_nb.ir.expr import Field
from halide_nb.ir.types import HANDLE, Type
from halide_nb.language.hlpipe.layout import Table
from halide_nb.language.hlpipe.vocabulary import USER_CONTEXT
from halide_nb.language.hlpipe.writing.expressions import type_table
from halide_nb.language.hlpipe.writing.symbols import Symbols
from halide_nb.program.algorithm import Image
from halide_nb.program.resolve.drafting import Program


def parameter_tables(
    symbols: Symbols, program: Program, defaults: Mapping[ir.Param, ir.Expr]
) -> Iterator[Table]:
    write = symbols.by_name
    for param in program.params:
        limit, estimate = (
            program.param_limits.get(param),
            program.algorithm.param_estimates.get(param),
        )
        yield Table(
            "Parameter",
            defined=True,
            type=type_table(param.type),
            name=symbols.name(param),
            default=write(defaults.get(param)),
            lowest=limit and write(limit.lowest),
            highest=limit and write(limit.highest),
            estimate=None if estimate is None else write(ir.const(param.type, estimate)),
        )
    for array, image in program.images.items():
        if image.data is None:
            yield _buffer_parameter(symbols, program, array, 0, image.type, image.dimensions)
    for array, draft in symbols.drafts.items():
        for component, type_ in enumerate(draft.function.types):
            dimensions = len(draft.function.vars)
            yield _buffer_parameter(symbols, program, array, component, type_, dimensions)


def _buffer_parameter(
    symbols: Symbols, program: Program, array: ir.Array, component: int, type_: Type, count: int
) -> Table:
    write, estimates = symbols.by_name, program.algorithm.region_estimates.get(array, {})
    # The later buffers of a Tuple have the first's bounds, and Halide refuses to be told so.
    own = [Field.STRIDE] if component else list(Field)
    constraints = []
    for index in range(count):
        required = {
            it.name.lower(): program.constraints.get(ir.shape(array, it, index)) for it in own
        }
        typical = zip(("min_estimate", "extent_estimate"), estimates.get(index, ()), strict=False)
        fields = {name: write(value) for name, value in (*required.items(), *typical)}
        constraints.append(Table("Constraint", **fields))
    return Table(
        "Parameter",
        defined=True,
        is_buffer=True,
        type=type_table(type_),
        dimensions=count,
        name=symbols.buffers(array)[component],
        alignment=program.host_alignments.get((array, component), type_.bytes),
        constraints=constraints,
    )


def external_tables(symbols: Symbols, program: Program, uses_context: bool) -> Iterator[Table]:
    """Halide ignores the description of an external, so an input that is constrained is none."""
    constrained = {array for array, _ in program.host_alignments}
    plain = {(ir.shape(it, Field.STRIDE, 0), ir.ONE) for it, n in program.buffers.items() if n}
    constrained |= {shape.array for shape, _ in plain ^ program.constraints.items()}
    for array, image in program.images.items():
        if image.data is None and array not in constrained:
            name, type_ = symbols.name(array), type_table(image.type)
            yield Table(
                "External", is_buffer=True, type=type_, dimensions=image.dimensions, name=name
            )
    for param in program.params:
        if param not in program.param_limits:
            yield Table("External", type=type_table(param.type), name=symbols.name(param))
    if uses_context:
        yield Table("External", type=type_table(HANDLE), name=USER_CONTEXT)


def buffer_table(symbols: Symbols, image: Image) -> Table:
    assert image.data is not None
    array = image.data.array
    strides = itertools.accumulate(array.shape, operator.mul, initial=1)
    return Table(
        "Buffer",
        defined=True,
        name=symbols.name(image.array),
        type=type_table(image.type),
        dimensions=image.dimensions,
        sides=[
            Table("Side", min=first, extent=extent, stride=stride)
            for first, extent, stride in zip(image.data.mins, array.shape, strides, strict=False)
        ],
        data=array.tobytes(order="F"),
    )
