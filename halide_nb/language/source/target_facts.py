"""Writes what a program asks of its target, so that another machine gives its own answers."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum

from halide_nb.ir.expr import Expr, const
from halide_nb.ir.traversal import keep, rewrite
from halide_nb.ir.types import Type
from halide_nb.language.late_values import KnownSize, Question, map_exprs
from halide_nb.language.source import syntax as s
from halide_nb.language.source.constants import short_type_name
from halide_nb.language.source.scope import Scope
from halide_nb.program.schedule import Schedule
from halide_nb.target.vector_size import Arithmetic, Formula, Lanes, leaves


def ask(question: Question) -> s.Syntax:
    subjects = (
        s.enumerator(it) if isinstance(it, Enum) else s.type_syntax(it._type)
        for it in question.subjects
    )
    return s.library_call(question.function, *subjects)


def with_plain_sizes(schedule: Schedule) -> Schedule:
    def plain(node: Expr, args: tuple[Expr, ...]) -> Expr:
        return const(node.type, node.value) if isinstance(node, KnownSize) else keep(node, args)

    return Schedule(map_exprs(schedule.directives, lambda node: rewrite(node, plain, {})))


class VectorSizes:
    """Calls a lone vector size `vec`, and several `vec_u8`, `vec_f32` and so on."""

    def __init__(self, nodes: Iterable[Expr], scope: Scope) -> None:
        parts = (leaf for it in nodes if isinstance(it, KnownSize) for leaf in leaves(it.formula))
        types: dict[Type, None] = {it.element._type: None for it in parts if isinstance(it, Lanes)}
        self._names = {
            type_: scope.fresh(
                f"vec_{short_type_name(type_) or type_}" if len(types) > 1 else "vec"
            )
            for type_ in types
        }

    def declarations(self, method: s.Syntax) -> list[s.Declare]:
        return [
            s.Declare(name, s.Invoke(method, (s.type_syntax(type_),)), "int")
            for type_, name in self._names.items()
        ]

    def write(self, size: KnownSize) -> s.Syntax:
        return self._formula(size.formula)

    def _formula(self, formula: Formula) -> s.Syntax:
        if isinstance(formula, Arithmetic):
            operator, left, right = formula
            return s.Binary(operator, self._formula(left), self._formula(right))
        if isinstance(formula, Lanes):
            return s.Name(self._names[formula.element._type])
        return s.Literal(formula)
