"""Param: a scalar input of a pipeline."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.ir.types import HANDLE
from halide_nb.ir.types import Type as IrType
from halide_nb.language import nodes
from halide_nb.language.caller import BadTypeError, describe, user_facing_methods, user_line
from halide_nb.language.expr import Expr, ExprLike, Operand, optional_expr, optional_node
from halide_nb.language.nodes import Node
from halide_nb.language.records import ParamRecord
from halide_nb.language.types import Type, public_type, value_type
from halide_nb.language.variables import name_or_anonymous
from halide_nb.program.schedule import LimitParam

if TYPE_CHECKING:
    from halide_nb.language.parameter import Parameter


def scalar_value(value: object, type_: IrType, role: str) -> float:
    """A Python or NumPy number as a value of `type_`. An integer type must hold it exactly."""
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, int | float):
        raise BadTypeError(f"{role} must be a number, not {describe(value)}.")
    if type_.is_float:
        return ir.const(type_, value).value
    lowest, highest = (0, 2**64 - 1) if type_ is HANDLE else (type_.lowest, type_.highest)
    if not lowest <= value <= highest or value != math.floor(value):
        raise HalideError(f"{role} is a {type_}, which cannot hold {value}.")
    return bool(value) if type_.is_bool else int(value)


@user_facing_methods
class Param(Operand):
    """A scalar input: `Param(Float(32), "sigma", 1.5)`. The name and the value are optional.

    Use it as an Expr. `set` changes its value for the next `realize` without compiling again.
    """

    def __init__(self, type: Type, name: str | float = "", value: float | None = None) -> None:
        if not isinstance(name, str):
            value, name = name, ""
        param = ir.Param(name_or_anonymous(name, "p"), value_type(type))
        self._record = param.owner = ParamRecord(param)
        if value is not None:
            self.set(value)

    @property
    def _node(self) -> ir.Param:
        return self._record.param

    def name(self) -> str:
        """This Param's name, by which a Callable also takes it."""
        return self._node.name

    def type(self) -> Type:
        """The type of its value."""
        return public_type(self._node.type)

    def set(self, value: float) -> None:
        """Set the value that `realize` will use. It starts as zero."""
        self._record.value = scalar_value(value, self._node.type, f"Param {self.name()}")

    def set_estimate(self, value: float) -> None:
        """Say what value is typical. It changes no code."""
        self._record.estimate = scalar_value(value, self._node.type, f"Param {self.name()}")

    def set_range(self, lowest: ExprLike, highest: ExprLike) -> None:
        """Limit the value, ends included. Each run checks it, and the compiler relies on it.

        >>> gain.set_range(0, 4)
        """
        record = self._record
        record.lowest, record.highest = self._limit(lowest), self._limit(highest)
        record.note(LimitParam(record.param, record.lowest, record.highest, source=user_line()))

    def _limit(self, limit: ExprLike) -> Node | None:
        node = optional_node(limit)
        if isinstance(limit, int | float):
            value = scalar_value(limit, self._node.type, f"Param {self.name()}")
            return ir.const(self._node.type, value)
        return None if node is None else nodes.cast(self._node.type, node)

    def set_min_value(self, lowest: ExprLike) -> None:
        """Limit the value from below. See `set_range`."""
        self.set_range(lowest, self.max_value())

    def set_max_value(self, highest: ExprLike) -> None:
        """Limit the value from above. See `set_range`."""
        self.set_range(self.min_value(), highest)

    def min_value(self) -> Expr:
        """Its lower limit, or an undefined Expr."""
        return optional_expr(self._record.lowest)

    def max_value(self) -> Expr:
        """Its upper limit, or an undefined Expr."""
        return optional_expr(self._record.highest)

    def parameter(self) -> Parameter:
        """A view of this Param that code for scalars and buffers alike can use."""
        from halide_nb.language.parameter import Parameter  # which is built on Param

        return Parameter(self)

    def __repr__(self) -> str:
        return f"<Param {self.name()!r} of type {self.type()}: {self._record.value}>"


def param_for(record: ParamRecord) -> Param:
    param = object.__new__(Param)
    param._record = record
    return param
