"""The values of index expressions at several points of a loop nest at once."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from halide_nb.algebra.folding import euclidean_div, euclidean_mod
from halide_nb.ir.expr import Apply, Const, Expr, Linear, Var
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder, rewrite
from halide_nb.ir.types import I64, Type
from halide_nb.lowering.expansion import expand_node

Values = Any
"""A number that holds at every point, or an array with one for each."""

_GUESS = 16  # for a number that only running the pipeline would tell


def minimum(a: Values, b: Values) -> Values:
    """As NumPy's, but quick on plain numbers."""
    return np.minimum(a, b) if _varies(a) or _varies(b) else min(a, b)


def maximum(a: Values, b: Values) -> Values:
    """As NumPy's, but quick on plain numbers."""
    return np.maximum(a, b) if _varies(a) or _varies(b) else max(a, b)


def _varies(values: Values) -> bool:
    return type(values) is np.ndarray


def _select(condition: Values, a: Values, b: Values) -> Values:
    return np.where(condition, a, b) if _varies(condition) else a if condition else b


def _mod(a: Values, b: Values) -> Values:
    if _varies(b):
        return a % np.maximum(abs(b), 1)
    return euclidean_mod(a, b)


def _div(a: Values, b: Values) -> Values:
    if _varies(b):
        return a // np.maximum(abs(b), 1) * np.sign(b)
    return a // b if b > 0 else euclidean_div(a, b)


_Table = dict[Op, Callable[..., Values]]
_ANY_TYPE: _Table = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.MIN: minimum,
    Op.MAX: maximum,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.ABS: abs,
    Op.SELECT: _select,
    Op.LIKELY: lambda value: value,
    Op.BROADCAST: lambda value: value,  # a vector stands for its first lane
    Op.RAMP: lambda base, _: base,
    Op.UNSAFE_PROMISE_CLAMPED: lambda value, *_: value,
}
_INTEGER: _Table = _ANY_TYPE | {
    Op.DIV: _div,
    Op.MOD: _mod,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHIFT_LEFT: lambda a, b: a << minimum(maximum(b, 0), 32) >> maximum(-b, 0),
    Op.SHIFT_RIGHT: lambda a, b: a << minimum(maximum(-b, 0), 32) >> maximum(b, 0),
}
_FLOAT: _Table = _ANY_TYPE | {
    Op.DIV: lambda a, b: a / _select(b == 0, 1, b),
    Op.FLOOR: np.floor,
    Op.CEIL: np.ceil,
    Op.ROUND: np.rint,
    Op.TRUNC: np.trunc,
    Op.SQRT: lambda a: abs(a) ** 0.5,
}


class Points:
    """Some iterations of the enclosing loops. Each lies within one of the `outer` points."""

    def __init__(self, outer: Points | None = None, within: NDArray[np.intp] | None = None) -> None:
        self._outer, self._within = outer, within
        self._values: dict[Expr, Values] = {}

    def define(self, var: Var, values: Values) -> None:
        """Give a variable its value at each point."""
        self._values[var] = values

    def one(self, index: int, variables: Iterable[Var]) -> Points:
        """The values that some variables have at one of these points."""
        point = Points()
        for var in variables:
            values = self[var]
            point.define(var, values[index].item() if _varies(values) else values)
        return point

    def __getitem__(self, expr: Expr) -> Values:
        known = self._values
        if expr not in known:
            for node in postorder((expr,), known) if expr.args else (expr,):
                known[node] = self._evaluate(node)
        return known[expr]

    def _evaluate(self, node: Expr) -> Values:
        known = self._values
        if type(node) is Const:
            return _wrapped(node.type, node.value)
        if type(node) is Linear:
            total: Values = node.constant
            for arg, coefficient in zip(node.args, node.coefficients, strict=True):
                total = total + (known[arg] if coefficient == 1 else known[arg] * coefficient)
            return total
        if type(node) is Apply:
            if node.op is Op.CAST or node.op is Op.REINTERPRET:  # as the entry does an address
                return _cast(node, known[node.args[0]])
            if node.op is Op.PAD_ROW:
                return self[rewrite(node, expand_node, {arg: arg for arg in node.args})]
            if node.op is Op.NOT:
                return known[node.args[0]] == 0 if node.type.is_bool else ~known[node.args[0]]
            if function := (_FLOAT if node.type.is_float else _INTEGER).get(node.op):
                return _wrapped(node.type, function(*[known[arg] for arg in node.args]))
        elif isinstance(node, Var) and self._outer:
            return self.inherited(self._outer[node])
        return True if node.type.is_bool else _GUESS

    def inherited(self, values: Values) -> Values:
        """Values at the outer points, as values at these."""
        return values[self._within] if _varies(values) and self._within is not None else values


def _cast(node: Expr, values: Values) -> Values:
    type_ = node.type
    if type_.is_bool:
        return values != 0
    if type_.is_float:
        return values * 1.0
    if node.args[0].type.is_float:
        values = np.clip(np.nan_to_num(values), -(2.0**62), 2.0**62)
    whole = values.astype(np.int64) if _varies(values) else int(values)
    return _wrapped(type_, whole)


def _wrapped(type_: Type, values: Values) -> Values:
    """Arrays hold int64, so the upper half of uint64 is taken for negative."""
    if type_.never_wraps or type_.is_bool or not type_.is_integer:
        return values
    if type_.bits < I64.bits:
        return type_.wrap(values)
    return values if _varies(values) else I64.wrap(int(values))
