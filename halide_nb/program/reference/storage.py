"""Values over a box, and reading and writing them at arrays of coordinates.

Arrays here have NumPy's usual order: the last axis is dimension 0. The coordinates of an access
are arrays that broadcast over the points being evaluated, so those that depend on one variable are
small, and it is cheap to see that they make a slice.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from halide_nb.program.reference.operators import Values

Box = tuple[range, ...]
"""The coordinates of each dimension."""

# A box may hold points that no output needs. So a fault is a code that travels with the value, the
# greatest one winning, and is an error only if it reaches an output. Other codes name messages.
FAULT = np.uint32
SOUND, NEVER_WRITTEN, NOT_TO_BE_STORED = FAULT(0), FAULT(1), FAULT(2**32 - 1)


class Value(NamedTuple):
    """An expression's values at many points, and their fault codes if any may have one."""

    values: Values
    faults: Values | None = None


def worst(faults: Sequence[Values | None]) -> Values | None:
    """The greatest of some fault codes at each point."""
    result = None
    for codes in faults:
        if codes is not None:
            result = codes if result is None else np.maximum(result, codes)
    return result


def volume(box: Box) -> int:
    """The number of points."""
    return math.prod(map(len, box))


def tiles(box: Box, limit: int) -> Iterator[Box]:
    """Pieces of a box with at most `limit` points each, whole in their innermost dimensions."""
    pieces = []
    for span in box:
        step = max(1, min(len(span), limit))
        pieces.append([span[i : i + step] for i in range(0, len(span), step)])
        limit //= step
    return (tile[::-1] for tile in product(*pieces[::-1]))


def grid(box: Box, rank: int) -> list[Values]:
    """Each dimension's coordinates, along its own one of `rank` axes."""
    return [
        np.arange(span.start, span.stop, dtype=np.int32).reshape(
            (1,) * (rank - 1 - i) + (-1,) + (1,) * i
        )
        for i, span in enumerate(box)
    ]


class Storage:
    """An input, or one component of a Func."""

    def __init__(self, values: Values, mins: Sequence[int]) -> None:
        self.values = values
        self.mins = mins
        self.faults: Values | None = None

    def locate(self, coordinates: Sequence[Values]) -> tuple[list[Values], Values | None]:
        """The nearest offsets along each axis, and which points lie outside if any do."""
        offsets, outside = [], None
        for coordinate, least, extent in zip(
            coordinates[::-1], self.mins[::-1], self.values.shape, strict=True
        ):
            offset = np.subtract(coordinate, least, dtype=np.intp)
            # Seen as unsigned, a negative offset is a large one.
            beyond = offset.view(np.uintp) >= extent
            if beyond.any():
                outside = beyond if outside is None else outside | beyond
                offset = np.clip(offset, 0, max(extent - 1, 0))
            offsets.append(offset)
        return offsets, outside

    def read(self, offsets: Sequence[Values]) -> Value:
        """The values at some offsets. They may be a view of the storage."""
        if self.values.size == 0:
            return Value(np.zeros((), self.values.dtype))
        faults = None if self.faults is None else _gather(self.faults, offsets)
        return Value(_gather(self.values, offsets), faults)

    def window(self, box: Box) -> Any:
        """The index of a box that lies inside."""
        spans = zip(box[::-1], self.mins[::-1], strict=True)
        return (*[slice(span.start - least, span.stop - least) for span, least in spans], ...)

    def fill(self, box: Box, value: Value) -> None:
        """Store the first values of a box."""
        self.values[self.window(box)] = value.values
        if value.faults is not None:
            faults = np.where(value.faults == NOT_TO_BE_STORED, NEVER_WRITTEN, value.faults)
            self._fault_codes()[self.window(box)] = faults

    def write(
        self,
        offsets: Sequence[Values],
        value: Value,
        mask: Values | None,
        shape: tuple[int, ...],
        combine: np.ufunc | None = None,
    ) -> None:
        """Store, or `combine` with what is stored, at the points of `shape` in order."""
        if mask is None and combine is None and value.faults is None and self.faults is None:
            view = _separable(self.values, offsets, may_copy=False)
            if view is not None and view.size == math.prod(shape):
                view.reshape(shape)[...] = value.values
                return
        if value.faults is not None:
            is_stored = value.faults != NOT_TO_BE_STORED
            mask = is_stored if mask is None else mask & is_stored
        chosen = slice(None) if mask is None else np.broadcast_to(mask, shape).ravel()

        def flat(array: Values | np.generic) -> Values:
            return np.broadcast_to(array, shape).flatten()[chosen]

        index = flat(_flat_index(self.values.shape, offsets))
        targets = [(self.values, flat(value.values), combine)]
        if value.faults is not None or self.faults is not None:
            faults = flat(SOUND if value.faults is None else value.faults)
            targets.append((self._fault_codes(), faults, combine and np.maximum))
        for target, source, ufunc in targets:
            if ufunc is None:
                target.reshape(-1)[index] = source
            else:
                ufunc.at(target.reshape(-1), index, source)

    def _fault_codes(self) -> Values:
        if self.faults is None:
            self.faults = np.zeros(self.values.shape, FAULT)
        return self.faults


def _flat_index(shape: tuple[int, ...], offsets: Sequence[Values]) -> Values:
    terms = [offset * math.prod(shape[i + 1 :]) for i, offset in enumerate(offsets)]
    return sum(sorted(terms, key=np.size), np.zeros((), np.intp))


def _gather(array: Values, offsets: Sequence[Values]) -> Values:
    result = _separable(array, offsets, may_copy=True)
    if result is not None:
        return result
    if array.flags.c_contiguous:
        return array.take(_flat_index(array.shape, offsets))
    return array[tuple(offsets)]


def _separable(array: Values, offsets: Sequence[Values], may_copy: bool) -> Values | None:
    """The selection, if each offset is constant or varies along an axis of its own."""
    index: list[int | slice] = []
    axes: list[int] = []
    irregular: list[tuple[int, Values]] = []
    shape: list[int] = []
    for offset in offsets:
        first = offset.item(0)
        if offset.size == 1:
            index.append(first)
            continue
        if offset.size not in offset.shape or (axis := offset.shape.index(offset.size)) in axes:
            return None
        line = offset.ravel()
        step = line.item(1) - first
        if step and (line[1:] - line[:-1] == step).all():
            stop = first + step * line.size
            index.append(slice(first, stop if stop >= 0 else None, step))
        elif may_copy:
            lowest = line.min()
            index.append(slice(lowest, line.max() + 1))
            irregular.append((len(axes), line - lowest))
        else:
            return None
        axes.append(axis)
        shape = shape or [1] * offset.ndim
        shape[axis] = offset.size
    result = array[(*index, ...)]
    for position, line in irregular:
        result = result.take(line, position)
    return result.transpose(sorted(range(len(axes)), key=axes.__getitem__)).reshape(shape)
