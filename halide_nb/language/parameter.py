"""Parameter: one untyped view of a Param, an ImageParam or an output's buffer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.ir.expr import Field
from halide_nb.ir.kinds import MemoryType
from halide_nb.language import nodes
from halide_nb.language.arguments import ArgumentEstimates, estimates_of
from halide_nb.language.buffer import Buffer
from halide_nb.language.caller import expect, user_facing_methods
from halide_nb.language.expr import Expr, ExprLike, optional_expr, optional_node, wrap
from halide_nb.language.image_param import ImageParam, OutputImageParam
from halide_nb.language.param import Param
from halide_nb.language.types import Type
from halide_nb.program.schedule import Constrain


@dataclass(eq=False)
class BufferConstraint:
    """What is required and what is typical of one dimension. The rest are undefined Exprs."""

    min: Expr
    extent: Expr
    stride: Expr
    min_estimate: Expr
    extent_estimate: Expr


@user_facing_methods
class Parameter:
    """A scalar or a buffer argument, for code that handles both kinds alike.

    Get one from `parameter()`, or make one: `Parameter(type, is_buffer, dimensions, name)`. A
    change to it changes the Param or ImageParam that it is a view of.
    """

    def __init__(
        self, p: Any = None, is_buffer: bool = False, dimensions: int = 0, name: str = ""
    ) -> None:
        if isinstance(p, Type):
            p = ImageParam(p, dimensions, name) if is_buffer else Param(p, name)
        self._handle: Param | OutputImageParam | None = p._handle if isinstance(p, Parameter) else p

    @property
    def _defined(self) -> Param | OutputImageParam:
        if not isinstance(self._handle, Param | OutputImageParam):
            raise HalideError("A Parameter() with no type cannot be used.")
        return self._handle

    @property
    def _record(self) -> Any:
        return self._defined._record

    @property
    def _scalar(self) -> Param:
        if not isinstance(self._defined, Param):
            raise HalideError(f"Parameter {self.name()} is a buffer, not a scalar.")
        return self._defined

    @property
    def _buffer(self) -> OutputImageParam:
        if isinstance(self._defined, Param):
            raise HalideError(f"Parameter {self.name()} is a scalar, not a buffer.")
        return self._defined

    @property
    def _input(self) -> ImageParam:
        if not isinstance(self._buffer, ImageParam):
            raise HalideError(f"Parameter {self.name()} is an output. Pass its buffer to realize.")
        return self._buffer

    def defined(self) -> bool:
        """False only for `Parameter()`."""
        return self._handle is not None

    def same_as(self, other: Parameter) -> bool:
        """Whether two Parameters are views of one argument."""
        return self.defined() == expect(other, Parameter, "The other").defined() and (
            not self.defined() or self._record is other._record
        )

    def name(self) -> str:
        """The argument's name."""
        return self._defined.name()

    def type(self) -> Type:
        """The type of the scalar, or of the buffer's elements."""
        return self._defined.type()

    def is_buffer(self) -> bool:
        """Whether it is a buffer."""
        return not isinstance(self._defined, Param)

    def dimensions(self) -> int:
        """A buffer's number of dimensions, or 0 for a scalar."""
        return self._buffer.dimensions() if self.is_buffer() else 0

    def get_argument_estimates(self) -> ArgumentEstimates:
        """Its default, limits and estimates."""
        return estimates_of(self._record, self.dimensions())

    def scalar(self) -> float:
        """A scalar's value, as a Python number."""
        return self._scalar._record.value

    def scalar_expr(self) -> Expr:
        """A scalar's value, as a constant."""
        return wrap(ir.const(self._scalar._node.type, self.scalar()))

    def set_scalar(self, value: float) -> None:
        """Set a scalar's value."""
        self._scalar.set(value)

    def min_value(self) -> Expr:
        """A scalar's lower limit, or an undefined Expr."""
        return self._scalar.min_value()

    def max_value(self) -> Expr:
        """A scalar's upper limit, or an undefined Expr."""
        return self._scalar.max_value()

    def set_min_value(self, expr: ExprLike) -> None:
        """Limit a scalar from below."""
        self._scalar.set_min_value(expr)

    def set_max_value(self, expr: ExprLike) -> None:
        """Limit a scalar from above."""
        self._scalar.set_max_value(expr)

    def _constant(self, expr: ExprLike) -> ir.Const | None:
        node = optional_node(expr)
        constant = None if node is None else nodes.cast(self._scalar._node.type, node)
        if not isinstance(constant, ir.Const | None):
            raise HalideError(f"The estimate or default of {self.name()} must be a constant.")
        return constant

    def estimate(self) -> Expr:
        """A scalar's typical value, or an undefined Expr."""
        return estimates_of(self._scalar._record, 0).scalar_estimate

    def set_estimate(self, expr: ExprLike) -> None:
        """Say what value of a scalar is typical."""
        constant = self._constant(expr)
        self._scalar._record.estimate = None if constant is None else constant.value

    def default_value(self) -> Expr:
        """The default that a scalar declares to callers, or an undefined Expr."""
        return optional_expr(self._scalar._record.default)

    def set_default_value(self, expr: ExprLike) -> None:
        """Declare a scalar's default. Its present value does not change."""
        self._scalar._record.default = self._constant(expr)

    def buffer(self) -> Buffer:
        """The Buffer that an input is set to, or an undefined one."""
        return self._input.get()

    def set_buffer(self, buffer: Buffer) -> None:
        """Set an input to a Buffer."""
        self._input.set(buffer)

    def host_alignment(self) -> int:
        """The number of bytes that a buffer's address must be a multiple of."""
        return self._buffer.host_alignment()

    def set_host_alignment(self, bytes: int) -> None:
        """Accept only buffers whose address is a multiple of this power of two."""
        self._buffer.set_host_alignment(bytes)

    def memory_type(self) -> MemoryType:
        """The kind of memory that a buffer is in."""
        return self._buffer._record.memory

    def store_in(self, memory_type: MemoryType) -> None:
        """Say what kind of memory a buffer is in."""
        self._buffer.store_in(memory_type)

    def _constraint(self, field: Field, dim: int) -> Expr:
        self._buffer.dim(dim)
        value: ir.Expr | None = ir.ONE if (field, dim) == (Field.STRIDE, 0) else None
        for _, each in self._buffer._record.directives:
            if isinstance(each, Constrain) and (each.field, each.dimension) == (field, dim):
                value = each.value
        return optional_expr(value)

    def min_constraint(self, dim: int) -> Expr:
        """The min that a dimension must have, or an undefined Expr."""
        return self._constraint(Field.MIN, dim)

    def extent_constraint(self, dim: int) -> Expr:
        """The extent that a dimension must have, or an undefined Expr."""
        return self._constraint(Field.EXTENT, dim)

    def stride_constraint(self, dim: int) -> Expr:
        """The stride that a dimension must have, or an undefined Expr."""
        return self._constraint(Field.STRIDE, dim)

    def set_min_constraint(self, dim: int, expr: ExprLike) -> None:
        """Accept only buffers with this min."""
        self._buffer.dim(dim).set_min(expr)

    def set_extent_constraint(self, dim: int, expr: ExprLike) -> None:
        """Accept only buffers with this extent."""
        self._buffer.dim(dim).set_extent(expr)

    def set_stride_constraint(self, dim: int, expr: ExprLike) -> None:
        """Accept only buffers with this stride."""
        self._buffer.dim(dim).set_stride(expr)

    def min_constraint_estimate(self, dim: int) -> Expr:
        """A dimension's typical min, or an undefined Expr."""
        self._buffer.dim(dim)
        return self.get_argument_estimates().buffer_estimates[dim].min

    def extent_constraint_estimate(self, dim: int) -> Expr:
        """A dimension's typical extent, or an undefined Expr."""
        self._buffer.dim(dim)
        return self.get_argument_estimates().buffer_estimates[dim].extent

    def set_min_constraint_estimate(self, dim: int, expr: ExprLike) -> None:
        """Say what min is typical of a dimension. Its extent counts as 0 until that is given."""
        extent = self.extent_constraint_estimate(dim)
        self._buffer.dim(dim).set_estimate(expr, extent if extent.defined() else 0)

    def set_extent_constraint_estimate(self, dim: int, expr: ExprLike) -> None:
        """Say what extent is typical of a dimension. Its min counts as 0 until that is given."""
        first = self.min_constraint_estimate(dim)
        self._buffer.dim(dim).set_estimate(first if first.defined() else 0, expr)

    def buffer_constraints(self) -> list[BufferConstraint]:
        """The constraints and estimates of each dimension of a buffer."""
        return [
            BufferConstraint(
                self.min_constraint(dim),
                self.extent_constraint(dim),
                self.stride_constraint(dim),
                self.min_constraint_estimate(dim),
                self.extent_constraint_estimate(dim),
            )
            for dim in range(self._buffer.dimensions())
        ]

    def __repr__(self) -> str:
        if not self.defined():
            return "<undefined Parameter>"
        return f"<Parameter {self.name()!r} of type {self.type()}>"
