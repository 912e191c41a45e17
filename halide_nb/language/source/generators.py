"""Writes a whole Generator: its inputs and outputs, its tables, and the body of `generate`."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from halide_nb.ir.expr import Array, Expr, Param, Var
from halide_nb.ir.traversal import postorder
from halide_nb.ir.types import Type
from halide_nb.language.source import syntax as s
from halide_nb.language.source.algorithms import (
    AlgorithmWriter,
    Defined,
    other_roots,
    with_domains_used,
)
from halide_nb.language.source.boundaries import Boundary, recognise_boundaries
from halide_nb.language.source.expressions import ExpressionWriter
from halide_nb.language.source.parts import numbered_funcs, with_parts
from halide_nb.language.source.portability import check_algorithm, check_schedule
from halide_nb.language.source.reductions import Reduction, recognise_reductions
from halide_nb.language.source.schedules import (
    ScheduleWriter,
    loop_class,
    loop_vars,
    mentioned,
    operands,
    relevant,
)
from halide_nb.language.source.scope import Scope, is_implicit
from halide_nb.program.algorithm import Algorithm, Data
from halide_nb.program.schedule import LimitParam, Schedule, Wrap

_Step = Defined | Boundary | Reduction | Wrap


@dataclass(frozen=True)
class Rules:
    """What a host language asks of a Generator, beyond spelling."""

    is_reserved: Callable[[str], bool]
    declares_limits: bool  # a scalar input's range is a part of its declaration, and not a call
    class_suffix: str = ""

    def adapt(self, identifier: str) -> str:
        # Halide's rule for the names of inputs and outputs.
        identifier = re.sub("__+", "_", identifier).lstrip("_")
        # Halide 21 calls the loops that it makes up v1, v2 and so on.
        identifier = re.sub(r"^v(\d+)$", r"v_\1", identifier)
        return f"{identifier}_" if self.is_reserved(identifier) else identifier


@dataclass(frozen=True)
class Port:
    """An input or an output. A scalar input has no dimensions."""

    name: str
    types: tuple[Type, ...]
    dimensions: int | None
    lowest: Expr | None = None
    highest: Expr | None = None


@dataclass(frozen=True)
class Table:
    name: str
    values_name: str  # for a language that keeps the values apart from the Buffer
    data: Data

    @property
    def array(self) -> NDArray[Any]:
        """In NumPy's order. Halide 21 takes bfloat16 values only as bits, and no scalar table."""
        array = np.atleast_1d(self.data.array.T)
        return array.view(np.uint16) if array.dtype.name == "bfloat16" else array


@dataclass(frozen=True)
class GeneratorSource:
    name: str
    class_name: str
    tables: list[Table]
    inputs: list[Port]
    outputs: list[Port]
    algorithm: list[s.Statement]
    estimates: list[s.Statement]
    schedule: list[s.Statement]


@dataclass(frozen=True)
class ScheduleSource:
    """A schedule for a Generator that exists, and that has the parts which it `needs`."""

    needs: list[str]
    outputs: list[str]
    limited: list[Port]
    statements: list[s.Statement]
    is_by_number: bool


def generator_source(
    algorithm: Algorithm,
    schedule: Schedule,
    name: str,
    arguments: Sequence[Array | Param],
    rules: Rules,
) -> GeneratorSource:
    """The inputs start with `arguments`."""
    algorithm = with_domains_used(algorithm)
    scope = Scope(algorithm, schedule, rules.adapt)
    schedule = relevant(schedule, scope)
    check_schedule(schedule, scope)
    check_algorithm(algorithm, schedule, scope)
    steps = _steps(algorithm, schedule)
    schedule = Schedule(tuple(it for it in schedule.directives if not _is_among(it, steps)))
    roots = [*other_roots(algorithm)]
    roots += [root for step in steps if not isinstance(step, Wrap) for root in step.roots()]

    params = _params(algorithm, [*roots, *operands(schedule)])
    ports: dict[Array | Param, Port] = {
        image.array: Port(scope.identifier(image.array), (image.type,), image.dimensions)
        for image in algorithm.images
        if image.data is None
    }
    ports |= {param: Port(scope.identifier(param), (param.type,), None) for param in params}
    ports |= _limited(schedule, scope)
    inputs = [ports[key] for key in dict.fromkeys((*arguments, *ports)) if key in ports]
    functions = {function.array: function for function in algorithm.functions}
    outputs = [
        Port(scope.identifier(output), functions[output].types, len(functions[output].vars))
        for output in algorithm.outputs
    ]

    body: list[s.Statement] = []
    expressions = ExpressionWriter(scope, roots, body)
    writer = AlgorithmWriter(algorithm, expressions)
    _write_algorithm(algorithm, steps, writer, expressions)
    end = len(body)
    writer.estimate(params)
    scheduling = _schedule_statements(algorithm, schedule, scope, rules)
    tables = [
        Table(table := scope.identifier(image.array), scope.fresh(f"{table}_values"), image.data)
        for image in algorithm.images
        if image.data
    ]
    words = "".join(word[:1].upper() + word[1:] for word in name.split("_"))
    class_name = scope.fresh(words + rules.class_suffix)
    return GeneratorSource(
        name, class_name, tables, inputs, outputs, body[:end], body[end:], scheduling
    )


