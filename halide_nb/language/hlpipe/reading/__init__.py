"""From a file to Funcs. They are defined and scheduled as a user's are, so the same checks apply.

inputs       Params, ImageParams and Buffers, with their constraints
expressions  Halide's nodes and intrinsics
funcs        definitions, wrappers and clones, producers first
loops        the directives that make each stage's loops
placement    the directives that say where each Func is computed and stored
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from halide_nb.errors import HalideError
from halide_nb.ir.expr import Array
from halide_nb.language.func import func_for
from halide_nb.language.hlpipe.decoding import damaged, decode
from halide_nb.language.hlpipe.reading.expressions import ExpressionReader
from halide_nb.language.hlpipe.reading.funcs import FuncReader
from halide_nb.language.hlpipe.reading.inputs import Inputs, constrain_buffer, constrain_inputs
from halide_nb.language.hlpipe.reading.placement import ScheduleReader
from halide_nb.language.parameter import Parameter
from halide_nb.language.pipeline import Pipeline


@dataclass(frozen=True)
class Loaded:
    """`snapshot(pipeline, target, inputs.values())` is its Algorithm and its Schedule."""

    pipeline: Pipeline
    inputs: dict[str, Parameter]  # buffers and then scalars, by name: the file keeps no order
    # What Halide's `Pipeline::get_func` takes to give each Func, or the Func that reads an input.
    func_numbers: dict[Array, int]


def read(
    data: bytes,
    name: str = "the pipeline",
    *,
    externs: Collection[str] = (),
    given: Mapping[str, Parameter] | None = None,
) -> Loaded:
    """`name` is for errors. The file may call only the C functions in `externs`, and the
    Parameters that are `given` take the place of its inputs."""
    try:
        return _read(data, externs, given or {})
    except HalideError as error:
        raise HalideError(f"Cannot read {name}: {error}") from None


def _read(data: bytes, externs: Collection[str], given: Mapping[str, Parameter]) -> Loaded:
    file = decode(data)
    inputs = Inputs(file, given)
    expressions = ExpressionReader(inputs, externs)
    funcs = FuncReader(file, expressions)
    outputs = [func_for(record) for record in funcs.outputs]
    constrain_inputs(inputs, expressions.read)
    for output, name in zip(outputs, file.outputs, strict=True):
        for buffer, label in zip(output.output_buffers(), funcs.tables[name].buffers, strict=False):
            if label in inputs.descriptions:
                constrain_buffer(buffer, inputs.descriptions[label], expressions.read)
    ScheduleReader(funcs, expressions).apply()
    if None in file.requirements:
        raise damaged("a requirement is missing")
    pipeline = Pipeline(outputs)
    for requirement in file.requirements:
        condition, message = expressions.requirement(requirement)
        pipeline.add_requirement(condition, *message)
    return Loaded(pipeline, inputs.parameters, funcs.numbers())
