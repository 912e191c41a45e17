"""Values that are known only when a pipeline is compiled: facts of the target, and random streams.

Each stands in an expression as a `LateValue`. `snapshot` settles them all, so no lower layer
meets one. Only a program that is to be written as source code keeps some facts unsettled.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, TypeVar

from halide_nb.ir import expr as ir
from halide_nb.ir.traversal import keep, rewrite
from halide_nb.ir.types import BOOL, I32, U32, Type
from halide_nb.language.nodes import Node
from halide_nb.program.algorithm import Algorithm, Function
from halide_nb.program.schedule import Schedule
from halide_nb.target import Target
from halide_nb.target.vector_size import Formula, Lanes, VectorSize, leaves

_T = TypeVar("_T")
_QUESTIONS: dict[str, tuple[Type, Callable[..., int]]] = {
    "target_arch_is": (BOOL, lambda target, arch: target.arch is arch),
    "target_os_is": (BOOL, lambda target, os: target.os is os),
    "target_has_feature": (BOOL, lambda target, feature: target.has_feature(feature)),
    "target_bits": (I32, lambda target: target.bits),
    "target_natural_vector_size": (I32, lambda target, type_: target.natural_vector_size(type_)),
}


class LateValue(ir.Var):
    __slots__ = ()


class TargetFact(LateValue):
    __slots__ = ()

    def answer(self, target: Target) -> int:
        raise NotImplementedError


class Question(TargetFact):
    """A call of a function such as `target_has_feature`."""

    __slots__ = ("function", "subjects")
    function: str
    subjects: tuple[Any, ...]

    def answer(self, target: Target) -> int:
        return _QUESTIONS[self.function][1](target, *self.subjects)

    def __reduce__(self) -> tuple[object, ...]:
        return question, (self.function, *self.subjects)


class KnownSize(TargetFact):
    """An int that came from `natural_vector_size`. It is the same whatever the target."""

    __slots__ = ("formula", "value")
    value: int
    formula: Formula

    def answer(self, target: Target) -> int:
        return self.value

    def suits(self, target: Target) -> bool:
        """Whether its formula says the same on this target as on the one that was asked."""
        asked = (leaf for leaf in leaves(self.formula) if isinstance(leaf, Lanes))
        return all(target.natural_vector_size(it.element) == it.answer for it in asked)

    def __reduce__(self) -> tuple[object, ...]:
        return _known_size, (self.value, self.formula)


@functools.cache
def question(function: str, *subjects: Any) -> Question:
    words = ", ".join(str(it.name if isinstance(it, Enum) else it) for it in subjects)
    node = Question(f"{function}({words})", _QUESTIONS[function][0])
    node.function, node.subjects = function, subjects
    return node


def known_size(size: VectorSize) -> KnownSize:
    return _known_size(int(size), size.formula)


@functools.cache
def _known_size(value: int, formula: Formula) -> KnownSize:
    node = KnownSize(str(value))
    node.value, node.formula = value, formula
    return node


class Draw(LateValue):
    """Tells one call of `random_uint` from all others."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__("draw", U32)


def exprs_in(value: object) -> list[Node]:
    """The expressions in a directive's fields that hold a variable."""
    return [
        part
        for field in vars(value).values()
        for part in (field if type(field) is tuple else (field,))
        if isinstance(part, Node) and part.free
    ]


def map_exprs(value: Any, change: Callable[[Node], Node]) -> Any:
    """A frozen dataclass or tuple with each expression in it changed."""
    if isinstance(value, Node):
        return change(value)
    if type(value) is tuple:
        return tuple([map_exprs(part, change) for part in value]) if value else value
    changed = {}
    for name in getattr(type(value), "__dataclass_fields__", ()):
        if (new := map_exprs(old := getattr(value, name), change)) is not old:
            changed[name] = new
    return dataclasses.replace(value, **changed) if changed else value


def settle_facts(
    value: _T, target: Target, is_kept: Callable[[TargetFact], bool] = lambda _: False
) -> _T:
    """A Function, directive or expression with its questions about the target answered."""
    memo: dict[Node, Node] = {}

    def answer(node: Node, args: tuple[Node, ...]) -> Node:
        if isinstance(node, TargetFact) and not is_kept(node):
            return ir.const(node.type, node.answer(target))
        return keep(node, args)

    def settle(node: Node) -> Node:
        if not _has_facts([node]):
            return node
        return rewrite(node, answer, memo) if node.args else answer(node, ())

    settled: _T = map_exprs(value, settle)
    return settled


def settle_directive(directive: _T, target: Callable[[], Target]) -> _T:
    """Like `settle_facts`, but quick when there is nothing to do."""
    return settle_facts(directive, target()) if _has_facts(exprs_in(directive)) else directive


def _has_facts(exprs: Iterable[Node]) -> bool:
    return any(isinstance(var, TargetFact) for expr in exprs for var in expr.free)


def settle_algorithm(algorithm: Algorithm, target: Target) -> Algorithm:
    """What to compile for an algorithm that was taken as written."""

    def settled(function: Function) -> Function:
        exprs = (expr for definition in function.definitions for expr in definition.exprs())
        return settle_facts(function, target) if function.extern or _has_facts(exprs) else function

    return dataclasses.replace(
        algorithm,
        functions=tuple(map(settled, algorithm.functions)),
        requirements=settle_facts(algorithm.requirements, target),
    )


def settle_schedule(schedule: Schedule, target: Target) -> Schedule:
    """What to compile for a schedule that was taken as written."""
    return Schedule(tuple(settle_directive(it, lambda: target) for it in schedule.directives))


def definition_as_written(value: _T, target: Target) -> _T:
    """Keeps the questions. A vector size becomes a number, since Python code such as `range(lanes)`
    may have built the rest of the algorithm on that number."""
    return settle_facts(value, target, lambda fact: isinstance(fact, Question))


def directive_as_written(directive: _T, target: Target) -> _T:
    """Keeps the questions, and the vector sizes that are this target's."""
    return settle_facts(
        directive, target, lambda fact: not isinstance(fact, KnownSize) or fact.suits(target)
    )
