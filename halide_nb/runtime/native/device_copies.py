"""Copy a region of any layout in as few of a driver's rectangles as it takes."""

from halide_nb.runtime.native.abi import HalideBuffer
from halide_nb.runtime.native.device_memory import (
    bytes_before,
    element_bytes,
    is_whole,
    memory_of,
    offset_of,
    span_of,
)
from halide_nb.runtime.native.device_sessions import (
    ACTIVITY,
    driver_of,
    enter,
    start_timing,
    stop_timing,
)
from halide_nb.runtime.native.dialect import I32, I64, Bool, Struct, size_of, stack
from halide_nb.runtime.native.driver import FAILED, Copy, Place, Session
from halide_nb.runtime.native.libc import memcpy

_MOST_SPARSE = 8  # Up to this ratio of span to contents, gaps are quicker copied than skipped.


class Axis(Struct):
    """The steps are in bytes."""

    extent: I64
    source_step: I64
    to_step: I64


def copy_region(
    session: Session, source: HalideBuffer, from_device: Bool, to: HalideBuffer, to_device: Bool
) -> I32:
    """Fill one side of `to` from one side of `source`. They may be the same buffer."""
    if not span_of(to):
        return 0
    if enter(session):
        return FAILED
    copy = stack(Copy)
    _start_at(copy.source, source, from_device)
    _start_at(copy.to, to, to_device)
    axes = stack(Axis, to.dimensions + 1)
    count = _find_axes(copy, axes, source, to)
    size = copy.width
    for d in range(count):
        size *= axes[d].extent
    if count and source == to and to_device and span_of(to) <= size * _MOST_SPARSE and is_whole(to):
        size = span_of(to)
        copy.width = size
        copy.source.offset = to.host - bytes_before(to)
        copy.to.offset = offset_of(to) - bytes_before(to)
        count = 0
    _choose_rows(copy, axes, count)
    started = start_timing(session)
    if _repeat(session, copy, axes, count):
        return FAILED
    tally = ACTIVITY.to_device if to_device else ACTIVITY.to_host
    return stop_timing(
        session, started, ACTIVITY.within_device if from_device and to_device else tally, size
    )


def _start_at(place: Place, buffer: HalideBuffer, is_on_device: Bool) -> None:
    place.memory = memory_of(buffer) if is_on_device else 0
    place.offset = offset_of(buffer) if is_on_device else buffer.host


def _find_axes(copy: Copy, axes: Axis, source: HalideBuffer, to: HalideBuffer) -> I64:
    """Set the copy's start and width, and list what is left, the shortest step first."""
    element = element_bytes(to)
    count = 0
    for d in range(to.dimensions):
        extent = to.dim[d].extent
        source_step = source.dim[d].stride * element
        to_step = to.dim[d].stride * element
        copy.source.offset += (to.dim[d].min - source.dim[d].min) * source_step
        if to_step < 0:
            copy.source.offset += (extent - 1) * source_step
            copy.to.offset += (extent - 1) * to_step
            source_step = -source_step
            to_step = -to_step
        if extent > 1 and to_step:
            at = count
            while at and axes[at - 1].to_step > to_step:
                memcpy(axes[at], axes[at - 1], size_of(Axis))
                at -= 1
            axes[at].extent = extent
            axes[at].source_step = source_step
            axes[at].to_step = to_step
            count += 1
    copy.width = element
    kept = 0
    for d in range(count):
        axis = axes[d]
        if axis.source_step == copy.width and axis.to_step == copy.width:
            copy.width *= axis.extent
        elif kept and _continues(axis, axes[kept - 1]):
            axes[kept - 1].extent *= axis.extent
        else:
            if kept != d:
                memcpy(axes[kept], axis, size_of(Axis))
            kept += 1
    return kept


def _continues(outer: Axis, inner: Axis) -> Bool:
    return (
        outer.source_step == inner.source_step * inner.extent
        and outer.to_step == inner.to_step * inner.extent
    )


def _choose_rows(copy: Copy, axes: Axis, count: I64) -> None:
    """The longest axis whose runs ascend without overlapping becomes the rows, and is spent."""
    best = axes[count]
    best.extent = 1
    best.source_step = copy.width
    best.to_step = copy.width
    for d in range(count):
        axis = axes[d]
        if axis.extent > best.extent and min(axis.source_step, axis.to_step) >= copy.width:
            best = axis
    copy.rows = best.extent
    copy.source.pitch = best.source_step
    copy.to.pitch = best.to_step
    best.extent = 1


def _repeat(session: Session, copy: Copy, axes: Axis, count: I64) -> I32:
    if not count:
        return _issue(session, copy)
    axis = axes[count - 1]
    for _ in range(axis.extent):
        if _repeat(session, copy, axes, count - 1):
            return FAILED
        copy.source.offset += axis.source_step
        copy.to.offset += axis.to_step
    copy.source.offset -= axis.extent * axis.source_step
    copy.to.offset -= axis.extent * axis.to_step
    return 0


def _issue(session: Session, planned: Copy) -> I32:
    copy = Copy(memcpy(stack(Copy), planned, size_of(Copy)))
    if driver_of(session).has_addresses:
        _fold_offset(copy.source)
        _fold_offset(copy.to)
    return driver_of(session).copy(session, copy)


def _fold_offset(place: Place) -> None:
    if place.memory:
        place.memory += place.offset
        place.offset = 0
