"""Buffer: values over a box, in memory that NumPy shares."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.ir.types import Type as IrType
from halide_nb.language import buffer_layout as layout
from halide_nb.language import dlpack
from halide_nb.language.buffer_devices import BufferOnDevice
from halide_nb.language.buffer_layout import Side, whole_numbers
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
from halide_nb.signatures import shown_as
from halide_nb.target import DeviceAPI


@user_facing_methods
class Buffer(BufferOnDevice):
    """Values over a box of coordinates, in memory.

    `Buffer(array)` shares a NumPy array's memory, and `np.asarray(buffer)` shares a Buffer's. Both
    reverse the axes: `buffer[x, y]` is `array[y, x]`. `Buffer(UInt(8), [640, 480])` allocates
    zeros, and may take the order of the dimensions in memory, innermost first, and a name.

    Indexing with ints reads or writes a value. Indexing with Exprs reads it in a definition.

    A pipeline for a GPU leaves its results on the device, and reading them copies them back.
    `Buffer(tensor)` shares the memory of a CUDA array, and its library's `from_dlpack` a Buffer's.

    >>> buffer = hl.Buffer(np.arange(6).reshape(2, 3))
    >>> buffer.width(), buffer.height(), buffer[2, 1]
    (3, 2, 5)
    """

    @shown_as(lambda self, array_or_type, sizes=(), /, name="": ...)
    def __init__(self, *args: Any, **named: Any) -> None:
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
        if not isinstance(buffer, Buffer | np.ndarray) and dlpack.is_on_cuda(buffer):
            buffer = _borrowed_from_cuda(buffer)
        if isinstance(buffer, Buffer):
            self._name = name or buffer._name
            self._sides = buffer._sides
            self._view_same_memory(buffer)
            if not reverse_axes:
                self.transpose(range(self.dimensions())[::-1])
            return
        array, self._type = layout.shared_array(buffer)
        array = array.T if reverse_axes else array
        self._set(sides_of(Data(array, (0,) * array.ndim)), array)
        self._is_borrowed = True

    @property
    def _data(self) -> Data:
        return self._on_host()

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
        if self._host and not self._host.array.flags.writeable:
            raise BadValueError(f"{self!r} shares the memory of a read-only array.")
        return self._on_host(will_write=True).array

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
        return self is expect(other, Buffer, "The other") or self._host is other._host is not None

    def type(self) -> Type:
        """The type of its elements."""
        return public_type(self._element)

    def size_in_bytes(self) -> int:
        """The bytes from its lowest address to its highest, gaps included."""
        return layout.span(self._sides)[1] * self._element.bytes

    def allocate(self) -> None:
        """Give it fresh memory, filled with zeros, of its present shape."""
        array = layout.allocate(self._element, self._sides)
        self._leave_mirror()
        self._set(self._sides, array)

    def deallocate(self) -> None:
        """Let go of its memory and keep its shape. Other views of the memory stay valid."""
        self._leave_mirror()
        self._set(self._sides, None)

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

    def _offsets(self, point: Sequence[Any]) -> tuple[int, ...]:
        offsets = []
        for at, side in zip(point, self._sides, strict=False):
            offset = (at if type(at) is int else whole_number(at, "A coordinate")) - side.min
            if 0 <= offset < side.extent:
                offsets.append(offset)
        if not len(offsets) == len(point) == len(self._sides):
            raise BadIndexError(f"{list(point)} is outside {self!r}.")
        return tuple(offsets)

    def __getitem__(self, index: Any) -> Any:
        point = _as_point(index)
        for at in point:
            if isinstance(at, Operand):
                record = self._record
                args = coordinates(index_nodes(point), record.array, record.dimensions)
                return wrap(ir.call(record.array, 0, record.type, args))
        return self._data.array.item(self._offsets(point))

    def __setitem__(self, index: Any, value: float) -> None:
        self._writable()[self._offsets(_as_point(index))] = scalar_value(
            value, self._element, "Each element"
        )

    def __iter__(self) -> Any:
        # Python would otherwise iterate by indexing from 0, whatever the first coordinate is.
        raise BadTypeError("A Buffer is not a sequence. Use np.asarray(buffer).")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._data.array.T if copy else self._lent(), dtype=dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        return self._lent().data

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: dlpack.Device | None = None,
        copy: bool | None = None,
    ) -> object:
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> dlpack.Device:
        return dlpack.device_of(self)

    def _lent(self) -> NDArray[Any]:
        return self._mirror.lend(self._data.array.T)

    def __reduce__(self) -> tuple[object, ...]:
        if self._host is None:
            return buffer_for, (self._type, self._sides, None, self._name)
        return buffer_of_data, (self._data, self._name)

    def __repr__(self) -> str:
        if self._type is None:
            return "<undefined Buffer>"
        name = f" {self._name!r}" if self._name and "$" not in self._name else ""
        box = ", ".join(f"{side.min}:{side.min + side.extent}" for side in self._sides)
        return f"<Buffer{name} of type {self._type} [{box}]>"

    def _repr_png_(self) -> bytes | None:
        """The picture that a notebook shows for two dimensions, or three with colour channels."""
        return None if self._host is None else png_of(self._data.array.T)


def _as_point(index: Any) -> Sequence[Any]:
    return index if isinstance(index, (tuple, list)) else (index,)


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
    buffer = buffer_for(type_, sides_of(data), array, name)
    buffer._is_borrowed = True
    return buffer


def buffer_on_device(
    type_: IrType, sides: Sequence[Side], api: DeviceAPI, native: int, owner: object
) -> Buffer:
    """A Buffer whose values are in another library's memory, which `owner` keeps alive."""
    buffer = buffer_for(type_, sides, layout.allocate(type_, sides))
    buffer._mirror.wrap(api, native, owner)
    return buffer


def _borrowed_from_cuda(source: Any) -> Buffer:
    type_, sides, address, owner, is_read_only = dlpack.borrow(source)
    if any(side.extent == 0 for side in sides):  # which may have no address
        return buffer_for(type_, sides, layout.allocate(type_, sides))
    buffer = buffer_on_device(type_, sides, DeviceAPI.CUDA, address, owner)
    if is_read_only:  # A Buffer can only keep that promise on the host.
        buffer.device_free()
        buffer._data.array.flags.writeable = False
    return buffer
