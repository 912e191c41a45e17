"""Expr, and the operators that everything which can stand for an Expr shares."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence, Set, Sized
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from halide_nb.errors import HalideError, user_facing
from halide_nb.ir import expr as ir
from halide_nb.ir.ops import Op
from halide_nb.ir.types import BOOL, I32
from halide_nb.language import nodes
from halide_nb.language.caller import (
    BadIndexError,
    BadTypeError,
    BadValueError,
    describe,
    user_facing_methods,
    whole_number,
)
from halide_nb.language.late_values import known_size
from halide_nb.language.nodes import Binary, Node
from halide_nb.target.vector_size import VectorSize

if TYPE_CHECKING:
    from halide_nb.language.types import Type

ExprLike: TypeAlias = "Operand | float | np.generic"
Operator: TypeAlias = Callable[["Operand", ExprLike], "Expr"]

_INTEGERS = (int, np.integer, np.bool_)
_REALS = (float, np.floating, numbers.Real)
_new = object.__new__


def wrap(node: Node) -> Expr:
    """The user's Expr for an IR node."""
    expr = _new(Expr)
    expr._node = node
    return expr


def node_of(value: object) -> Node:
    """The IR node of an Expr, of anything that stands for one, or of a Python number."""
    if isinstance(value, Operand):
        return value._node
    if isinstance(value, bool | np.bool_):
        return ir.const(BOOL, int(value))
    if isinstance(value, _INTEGERS):
        return nodes.integer(int(value))
    if isinstance(value, _REALS):
        return nodes.float32(float(value))
    if isinstance(value, str):
        return ir.text(value)
    hint = " Index it, as in f[x, y]." if hasattr(value, "dimensions") else ""
    raise BadTypeError(f"Expected an Expr or a number, not {describe(value)}.{hint}")


def size(value: object, role: str) -> Node:
    """A directive's int32 argument."""
    return known_size(value) if isinstance(value, VectorSize) else nodes.int32(node_of(value), role)


def optional_node(value: object) -> Node | None:
    """Like `node_of`, but None and the undefined `Expr()` give None."""
    return None if value is None or isinstance(value, _Undefined) else node_of(value)


def optional_expr(node: Node | None) -> Expr:
    return Expr() if node is None else wrap(node)


def is_tuple(value: object) -> bool:
    """Whether a value stands for several Exprs. A user's class does if it has a length."""
    if isinstance(value, Operand):
        return len(value._components()) > 1
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sized) and not isinstance(value, str | Set | Mapping)


def nodes_of(value: Any) -> tuple[Node, ...]:
    """The components of a Tuple or of anything else with a length, or a single value."""
    if isinstance(value, Operand):
        return value._components()
    if is_tuple(value):
        return tuple([node_of(value[index]) for index in range(len(value))])
    return (node_of(value),)


def is_integer_literal(value: object) -> bool:
    return isinstance(value, _INTEGERS)


def _beside(value: Any, node: Node) -> Node | None:
    """The other operand of an operator, or None if it is nothing that an operator takes."""
    if isinstance(value, Operand):
        return value._node
    if isinstance(value, VectorSize) and node.type is I32:
        return known_size(value)
    if isinstance(value, _INTEGERS):
        return nodes.integer_beside(int(value), node.type)
    if isinstance(value, _REALS):
        return nodes.real_beside(float(value), node.type)
    return None


def _operator(build: Binary, reflected: bool = False) -> Operator:
    # This is `user_facing` written out, as operators are most of the time that defining takes.
    def method(self: Operand, other: ExprLike) -> Expr:
        try:
            node = self._node
            operand = _beside(other, node)
            if operand is None:
                return NotImplemented  # type: ignore[no-any-return]
            return wrap(build(operand, node) if reflected else build(node, operand))
        except HalideError as error:
            error.__traceback__ = None
            raise

    return method


def _operators(build: Binary) -> tuple[Operator, Operator]:
    return _operator(build), _operator(build, reflected=True)


def shifted(value: ExprLike, amount: ExprLike, forward: Binary, backward: Binary) -> Expr:
    """A Python int as the amount takes the value's type, and goes the other way if negative."""
    node = node_of(value)
    if not isinstance(amount, _INTEGERS):
        return wrap(forward(node, node_of(amount)))
    distance = nodes.integer_beside(abs(int(amount)), node.type)
    return wrap((backward if amount < 0 else forward)(node, distance))


_add_to = _operator(nodes.add, reflected=True)


