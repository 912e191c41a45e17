"""Writes a whole Generator: its inputs and outputs, its tables, and the body of `generate`."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from halide_nb.errors import HalideError
from halide_nb.generator.source import syntax as s
from halide_nb.generator.source.algorithms import (
    AlgorithmWriter,
    Defined,
    other_roots,
    with_domains_used,
)
from halide_nb.generator.source.boundaries import Boundary, recognise_boundaries
from halide_nb.generator.source.expressions import ExpressionWriter
from halide_nb.generator.source.reductions import Reduction, recognise_reductions
from halide_nb.generator.source.schedules import (
    ScheduleWriter,
    declare_loop,
    loop_vars,
    mentioned,
    operands,
    relevant,
)
from halide_nb.generator.source.scope import Scope, is_implicit
from halide_nb.ir.expr import Apply, Array, Expr, Param, ReductionVar, Var
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder
from halide_nb.ir.types import Type
from halide_nb.program.algorithm import Algorithm, Data
from halide_nb.program.schedule import RFactor, Schedule, Wrap

SELF = s.Name("self")
_Step = Defined | Boundary | Reduction | Wrap


@dataclass(frozen=True)
class Port:
    """An input or an output. A scalar input has no dimensions."""

    name: str
    types: tuple[Type, ...]
    dimensions: int | None


@dataclass(frozen=True)
class Table:
    name: str
    data: Data


@dataclass(frozen=True)
class GeneratorSource:
    name: str
    class_name: str
    tables: list[Table]
    inputs: list[Port]
    outputs: list[Port]
    body: list[s.Statement]


def generator_source(
    algorithm: Algorithm,
    schedule: Schedule,
    name: str,
    arguments: Sequence[Array | Param],
    reserved: Collection[str],
) -> GeneratorSource:
    """The inputs start with `arguments`. No identifier is one of the dialect's `reserved`."""

    def adapt(identifier: str) -> str:
        # Halide's rule for the names of inputs and outputs.
        identifier = re.sub("__+", "_", identifier).lstrip("_")
        # Halide 21 calls the loops that it makes up v1, v2 and so on.
        identifier = re.sub(r"^v(\d+)$", r"v_\1", identifier)
        return f"{identifier}_" if identifier in reserved else identifier

    algorithm = with_domains_used(algorithm)
    scope = Scope(algorithm, schedule, adapt)
    schedule = relevant(schedule, scope)
    steps = _steps(algorithm, schedule, scope)
    schedule = Schedule(tuple(it for it in schedule.directives if not _is_among(it, steps)))
    roots = [*other_roots(algorithm), *operands(schedule)]
    roots += [root for step in steps if not isinstance(step, Wrap) for root in step.roots()]
    _check_operators(roots)

    images = [image for image in algorithm.images if image.data is None]
    params = _params(algorithm, roots)
    ports: dict[Array | Param, Port] = {
        it.array: Port(scope.identifier(it.array), (it.type,), it.dimensions) for it in images
    }
    ports |= {param: Port(scope.identifier(param), (param.type,), None) for param in params}
    inputs = [ports[key] for key in dict.fromkeys((*arguments, *ports)) if key in ports]
    functions = {function.array: function for function in algorithm.functions}
    outputs = [
        Port(scope.identifier(output), functions[output].types, len(functions[output].vars))
        for output in algorithm.outputs
    ]

    body: list[s.Statement] = [
        s.Declare(port.name, s.Member(SELF, port.name)) for port in (*inputs, *outputs)
    ]
    expressions = ExpressionWriter(scope, roots, body)
    _write_body(algorithm, schedule, steps, params, expressions)
    tables = [Table(scope.identifier(it.array), it.data) for it in algorithm.images if it.data]
    class_name = scope.fresh("".join(word[:1].upper() + word[1:] for word in name.split("_")))
    return GeneratorSource(name, class_name, tables, inputs, outputs, body)


def _write_body(
    algorithm: Algorithm,
    schedule: Schedule,
    steps: Sequence[_Step],
    params: Sequence[Param],
    expressions: ExpressionWriter,
) -> None:
    scope, body = expressions.scope, expressions.statements
    writer = AlgorithmWriter(algorithm, expressions)
    scheduler = ScheduleWriter(expressions, is_portable=True)

    _heading(body, "Algorithm")
    pure_vars = dict.fromkeys(var for function in algorithm.functions for var in function.vars)
    _declare_vars(pure_vars, scope, body)
    for before, step in itertools.pairwise((None, *steps)):
        if not isinstance(before, Reduction):
            body.append(s.Blank())
        match step:
            case Defined(function):
                writer.define(function)
            case Boundary():
                writer.bound(step)
            case Reduction():
                writer.reduce(step)
            case Wrap():
                scheduler.write(Schedule((step,)))
    for requirement in algorithm.requirements:
        writer.require(SELF, requirement)

    if algorithm.region_estimates or algorithm.param_estimates:
        _heading(body, "Estimates")
        writer.estimate(params)
    if schedule.directives:
        _heading(body, "Schedule")
        _declare_vars([v for v in loop_vars(schedule, scope) if v not in pure_vars], scope, body)
        scheduler.write(schedule)


def _heading(body: list[s.Statement], title: str) -> None:
    body += [s.Blank(), s.Comment(title)]


def _declare_vars(variables: Iterable[Var], scope: Scope, body: list[s.Statement]) -> None:
    named = {var: scope.identifier(var) for var in variables if not is_implicit(var)}
    reductions = {var: name for var, name in named.items() if isinstance(var, ReductionVar)}
    body.append(s.DeclareVars(tuple(name for var, name in named.items() if var not in reductions)))
    body += [declare_loop(var, name, name) for var, name in reductions.items()]


def _steps(algorithm: Algorithm, schedule: Schedule, scope: Scope) -> list[_Step]:
    """How each Func comes to be, in order."""
    # A Func that a directive made is in the algorithm only if a definition calls it.
    wraps = {it.wrapper: it for it in schedule.directives if isinstance(it, Wrap)}
    partial = {it.intermediate for it in schedule.directives if isinstance(it, RFactor)}
    for function in algorithm.functions:
        array, name = function.array, scope.identifier(function.array)
        if function.extern:
            raise HalideError(f"{name} is an extern stage, whose code the file could not hold.")
        if array in partial or (array in wraps and array in algorithm.outputs):
            raise HalideError(f"{name} is made by the schedule, but the algorithm needs it first.")
    scheduled = {thing for thing in mentioned(schedule) if isinstance(thing, Array)}
    if tables := sorted(map(scope.identifier, filter(scope.is_table, scheduled))):
        raise HalideError(f"The schedule mentions {tables[0]}, a Buffer. Read it through a Func.")
    short_forms: dict[Array, _Step] = {
        **recognise_boundaries(algorithm, schedule),
        **recognise_reductions(algorithm, scheduled),
        **wraps,
    }
    return [short_forms.get(function.array, Defined(function)) for function in algorithm.functions]


def _is_among(directive: object, steps: Sequence[_Step]) -> bool:
    return isinstance(directive, Wrap) and any(directive is step for step in steps)


def _params(algorithm: Algorithm, roots: Iterable[Expr]) -> list[Param]:
    """The algorithm's Params, then those that only directives use."""
    used = (node for node in postorder(roots) if isinstance(node, Param))
    return list(dict.fromkeys((*algorithm.params, *used)))


def _check_operators(roots: Iterable[Expr]) -> None:
    if any(isinstance(node, Apply) and node.op is Op.FMA for node in postorder(roots)):
        raise HalideError("Halide 21 has no fma. Write a * b + c, which may still be fused.")
