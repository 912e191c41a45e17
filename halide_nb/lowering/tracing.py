"""Record loads, stores and realizations as Halide's trace events."""

from collections.abc import Mapping
from enum import IntEnum

from halide_nb.algebra.intervals import Box
from halide_nb.ir.expr import ZERO, Array, Expr, Var, apply, const, text
from halide_nb.ir.ops import Op
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import Evaluate, Let, Stmt
from halide_nb.ir.types import HANDLE, I32
from halide_nb.lowering.symbols import Symbols
from halide_nb.program.plan import Plan
from halide_nb.program.schedule import Trace
from halide_nb.target import Target, TargetFeature


class Event(IntEnum):
    """Numbered as in Halide's C ABI. Each one that opens is closed by the next."""

    LOAD = 0
    STORE = 1
    REALIZATION = 2
    PRODUCE = 4
    CONSUME = 6
    PIPELINE = 8
    TAG = 10


_NO_TAG = text("")
Bracket = tuple[list[Stmt], list[Stmt]]
"""What goes before and after the statements that an event covers."""


class Tracer:
    def __init__(self, plan: Plan, symbols: Symbols, target: Target) -> None:
        self._symbols = symbols
        self._title = plan.outputs[0]
        self._traces = dict(plan.traces)
        loads, stores, realizations, pipeline = (
            target.has_feature(feature)
            for feature in (
                TargetFeature.TraceLoads,
                TargetFeature.TraceStores,
                TargetFeature.TraceRealizations,
                TargetFeature.TracePipeline,
            )
        )
        for array in symbols.buffers if loads or stores or realizations else ():
            own = self._traces.get(array, Trace(func=array))
            wanted = (own.loads or loads, own.stores or stores, own.realizations or realizations)
            self._traces[array] = Trace(*wanted, own.tags, func=array)
        self._ids: dict[tuple[Array | None, Event], Var] = {}
        if self._traces or pipeline:
            self._ids[None, Event.PIPELINE] = Var("pipeline.trace")
        for array, trace in self._traces.items():
            if trace.realizations and array in symbols.funcs:
                for event in (Event.REALIZATION, Event.PRODUCE, Event.CONSUME):
                    self._ids[array, event] = Var(f"{symbols.name(array)}.{event.name.lower()}")

    def load(self, array: Array, component: int, value: Expr, reader: Array) -> Expr:
        if array not in self._traces or not self._traces[array].loads:
            return value
        parent = self._parent(array, Event.PRODUCE if reader is array else Event.CONSUME)
        event = self._event(Event.LOAD, array, parent, value.args, value, component)
        return apply(Op.TRACED, value.type, (value, event))

    def store(self, array: Array, component: int, at: tuple[Expr, ...], value: Expr) -> Expr:
        if array not in self._traces or not self._traces[array].stores:
            return value
        parent = self._parent(array, Event.PRODUCE)
        event = self._event(Event.STORE, array, parent, at, value, component)
        return apply(Op.TRACED, value.type, (value, event))

    def bracket(self, event: Event, array: Array, box: Box) -> Bracket:
        """For a realization, a production or a consumption."""
        if (array, event) not in self._ids:
            return [], []
        parent = self._parent(None if event is Event.REALIZATION else array, Event.REALIZATION)
        region = tuple(end for span in box for end in (span.min, span.extent))
        return self._bracket(event, array, self._ids[array, event], parent, region)

    def pipeline(self, regions: Mapping[Array, Box]) -> Bracket:
        if not (own := self._ids.get((None, Event.PIPELINE))):
            return [], []
        before, after = self._bracket(Event.PIPELINE, self._title, own, ZERO, ())
        traced = sorted(self._traces.keys() & self._symbols.buffers.keys(), key=self._position)
        tags = [(array, self._description(array, regions.get(array))) for array in traced]
        tags += [(array, (text(tag),)) for array in traced for tag in self._traces[array].tags]
        for array, parts in tags:
            tag = parts[0] if len(parts) == 1 else apply(Op.FORMAT, HANDLE, parts)
            before.append(Evaluate(Origin(array), self._event(Event.TAG, array, own, (), tag=tag)))
        return before, after

    def _position(self, array: Array) -> tuple[bool, int]:
        """Inputs first, and then producers before their consumers."""
        return array in self._symbols.funcs, self._symbols.buffers[array][0].serial

    def _description(self, array: Array, region: Box | None) -> tuple[Expr, ...]:
        """The tag by which Halide's trace viewers learn a Func's types and region."""
        types = [buffer.element for buffer in self._symbols.buffers[array]]
        listed = "".join(f" {type_.code.value} {type_.bits} 1" for type_ in types)
        ends = [
            end for span in region or () for end in (text(" "), span.min, text(" "), span.extent)
        ]
        return text(f"func_type_and_dim: {len(types)}{listed} {len(region or ())}"), *ends

    def _bracket(
        self, event: Event, array: Array, own: Var, parent: Expr, region: tuple[Expr, ...]
    ) -> Bracket:
        opening = Let(Origin(array), own, self._event(event, array, parent, region))
        return [opening], [Evaluate(Origin(array), self._event(event + 1, array, own, region))]

    def _parent(self, array: Array | None, event: Event) -> Var:
        return self._ids.get((array, event)) or self._ids[None, Event.PIPELINE]

    def _event(
        self,
        event: int,
        array: Array,
        parent: Expr,
        coordinates: tuple[Expr, ...],
        value: Expr = ZERO,
        component: int = 0,
        tag: Expr = _NO_TAG,
    ) -> Expr:
        name = text(self._symbols.name(array))
        header = (value, const(I32, event), name, tag, const(I32, component), parent)
        return apply(Op.TRACE, I32, (*header, *coordinates))
