"""Where trace events go: to a handler, which by default prints them or writes them to a file."""

from collections.abc import Callable
from typing import Annotated

from halide_nb.ir.types import TypeCode
from halide_nb.runtime.native.abi import HalideTraceEvent, HalideTracePacket, HalideType
from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Atomic32,
    Bool,
    DoubleBits,
    Inline,
    Ptr,
    Struct,
    either,
    fetch_add,
    passed_as,
    per_target,
    size_of,
    stack,
    static,
    text,
    texts,
)
from halide_nb.runtime.native.floats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, convert
from halide_nb.runtime.native.libc import (
    Word,
    calloc,
    fclose,
    fileno,
    fopen,
    free,
    getenv,
    memcpy,
    strlen,
)
from halide_nb.runtime.native.messages import halide_error, halide_print
from halide_nb.runtime.native.support import halide_nb_format
from halide_nb.runtime.native.system import write_all
from halide_nb.runtime.native.waiting import Lock, acquire, release
from halide_nb.runtime.native.win32 import _fileno
from halide_nb.runtime.tracing import TITLES, TraceEventCode

TraceHandler = Callable[[Ptr, HalideTraceEvent], I32]

TRACE_FAILED = -30

_STORE = TraceEventCode.Store
_TITLES = texts(TITLES)
_INT, _UINT, _FLOAT, _HANDLE = TypeCode.INT, TypeCode.UINT, TypeCode.FLOAT, TypeCode.HANDLE
_ITEM_BYTES = 64  # More than any title or number takes, with the punctuation around it.


class Coordinate(Struct):
    value: I32


class Tracer(Struct):
    handler: TraceHandler
    last_id: Atomic32
    lock: Annotated[Lock, Inline()]
    is_file_chosen: Atomic32
    file: I32  # 0 to print
    stream: Ptr  # If the runtime opened the file.


_tracer = static(Tracer)


def halide_trace(context: Ptr, event: HalideTraceEvent) -> I32:
    """Returns the event's id, for the `parent_id` of the events within it."""
    return either(_tracer.handler, halide_default_trace)(context, event)


def halide_set_custom_trace(handler: TraceHandler) -> TraceHandler:
    previous = either(_tracer.handler, halide_default_trace)
    _tracer.handler = handler
    return previous


def halide_default_trace(context: Ptr, event: HalideTraceEvent) -> I32:
    event_id = fetch_add(_tracer.last_id, 1) + 1
    file = halide_get_trace_file(context)
    if _write_packet(file, event, event_id) if file else _print_event(context, event):
        return event_id
    halide_error(context, text("A trace event could not be written."))
    return TRACE_FAILED


def halide_set_trace_file(file: I32) -> None:
    """Write packets to this file descriptor, or with 0 print the events."""
    _tracer.file = file
    _tracer.is_file_chosen = 1


def halide_get_trace_file(context: Ptr) -> I32:
    """What was set, or else the file that HL_TRACE_FILE names, or else 0."""
    if not _tracer.is_file_chosen and not _choose_file():
        halide_error(context, text("The file that HL_TRACE_FILE names could not be opened."))
    return _tracer.file


def halide_shutdown_trace() -> I32:
    """Close the file that HL_TRACE_FILE names. The next event opens it again, to append."""
    return 0 if close_trace_file() else TRACE_FAILED


def close_trace_file() -> Bool:
    acquire(_tracer.lock)
    has_failed = _tracer.stream != 0 and fclose(_tracer.stream) != 0
    if _tracer.stream:
        _tracer.stream = 0
        _tracer.file = 0
        _tracer.is_file_chosen = 0
    release(_tracer.lock)
    return not has_failed


def _choose_file() -> Bool:
    acquire(_tracer.lock)
    path = 0 if _tracer.is_file_chosen else getenv(text("HL_TRACE_FILE"))
    stream = fopen(path, text("ab")) if path else 0
    if stream:
        _tracer.stream = stream
        _tracer.file = per_target(windows=_fileno(stream), other=fileno(stream))
    _tracer.is_file_chosen = 1
    release(_tracer.lock)
    return stream != 0 or not path


