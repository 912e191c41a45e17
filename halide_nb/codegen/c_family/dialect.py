"""What differs between the languages that look like C."""

from collections.abc import Collection, Sequence
from typing import Protocol

from halide_nb.ir.expr import Const, Expr, ExternCall, Shuffle
from halide_nb.ir.printer import Shown
from halide_nb.ir.types import Type

UNARY = 9
"""How tightly a prefix operator binds, on the scale of `ir.printer`."""


class Dialect(Protocol):
    """Spellings. Plain text is safe as any operand. A dialect notes the helpers that it needs."""

    @property
    def reserved(self) -> Collection[str]:
        """What a variable cannot be named."""

    def type_name(self, type_: Type) -> str: ...

    def literal(self, node: Const, is_converted: bool) -> str:
        """One that is converted by where it stands need not show its type."""

    def cast(self, source: Type, to: Type, value: Shown) -> Shown: ...

    def use_operator(self, symbol: str, operands: Sequence[Type]) -> None:
        """Says that an operator is applied. The second operand may be a vector's scalar."""

    def call(self, name: str, type_: Type, operands: Sequence[Expr], args: Sequence[str]) -> str:
        """A Builtin, or an Op that C has no operator for, by its name in lower case."""

    def shuffle(self, node: Shuffle, args: Sequence[Shown]) -> str: ...

    def extern(self, node: ExternCall, args: Sequence[str]) -> str: ...
