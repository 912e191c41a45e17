"""Writes a schedule: its directives in order, with neighbours on one Func or stage chained."""

from __future__ import annotations

import builtins
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields

from halide_nb.ir.expr import Array, Expr, Field, NamedVar, Param, ReductionVar, Var
from halide_nb.language.source import syntax as s
from halide_nb.language.source.directives import Argument, DirectiveWriter
from halide_nb.language.source.expressions import ExpressionWriter
from halide_nb.language.source.python import PYTHON
from halide_nb.language.source.scope import Scope, is_implicit
from halide_nb.language.source.target_facts import with_plain_sizes
from halide_nb.program import schedule as d
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.naming import plain_name
from halide_nb.program.schedule import Schedule

_Branch = tuple[Array, int, tuple[Expr, ...]]
_USES_FOR_A_NAME = 3
_PREDEFINED = frozenset({*vars(builtins), "target"})  # a cell makes a Var of any other new name


def schedule_text(algorithm: Algorithm, schedule: Schedule, *, declares: bool = False) -> str:
    """The body of a `%%schedule` cell that records this schedule.

    If it `declares` the new loops, which a cell has no need of, it also runs as plain Python.
    """
    scope = Scope(algorithm, schedule)
    schedule = relevant(schedule, scope)
    if scope.fresh("target") != "target":  # a part of the pipeline hides the cell's target
        schedule = with_plain_sizes(schedule)
    statements: list[s.Statement] = []
    in_scope = {var for function in algorithm.functions for var in function.vars}
    implied = []
    for var in loop_vars(schedule, scope):
        name = scope.identifier(var)
        # A made-up name has a counter in it, which would make the text differ between builds.
        label = var.name if var.name == plain_name(var.name) else name
        is_implied = isinstance(var, NamedVar) and label == name and name not in _PREDEFINED
        if var not in in_scope and is_implied:
            implied.append(name)
        elif var not in in_scope:
            statements.append(s.Declare(name, s.library_call(loop_class(var), s.Literal(label))))
    if declares and implied:
        statements.insert(0, s.DeclareVars(tuple(implied)))
    expressions = ExpressionWriter(scope, operands(schedule), statements)
    expressions.declare_vector_sizes(s.Member(s.Name("target"), "natural_vector_size"))
    writer = ScheduleWriter(expressions)
    writer.name_tails(schedule)
    if declares and statements:
        statements.append(s.Blank())
    writer.write(schedule)
    return PYTHON.statements(statements)


def loop_class(var: Var) -> str:
    return "RVar" if isinstance(var, ReductionVar) else "Var"


def relevant(schedule: Schedule, scope: Scope) -> Schedule:
    """Without the directives on Funcs that the algorithm does not use, which have no effect."""
    return Schedule(
        tuple(
            directive
            for directive in schedule.directives
            if not isinstance(directive, d.FuncDirective) or directive.func in scope
        )
    )


def operands(schedule: Schedule) -> Iterator[Expr]:
    """Every expression and loop variable that is written for this schedule."""
    return (thing for thing in mentioned(schedule) if isinstance(thing, Expr))


def mentioned(schedule: Schedule) -> Iterator[Expr | Array]:
    pending: list[object] = list(reversed(schedule.directives))
    while pending:
        match item := pending.pop():
            case Expr() | Array():
                yield item
            case tuple():
                pending.extend(reversed(item))
            case d.Directive() | d.Site():
                names = [field.name for field in fields(item) if field.name != "branch"]
                pending.extend(getattr(item, name) for name in reversed(names))


def loop_vars(schedule: Schedule, scope: Scope) -> list[Var]:
    """The Vars and free-standing RVars that directives mention, those that a user named first."""
    found = dict.fromkeys(
        var
        for var in operands(schedule)
        if isinstance(var, NamedVar | ReductionVar)
        and var not in scope.domain_vars
        and not is_implicit(var)
    )
    return sorted(found, key=lambda var: var.name != plain_name(var.name))


