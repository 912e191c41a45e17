"""ImageParam, an input that is given at run time, and the shapes of inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.ir.expr import Field
from halide_nb.ir.kinds import MemoryType
from halide_nb.ir.types import Type as IrType
from halide_nb.language.buffer import Buffer
from halide_nb.language.buffer_layout import dimension_count, element_type
from halide_nb.language.caller import (
    BadIndexError,
    BadTypeError,
    expect,
    user_facing_methods,
    user_line,
    whole_number,
)
from halide_nb.language.definitions import coordinates, index_nodes
from halide_nb.language.expr import Expr, ExprLike, RangeLike, optional_node, region_of, size, wrap
from halide_nb.language.records import ArrayRecord, ImageRecord
from halide_nb.language.types import Type, public_type
from halide_nb.language.variables import name_or_anonymous
from halide_nb.language.wrappers import wrapper_of
from halide_nb.program.schedule import AlignHost, Constrain, Trace

if TYPE_CHECKING:
    from halide_nb.language.func import Func
    from halide_nb.language.parameter import Parameter


@user_facing_methods
class Dimension:
    """One dimension of an input's or an output's buffer. Get one from `dim`.

    A constraint is checked on each run, and lets the compiler simplify. `Expr()` lifts one.

    >>> src.dim(0).set_min(0).dim(1).set_min(0).set_stride(src.width())
    """

    def __init__(self, image: OutputImageParam, index: int) -> None:
        self._image, self._record, self._index = image, image._record, index

    def _read(self, field: Field) -> Expr:
        return wrap(ir.shape(self._record.array, field, self._index))

    def _constrain(self, field: Field, value: ExprLike) -> Self:
        role = f"A buffer's {field.name.lower()}"
        node = None if optional_node(value) is None else size(value, role)
        array = self._record.array
        self._record.note(Constrain(field, self._index, node, func=array, source=user_line()))
        return self

    def min(self) -> Expr:
        """The first coordinate."""
        return self._read(Field.MIN)

    def extent(self) -> Expr:
        """The number of coordinates."""
        return self._read(Field.EXTENT)

    def max(self) -> Expr:
        """The last coordinate."""
        return self.min() + self.extent() - 1

    def stride(self) -> Expr:
        """The distance in memory, in elements, from one coordinate to the next."""
        return self._read(Field.STRIDE)

    def set_min(self, min: ExprLike) -> Self:
        """Accept only buffers that start at this coordinate."""
        return self._constrain(Field.MIN, min)

    def set_extent(self, extent: ExprLike) -> Self:
        """Accept only buffers of this extent. `set_extent(d.extent() / 8 * 8)` asks a multiple."""
        return self._constrain(Field.EXTENT, extent)

    def set_stride(self, stride: ExprLike) -> Self:
        """Accept only buffers of this stride. By default dimension 0 must have a stride of 1."""
        return self._constrain(Field.STRIDE, stride)

    def set_bounds(self, min: ExprLike, extent: ExprLike) -> Self:
        """Accept only buffers with this first coordinate and this extent."""
        return self.set_min(min).set_extent(extent)

    def set_estimate(self, min: ExprLike, extent: ExprLike) -> Self:
        """Say what range is typical. It changes no code."""
        (self._record.estimates[self._index],) = region_of([(min, extent)], "An estimate")
        return self

    def dim(self, dimension: int) -> Dimension:
        """Another dimension of the same buffer, to go on with a chain of calls."""
        return self._image.dim(dimension)

    def __repr__(self) -> str:
        return f"<Dimension {self._index} of {self._record.array}>"


@user_facing_methods
class OutputImageParam:
    """The buffer of an input or an output, whose shape is known only at run time."""

    _parts: tuple[ArrayRecord, IrType, int] | None = None
    _component = 0

    def _defined(self) -> tuple[ArrayRecord, IrType, int]:
        if self._parts is None:
            raise HalideError(f"An {type(self).__name__}() with no type cannot be used.")
        return self._parts

    @property
    def _record(self) -> ArrayRecord:
        return self._defined()[0]

    def defined(self) -> bool:
        """False only if it was made with no arguments."""
        return self._parts is not None

    def name(self) -> str:
        """This buffer's name."""
        return self._record.array.name

    def type(self) -> Type:
        """The type of its elements."""
        return public_type(self._defined()[1])

    def dimensions(self) -> int:
        """How many dimensions it has."""
        return self._defined()[2]

    def dim(self, dimension: int) -> Dimension:
        """One dimension, to read or constrain. Dimension 0 is the last axis of a NumPy array."""
        if not 0 <= whole_number(dimension, "A dimension") < self.dimensions():
            raise BadIndexError(
                f"{self.name()} has {self.dimensions()} dimensions, so none is number {dimension}."
            )
        return Dimension(self, int(dimension))

    def width(self) -> Expr:
        """The extent of dimension 0."""
        return self.dim(0).extent()

    def height(self) -> Expr:
        """The extent of dimension 1."""
        return self.dim(1).extent()

    def channels(self) -> Expr:
        """The extent of dimension 2."""
        return self.dim(2).extent()

    def left(self) -> Expr:
        """The first coordinate of dimension 0."""
        return self.dim(0).min()

    def right(self) -> Expr:
        """The last coordinate of dimension 0."""
        return self.dim(0).max()

    def top(self) -> Expr:
        """The first coordinate of dimension 1."""
        return self.dim(1).min()

    def bottom(self) -> Expr:
        """The last coordinate of dimension 1."""
        return self.dim(1).max()

    def host_alignment(self) -> int:
        """The number of bytes that its address must be a multiple of."""
        given = [
            each.bytes
            for _, each in self._record.directives
            if isinstance(each, AlignHost) and each.component == self._component
        ]
        return given[-1] if given else self.type().bytes()

    def set_host_alignment(self, bytes: int) -> Self:
        """Accept only buffers whose address is a multiple of this power of two."""
        count = whole_number(bytes, "An alignment")
        if count < 1 or count & (count - 1):
            raise HalideError(
                f"The alignment of {self.name()} must be a power of two, not {count}."
            )
        self._record.note(
            AlignHost(count, self._component, func=self._record.array, source=user_line())
        )
        return self

    def set_estimates(self, estimates: Sequence[RangeLike]) -> Self:
        """Say what (min, extent) is typical of each dimension. It changes no code."""
        region = region_of(estimates, "The estimates")
        if len(region) != self.dimensions():
            raise HalideError(
                f"{self.name()} needs {self.dimensions()} estimates, one for each dimension."
            )
        self._record.estimates.update(enumerate(region))
        return self

    def store_in(self, memory_type: MemoryType) -> Self:
        """Say what memory the caller's buffer is in. On a CPU that is `Auto` or `Heap`."""
        if expect(memory_type, MemoryType, "A kind of memory").name not in ("Auto", "Heap"):
            raise HalideError(f"The buffer {self.name()} cannot be in {memory_type.name} memory.")
        self._record.memory = memory_type
        return self

    def parameter(self) -> Parameter:
        """A view of this buffer that code for scalars and buffers alike can use."""
        from halide_nb.language.parameter import Parameter  # which is built on ImageParam

        return Parameter(self)

    def __repr__(self) -> str:
        kind = type(self).__name__
        if not self.defined():
            return f"<undefined {kind}>"
        return f"<{kind} {self.name()!r} of type {self.type()}, {self.dimensions()} dimensions>"


