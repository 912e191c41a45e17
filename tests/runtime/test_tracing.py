import numpy as np
import pytest

from halide_nb.errors import HalideError
from halide_nb.ir import types as t
from halide_nb.runtime.call import Slot
from halide_nb.runtime.native.abi import HalideBuffer, HalideDimension, HalideTraceEvent
from halide_nb.runtime.native.dialect import I32, Ptr, layout_of, size_of, stack, text
from halide_nb.runtime.native.journal import MAX_BYTES
from halide_nb.runtime.native.libc import Word
from halide_nb.runtime.tracing import TraceEvent, TraceEventCode
from tests.runtime.building import pipeline
from tests.runtime.symbols import halide_do_par_for, halide_nb_print, halide_trace


def trace_a_store(context: Ptr, argv: Word) -> I32:
    event = stack(HalideTraceEvent)
    event.func = text("f")
    event.event = 10
    event.trace_tag = text("hello")
    event.parent_id = halide_trace(context, event)
    halide_nb_print(context, text("between\n"))
    values = HalideBuffer(argv[1].value)
    event.event = 1
    event.trace_tag = 0
    event.coordinates = HalideBuffer(argv[0].value).host
    event.dimensions = 4
    event.value = values.host
    event.value_index = 1
    event.type.code = values.type.code
    event.type.bits = values.type.bits
    event.type.lanes = 2
    halide_trace(context, event)
    return 0


def run(type, values, **options):
    function = pipeline(trace_a_store, Slot("at", t.I32, 1), Slot("values", type, 1))
    function(np.array([0, 1, -5, -5], np.int32), np.array(values, str(type)), **options)


@pytest.mark.parametrize(
    ("type", "values", "shown"),
    [
        (t.BOOL, [0, 1], "<0, 1>"),
        (t.I16, [0, -27008], "<0, -27008>"),
        (t.F32, [-0.5, 1e7], "<-0.500000, 10000000.000000>"),
        (t.F64, [1 / 3, -np.inf], "<3.333333e-01, -inf>"),
        (t.F16, [0, 1], "<0.000000e+00, 1.000000e+00>"),
    ],
    ids=str,
)
def test_events_print_as_in_halide(type, values, shown, capsys):
    run(type, values)
    assert capsys.readouterr().out.splitlines() == [
        'Tag f.0() tag = "hello"',
        "between",
        f"Store f.1(<0, 1>, <-5, -5>) = {shown}",
    ]


def test_a_callback_gets_the_events_instead(capsys):
    events = []
    run(t.U8, [3, 4], trace=events.append)
    assert events == [
        TraceEvent(TraceEventCode.Tag, "f", trace_tag="hello", id=1),
        TraceEvent(
            TraceEventCode.Store, "f", (0, 1, -5, -5), t.U8.with_lanes(2), (3, 4), 1, "", 2, 1
        ),
    ]
    assert capsys.readouterr().out == "between\n"


def trace_tag(context: Ptr, index: I32, tag: HalideBuffer) -> I32:
    event = stack(HalideTraceEvent)
    event.func = text("f")
    event.event = 10
    event.trace_tag = tag.host
    halide_trace(context, event)
    return 0


def trace_300_tags(context: Ptr, argv: Word) -> I32:
    return halide_do_par_for(context, trace_tag, 0, 300, argv[0].value)


def test_events_past_the_limit_are_dropped_with_an_error():
    tag = np.frombuffer(b"x" * (MAX_BYTES // 200) + b"\0", np.uint8)
    ids = []
    with pytest.raises(HalideError, match="more than 256 MiB"):
        pipeline(trace_300_tags, Slot("tag", t.U8, 1))(tag, trace=lambda e: ids.append(e.id))
    assert ids == list(range(1, 200))


def test_structs_are_laid_out_as_in_c():
    offsets = [field.offset for field in layout_of(HalideTraceEvent).fields.values()]
    assert offsets == [0, 8, 16, 24, 32, 36, 40, 44, 48]
    assert [size_of(s) for s in (HalideBuffer, HalideDimension, HalideTraceEvent)] == [56, 16, 56]
