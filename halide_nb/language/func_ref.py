"""`f[x, y]`: a Func at some coordinates."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.language.caller import BadIndexError, user_facing_methods, whole_number
from halide_nb.language.definitions import coordinates, define, pure_args
from halide_nb.language.expr import Expr, ExprLike, Operand, Operator, node_of
from halide_nb.language.nodes import Node
from halide_nb.language.records import FuncRecord
from halide_nb.language.variables import is_pure_var
from halide_nb.program.naming import anonymous_name


@user_facing_methods
class FuncRef(Operand):
    """A Func at some coordinates. Use it as an Expr or, if it holds a Tuple, index or unpack it."""

    __slots__ = ("_args", "_record")
    __array_ufunc__ = None  # or NumPy would take it for a sequence, in `scalar * f[x]`

    def __init__(self, record: FuncRecord, coordinates: tuple[Node, ...]) -> None:
        self._record = record
        self._args = coordinates

    def _components(self) -> tuple[Node, ...]:
        function = self._record.defined("called")
        array, args = function.array, self._args
        return tuple([ir.call(array, i, type_, args) for i, type_ in enumerate(function.types)])

    @property
    def _node(self) -> Node:
        function = self._record.defined("called")
        if len(function.types) > 1:
            raise HalideError(
                f"Func {function.array} holds a Tuple of {len(function.types)}, so a call of it is "
                f"not an Expr. Pick an element, as in {function.array}[...][0]."
            )
        return ir.call(function.array, 0, function.types[0], self._args)

    def size(self) -> int:
        """How many values the Func holds at each point."""
        return len(self._record.defined("called").types)

    def __len__(self) -> int:
        return self.size()

    def __bool__(self) -> bool:
        return bool(Expr(self))

    def __getitem__(self, index: int) -> FuncTupleElementRef:
        name, size = self._record.array, self.size()
        if size == 1:
            raise HalideError(f"Func {name} does not hold a Tuple, so its calls have no elements.")
        if not 0 <= whole_number(index, "The index of a Tuple's element") < size:
            raise BadIndexError(f"Func {name} holds a Tuple of {size}, with no element {index}.")
        return FuncTupleElementRef(self._components()[index])

    def __iter__(self) -> Iterator[FuncTupleElementRef]:
        return map(self.__getitem__, range(self.size()))

    def __repr__(self) -> str:
        return f"<FuncRef {self._record.array}[{', '.join(map(repr, self._args))}]>"


class FuncTupleElementRef(Operand):
    """One element of a call of a Func that holds a Tuple. Use it as an Expr."""

    __slots__ = ("_node",)
    _node: Node

    def __init__(self, call: Node) -> None:
        self._node = call

    def index(self) -> int:
        """Which element of the Tuple this is."""
        assert isinstance(self._node, ir.Call)
        return self._node.component

    def __repr__(self) -> str:
        return f"<FuncTupleElementRef {self._node!r}>"


def _starting_from(identity: int, operator: Operator) -> Callable[[Any, ExprLike], Any]:
    def method(self: UndefinedRef, operand: ExprLike) -> Operand:
        if self._record.function is None:
            return FirstUpdate(self, identity, operator, operand)
        return operator(self, operand)

    return method


class UndefinedRef(FuncRef):
    """A call made before its Func was defined, as in a first `f[x] += ...`."""

    __slots__ = ()
    __add__ = _starting_from(0, Operand.__add__)
    __sub__ = _starting_from(0, Operand.__sub__)
    __mul__ = _starting_from(1, Operand.__mul__)
    __truediv__ = _starting_from(1, Operand.__truediv__)

    def _resolved(self) -> FuncRef:
        function = self._record.defined("called")
        return FuncRef(self._record, coordinates(self._args, function.array, len(function.vars)))

    def _components(self) -> tuple[Node, ...]:
        return self._resolved()._components()

    @property
    def _node(self) -> Node:
        return self._resolved()._node


class FirstUpdate(Operand):
    """`f[x] + e` while f is undefined. Stored to f, it starts f from zero, or from one for `*`."""

    def __init__(self, ref: FuncRef, identity: int, operator: Operator, operand: ExprLike) -> None:
        self.ref, self.identity, self.operator, self.operand = ref, identity, operator, operand

    @property
    def _node(self) -> Node:
        self.ref._record.defined("called")
        return self.operator(self.ref, self.operand)._node

    def store(self, args: tuple[Node, ...]) -> None:
        record, operand = self.ref._record, node_of(self.operand)
        type_ = record.required_types[0] if record.required_types else operand.type
        args = pure_args(args, [operand])
        variables = [arg if is_pure_var(arg) else ir.named_var(anonymous_name("v")) for arg in args]
        define(record, tuple(variables), (ir.const(type_, self.identity),))
        try:
            define(record, args, (self._node,))
        except HalideError:
            record.function = record.draft = None
            raise

    def __repr__(self) -> str:
        return f"<first update of {self.ref._record.array}>"
