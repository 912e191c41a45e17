"""What spelling `syntax` takes in any language: calls, brackets and precedence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from enum import IntEnum, auto
from typing import ClassVar

from halide_nb.language.source import layout
from halide_nb.language.source import syntax as s
from halide_nb.language.source.layout import Box


class _Rank(IntEnum):
    LOGICAL = auto()
    COMPARISON = auto()
    BITWISE = auto()
    SUM = auto()
    PRODUCT = auto()
    UNARY = auto()
    ATOM = auto()


_RANKS = {
    **dict.fromkeys(["&&", "||"], _Rank.LOGICAL),
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], _Rank.COMPARISON),
    **dict.fromkeys(["&", "|", "^", "<<", ">>"], _Rank.BITWISE),
    **dict.fromkeys(["+", "-"], _Rank.SUM),
    **dict.fromkeys(["*", "/", "//", "%"], _Rank.PRODUCT),
}
# The loosest operand that needs no parentheses. Python and C++ rank the bitwise operators
# differently, and few readers know how, so a mix with them always gets parentheses.
_LOOSEST = {
    _Rank.LOGICAL: _Rank.COMPARISON,
    _Rank.COMPARISON: _Rank.SUM,
    _Rank.BITWISE: _Rank.UNARY,
    _Rank.SUM: _Rank.PRODUCT,
    _Rank.PRODUCT: _Rank.UNARY,
}


class Dialect(ABC):
    operators: ClassVar[Mapping[str, str]]
    """Those that the language spells in its own way."""

    def statements(self, statements: Iterable[s.Statement], indent: str = "") -> str:
        return "".join(f"{line}\n" for it in statements for line in self._lines(it, indent))

    def text(self, node: s.Syntax) -> str:
        """The code on one line."""
        return self._box(node).flat

    @abstractmethod
    def _lines(self, statement: s.Statement, indent: str) -> list[str]: ...

    @abstractmethod
    def _spell(self, node: s.Syntax) -> Box | s.Syntax:
        """The language's own code for a node, or a node that both languages spell alike."""

    def _box(self, node: s.Syntax) -> Box:
        return self._ranked(node)[0]

    def _ranked(self, node: s.Syntax) -> tuple[Box, _Rank]:
        match spelled := self._spell(node):
            case Box():
                box = spelled
            case s.Name(text):
                box = Box(text)
            case s.Member(target, name):
                box = self._box(target).wrapped(after=f".{name}")
            case s.Invoke(callee, args):
                box = self._bracketed(f"{self.text(callee)}(", args, ")")
            case s.Item(target, index):
                box = self._box(target).wrapped(after=f"[{index}]")
            case s.Unary(operator, operand):
                # Compilers warn that `!a == b` may be a mistake.
                rank = _Rank.COMPARISON if operator == "!" else _Rank.UNARY
                return self._operand(operand, _Rank.ATOM).wrapped(before=operator), rank
            case s.Binary():
                return self._operator_chain(spelled), _RANKS[self._operator(spelled)]
            case _:
                raise NotImplementedError(spelled)
        return box, _Rank.ATOM

    def _bracketed(self, opening: str, items: Iterable[s.Syntax], closing: str) -> Box:
        return layout.arguments(opening, [self._box(item) for item in items], closing)

    def _operator(self, node: s.Binary) -> str:
        return self.operators.get(node.operator, node.operator)

    def _operator_chain(self, node: s.Binary) -> Box:
        loosest = _LOOSEST[_RANKS[self._operator(node)]]
        parts = []
        first: s.Syntax = node
        while isinstance(first, s.Binary) and (first is node or self._continues(first, node)):
            operand = self._operand(first.right, loosest)
            parts.append(operand.wrapped(before=f"{self._operator(first)} "))
            first = first.left
        return layout.terms([self._operand(first, loosest), *reversed(parts)])

    def _continues(self, inner: s.Binary, outer: s.Binary) -> bool:
        """Whether a left operand needs no parentheses, as it reads as more of the same chain."""
        rank = _RANKS[self._operator(outer)]
        if rank in (_Rank.LOGICAL, _Rank.BITWISE):
            return inner.operator == outer.operator
        return rank == _RANKS[self._operator(inner)] != _Rank.COMPARISON

    def _operand(self, node: s.Syntax, loosest: _Rank) -> Box:
        box, rank = self._ranked(node)
        return box if rank >= loosest else layout.bracketed(box)
