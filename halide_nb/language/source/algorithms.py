"""Writes an algorithm: each Func where it is needed, then requirements and estimates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from halide_nb.errors import HalideError
from halide_nb.ir.expr import TRUE, Apply, Array, Expr, Param, apply, call, const
from halide_nb.ir.ops import Op
from halide_nb.ir.types import BOOL
from halide_nb.language.source import messages
from halide_nb.language.source import syntax as s
from halide_nb.language.source.boundaries import Boundary
from halide_nb.language.source.directives import DirectiveWriter
from halide_nb.language.source.expressions import OPERATORS, ExpressionWriter
from halide_nb.language.source.reductions import Reduction
from halide_nb.program.algorithm import Algorithm, Definition, Function, Requirement

_IN_PLACE = (Op.ADD, Op.SUB, Op.MUL, Op.DIV)


@dataclass(frozen=True)
class Defined:
    """A Func that is written as its definitions."""

    function: Function

    def roots(self) -> Iterator[Expr]:
        for definition in self.function.definitions:
            in_place = _in_place(self.function.array, definition)
            yield from definition.args
            yield from in_place.args[1:] if in_place else definition.values


def other_roots(algorithm: Algorithm) -> Iterator[Expr]:
    """The expressions of an algorithm that are in no Func's args or values."""
    definitions = (it for function in algorithm.functions for it in function.definitions)
    for domain, predicate in dict.fromkeys((it.domain, it.predicate) for it in definitions):
        yield from (end for dim in domain for end in (dim.min, dim.extent))
        yield predicate
    for requirement in algorithm.requirements:
        yield from (requirement.condition, *requirement.message)
    for region in algorithm.region_estimates.values():
        yield from (end for ends in region.values() for end in ends)


def with_domains_used(algorithm: Algorithm) -> Algorithm:
    """Halide 21 finds an update's RDom by its variables, so `sum(r, 1)` must mention one."""
    functions = (
        replace(function, definitions=tuple(map(_with_domain_used, function.definitions)))
        for function in algorithm.functions
    )
    return replace(algorithm, functions=tuple(functions))


def _with_domain_used(update: Definition) -> Definition:
    exprs = (*update.args, *update.values)
    if not update.domain or any(dim.var in expr.free for dim in update.domain for expr in exprs):
        return update
    # Only an inline reduction is like this, and its value is `so_far op operand`.
    (step,), var = update.values, update.domain[0].var
    so_far, operand = step.args
    either = apply(Op.SELECT, operand.type, (apply(Op.EQ, BOOL, (var, var)), operand, operand))
    return replace(update, values=(step.with_args((so_far, either)),))


class AlgorithmWriter:
    def __init__(self, algorithm: Algorithm, expressions: ExpressionWriter) -> None:
        self._algorithm = algorithm
        self._expressions = expressions
        self._scope = expressions.scope
        self._statements = expressions.statements
        self._calls = DirectiveWriter(expressions)
        self._domain_names = {dims[0].var: name for name, dims in self._scope.domains.items()}
        self._predicates: dict[str, Expr] = {}

    def define(self, function: Function) -> None:
        name = self._scope.identifier(function.array)
        if function.array not in self._algorithm.outputs:
            self._statements.append(
                s.Declare(name, s.library_call("Func", s.Literal(name)), "Func")
            )
        for definition in function.definitions:
            if definition.domain:
                self._declare_domain(name, definition)
            self._assign(function.array, definition)

    def bound(self, boundary: Boundary) -> None:
        args = [self._scope.refer(boundary.source)]
        if boundary.exterior is not None:
            args.append(self._expressions.write(boundary.exterior))
        if boundary.bounds is not None:
            args.append(self._calls.pairs(boundary.bounds))
        made = s.library_call(f"BoundaryConditions.{boundary.kind}", *args)
        self._statements.append(s.Declare(self._scope.identifier(boundary.array), made, "Func"))

    def reduce(self, reduction: Reduction) -> None:
        self._declare_domain(reduction.kind, reduction.update)
        self._expressions.write_reduction(reduction.result, reduction.kind, reduction.operand)

    def require(self, requirement: Requirement, method: s.Syntax) -> None:
        words = messages.requirement_arguments(requirement.condition, requirement.message)
        condition = self._expressions.write_typed(requirement.condition)
        args = (condition, *map(self._expressions.write_word, words))
        self._statements.append(s.Run(s.Invoke(method, args)))

    def estimate(self, params: Sequence[Param]) -> None:
        for image in self._algorithm.images:
            if image.data is None:
                self._estimate_region(image.array, [None] * image.dimensions)
        for param in params:
            if (value := self._algorithm.param_estimates.get(param)) is not None:
                number = s.Constant(const(param.type, value), s.Form.NUMBER)
                self._call(self._scope.refer(param), s.Method("set_estimate", (number,)))
        for function in self._algorithm.functions:
            self._estimate_region(function.array, function.vars)

    def _estimate_region(self, array: Array, variables: Sequence[Expr | None]) -> None:
        region = self._algorithm.region_estimates.get(array)
        if not region:
            return
        subject, method = self._scope.refer(array), self._calls.method
        if len(region) == len(variables):
            pairs = self._calls.pairs(region[i] for i in range(len(region)))
            self._call(subject, method("set_estimates", pairs))
            return
        for i, ends in sorted(region.items()):
            if (var := variables[i]) is not None:
                self._call(subject, method("set_estimate", var, *ends))
            else:
                self._call(
                    s.method_call(subject, "dim", s.Literal(i)), method("set_estimate", *ends)
                )

    def _declare_domain(self, func_name: str, definition: Definition) -> None:
        name = self._domain_names[definition.domain[0].var]
        if name not in self._predicates:
            region = self._calls.pairs((dim.min, dim.extent) for dim in definition.domain)
            self._statements.append(
                s.Declare(name, s.library_call("RDom", region, s.Literal(name)), "RDom")
            )
            self._predicates[name] = definition.predicate
            if definition.predicate is not TRUE:
                self._call(s.Name(name), self._calls.method("where", definition.predicate))
        elif self._predicates[name] is not definition.predicate:
            raise HalideError(
                f"{name} has another predicate in {func_name} than where it was first used. "
                "Give each update its own RDom."
            )

    def _assign(self, func: Array, definition: Definition) -> None:
        write = self._expressions.write
        target = s.Access(self._scope.refer(func), tuple(_place(write(a)) for a in definition.args))
        if in_place := _in_place(func, definition):
            operand = write(in_place.args[1])
            self._statements.append(s.Define(target, operand, OPERATORS[in_place.op]))
            return
        values = [write(value) for value in definition.values]
        self._statements.append(s.Define(target, s.record(*values) if values[1:] else values[0]))

    def _call(self, subject: s.Syntax, method: s.Method) -> None:
        self._statements.append(s.Chain(subject, (method,)))


def _in_place(func: Array, definition: Definition) -> Apply | None:
    """The value of an update that can be written with an operator such as `+=`."""
    value, *others = definition.values
    if others or not isinstance(value, Apply) or value.op not in _IN_PLACE:
        return None
    return value if value.args[0] is call(func, 0, value.type, definition.args) else None


def _place(arg: s.Syntax) -> s.Syntax:
    """On the left of an update, a gather is called a scatter."""
    if isinstance(arg, s.Invoke) and arg.callee == s.Library("gather"):
        return s.library_call("scatter", *arg.args)
    return arg