class Operand:
    """Anything that can stand for an Expr: a Var, an RVar, a Param, a call of a Func."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def _node(self) -> Node: ...

    def _components(self) -> tuple[Node, ...]:
        return (self._node,)

    def __deepcopy__(self, memo: object) -> Operand:
        return self  # a copy would call other Funcs, which nothing defines

    __add__ = _operator(nodes.add)
    __sub__, __rsub__ = _operators(nodes.subtract)
    __mul__, __rmul__ = _operators(nodes.multiply)
    __truediv__, __rtruediv__ = _operators(nodes.divide)
    __floordiv__, __rfloordiv__ = _operators(nodes.floor_divide)
    __mod__, __rmod__ = _operators(nodes.modulo)
    __and__, __rand__ = _operators(nodes.bit_and)
    __or__, __ror__ = _operators(nodes.bit_or)
    __xor__, __rxor__ = _operators(nodes.bit_xor)
    __lt__, __gt__ = _operators(nodes.less)
    __le__, __ge__ = _operators(nodes.less_or_equal)
    __eq__: Operator = _operator(nodes.equal)  # type: ignore[assignment]
    __ne__: Operator = _operator(nodes.unequal)  # type: ignore[assignment]
    __hash__ = object.__hash__  # so that a Param can be a dictionary's key

    @user_facing
    def __radd__(self, other: ExprLike) -> Expr:
        # Python's sum() starts from 0, which the user did not write.
        return wrap(self._node) if type(other) is int and other == 0 else _add_to(self, other)

    @user_facing
    def __lshift__(self, amount: ExprLike) -> Expr:
        return shifted(self, amount, nodes.shift_left, nodes.shift_right)

    @user_facing
    def __rshift__(self, amount: ExprLike) -> Expr:
        return shifted(self, amount, nodes.shift_right, nodes.shift_left)

    @user_facing
    def __rlshift__(self, value: ExprLike) -> Expr:
        return wrap(nodes.shift_left(node_of(value), self._node))

    @user_facing
    def __rrshift__(self, value: ExprLike) -> Expr:
        return wrap(nodes.shift_right(node_of(value), self._node))

    @user_facing
    def __pow__(self, exponent: ExprLike) -> Expr:
        return wrap(nodes.power(self._node, node_of(exponent)))

    @user_facing
    def __rpow__(self, base: ExprLike) -> Expr:
        return wrap(nodes.power(node_of(base), self._node))

    @user_facing
    def __neg__(self) -> Expr:
        return wrap(nodes.negate(self._node))

    @user_facing
    def __invert__(self) -> Expr:
        node = nodes.integral(self._node, "~")
        return wrap(ir.apply(Op.NOT, node.type, (node,)))

    @user_facing
    def logical_not(self) -> Expr:
        """True where this bool is false. Python's `not` cannot be overloaded; `~` also works."""
        return ~wrap(nodes.boolean(self._node, "The operand of logical_not"))


@user_facing_methods
class Expr(Operand):
    """A typed scalar expression, built with Python's operators and Halide's functions.

    `Expr(3)` is an int32, `Expr(0.5)` a float32 and `Expr()` undefined. Beside another operand, a
    Python int takes that operand's type. `/` on integers rounds down. Use `&`, `|` and `~` for
    logic, and `select` in place of `if`.

    >>> (hl.u8(x) + 1).type() == hl.UInt(8)
    True
    """

    __slots__ = ("_node",)
    _node: Node

    def __new__(cls, value: ExprLike | str | None = None) -> Expr:
        return _new(_Undefined if value is None else cls)

    def __init__(self, value: ExprLike | str | None = None) -> None:
        if value is not None:
            self._node = node_of(value)

    def __reduce__(self) -> tuple[object, ...]:
        return optional_expr, (optional_node(self),)

    def type(self) -> Type:
        """The type of this expression's value."""
        from halide_nb.language.types import public_type  # Type.min() is an Expr

        return public_type(self._node.type)

    def defined(self) -> bool:
        """False only for `Expr()`."""
        return not isinstance(self, _Undefined)

    def __bool__(self) -> bool:
        raise BadValueError(
            f"The Expr {nodes.show(self._node)} has no truth value until the pipeline runs. "
            "Use &, | and ~ in place of and, or and not, and hl.select in place of if."
        )

    def __repr__(self) -> str:
        return f"<Expr of type {self._node.type}: {nodes.show(self._node, 2000)}>"


class _Undefined(Expr):
    __slots__ = ()

    @property
    def _node(self) -> Node:  # type: ignore[override]
        raise HalideError("An undefined Expr() has no value to compute with.")

    def __repr__(self) -> str:
        return "<undefined Expr>"


@user_facing_methods
class Tuple:
    """Several Exprs that one Func holds at each point. A Python tuple does as well."""

    def __init__(self, values: Sequence[ExprLike] | Operand | Tuple) -> None:
        self._values = tuple(map(wrap, nodes_of(values)))
        if not self._values:
            raise BadValueError("A Tuple must have at least one element.")

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Expr]:
        return iter(self._values)

    def __getitem__(self, index: int) -> Expr:
        if not -len(self) <= whole_number(index, "A Tuple's index") < len(self):
            raise BadIndexError(f"A Tuple of {len(self)} has no element {index}.")
        return self._values[index]

    def __repr__(self) -> str:
        return f"<Tuple ({', '.join(nodes.show(value._node) for value in self)})>"


RangeLike: TypeAlias = "Range | Sequence[ExprLike]"


@user_facing_methods
class Range:
    """`extent` consecutive integers that start at `min`. A (min, extent) pair does as well."""

    def __init__(self, min: ExprLike | RangeLike | None = None, extent: ExprLike | None = None):
        first, count = range_of(min) if isinstance(min, Range | Sequence) else (min, extent)
        self.min, self.extent = (
            optional_expr(end if isinstance(end, Node) else optional_node(end))
            for end in (first, count)
        )

    def __repr__(self) -> str:
        return f"<Range min={optional_node(self.min)} extent={optional_node(self.extent)}>"


def range_of(value: object) -> tuple[Node | None, Node | None]:
    """The min and the extent of a Range or a pair. Each is None if it is undefined."""
    if isinstance(value, Range):
        value = (value.min, value.extent)
    if not isinstance(value, Sequence | np.ndarray) or len(value) != 2:
        raise BadTypeError(f"Expected a (min, extent) pair, not {describe(value)}.")
    return optional_node(value[0]), optional_node(value[1])


def region_of(ranges: object, role: str) -> list[tuple[Node, Node]]:
    """A list of (min, extent) pairs as int32 nodes."""
    if not isinstance(ranges, Sequence):
        raise BadTypeError(f"{role} must be a list of (min, extent), not {describe(ranges)}.")
    region = []
    for first, count in map(range_of, ranges):
        if first is None or count is None:
            raise HalideError(f"{role} cannot have an undefined min or extent.")
        region.append((nodes.int32(first, "A min"), nodes.int32(count, "An extent")))
    return region
