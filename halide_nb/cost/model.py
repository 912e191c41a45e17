"""Predict the time of a call, and say which statements spend it, without running anything.

workload      how often each statement runs
core          the time of its instructions, from the assembly
footprints    what it touches in each loop
traffic       and so what it draws from each cache and from memory
gpu           kernels and copies
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from halide_nb.cost.core import charge_instructions, overlapped
from halide_nb.cost.footprints import find_sites
from halide_nb.cost.gpu.copies import charge_copies
from halide_nb.cost.gpu.kernels import KernelCost
from halide_nb.cost.gpu.launches import report_kernels
from halide_nb.cost.machine import Machine, host_machine
from halide_nb.cost.notes import describe
from halide_nb.cost.statements import Statement, list_statements
from halide_nb.cost.traffic import WorkingSets
from halide_nb.cost.workload import Workload
from halide_nb.ir import stmt as st
from halide_nb.ir.origin import StatementId
from halide_nb.runtime.listings import lowered_type

_ENTRY_CYCLES = 10.0  # for each statement of the entry point
_DISPATCH_SECONDS = 1e-6  # to start a parallel loop and wait for its end
_TASK_SECONDS = 15e-9
# The wait for a line that was not prefetched, given that several are awaited at once.
_PRIVATE_MISS_CYCLES, _SHARED_MISS_CYCLES = 1.0, 15.0
_SHARPNESS = 2.0  # of the maximum of a statement's instructions and its traffic


@dataclass(frozen=True)
class Cost:
    """Seconds of a call's wall time."""

    computation: float = 0.0
    movement: float = 0.0

    @property
    def seconds(self) -> float:
        """Both together."""
        return self.computation + self.movement

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.computation + other.computation, self.movement + other.movement)


@dataclass(frozen=True)
class StatementCost:
    """What the gutters show for one line, and the lines of its tooltip."""

    own: Cost
    subtree: Cost
    runs: float
    notes: tuple[str, ...]


class Prediction:
    """The cost of one call. See `predict`."""

    def __init__(self, workload: Workload, machine: Machine) -> None:
        self.workload, self.machine = workload, machine
        self.statements = list_statements(workload)
        self.counterparts: dict[tuple[int, type], list[Statement]] = defaultdict(list)
        for statement in self.statements.values():
            self.counterparts[id(statement.origin), type(statement.stmt)].append(statement)
        self.sites = find_sites(workload)
        self.working_sets = WorkingSets(self.sites, workload.conceptual)
        self.traffic = {level.name: 0.0 for level in machine.levels[1:]}
        """The bytes that the call draws from each level beyond the first cache."""
        for unit in workload.compiled.units[1:]:
            charge_instructions(unit, self.statements, machine)
        self._charge_traffic()
        self._charge_overheads()
        self.kernels = list(self._charge_kernels())
        self.copies = charge_copies(workload, self.statements.values())
        self.seconds = sum(statement.seconds for statement in self.statements.values())
        """The time of the call."""

    def lowered(self, stmt: st.Stmt) -> list[Statement]:
        """What a conceptual statement became. The first has the id that its line carries."""
        return self.counterparts.get((id(stmt.origin), lowered_type(stmt)), [])

    def _charge_traffic(self) -> None:
        levels = self.machine.levels[1:]
        streaming: dict[Statement, float] = defaultdict(float)
        stalled: dict[Statement, float] = defaultdict(float)
        for site in self.sites:
            stores = self.counterparts.get((id(site.stmt.origin), st.Store), [])
            weights = [store.seconds * store.speedup(self.machine.cores) for store in stores]
            if not (total := sum(weights)):
                continue
            flows = self.working_sets.traffic(site, self.machine)
            for store, weight in zip(stores, weights, strict=True):
                share, busy, times = weight / total, store.speedup(self.machine.cores), []
                for level, flow in zip(levels, flows, strict=True):
                    rate = min(level.bandwidth * busy, level.total_bandwidth)
                    miss = _SHARED_MISS_CYCLES if level.is_shared else _PRIVATE_MISS_CYCLES
                    stalled[store] += share * flow.unforeseen * miss / (self.machine.hertz * busy)
                    times.append(share * flow.bytes / rate)
                    moved = share * flow.bytes
                    store.traffic[level.name] = store.traffic.get(level.name, 0) + moved
                    self.traffic[level.name] += moved
                streaming[store] += overlapped(*times, sharpness=_SHARPNESS)
        for store, seconds in streaming.items():
            store.movement = overlapped(store.seconds, seconds, sharpness=_SHARPNESS)
            store.movement += stalled[store] - store.computation

    def _charge_kernels(self) -> Iterator[KernelCost]:
        inside: dict[Statement, list[Statement]] = defaultdict(list)
        for statement in self.statements.values():
            if statement.is_on_device:
                launch = next(it for it in statement.ancestors() if not it.is_on_device)
                inside[launch].append(statement)
        for report in report_kernels(self.workload.compiled, self.workload):
            if (launch := self.statements[report.statement]).runs:
                yield KernelCost(report, launch, inside[launch], self.workload)

    def _charge_overheads(self) -> None:
        for statement in self.statements.values():
            if statement.id[0] == 0:
                statement.computation += statement.runs * _ENTRY_CYCLES / self.machine.hertz
            if statement.is_parallel and statement.extent > 1 and self.machine.cores > 1:
                statement.computation += statement.runs * _DISPATCH_SECONDS
                statement.computation += statement.iterations * _TASK_SECONDS

    @cached_property
    def subtrees(self) -> dict[Statement, Cost]:
        """The cost of each statement with all that is inside it."""
        totals = {s: Cost(s.computation, s.movement) for s in self.statements.values()}
        for statement in reversed(self.statements.values()):
            if statement.parent in totals:
                totals[statement.parent] += totals[statement]
        return totals

    @cached_property
    def stmt(self) -> dict[StatementId, StatementCost]:
        """For the lines of the lowered Stmt."""
        return {id_: self._cost_of([statement]) for id_, statement in self.statements.items()}

    @cached_property
    def conceptual_stmt(self) -> dict[StatementId, StatementCost]:
        """For the lines of the conceptual Stmt. Each sums all the statements that it became."""
        return {
            group[0].id: self._cost_of(group) if group[1:] else self.stmt[group[0].id]
            for group in self.counterparts.values()
        }

    def _cost_of(self, group: list[Statement]) -> StatementCost:
        own = sum((Cost(s.computation, s.movement) for s in group), Cost())
        members = set(group)
        outermost = [s for s in group if len(group) == 1 or members.isdisjoint(s.ancestors())]
        subtree = sum((self.subtrees[statement] for statement in outermost), Cost())
        first = group[0]
        size = self.workload.lowered[first.id[0]].bytes.get(first.stmt)
        size = size or self._iteration_bytes.get((id(first.origin), type(first.stmt)))
        notes = describe(group, size, self.machine)
        return StatementCost(own, subtree, sum(statement.runs for statement in group), notes)

    @cached_property
    def _iteration_bytes(self) -> dict[tuple[int, type], float]:
        sizes = self.working_sets.bytes.items()
        return {(id(loop.origin), st.For): n for loop, n in sizes if isinstance(loop, st.For)}


def predict(workload: Workload, machine: Machine | None = None) -> Prediction:
    """What a call will cost on a machine, by default this one, if it is called repeatedly.

    `.seconds` is the total, and `.stmt` and `.conceptual_stmt` have the cost of each line.
    """
    return Prediction(workload, machine or host_machine().limited_to(workload.compiled.target))
