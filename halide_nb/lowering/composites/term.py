"""Python's operators on IR nodes, so that an expansion reads as its formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from halide_nb.ir.expr import Const, Expr, apply, const
from halide_nb.ir.ops import Op
from halide_nb.ir.types import BOOL, Type, TypeCode


def _operator(op: Op, is_reflected: bool = False) -> Callable[[Term, Term | float], Term]:
    result = BOOL if op in (Op.EQ, Op.NE, Op.LT, Op.LE) else None

    def method(self: Term, other: Term | float) -> Term:
        pair = self.expr, self.like(other).expr
        return Term(apply(op, result or self.type, pair[::-1] if is_reflected else pair))

    return method


class Term:
    """A node. A number that meets it takes its type; nothing else is converted or simplified."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr
        self.type = expr.type

    __add__, __radd__ = _operator(Op.ADD), _operator(Op.ADD)
    __sub__, __rsub__ = _operator(Op.SUB), _operator(Op.SUB, True)
    __mul__, __rmul__ = _operator(Op.MUL), _operator(Op.MUL)
    __truediv__, __rtruediv__ = _operator(Op.DIV), _operator(Op.DIV, True)
    __lshift__, __rshift__ = _operator(Op.SHIFT_LEFT), _operator(Op.SHIFT_RIGHT)
    __and__, __or__, __xor__ = _operator(Op.AND), _operator(Op.OR), _operator(Op.XOR)
    __lt__, __gt__ = _operator(Op.LT), _operator(Op.LT, True)
    __le__, __ge__ = _operator(Op.LE), _operator(Op.LE, True)
    equals, differs = _operator(Op.EQ), _operator(Op.NE)
    min, max = _operator(Op.MIN), _operator(Op.MAX)
    # These round as written, whatever surrounds them.
    strict_add, strict_sub = _operator(Op.STRICT_ADD), _operator(Op.STRICT_SUB)
    strict_mul = _operator(Op.STRICT_MUL)

    def __invert__(self) -> Term:
        return self.apply(Op.NOT)

    def __abs__(self) -> Term:
        return Term(
            apply(Op.ABS, unsigned(self.type) if self.type.is_signed else self.type, (self.expr,))
        )

    def apply(self, op: Op) -> Term:
        return Term(apply(op, self.type, (self.expr,)))

    def like(self, value: Term | float) -> Term:
        return value if isinstance(value, Term) else Term(const(self.type, value))

    def cast(self, type_: Type) -> Term:
        return self if type_ is self.type else Term(apply(Op.CAST, type_, (self.expr,)))

    def reinterpret(self, type_: Type) -> Term:
        return Term(apply(Op.REINTERPRET, type_, (self.expr,)))

    @property
    def bits(self) -> Term:
        """The same bits as an unsigned integer, whose arithmetic wraps."""
        type_ = unsigned(self.type)
        return self.reinterpret(type_) if self.type.is_float else self.cast(type_)

    @property
    def constant(self) -> float | None:
        return self.expr.value if isinstance(self.expr, Const) else None

    def replace(self, condition: Term, value: Term | float) -> Term:
        """`value` where the condition holds, and otherwise this."""
        return Term(apply(Op.SELECT, self.type, (condition.expr, self.like(value).expr, self.expr)))

    def clamp(self, lowest: float, highest: float) -> Term:
        """A float within limits. A NaN stays a NaN."""
        return self.replace(self < lowest, lowest).at_most(highest)

    def at_most(self, highest: float) -> Term:
        return self.replace(self > highest, highest)

    def flip_sign(self, sign: Term) -> Term:
        """A float with its sign bit changed by `sign`, an integer that has no other bit set."""
        return (self.bits ^ sign).reinterpret(self.type)

    @property
    def sign_bit(self) -> Term:
        return self.bits & (1 << self.type.bits - 1)


def unsigned(type_: Type) -> Type:
    """The unsigned integer type of the same width."""
    return type_.with_code(TypeCode.UINT)


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """A polynomial, lowest power first, by Horner's rule."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def nearest_integer(x: Term) -> tuple[Term, Term]:
    """A float32 below 2**22 or a float64 below 2**51, rounded: as a float, and in some low bits.

    The sum with a huge number has no room for a fraction. Unlike a cast, this is defined for a NaN.
    """
    huge = 1.5 * 2.0 ** (23 if x.type.bits == 32 else 52)
    shifted = x + huge
    return shifted.strict_sub(huge), shifted.bits