def schedule_source(
    algorithm: Algorithm,
    schedule: Schedule,
    rules: Rules,
    func_numbers: Mapping[str, int] | None = None,
) -> ScheduleSource:
    """It calls the algorithm's parts what `generator_source` does.

    With Halide's `func_numbers`, it finds the Funcs and their variables itself: what a C++ program
    calls them is not known.
    """
    scope = Scope(algorithm, schedule, rules.adapt)
    schedule = relevant(schedule, scope)
    check_schedule(schedule, scope)
    statements = _schedule_statements(algorithm, schedule, scope, rules)
    if func_numbers:
        funcs = numbered_funcs(algorithm, scope, func_numbers)
        statements = with_parts(statements, funcs, algorithm, scope)
    return ScheduleSource(
        s.undeclared_names(statements),
        [] if func_numbers else [scope.identifier(output) for output in algorithm.outputs],
        list(_limited(schedule, scope).values()),
        statements,
        is_by_number=bool(func_numbers),
    )


def _write_algorithm(
    algorithm: Algorithm,
    steps: Sequence[_Step],
    writer: AlgorithmWriter,
    expressions: ExpressionWriter,
) -> None:
    body = expressions.statements
    _declare_vars(_pure_vars(algorithm), expressions.scope, body)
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
                ScheduleWriter(expressions, is_portable=True).write(Schedule((step,)))
    for requirement in algorithm.requirements:
        writer.require(requirement, s.Own("add_requirement"))


def _schedule_statements(
    algorithm: Algorithm, schedule: Schedule, scope: Scope, rules: Rules
) -> list[s.Statement]:
    """They need no name from the algorithm but those of its Funcs, inputs, Vars and RDoms."""
    if rules.declares_limits:
        schedule = Schedule(tuple(d for d in schedule.directives if not isinstance(d, LimitParam)))
    statements: list[s.Statement] = []
    declare_new_loops(algorithm, schedule, scope, statements)
    expressions = ExpressionWriter(scope, operands(schedule), statements)
    expressions.declare_vector_sizes(s.Own("natural_vector_size"))
    if statements:
        statements.append(s.Blank())
    ScheduleWriter(expressions, is_portable=True).write(schedule)
    return statements


def declare_new_loops(
    algorithm: Algorithm, schedule: Schedule, scope: Scope, body: list[s.Statement]
) -> None:
    declared = _pure_vars(algorithm)
    _declare_vars([var for var in loop_vars(schedule, scope) if var not in declared], scope, body)


def _pure_vars(algorithm: Algorithm) -> Collection[Var]:
    return dict.fromkeys(var for function in algorithm.functions for var in function.vars)


def _limited(schedule: Schedule, scope: Scope) -> dict[Array | Param, Port]:
    """The scalar inputs that have a range, each with the last one that it was given."""
    return {
        it.param: Port(scope.identifier(it.param), (it.param.type,), None, it.lowest, it.highest)
        for it in schedule.directives
        if isinstance(it, LimitParam)
    }


def _declare_vars(variables: Collection[Var], scope: Scope, body: list[s.Statement]) -> None:
    for kind in ("Var", "RVar"):
        declared = (var for var in variables if loop_class(var) == kind and not is_implicit(var))
        if names := tuple(map(scope.identifier, declared)):
            body.append(s.DeclareVars(names, kind))


def _steps(algorithm: Algorithm, schedule: Schedule) -> list[_Step]:
    """How each Func comes to be, in order."""
    # A Func that a directive made is in the algorithm only if a definition calls it.
    wraps = {it.wrapper: it for it in schedule.directives if isinstance(it, Wrap)}
    scheduled = {thing for thing in mentioned(schedule) if isinstance(thing, Array)}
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
