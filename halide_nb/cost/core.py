"""The time that a core takes over a nest's instructions, when all their data is in its first cache.

An iteration of a loop lasts as long as its most used resource: decoding, arithmetic, loads, stores,
or a chain of updates that each wait for the last. The statements share that time by their demands.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from operator import add

from halide_nb.cost.instructions import Demand
from halide_nb.cost.machine import Machine
from halide_nb.cost.machine_loops import MachineLoop, machine_loops
from halide_nb.cost.statements import Statement
from halide_nb.ir import stmt as st
from halide_nb.ir.origin import StatementId
from halide_nb.runtime.units import Unit

# What a core gets through in a cycle.
_INSTRUCTIONS, _INTEGER, _LOADS, _STORES = 4.5, 4.0, 1.75, 1.0
_VECTOR_PER_MULTIPLY_ADD = 2.5
_CYCLES_PER_GATHERED_LANE = 0.5
_FLOAT_LATENCY = 4.0
_WINDOW = 300.0  # the instructions in flight, within which separate chains overlap
_LOOP_EXIT_CYCLES = 15.0  # mispredicted, once a loop is too long for its history to be remembered
_REMEMBERED_ITERATIONS = 64.0
_SHARPNESS = 3.5  # of the maximum over resources, which never overlap perfectly


def overlapped(*times: float, sharpness: float) -> float:
    """The time for things that go on at once: a little more than the longest."""
    return float(sum(time**sharpness for time in times) ** (1 / sharpness))


def charge_instructions(
    unit: Unit, statements: Mapping[StatementId, Statement], machine: Machine
) -> None:
    """Add their instructions' demands and time to the statements of a nest."""
    loops = machine_loops(unit.code.assembly)
    counterparts = {loop: _counterpart(unit.number, loop, statements) for loop in loops}
    # A partitioned loop is two: one over the edges, and inside it the steady state.
    edges = {m.outer for m in loops if m.outer and counterparts[m] is counterparts[m.outer]}
    for loop in loops:
        own = counterparts[loop]
        iterations = _iterations(own, loop in edges) if own else math.inf
        shares: dict[Statement, Demand] = {}
        for number, demand in loop.demands.items():
            if statement := statements.get((unit.number, number), own):
                most = iterations if loop.outer else _function_calls(statement)
                times = most if statement is own else min(most, statement.runs)
                total = (amount * times for amount in demand)
                shares[statement] = Demand(*map(add, shares.get(statement, Demand()), total))
        if shares:
            _charge(shares, own, iterations, loop in edges, machine)


def gather_seconds(statement: Statement, machine: Machine) -> float:
    """The part of a statement's time that goes on moving lanes one by one."""
    cycles = statement.demand.gathered * _CYCLES_PER_GATHERED_LANE
    return cycles / (machine.hertz * statement.speedup(machine.cores))


def _counterpart(
    unit: int, loop: MachineLoop, statements: Mapping[StatementId, Statement]
) -> Statement | None:
    """The loop's own branches link to it, and the others to loops inside it, which come later."""
    numbers = (*sorted(loop.branches), *sorted(loop.demands)) if loop.outer else ()
    linked = (statements.get((unit, number)) for number in numbers)
    return next((s for s in linked if s and isinstance(s.stmt, st.For) and not s.is_parallel), None)


def _iterations(loop: Statement, is_edges: bool) -> float:
    if is_edges:
        return loop.iterations - loop.steady_iterations + loop.runs
    return loop.steady_iterations if _steady_body(loop) else loop.iterations


def _steady_body(loop: Statement) -> st.Body | None:
    return loop.stmt.steady.body if isinstance(loop.stmt, st.For) and loop.stmt.steady else None


def _function_calls(statement: Statement) -> float:
    return next((outer.iterations for outer in statement.ancestors() if outer.is_parallel), 1.0)


def _charge(
    shares: Mapping[Statement, Demand],
    loop: Statement | None,
    iterations: float,
    is_edges: bool,
    machine: Machine,
) -> None:
    total = Demand(*map(sum, zip(*shares.values(), strict=True)))
    # Two operations in each lane of four bytes.
    multiply_adds = machine.flops / machine.hertz / (machine.vector_bytes / 2)
    vector_rate = _VECTOR_PER_MULTIPLY_ADD * multiply_adds

    def computing(demand: Demand) -> float:
        return demand.vector / vector_rate + demand.integer / _INTEGER + demand.blocking

    def moving(demand: Demand) -> float:
        gathering = demand.gathered * _CYCLES_PER_GATHERED_LANE
        return demand.loads / _LOADS + demand.stores / _STORES + gathering

    waiting = exits = 0.0
    if loop and iterations and not is_edges:
        length = total.instructions / loop.runs
        waiting = iterations * _recurrence(loop) * min(length / _WINDOW, 1)
        exits = loop.runs * _LOOP_EXIT_CYCLES * min(loop.extent / _REMEMBERED_ITERATIONS, 1)
    cycles = overlapped(
        total.instructions / _INSTRUCTIONS,
        total.integer / _INTEGER,
        total.vector / vector_rate,
        total.loads / _LOADS,
        total.stores / _STORES,
        total.blocking,
        waiting,
        sharpness=_SHARPNESS,
    )
    cycles += total.gathered * _CYCLES_PER_GATHERED_LANE
    demanded = computing(total) + waiting + moving(total)
    for statement, demand in shares.items():
        seconds = 1 / (machine.hertz * statement.speedup(machine.cores))
        statement.demand = Demand(*map(add, statement.demand, demand))
        if demanded:
            waits = waiting * demand.instructions / total.instructions
            statement.computation += seconds * cycles * (computing(demand) + waits) / demanded
            statement.movement += seconds * cycles * moving(demand) / demanded
        statement.computation += seconds * exits * (statement is loop)


def _recurrence(loop: Statement) -> float:
    """The cycles that an iteration waits for the last one's update of the same place."""
    assert isinstance(loop.stmt, st.For)
    chains: dict[object, float] = defaultdict(float)
    for stmt in _steady_body(loop) or loop.stmt.body:
        if not isinstance(stmt, st.Store) or loop.stmt.var in stmt.coordinates[0].free:
            continue
        if stmt.buffer in stmt.value.free:
            chains[stmt.buffer, stmt.coordinates] += (
                _FLOAT_LATENCY if stmt.value.type.is_float else 1
            )
    return max(chains.values(), default=0)