class ScheduleWriter:
    def __init__(self, expressions: ExpressionWriter, *, is_portable: bool = False) -> None:
        """Portable code also runs on Halide 21."""
        self._scope = expressions.scope
        self._statements = expressions.statements
        self._calls = DirectiveWriter(expressions)
        self._is_portable = is_portable
        self._used_branches: set[_Branch] = set()
        self._branches: dict[_Branch, s.Syntax] = {}
        self._limits: dict[Param, d.LimitParam] = {}
        self._strides: dict[tuple[Array, int], d.Constrain] = {}
        self._open_chain: s.Chain | None = None

    def name_tails(self, schedule: Schedule) -> None:
        """Declare a short name for each tail strategy that is written several times."""
        uses = Counter(tail for it in schedule.directives for tail in _tails(it))
        for tail, count in uses.items():
            if count >= _USES_FOR_A_NAME and tail is not d.TailStrategy.Auto:
                words = re.findall("[A-Z][a-z]+", tail.name.removesuffix("WithIf"))
                name = self._scope.fresh("_".join(words).lower())
                self._statements.append(s.Declare(name, s.enumerator(tail), "TailStrategy"))
                self._calls.names[tail] = s.Name(name)

    def write(self, schedule: Schedule) -> None:
        self._used_branches = {
            (directive.func, directive.stage, directive.branch)
            for directive in schedule.directives
            if isinstance(directive, d.StageDirective)
        }
        for directive in schedule.directives:
            self._write_directive(directive)

    def _write_directive(self, directive: d.Directive) -> None:
        if isinstance(directive, d.LimitParam):
            return self._limit(directive)
        assert isinstance(directive, d.FuncDirective)
        subject, method = self._subject(directive), self._calls.method
        match directive:
            case d.Wrap(consumers, wrapper, is_clone):
                args: list[Argument] = [[*consumers]] if len(consumers) > 1 else [*consumers]
                self._declare(wrapper, subject, method("clone_in" if is_clone else "in_", *args))
            case d.RFactor(preserved, intermediate):
                args = [*preserved[0]] if len(preserved) == 1 else [self._calls.pairs(preserved)]
                self._declare(intermediate, subject, method("rfactor", *args))
            case d.Specialize():
                self._specialize(subject, directive)
            case d.SpecializeFail(message):
                self._call(subject, method("specialize_fail", message))
            case d.Constrain():
                self._constrain(directive)
            case d.AlignHost(alignment, component):
                self._call(
                    self._scope.buffer(directive.func, component),
                    method("set_host_alignment", alignment),
                )
            case d.StreamLoads() | d.StreamStores() if self._is_portable:
                self._statements.append(s.Guarded(subject, *self._calls.methods(directive)))
            case d.Tile() if len(set(directive.tails)) > 1:
                for step in _untiled(directive):
                    self._write_directive(step)
            case _ if directive.func in self._scope.images:
                for call in self._calls.methods(directive):
                    self._call(subject, call)
            case _:
                self._chain(subject, *self._calls.methods(directive))
        return None

    def _subject(self, directive: d.FuncDirective) -> s.Syntax:
        if not isinstance(directive, d.StageDirective):
            return self._scope.refer(directive.func)
        if directive.branch:
            return self._branches[directive.func, directive.stage, directive.branch]
        return self._calls.stage(directive.func, directive.stage)

    def _chain(self, subject: s.Syntax, *methods: s.Method) -> None:
        chain = self._open_chain
        if chain and self._statements[-1] is chain and chain.subject == subject:
            self._statements.pop()
            methods = chain.methods + methods
        self._open_chain = s.Chain(subject, methods)
        self._statements.append(self._open_chain)

    def _call(self, subject: s.Syntax, method: s.Method) -> None:
        """A call that does not return its subject."""
        self._statements.append(s.Chain(subject, (method,)))

    def _declare(self, made: Array | str, subject: s.Syntax, method: s.Method) -> None:
        """Keep the Func that a call makes, or under this name, the Stage."""
        name, kind = (
            (made, "Stage") if isinstance(made, str) else (self._scope.identifier(made), "Func")
        )
        value = s.method_call(subject, method.name, *method.args)
        self._statements.append(s.Declare(name, value, kind))

    def _specialize(self, subject: s.Syntax, directive: d.Specialize) -> None:
        branch = (directive.func, directive.stage, (*directive.branch, directive.condition))
        method = self._calls.method("specialize", directive.condition)
        if branch in self._used_branches and branch not in self._branches:
            name = self._scope.fresh(f"{self._scope.identifier(directive.func)}_case")
            self._branches[branch] = s.Name(name)
            self._declare(name, subject, method)
        else:
            self._call(subject, method)

    def _constrain(self, directive: d.Constrain) -> None:
        method = self._calls.method(f"set_{directive.field.name.lower()}", directive.value)
        components = 1
        if self._is_portable and directive.field is Field.STRIDE:
            # The buffers of a Tuple share their strides here, but not in Halide 21.
            key = (directive.func, directive.dimension)
            is_repeat, self._strides[key] = self._strides.get(key) == directive, directive
            components = 0 if is_repeat else self._scope.components.get(directive.func, 1)
        for component in range(components):
            buffer = self._scope.buffer(directive.func, component)
            self._chain(s.method_call(buffer, "dim", s.Literal(directive.dimension)), method)

    def _limit(self, limit: d.LimitParam) -> None:
        before = self._limits.get(limit.param, d.LimitParam(limit.param, None, None))
        self._limits[limit.param] = limit
        if limit.highest is before.highest:
            method = self._calls.method("set_min_value", limit.lowest)
        elif limit.lowest is before.lowest:
            method = self._calls.method("set_max_value", limit.highest)
        else:
            method = self._calls.method("set_range", limit.lowest, limit.highest)
        self._call(self._scope.refer(limit.param), method)


def _tails(directive: d.Directive) -> Iterable[d.TailStrategy]:
    if isinstance(directive, d.Tile):
        return dict.fromkeys(directive.tails)
    return [directive.tail] if isinstance(directive, d.Split | d.SetLoopKind) else []


def _untiled(tile: d.Tile) -> Iterator[d.Directive]:
    """A call of `tile` has one tail strategy for all its dimensions."""
    func, stage, branch = tile.func, tile.stage, tile.branch
    for split in zip(tile.old, tile.outer, tile.inner, tile.factors, tile.tails, strict=True):
        yield d.Split(*split, func=func, stage=stage, branch=branch)
    yield d.Reorder((*tile.inner, *tile.outer), func=func, stage=stage, branch=branch)