def _write_packet(file: I32, event: HalideTraceEvent, event_id: I32) -> Bool:
    coordinate_bytes = size_of(Coordinate) * event.dimensions
    value_bytes = _bytes_of(event.type) * event.type.lanes
    name_bytes = strlen(event.func) + 1
    tag_bytes = strlen(event.trace_tag) if event.trace_tag else 0
    payload_bytes = coordinate_bytes + value_bytes + name_bytes + tag_bytes + 1
    size = (size_of(HalideTracePacket) + payload_bytes + 3) & -4
    packet = HalideTracePacket(calloc(1, size))
    if not packet:
        return False
    packet.size = size
    packet.id = event_id
    memcpy(packet.type, event.type, size_of(HalideType))
    packet.event = event.event
    packet.parent_id = event.parent_id
    packet.value_index = event.value_index
    packet.dimensions = event.dimensions
    end = _put(packet[1], event.coordinates, coordinate_bytes)
    end = _put(end, event.value, value_bytes)
    _put(_put(end, event.func, name_bytes), event.trace_tag, tag_bytes)
    acquire(_tracer.lock)
    is_written = write_all(file, packet, size)
    release(_tracer.lock)
    free(packet)
    return is_written


def _put(to: Ptr, source: Ptr, size: I64) -> Ptr:
    if source:
        memcpy(to, source, size)
    return to + size


def _bytes_of(type: HalideType) -> I64:
    return (type.bits + 7) >> 3


def _print_event(context: Ptr, event: HalideTraceEvent) -> Bool:
    """In the words of `str(TraceEvent)`."""
    is_access = event.event <= _STORE
    lanes = max(event.type.lanes, 1) if is_access else 1
    size = _ITEM_BYTES * (2 + event.dimensions + lanes) + strlen(event.func)
    size += strlen(event.trace_tag) if event.trace_tag else 0
    line = calloc(1, size)
    if not line:
        return False
    title = _TITLES[event.event]
    end = halide_nb_format(line, size, text("%s %s.%d("), title, event.func, event.value_index)
    for i in range(event.dimensions):
        end = _open_item(end, i, lanes)
        end = halide_nb_format(end, _ITEM_BYTES, text("%d"), Coordinate(event.coordinates)[i].value)
        end = _close_item(end, i, lanes)
    end = _add(end, text(") = ") if is_access else text(")"))
    for i in range(lanes if is_access else 0):
        end = _add_number(_open_item(end, i, lanes), event.type, event.value, i)
        end = _close_item(end, i, lanes)
    if event.trace_tag:
        end = _add(_add(_add(end, text(' tag = "')), event.trace_tag), text('"'))
    _add(end, text("\n"))
    halide_print(context, line)
    free(line)
    return True


def _add(end: Ptr, words: Ptr) -> Ptr:
    return _put(end, words, strlen(words))


def _open_item(end: Ptr, index: I64, lanes: I64) -> Ptr:
    end = _add(end, text(", ")) if index else end
    return _add(end, text("<")) if lanes > 1 and index % lanes == 0 else end


def _close_item(end: Ptr, index: I64, lanes: I64) -> Ptr:
    return _add(end, text(">")) if lanes > 1 and (index + 1) % lanes == 0 else end


def _add_number(end: Ptr, type: HalideType, values: Ptr, lane: I64) -> Ptr:
    number = stack(Word)
    _put(number, values + lane * _bytes_of(type), _bytes_of(type))
    if type.code == _INT:
        signed = number.value << (64 - type.bits) >> (64 - type.bits)
        return halide_nb_format(end, _ITEM_BYTES, text("%lld"), passed_as(I64, signed))
    if type.code == _UINT or type.code == _HANDLE:
        format = text("%llu") if type.code == _UINT else text("0x%llx")
        return halide_nb_format(end, _ITEM_BYTES, format, passed_as(I64, number.value))
    narrow = FLOAT16 if type.code == _FLOAT else BFLOAT16
    if type.bits < 64:
        number.value = convert(number.value, FLOAT32 if type.bits == 32 else narrow, FLOAT64)
    format = text("%f") if type.bits == 32 else text("%e")
    return halide_nb_format(end, _ITEM_BYTES, format, passed_as(DoubleBits, number.value))
