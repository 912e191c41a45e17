"""From an Algorithm and a Schedule to a file.

Halide keeps each Func as its directives have left it, which is what a `FuncDraft` is. So the file
has the drafts, with their wrappers still apart and their levels as the user gave them.
"""

from __future__ import annotations

from collections.abc import Mapping

from halide_nb.errors import HalideError
from halide_nb.ir.expr import Array, Expr, Param
from halide_nb.language.hlpipe import layout
from halide_nb.language.hlpipe.encoding import encode
from halide_nb.language.hlpipe.layout import Table, tables_in
from halide_nb.language.hlpipe.vocabulary import USER_CONTEXT
from halide_nb.language.hlpipe.writing.expressions import failure
from halide_nb.language.hlpipe.writing.funcs import func_table
from halide_nb.language.hlpipe.writing.parameters import (
    buffer_table,
    external_tables,
    parameter_tables,
)
from halide_nb.language.hlpipe.writing.symbols import Symbols
from halide_nb.language.late_values import settle_algorithm
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.naming import Names
from halide_nb.program.resolve import resolve
from halide_nb.program.resolve.drafting import Program
from halide_nb.program.schedule import Schedule
from halide_nb.target import Target


def write(
    algorithm: Algorithm, schedule: Schedule, target: Target, defaults: Mapping[Param, Expr]
) -> tuple[bytes, dict[Array | Param, str]]:
    """The file, and what it calls each input. An illegal schedule is refused."""
    resolve(settle_algorithm(algorithm, target), schedule)
    program = Program(algorithm, schedule, Names(algorithm, schedule))
    symbols = Symbols(program)
    try:
        data = encode(_pipeline(symbols, program, defaults))
    except HalideError as error:
        raise HalideError(f"Cannot serialize {algorithm.outputs[0]}: {error}") from None
    inputs: list[Array | Param] = [*filter(symbols.is_image_param, program.images), *program.params]
    return data, {it: symbols.name(it) for it in inputs}


def _pipeline(symbols: Symbols, program: Program, defaults: Mapping[Param, Expr]) -> Table:
    algorithm, write = program.algorithm, symbols.plain
    subjects = {reader: image for image, reader in symbols.readers.items()}
    funcs = [
        func_table(symbols, program, draft, subjects.get(array, array))
        for array, draft in symbols.drafts.items()
    ]
    requirements = [
        Table(
            "Assert",
            condition=write(it.condition),
            message=write(failure(it.condition, it.message)),
        )
        for it in algorithm.requirements
    ]
    variables = (it for it in tables_in(*funcs, *requirements) if it.tag == "Variable")
    uses_context = any(it.name == USER_CONTEXT for it in variables)
    return Table(
        "Pipeline",
        funcs=funcs,
        outputs=[symbols.name(array) for array in algorithm.outputs],
        requirements=requirements,
        order=[func.name for func in funcs],
        parameters=list(parameter_tables(symbols, program, defaults)),
        externals=list(external_tables(symbols, program, uses_context)),
        buffers=[buffer_table(symbols, image) for image in algorithm.images if image.data],
        halide_version=layout.RELEASE,
        format_version=layout.FORMAT,
    )
