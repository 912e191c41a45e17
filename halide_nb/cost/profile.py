"""Where a pipeline's time goes, found by sampling its machine code as it runs."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from halide_nb.cost.quantities import format_bytes, format_seconds
from halide_nb.cost.redundancy import peak_bytes, recompute_factors
from halide_nb.cost.workload import Workload
from halide_nb.errors import HalideError
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Array
from halide_nb.ir.origin import Origin, StatementId
from halide_nb.runtime.buffers import RawBuffer
from halide_nb.runtime.call import NativeFunction
from halide_nb.runtime.compiler import CompiledPipeline
from halide_nb.runtime.report import TraceCallback
from halide_nb.runtime.sampler import OTHER, Sampler, Tally

_SAMPLING_SECONDS = 0.25
_FEW_SAMPLES = 100


class Time(NamedTuple):
    """Seconds in a statement itself, and in it with all that it contains or calls."""

    own: float
    subtree: float


@dataclass(frozen=True)
class FuncProfile:
    """A stored Func, with whatever is inlined into it."""

    name: str
    seconds: float
    threads: float
    """How many were at work on average while it ran, or 0 if it was never sampled."""
    peak_bytes: int
    """0 for an output, whose memory is the caller's."""
    recompute: float | None
    """Points computed over points needed, where that is known."""
    statement: StatementId | None
    """Its costliest, as the conceptual Stmt knows it."""


@dataclass(frozen=True)
class Profile:
    """One run's wall-clock time, which `funcs` and `runtime` add up to. Zeros are left out."""

    name: str
    seconds: float
    samples: int
    funcs: tuple[FuncProfile, ...]
    runtime: dict[str, float]
    """Seconds outside the Funcs, by activity."""
    instructions: dict[int, float]
    """Seconds by the index of a line of the assembly."""
    stmt: dict[StatementId, Time]
    conceptual_stmt: dict[StatementId, Time]

    @property
    def caption(self) -> str:
        """The total, and how far to trust its parts."""
        caveat = ", too few to trust" * (self.samples < _FEW_SAMPLES)
        return f"{self.name}: {format_seconds(self.seconds)}, {self.samples} samples{caveat}"

    def rows(self) -> list[tuple[str, ...]]:
        """The table as text: a heading, each Func, and each activity of the runtime."""
        rows: list[tuple[str, ...]] = [
            ("Func", "time", "share", "threads", "peak memory", "recompute")
        ]
        for func in self.funcs:
            threads = f"{func.threads:.1f}" if func.threads else ""
            memory = format_bytes(func.peak_bytes) if func.peak_bytes else ""
            factor = f"{func.recompute:.2f}\N{MULTIPLICATION SIGN}" if func.recompute else ""
            rows.append((func.name, *self._time_and_share(func.seconds), threads, memory, factor))
        for activity, seconds in self.runtime.items():
            rows.append((f"({activity})", *self._time_and_share(seconds), "", "", ""))
        return rows

    def _time_and_share(self, seconds: float) -> tuple[str, str]:
        return (format_seconds(seconds), f"{seconds / self.seconds:.1%}") if seconds else ("", "")

    def __str__(self) -> str:
        rows = self.rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [self.caption]
        for name, *cells in rows:
            line = "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            lines.append(line.rstrip())
        return "\n".join(lines)


def profile(
    compiled: CompiledPipeline, values: Sequence[object], seconds: float | None = None
) -> Profile:
    """Run a pipeline over and over for a quarter of a second, or once if it takes longer.

    `values` are those of `compiled.function`. The times add up to `seconds`, which is by default
    the quickest of these runs. Raises HalideError for a GPU schedule, and off Linux.
    """
    if compiled.has_kernels:
        raise HalideError(
            "This schedule runs kernels, and the profiler samples only the host's instructions. "
            "The timing shows copies apart from the rest, and the predicted costs cover kernels."
        )
    sampler, times = Sampler(compiled), []
    with sampler.sampling() as tally:
        start = now = time.perf_counter()
        while now - start < _SAMPLING_SECONDS:
            before = now
            sampler.function(*values)
            times.append((now := time.perf_counter()) - before)
    return _Accounts(Workload(compiled, values), tally, seconds or min(times)).profile()


class ProfiledFunction(NativeFunction):
    """For the target feature `profile`: each call runs once, and prints its Profile."""

    def __init__(self, compiled: CompiledPipeline) -> None:
        self._compiled, self._sampler = compiled, Sampler(compiled)
        function = self._sampler.function
        super().__init__(function.entry_address, function.slots, function, function.api)

    def run(self, values: Sequence[object], trace: TraceCallback | None) -> None:
        if any(isinstance(value, RawBuffer) for value in values):  # a bounds query
            super().run(values, trace)
            return
        with self._sampler.sampling() as tally:
            start = time.perf_counter()
            super().run(values, trace)
            seconds = time.perf_counter() - start
        print(_Accounts(Workload(self._compiled, values), tally, seconds).profile())


