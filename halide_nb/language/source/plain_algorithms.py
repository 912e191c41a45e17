"""Writes an algorithm as plain definitions, which `plain_reading` reads back under the same names.

Unlike an export, it spells out what library functions made, since a schedule may name those Funcs.
"""

from __future__ import annotations

from dataclasses import replace

from halide_nb.errors import HalideError
from halide_nb.ir.types import Type
from halide_nb.language.source import syntax as s
from halide_nb.language.source.algorithms import (
    AlgorithmWriter,
    Defined,
    other_roots,
    with_domains_used,
)
from halide_nb.language.source.expressions import ExpressionWriter
from halide_nb.language.source.python import PYTHON
from halide_nb.language.source.scope import Scope, is_implicit
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.schedule import Schedule


def algorithm_text(algorithm: Algorithm) -> str:
    """It ends in the Pipeline, and leaves its constant tables to be defined elsewhere."""
    algorithm = replace(with_domains_used(algorithm), region_estimates={})
    scope = Scope(algorithm, Schedule())
    body = _declarations(algorithm, scope)
    roots = [root for function in algorithm.functions for root in Defined(function).roots()]
    writer = AlgorithmWriter(
        algorithm, ExpressionWriter(scope, [*roots, *other_roots(algorithm)], body)
    )
    for function in algorithm.functions:
        if function.extern:
            raise HalideError(f"{scope.identifier(function.array)} is an extern stage.")
        body.append(s.Blank())
        writer.define(function)
    pipeline, outputs = scope.fresh("pipeline"), tuple(map(scope.refer, algorithm.outputs))
    body += [s.Blank(), s.Declare(pipeline, s.library_call("Pipeline", s.Items(outputs)))]
    for requirement in algorithm.requirements:
        writer.require(requirement, s.Member(s.Name(pipeline), "add_requirement"))
    return PYTHON.statements(body)


def estimates_text(algorithm: Algorithm) -> str:
    """What may follow `algorithm_text`."""
    body: list[s.Statement] = []
    expressions = ExpressionWriter(Scope(algorithm, Schedule()), (), body)
    AlgorithmWriter(algorithm, expressions).estimate(algorithm.params)
    return PYTHON.statements(body)


def _declarations(algorithm: Algorithm, scope: Scope) -> list[s.Statement]:
    def declare(kind: str, name: str, *args: Type | int) -> s.Declare:
        written = [s.type_syntax(it) if isinstance(it, Type) else s.Literal(it) for it in args]
        return s.Declare(name, s.library_call(kind, *written, s.Literal(name)))

    name = scope.identifier
    images = [image for image in algorithm.images if image.data is None]
    inputs = [declare("ImageParam", name(it.array), it.type, it.dimensions) for it in images]
    inputs += [declare("Param", name(param), param.type) for param in algorithm.params]
    variables = dict.fromkeys(var for function in algorithm.functions for var in function.vars)
    return [
        *sorted(inputs, key=lambda it: it.name),  # whatever order they were passed in
        *(declare("Var", name(var)) for var in variables if not is_implicit(var)),
        *(declare("Func", name(output)) for output in algorithm.outputs),
    ]
