"""The lowered statements of one call, each with its place in the loops and what it costs."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from halide_nb.cost.instructions import Demand
from halide_nb.cost.workload import Workload
from halide_nb.ir import stmt as st
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.origin import Origin, StatementId


@dataclass(eq=False)
class Statement:
    """The model fills in the costs, which are seconds of the whole call's wall time."""

    id: StatementId
    stmt: st.Stmt
    origin: Origin
    parent: Statement | None
    """For the first statements of a nest, this is its call."""
    runs: float
    iterations: float
    """Zero unless it is a loop."""
    steady_iterations: float
    tasks: float
    """How many iterations of the parallel loops around it can run at once."""
    is_on_device: bool
    """Whether it is inside a kernel."""
    demand: Demand = field(default_factory=Demand)
    traffic: dict[str, float] = field(default_factory=dict)
    """Bytes, by the name of the level that they come from."""
    computation: float = 0.0
    movement: float = 0.0
    remarks: list[str] = field(default_factory=list)
    """Sentences on a kernel or a copy, for the tooltip."""

    @property
    def seconds(self) -> float:
        """Its own cost."""
        return self.computation + self.movement

    @property
    def extent(self) -> float:
        """The mean number of iterations."""
        return self.iterations / self.runs if self.runs else 0.0

    @property
    def is_parallel(self) -> bool:
        """Whether it is a parallel loop."""
        return isinstance(self.stmt, st.For) and self.stmt.kind is LoopKind.Parallel

    def speedup(self, cores: int) -> float:
        """How many cores are busy on average, given that the last round of tasks may be short."""
        return max(self.tasks / max(math.ceil(round(self.tasks) / cores), 1), 1.0)

    def ancestors(self) -> list[Statement]:
        """The statements that it is inside, innermost first."""
        found = [self]
        while parent := found[-1].parent:
            found.append(parent)
        return found[1:]


def list_statements(workload: Workload) -> dict[StatementId, Statement]:
    """Each comes after the one that it is inside."""
    found: dict[StatementId, Statement] = {}
    calls: dict[int, Statement] = {}
    for unit in workload.compiled.units:
        counts, numbers = workload.lowered[unit.number], st.number_statements(unit.lowered.body)
        pending = [(stmt, calls.get(unit.number)) for stmt in reversed(unit.lowered.body)]
        while pending:
            stmt, parent = pending.pop()
            tasks = parent.tasks * (parent.extent if parent.is_parallel else 1) if parent else 1.0
            id_ = (unit.number, numbers[stmt])
            trips = (counts.runs[stmt], counts.iterations[stmt], counts.steady_iterations[stmt])
            is_on_device = parent is not None and (
                parent.is_on_device or isinstance(parent.stmt, st.Launch)
            )
            found[id_] = this = Statement(
                id_, stmt, unit.own_origin(stmt.origin), parent, *trips, tasks, is_on_device
            )
            if isinstance(stmt, st.CallNest):
                calls[stmt.index + 1] = this
            pending += [(s, this) for body in reversed(stmt.bodies()) for s in reversed(body)]
    return found
