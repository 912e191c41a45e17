"""Trace events as Python objects, which print as Halide prints them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from halide_nb.ir.types import F32, Type, TypeCode


class TraceEventCode(IntEnum):
    """What happened. Numbered as in Halide's C ABI."""

    Load = 0
    Store = 1
    BeginRealization = 2
    EndRealization = 3
    Produce = 4
    EndProduce = 5
    Consume = 6
    EndConsume = 7
    BeginPipeline = 8
    EndPipeline = 9
    Tag = 10


TITLES = (
    *("Load", "Store", "Begin realization", "End realization", "Produce", "End produce"),
    *("Consume", "End consume", "Begin pipeline", "End pipeline", "Tag"),
)


@dataclass(frozen=True)
class TraceEvent:
    """One thing that a traced Func did.

    A load or store has a `value` for each lane of `type`, and for each dimension that many
    `coordinates`, lanes innermost. Other events have a min and an extent for each dimension.
    `parent_id` is the `id` of the enclosing event, and `value_index` is the component of a Tuple.
    """

    event: TraceEventCode
    func: str
    coordinates: tuple[int, ...] = ()
    type: Type | None = None
    value: tuple[float, ...] = ()
    value_index: int = 0
    trace_tag: str = ""
    id: int = 0
    parent_id: int = 0

    def __str__(self) -> str:
        lanes = self.type.lanes if self.type else 1
        starts = range(0, len(self.coordinates), lanes)
        where = ", ".join(
            _vector([str(c) for c in self.coordinates[i : i + lanes]]) for i in starts
        )
        line = f"{TITLES[self.event]} {self.func}.{self.value_index}({where})"
        if self.type:
            line += f" = {_vector([_number(value, self.type) for value in self.value])}"
        return f'{line} tag = "{self.trace_tag}"' if self.trace_tag else line


def _vector(lanes: list[str]) -> str:
    return lanes[0] if len(lanes) == 1 else f"<{', '.join(lanes)}>"


def _number(value: float, type: Type) -> str:
    if type.is_float:
        return f"{value:f}" if type.with_lanes(1) is F32 else f"{value:e}"
    return hex(int(value)) if type.code is TypeCode.HANDLE else str(int(value))
