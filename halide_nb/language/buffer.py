"""Buffer: values over a box, in memory that NumPy shares."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.ir.types import Type as IrType
from halide_nb.language import buffer_layout as layout
from halide_nb.language.buffer_layout import BufferDimension, Side, whole_numbers
from halide_nb.language.caller import (
    BadIndexError,
    BadTypeError,
    BadValueError,
    expect,
    user_facing_methods,
    whole_number,
)
from halide_nb.language.definitions import coordinates, index_nodes
from halide_nb.language.expr import Operand, wrap
from halide_nb.language.param import scalar_value
from halide_nb.language.pictures import png_of
from halide_nb.language.records import ImageRecord
from halide_nb.language.types import Type, public_type
from halide_nb.language.variables import name_or_anonymous
from halide_nb.program.algorithm import Data

Rectangle = Sequence[tuple[int, int]]


@user_facing_methods
class Buffer:
    """Values over a box of coordinates, in memory.

    `Buffer(array)` shares a NumPy array's memory, and `np.asarray(buffer)` shares a Buffer's. Both
    reverse the axes: `buffer[x, y]` is `array[y, x]`. `Buffer(UInt(8), [640, 480])` allocates
    zeros, and may take the order of the dimensions in memory, innermost first, and a name.

    Indexing with ints reads or writes a value. Indexing with Exprs reads it in a definition.
    """

    _type: IrType | None = None
    _sides: tuple[Side, ...] = ()
    _memory: Data | None = None
    _embedded: ImageRecord | None = None
    _is_host_dirty = False

    def __init__(self, *args: Any, **named: Any) -> None:
        self._name = ""
        if "type" in named or (args and isinstance(args[0], Type)):
            self._allocate_new(*args, **named)
        elif args or named:
            self._share(*args, **named)

    def _allocate_new(
        self, type: Type, sizes: Sequence[int] = (), storage_order: Any = None, name: str = ""
    ) -> None:
        if isinstance(storage_order, str):
            storage_order, name = None, storage_order
        extents = whole_numbers(sizes, "The sizes")
        order = None if storage_order is None else layout.permutation(storage_order, len(extents))
        self._name, self._type = expect(name, str, "A name"), layout.element_type(type)
        self._sides = layout.dense(extents, order)
        self.allocate()

    def _share(self, buffer: Any, name: str = "", reverse_axes: bool = True) -> None:
        self._name = expect(name, str, "A name")
        if isinstance(buffer, Buffer):
            self._name = name or buffer._name
            self._type, self._sides, self._memory = buffer._type, buffer._sides, buffer._memory
            if not reverse_axes:
                self.transpose(range(self.dimensions())[::-1])
            return
        array, self._type = layout.shared_array(buffer)
        array = array.T if reverse_axes else array
        self._set(sides_of(Data(array, (0,) * array.ndim)), array)

    def _set(self, sides: Sequence[Side], array: NDArray[Any] | None) -> None:
        self._sides = tuple(sides)
        self._memory = None if array is None else Data(array, tuple([side.min for side in sides]))
        if self._embedded is not None:
            self._embedded.touch()

    def _reshape(self, sides: Sequence[Side], view: Callable[[NDArray[Any]], Any]) -> None:
        self._set(sides, None if self._memory is None else view(self._memory.array))

    @property
    def _data(self) -> Data:
        if self._memory is None:
            raise HalideError(f"{self!r} has no memory to read or write.")
        return self._memory

    @property
    def _element(self) -> IrType:
        if self._type is None:
            raise HalideError("A Buffer() with no type cannot be used.")
        return self._type

    @property
    def _record(self) -> ImageRecord:
        """Its record as an input of the definitions that read it."""
        record = self._embedded
        if record is None or record.dimensions != len(self._sides):
            array = ir.Array(self.name())
            record = self._embedded = ImageRecord(array, self._element, len(self._sides))
            array.owner, record.buffer, record.is_embedded = record, self, True
        return record

    def _writable(self) -> NDArray[Any]:
        if not self._data.array.flags.writeable:
            raise BadValueError(f"{self!r} shares the memory of a read-only array.")
        return self._data.array

    def _axis(self, dimension: object, count: int | None = None) -> int:
        index = whole_number(dimension, "A dimension")
        if not 0 <= index < (len(self._sides) if count is None else count):
            raise BadIndexError(f"{self!r} has no dimension {index}.")
        return index

    @staticmethod
    def make_scalar(type: Type, name: str = "") -> Buffer:
        """A Buffer of no dimensions, which holds one value: `buffer[()]`."""
        return Buffer(type, [], name=name)

    @staticmethod
    def make_interleaved(
        type: Type, width: int, height: int, channels: int, name: str = ""
    ) -> Buffer:
        """A Buffer indexed [x, y, c] in which each pixel's channels are next to each other."""
        return Buffer(type, [width, height, channels], [2, 0, 1], name)

    @staticmethod
    def make_with_shape_of(src: Buffer, name: str = "") -> Buffer:
        """A Buffer of zeros with another's type, coordinates and order of dimensions in memory."""
        sides = layout.packed_like(expect(src, Buffer, "The source")._sides)
        return buffer_for(src._element, sides, layout.allocate(src._element, sides), name)

    @staticmethod
    def make_bounds_query(type: Type, sizes: Sequence[int], name: str = "") -> Buffer:
        """A Buffer with no memory. Passed to a Callable, it gets the shape that a run needs."""
        sides = layout.dense(whole_numbers(sizes, "The sizes"))
        return buffer_for(layout.element_type(type), sides, None, name)

    def name(self) -> str:
        """This Buffer's name."""
        self._name = name_or_anonymous(self._name, "buffer")
        return self._name

    def set_name(self, name: str) -> None:
        """Give it another name."""
        self._name = expect(name, str, "A name")

    def defined(self) -> bool:
        """False only for `Buffer()`."""
        return self._type is not None

    def same_as(self, other: Buffer) -> bool:
        """Whether two Buffers are the same view of the same memory."""
        return self is other or (self._memory is other._memory is not None)

    def type(self) -> Type:
        """The type of its elements."""
        return public_type(self._element)

    def dimensions(self) -> int:
        """How many dimensions it has."""
        return len(self._sides)

    def dim(self, dimension: int) -> BufferDimension:
        """The min, extent and stride of one dimension."""
        return BufferDimension(self._sides[self._axis(dimension)])

    def _extent(self, index: int) -> int:
        return self._sides[index].extent if index < len(self._sides) else 1

    def width(self) -> int:
        """The extent of dimension 0, or 1 if there is none."""
        return self._extent(0)

    def height(self) -> int:
        """The extent of dimension 1, or 1 if there is none."""
        return self._extent(1)

    def channels(self) -> int:
        """The extent of dimension 2, or 1 if there is none."""
        return self._extent(2)

    def left(self) -> int:
        """The first coordinate of dimension 0."""
        return self.dim(0).min()

    def right(self) -> int:
        """The last coordinate of dimension 0."""
        return self.dim(0).max()

    def top(self) -> int:
        """The first coordinate of dimension 1."""
        return self.dim(1).min()

    def bottom(self) -> int:
        """The last coordinate of dimension 1."""
        return self.dim(1).max()

    def number_of_elements(self) -> int:
        """The product of its extents."""
        return math.prod(side.extent for side in self._sides)

    def size_in_bytes(self) -> int:
        """The bytes from its lowest address to its highest, gaps included."""
        return layout.span(self._sides)[1] * self._element.bytes

    def contains(self, coords: Sequence[int]) -> bool:
        """Whether these coordinates, of the first dimensions, are inside it."""
        point = self._leading(whole_numbers(coords, "The coordinates"))
        return all(
            0 <= at - side.min < side.extent for at, side in zip(point, self._sides, strict=False)
        )

    def _leading(self, values: Sequence[Any]) -> Sequence[Any]:
        if len(values) > len(self._sides):
            raise BadValueError(f"{self!r} has fewer than {len(values)} dimensions.")
        return values

    def allocate(self) -> None:
        """Give it fresh memory, filled with zeros, of its present shape."""
        self._set(self._sides, layout.allocate(self._element, self._sides))

    def deallocate(self) -> None:
        """Let go of its memory and keep its shape. Other views of the memory stay valid."""
        self._set(self._sides, None)

    def host_dirty(self) -> bool:
        """Whether it is marked as changed since a device last got a copy."""
        return self._is_host_dirty

    def set_host_dirty(self, dirty: bool = True) -> None:
        """Mark it as changed since a device last got a copy."""
        self._is_host_dirty = bool(dirty)

    def copy_to_host(self) -> int:
        """Make sure that the values are in host memory, where they always are. It returns 0."""
        return 0

    def has_device_allocation(self) -> bool:
        """Whether it has a copy on a device, which it never has."""
        return False

    def device_dirty(self) -> bool:
        """Whether a device has newer values than the host, which none ever has."""
        return False

    def device_sync(self) -> int:
        """Wait for a device's work on it, of which there is none. It returns 0."""
        return 0

    def copy(self) -> Buffer:
        """The same values and coordinates in memory of its own."""
        result = Buffer.make_with_shape_of(self)
        result.copy_from(self)
        return result

    def copy_from(self, source: Buffer | NDArray[Any]) -> None:
        """Copy the values at the coordinates that both Buffers have."""
        source = Buffer(source)
        if (source.type(), source.dimensions()) != (self.type(), self.dimensions()):
            raise BadValueError(f"{source!r} cannot be copied to {self!r}.")
        shared = []
        for ours, theirs in zip(self._sides, source._sides, strict=True):
            first = max(ours.min, theirs.min)
            end = min(ours.min + ours.extent, theirs.min + theirs.extent)
            shared.append((first, end - first))
        if all(extent > 0 for _, extent in shared):
            self.cropped(shared)._writable()[...] = source.cropped(shared)._data.array

    def fill(self, value: float) -> None:
        """Set every element to one value."""
        self._writable()[...] = scalar_value(value, self._element, "Each element")

    def all_equal(self, value: float) -> bool:
        """Whether every element has this value."""
        element = scalar_value(value, self._element, "Each element")
        return bool((self._data.array == element).all())

    def for_each_element(self, f: Callable[[list[int]], object]) -> None:
        """Call `f` with the list of coordinates of each element, dimension 0 changing fastest."""
        ranges = (range(side.min, side.min + side.extent) for side in reversed(self._sides))
        for point in itertools.product(*ranges):
            f(list(reversed(point)))

    def crop(self, dimension: int | Rectangle = (), *args: int, **named: Any) -> None:
        """Narrow it in place: `crop(dimension, min, extent)`, or `crop([(min, extent), ...])`.

        The elements that remain keep their coordinates.
        """
        if isinstance(dimension, Sequence):
            for index, (first, extent) in enumerate(self._leading(named.get("rect", dimension))):
                self._crop(index, first, extent)
        else:
            self._crop(self._axis(dimension), *args, **named)

    def _crop(self, axis: int, min: int, extent: int) -> None:
        sides, old = list(self._sides), self._sides[axis]
        sides[axis] = new = Side(*whole_numbers((min, extent, old.stride), "The bounds"))
        start = new.min - old.min
        if start < 0 or start + new.extent > old.extent:
            raise BadIndexError(f"({min}, {extent}) is outside dimension {axis} of {self!r}.")
        window = (*[slice(None)] * axis, slice(start, start + new.extent))
        self._reshape(sides, lambda array: array[window])

    def slice(self, dimension: int, pos: int | None = None) -> None:
        """Drop a dimension in place, keeping the elements at coordinate `pos`, or at its first."""
        axis = self._axis(dimension)
        self._crop(axis, self._sides[axis].min if pos is None else pos, 1)
        self._reshape(self._sides[:axis] + self._sides[axis + 1 :], lambda a: a.squeeze(axis))

    def embed(self, dimension: int, pos: int = 0) -> None:
        """Insert, in place, a dimension that has only the coordinate `pos`."""
        sides = list(self._sides)
        axis = self._axis(dimension, layout.dimension_count(len(sides) + 1))
        stride = sides[-1].extent * sides[-1].stride if sides else 1
        sides.insert(axis, Side(whole_number(pos, "A coordinate"), 1, stride))
        self._reshape(sides, lambda array: np.expand_dims(array, axis))

    def add_dimension(self) -> None:
        """Append, in place, a dimension that has only the coordinate 0."""
        self.embed(self.dimensions())

    def translate(
        self, dimension: int | Sequence[int] = (), dx: int = 0, *, delta: Any = None
    ) -> None:
        """Shift its coordinates in place: `translate(dimension, dx)` or `translate([dx, dy])`."""
        if isinstance(dimension, Sequence):
            steps = self._leading(
                whole_numbers(dimension if delta is None else delta, "The shifts")
            )
        else:
            steps = [0] * self._axis(dimension) + [whole_number(dx, "A shift")]
        self.set_min([side.min + step for side, step in zip(self._sides, steps, strict=False)])

    def set_min(self, mins: Sequence[int]) -> None:
        """Shift its coordinates in place, so that the first dimensions start at these."""
        sides = list(self._sides)
        for axis, first in enumerate(self._leading(whole_numbers(mins, "The mins"))):
            sides[axis] = replace(sides[axis], min=first)
        self._reshape(sides, lambda array: array)

    def transpose(self, d1: int | Sequence[int] = (), d2: int = 0, *, order: Any = None) -> None:
        """Swap two dimensions in place, or, given a list, move dimension i to `order[i]`."""
        if isinstance(d1, Sequence):
            places = layout.permutation(d1 if order is None else order, self.dimensions())
            axes = [places.index(axis) for axis in range(len(places))]
        else:
            axes, first, second = list(range(self.dimensions())), self._axis(d1), self._axis(d2)
            axes[first], axes[second] = second, first
        self._reshape([self._sides[axis] for axis in axes], lambda array: array.transpose(axes))

    def _view(self, change: Callable[..., None], *args: Any, **named: Any) -> Buffer:
        view = buffer_for(
            self._element, self._sides, None if self._memory is None else self._memory.array
        )
        change(view, *args, **named)
        return view

    def cropped(self, *args: Any, **named: Any) -> Buffer:
        """A view of a part of it, in the same memory. It takes what `crop` takes."""
        return self._view(Buffer.crop, *args, **named)

    def sliced(self, dimension: int, pos: int | None = None) -> Buffer:
        """A view with one dimension fewer, in the same memory. See `slice`."""
        return self._view(Buffer.slice, dimension, pos)

    def embedded(self, dimension: int, pos: int = 0) -> Buffer:
        """A view with one dimension more, in the same memory. See `embed`."""
        return self._view(Buffer.embed, dimension, pos)

    def translated(self, *args: Any, **named: Any) -> Buffer:
        """A view with shifted coordinates, in the same memory. It takes what `translate` takes."""
        return self._view(Buffer.translate, *args, **named)

    def transposed(self, *args: Any, **named: Any) -> Buffer:
        """A view with reordered dimensions, in the same memory. It takes what `transpose` takes."""
        return self._view(Buffer.transpose, *args, **named)

    def reverse_axes(self) -> Buffer:
        """A view with the dimensions in reverse order, in the same memory."""
        return self.transposed(range(self.dimensions())[::-1])

    def _offsets(self, index: Any) -> tuple[int, ...]:
        point = whole_numbers(index if isinstance(index, Sequence) else [index], "The coordinates")
        if len(point) != len(self._sides) or not self.contains(point):
            raise BadIndexError(f"{point} is outside {self!r}.")
        return tuple([at - side.min for at, side in zip(point, self._sides, strict=True)])

    def __getitem__(self, index: Any) -> Any:
        if any(
            isinstance(at, Operand)
            for at in (index if isinstance(index, tuple | list) else [index])
        ):
            record = self._record
            args = coordinates(index_nodes(index), record.array, record.dimensions)
            return wrap(ir.call(record.array, 0, record.type, args))
        return self._data.array[self._offsets(index)].item()

    def __setitem__(self, index: Any, value: float) -> None:
        self._writable()[self._offsets(index)] = scalar_value(value, self._element, "Each element")

    def __iter__(self) -> Any:
        # Python would otherwise iterate by indexing from 0, whatever the first coordinate is.
        raise BadTypeError("A Buffer is not a sequence. Use np.asarray(buffer).")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._data.array.T, dtype=dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        return self._data.array.T.data

    def __reduce__(self) -> tuple[object, ...]:
        if self._memory is None:
            return buffer_for, (self._type, self._sides, None, self._name)
        return buffer_of_data, (self._memory, self._name)

    def __repr__(self) -> str:
        if self._type is None:
            return "<undefined Buffer>"
        name = f" {self._name!r}" if self._name and "$" not in self._name else ""
        box = ", ".join(f"{side.min}:{side.min + side.extent}" for side in self._sides)
        return f"<Buffer{name} of type {self._type} [{box}]>"

    def _repr_png_(self) -> bytes | None:
        """The picture that a notebook shows for two dimensions, or three with colour channels."""
        return None if self._memory is None else png_of(np.asarray(self))


def sides_of(data: Data) -> list[Side]:
    array = data.array
    axes = zip(data.mins, array.shape, array.strides, strict=True)
    return [Side(first, extent, stride // array.itemsize) for first, extent, stride in axes]


def buffer_for(
    type_: IrType, sides: Sequence[Side], array: NDArray[Any] | None, name: str = ""
) -> Buffer:
    """A Buffer of this shape over `array`, whose axis i is dimension i, or with no memory."""
    buffer = object.__new__(Buffer)
    buffer._type, buffer._name = type_, name
    buffer._set(sides, array)
    return buffer


def buffer_of_data(data: Data, name: str = "") -> Buffer:
    array, type_ = layout.shared_array(data.array)
    return buffer_for(type_, sides_of(data), array, name)
