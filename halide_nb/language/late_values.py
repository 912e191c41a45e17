"""Values that are known only when a pipeline is compiled: facts of the target, and random streams.

Each stands in an expression as a `LateValue`. `snapshot` settles them all, so no lower layer
meets one.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from halide_nb.ir import expr as ir
from halide_nb.ir.traversal import keep, rewrite
from halide_nb.ir.types import U32, Type
from halide_nb.language.nodes import Node
from halide_nb.target import Target

_T = TypeVar("_T")


class LateValue(ir.Var):
    __slots__ = ()


class TargetFact(LateValue):
    __slots__ = ("answer",)

    def __init__(self, name: str, type_: Type, answer: Callable[[Target], int]) -> None:
        super().__init__(name, type_)
        self.answer = answer


class Draw(LateValue):
    """Tells one call of `random_uint` from all others."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__("draw", U32)


def exprs_in(value: object) -> Iterator[Node]:
    """The expressions in a directive's fields that hold a variable."""
    for field in vars(value).values():
        for part in field if type(field) is tuple else (field,):
            if isinstance(part, Node) and part.free:
                yield part


def map_exprs(value: Any, change: Callable[[Node], Node]) -> Any:
    """A frozen dataclass or tuple with each expression in it changed."""
    if isinstance(value, Node):
        return change(value)
    if type(value) is tuple:
        return tuple(map_exprs(part, change) for part in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value))
        fields = {name: map_exprs(getattr(value, name), change) for name in names}
        return dataclasses.replace(value, **fields)
    return value


def settle_facts(value: _T, target: Target) -> _T:
    """A Function, directive or expression with its questions about the target answered."""
    memo: dict[Node, Node] = {}

    def answer(node: Node, args: tuple[Node, ...]) -> Node:
        if isinstance(node, TargetFact):
            return ir.const(node.type, node.answer(target))
        return keep(node, args)

    settled: _T = map_exprs(value, lambda node: rewrite(node, answer, memo))
    return settled


def settle_directive(directive: _T, target: Callable[[], Target]) -> _T:
    """Like `settle_facts`, but quick when there is nothing to do."""
    if any(isinstance(var, TargetFact) for expr in exprs_in(directive) for var in expr.free):
        return settle_facts(directive, target())
    return directive