class _Accounts:
    """Carries a tally from instructions up to statements, loops and Funcs."""

    def __init__(self, workload: Workload, tally: Tally, seconds: float) -> None:
        self._workload, self._compiled = workload, workload.compiled
        self._samples, self._seconds = tally.samples, seconds
        self._instructions: dict[int, float] = {}
        self._own: dict[StatementId, float] = defaultdict(float)
        self._runtime: dict[str, float] = defaultdict(float)
        self._thread_seconds: dict[Array | None, float] = defaultdict(float)
        tick = seconds / (sum(tally.wall.values()) or 1)
        lines = self._instruction_lines()
        for place, ticks in tally.wall.items():
            if isinstance(place, str):
                self._runtime[place] += ticks * tick
                continue
            line, statement = lines[place[0]][place[1]]
            self._instructions[line] = ticks * tick
            self._own[statement] += ticks * tick
            self._thread_seconds[self._origin(statement).func] += tally.threads[place] * tick

    def _origin(self, statement: StatementId) -> Origin:
        unit = self._compiled.units[statement[0]]
        return unit.own_origin(self._workload.statements[statement].origin)

    def _instruction_lines(self) -> dict[int, list[tuple[int, StatementId]]]:
        """Each unit's instructions. One with no statement counts as part of the one before it."""
        assembly = self._compiled.assembly.lines
        found = {}
        for unit, indices in self._compiled.instruction_lines.items():
            statement, found[unit] = (unit, 1), list[tuple[int, StatementId]]()
            for index in indices:
                statement = assembly[index].statement or statement
                found[unit].append((index, statement))
        return found

    def profile(self) -> Profile:
        compiled = self._compiled
        by_func: dict[Array | None, float] = defaultdict(float)
        for statement, seconds in self._own.items():
            by_func[self._origin(statement).func] += seconds
        peaks, factors = peak_bytes(self._workload), recompute_factors(self._workload)
        stmt = self._statement_times()
        conceptual = self._conceptual_times(stmt)
        funcs = []
        for array in (func.function.array for func in compiled.plan.stored):
            seconds = by_func.pop(array, 0.0)
            shown = [id_ for id_ in conceptual if self._origin(id_).func is array]
            hottest = max(shown, key=lambda id_: conceptual[id_].own, default=None)
            threads = self._thread_seconds[array] / seconds if seconds else 0.0
            name, peak = compiled.plan.names[array], peaks.get(array, 0)
            funcs.append(FuncProfile(name, seconds, threads, peak, factors.get(array), hottest))
        for seconds in by_func.values():  # the checks of the arguments
            self._runtime[OTHER] += seconds
        return Profile(
            compiled.plan.names[compiled.plan.outputs[0]],
            self._seconds,
            self._samples,
            tuple(funcs),
            dict(sorted(self._runtime.items(), key=lambda item: -item[1])),
            self._instructions,
            stmt,
            conceptual,
        )

    def _statement_times(self) -> dict[StatementId, Time]:
        times: dict[StatementId, Time] = {}
        wholes: dict[int, float] = {}
        for unit in reversed(self._compiled.units):  # the entry point, which calls the rest, last
            subtrees: dict[st.Stmt, float] = {}
            for stmt, number in reversed(st.number_statements(unit.lowered.body).items()):
                own = self._own.get((unit.number, number), 0.0)
                total = own + sum(subtrees[inner] for body in stmt.bodies() for inner in body)
                total += wholes[stmt.index + 1] if isinstance(stmt, st.CallNest) else 0.0
                subtrees[stmt] = total
                if total:
                    times[unit.number, number] = Time(own, total)
            wholes[unit.number] = sum(subtrees[stmt] for stmt in unit.lowered.body)
        return times

    def _conceptual_times(self, lowered: dict[StatementId, Time]) -> dict[StatementId, Time]:
        """Partitioning and unrolling make copies of a statement, which are added up again."""

        def original(statement: StatementId) -> tuple[int, type]:
            return id(self._origin(statement)), type(self._workload.statements[statement])

        copies: dict[tuple[int, type], list[Time]] = defaultdict(list)
        for statement, time_ in lowered.items():
            copies[original(statement)].append(time_)
        shown = filter(None, (line.statement for line in self._compiled.conceptual_stmt.lines))
        return {
            statement: Time(sum(t.own for t in found), sum(t.subtree for t in found))
            for statement in shown
            if (found := copies.get(original(statement)))
        }
