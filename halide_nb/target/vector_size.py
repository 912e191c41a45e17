"""The int that `natural_vector_size` gives, which remembers how it was worked out.

So `2 * target.natural_vector_size(Float(32))` can be exported as that, not as this machine's 32.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

_MOST_LEAVES = 16  # a longer formula came from a loop, and nobody would write it out


class Lanes(NamedTuple):
    """One answer of `natural_vector_size`."""

    element: Any  # the language's Type
    answer: int


class Arithmetic(NamedTuple):
    operator: str  # as Python spells it
    left: Formula
    right: Formula


Formula: TypeAlias = int | Lanes | Arithmetic


def leaves(formula: Formula) -> Iterator[int | Lanes]:
    if isinstance(formula, Arithmetic):
        yield from leaves(formula.left)
        yield from leaves(formula.right)
    else:
        yield formula


def _formula_of(number: int) -> Formula:
    return number.formula if isinstance(number, VectorSize) else int(number)


def _was_long(number: int) -> bool:
    return isinstance(number, VectorSize) and isinstance(number.formula, int)


def _operators(symbol: str, work_out: Callable[[int, int], int]) -> tuple[Any, Any]:
    def forward(left: object, right: object) -> Any:
        if not (isinstance(left, int) and isinstance(right, int)):
            return NotImplemented
        numbers = int(left), int(right)
        result = work_out(*numbers)
        formula = Arithmetic(symbol, _formula_of(left), _formula_of(right))
        # Python and C++ agree on the arithmetic of natural numbers that fit an int.
        if not all(0 <= number < 1 << 31 for number in (*numbers, result)):
            return result
        is_long = len(list(leaves(formula))) > _MOST_LEAVES or any(map(_was_long, (left, right)))
        return vector_size(result, result if is_long else formula)

    return forward, lambda right, left: forward(left, right)


class VectorSize(int):
    formula: Formula

    __add__, __radd__ = _operators("+", operator.add)
    __sub__, __rsub__ = _operators("-", operator.sub)
    __mul__, __rmul__ = _operators("*", operator.mul)
    __floordiv__, __rfloordiv__ = _operators("//", operator.floordiv)
    __mod__, __rmod__ = _operators("%", operator.mod)
    __lshift__, __rlshift__ = _operators("<<", operator.lshift)
    __rshift__, __rrshift__ = _operators(">>", operator.rshift)


def vector_size(value: int, formula: Formula) -> VectorSize:
    size = VectorSize(value)
    size.formula = formula
    return size