def output_param_for(
    record: ArrayRecord, type_: IrType, dimensions: int, component: int = 0
) -> OutputImageParam:
    param = OutputImageParam()
    param._parts, param._component = (record, type_, dimensions), component
    return param


@user_facing_methods
class ImageParam(OutputImageParam):
    """An input buffer that is given at run time: `ImageParam(UInt(8), 3, "photo")`.

    Read it as `photo[x, y, c]`. Give it a value with `set`, or as an argument of a Callable.
    """

    def __init__(self, type: Type | None = None, dimensions: int = 0, name: str = "") -> None:
        if type is not None:
            array = ir.Array(name_or_anonymous(name, "image"))
            record = ImageRecord(array, element_type(type), dimension_count(dimensions))
            array.owner = record
            self._parts = record, record.type, record.dimensions

    @property
    def _record(self) -> ImageRecord:
        record = self._defined()[0]
        assert isinstance(record, ImageRecord)
        return record

    def __getitem__(self, index: Any) -> Expr:
        record, type_, dimensions = self._defined()
        args = coordinates(index_nodes(index), record.array, dimensions)
        return wrap(ir.call(record.array, 0, type_, args))

    def __iter__(self) -> Any:
        # Python would otherwise iterate by indexing, for ever.
        raise BadTypeError(f"ImageParam {self.name()} is not a sequence.")

    def set(self, buffer: Buffer | Any) -> None:
        """Set the Buffer or NumPy array that `realize` will read. It is shared, not copied."""
        if not isinstance(buffer, Buffer):
            buffer = Buffer(buffer)
        if not buffer.defined():
            self.reset()
        elif (buffer.type(), buffer.dimensions()) == (self.type(), self.dimensions()):
            self._record.buffer = buffer
        else:
            raise HalideError(
                f"ImageParam {self.name()} takes {self.dimensions()} dimensions of {self.type()}, "
                f"not {buffer.dimensions()} of {buffer.type()}."
            )

    def get(self) -> Buffer:
        """The Buffer that it is set to, or an undefined one."""
        return Buffer() if self._record.buffer is None else self._record.buffer

    def reset(self) -> None:
        """Forget the Buffer that it is set to."""
        self._record.buffer = None

    def in_(self, consumers: Func | Sequence[Func] | None = None) -> Func:
        """A copying stage through which these consumers, or all, read it. See `Func.in_`.

        Its Vars are `_0`, `_1` and so on.
        """
        from halide_nb.language.func import func_for  # a Func has an OutputImageParam

        return func_for(wrapper_of(self._record, consumers))

    def trace_loads(self) -> None:
        """Report each load from this input: see `Func.set_custom_trace`."""
        self._record.note(Trace(loads=True, func=self._record.array, source=user_line()))


def image_param_for(record: ImageRecord) -> ImageParam:
    param = ImageParam()
    param._parts = record, record.type, record.dimensions
    return param
