"""A Program once it is compiled, with the same units as the JIT would use."""

from __future__ import annotations

import copy
import time
from dataclasses import replace
from typing import NamedTuple

from halide_nb.aot.interface import interface_of, split_name
from halide_nb.aot.kinds import ArgumentKind
from halide_nb.aot.program import Program
from halide_nb.codegen.machine import machine_identity
from halide_nb.ir.types import Type
from halide_nb.program.algorithm import Algorithm, Data, Image
from halide_nb.runtime.compiler import CompiledPipeline, compile_pipeline
from halide_nb.target import TargetFeature

_OUTSIDE_THE_UNITS = {TargetFeature.JIT, TargetFeature.NoRuntime, TargetFeature.CPlusPlusMangling}


class Table(NamedTuple):
    """A Buffer that the algorithm embeds."""

    type: Type
    dimensions: tuple[tuple[int, int, int], ...]  # the min, extent and stride of each
    contents: bytes


class Pipeline:
    def __init__(self, program: Program) -> None:
        split_name(program.name, program.target)  # A bad name should not cost a compile.
        start = time.perf_counter()
        images = tuple(map(_without_gaps, program.algorithm.images))
        algorithm = replace(program.algorithm, images=images)
        self.compiled = _reused(program, algorithm) or compile_pipeline(
            algorithm, program.schedule, program.target, program.inputs
        )
        self.seconds = time.perf_counter() - start
        self.interface = interface_of(program, self.compiled.plan)
        self.tables = [_table(image.type, image.data) for image in images if image.data]

    def entry_arguments(self) -> list[int | Table]:
        """What the entry point takes: tables, and the indices of the function's own arguments."""
        arguments = self.interface.arguments
        inputs = sum(argument.kind is not ArgumentKind.OutputBuffer for argument in arguments)
        first = int(self.interface.has_context)
        return [*range(first, inputs), *self.tables, *range(inputs, len(arguments))]


def _reused(program: Program, algorithm: Algorithm) -> CompiledPipeline | None:
    if program.earlier is None:
        return None
    before, schedule, compiled = program.earlier
    inputs = [it.array if isinstance(it, Image) else it for it in compiled.signature]
    tables = [image.array for image in algorithm.images if image.data]
    is_same = (
        (_meaning(before), schedule, inputs)
        == (_meaning(algorithm), program.schedule, [*program.inputs, *tables])
        and compiled.target.features ^ program.target.features <= _OUTSIDE_THE_UNITS
        and machine_identity(compiled.target) == machine_identity(program.target)
    )
    if not is_same:
        return None
    reused = copy.copy(compiled)
    reused.target, reused.compiled_units, reused.reused_units = program.target, 0, len(reused.units)
    return reused


def _meaning(algorithm: Algorithm) -> object:
    tables = [image.data for image in algorithm.images if image.data]
    layouts = [(data.mins, data.array.shape, data.array.strides) for data in tables]
    return algorithm.functions, algorithm.outputs, algorithm.requirements, layouts


def _without_gaps(image: Image) -> Image:
    """The dimensions keep their order in memory, so a dense table gives the JIT's very code."""
    if image.data is None:
        return image
    return replace(image, data=Data(image.data.array.copy(order="K"), image.data.mins))


def _table(type_: Type, data: Data) -> Table:
    array = data.array
    strides = (stride // array.itemsize for stride in array.strides)
    dimensions = tuple(zip(data.mins, array.shape, strides, strict=True))
    return Table(type_, dimensions, array.ravel(order="K").tobytes())
