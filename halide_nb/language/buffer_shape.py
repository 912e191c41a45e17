"""The box of coordinates that a Buffer covers, and the views that change it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from halide_nb.language import buffer_layout as layout
from halide_nb.language.buffer_layout import BufferDimension, Side, whole_numbers
from halide_nb.language.caller import (
    BadIndexError,
    BadValueError,
    user_facing_methods,
    whole_number,
)
from halide_nb.language.records import ImageRecord
from halide_nb.program.algorithm import Data
from halide_nb.runtime.mirrors import Mirrored
from halide_nb.signatures import shown_as

Rectangle = Sequence[tuple[int, int]]


@user_facing_methods
class BufferShape(Mirrored):
    """The part of Buffer that never reads or writes a value."""

    _name = ""
    _sides: tuple[Side, ...] = ()
    _embedded: ImageRecord | None = None

    def _set(self, sides: Sequence[Side], array: NDArray[Any] | None) -> None:
        self._sides, is_on_device = tuple(sides), self._memory is not self._host
        self._host = None if array is None else Data(array, tuple([side.min for side in sides]))
        self._memory = None if is_on_device else self._host
        if self._embedded is not None:
            self._embedded.touch()

    def _reshape(self, sides: Sequence[Side], view: Callable[[NDArray[Any]], Any]) -> None:
        self._set(sides, None if self._host is None else view(self._host.array))

    def _axis(self, dimension: object, count: int | None = None) -> int:
        index = whole_number(dimension, "A dimension")
        if not 0 <= index < (len(self._sides) if count is None else count):
            raise BadIndexError(f"{self!r} has no dimension {index}.")
        return index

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

    @shown_as(lambda self, dimension, min, extent: ...)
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

    def _view(self, change: Callable[..., None], *args: Any, **named: Any) -> Self:
        view = object.__new__(type(self))
        view._sides = self._sides
        view._view_same_memory(self)
        change(view, *args, **named)
        return view

    @shown_as(crop)
    def cropped(self, *args: Any, **named: Any) -> Self:
        """A view of a part of it, in the same memory. It takes what `crop` takes.

        >>> window = hl.Buffer(photo).cropped([(8, 16), (4, 10)])
        >>> window.left(), window.width()
        (8, 16)
        """
        return self._view(BufferShape.crop, *args, **named)

    def sliced(self, dimension: int, pos: int | None = None) -> Self:
        """A view with one dimension fewer, in the same memory. See `slice`."""
        return self._view(BufferShape.slice, dimension, pos)

    def embedded(self, dimension: int, pos: int = 0) -> Self:
        """A view with one dimension more, in the same memory. See `embed`."""
        return self._view(BufferShape.embed, dimension, pos)

    @shown_as(translate)
    def translated(self, *args: Any, **named: Any) -> Self:
        """A view with shifted coordinates, in the same memory. It takes what `translate` takes."""
        return self._view(BufferShape.translate, *args, **named)

    @shown_as(transpose)
    def transposed(self, *args: Any, **named: Any) -> Self:
        """A view with reordered dimensions, in the same memory. It takes what `transpose` takes."""
        return self._view(BufferShape.transpose, *args, **named)

    def reverse_axes(self) -> Self:
        """A view with the dimensions in reverse order, in the same memory."""
        return self.transposed(range(self.dimensions())[::-1])
