"""The numbers behind a statement's cost, in words."""

from __future__ import annotations

from collections.abc import Sequence

from halide_nb.cost.machine import Machine
from halide_nb.cost.quantities import format_bytes, format_count
from halide_nb.cost.statements import Statement
from halide_nb.ir import stmt as st


def describe(group: Sequence[Statement], size: float | None, machine: Machine) -> tuple[str, ...]:
    """For the statements behind one line. `size` is of an allocation, or of a loop's iteration."""
    runs = sum(statement.runs for statement in group)
    if not runs:
        return ("Never runs on these arguments.",)
    busiest = max(group, key=lambda statement: statement.runs)
    stmt = busiest.stmt
    notes = ["Runs once." if runs == 1 else f"Runs {format_count(runs)} times."]
    if busiest.is_on_device or busiest.remarks:
        if isinstance(stmt, st.For):
            notes.append(f"Iterations in each thread: {format_count(busiest.extent)}.")
        return (*notes, *max(group, key=lambda statement: statement.seconds).remarks)
    if (busy := busiest.speedup(machine.cores)) > 1:
        notes.append(f"Keeps {busy:.3g} of {machine.cores} cores busy.")
    held = f"{format_bytes(size)}, which fits in {machine.level_holding(size).name}" if size else ""
    if isinstance(stmt, st.For):
        notes.append(f"Iterations each time: {format_count(busiest.extent)}.")
        if stmt.steady and busiest.iterations:
            steady = busiest.steady_iterations / busiest.iterations
            notes.append(f"{steady:.0%} of them are in the steady state.")
        notes += [f"One iteration touches {held}."] if held else []
    elif isinstance(stmt, st.Allocate) and held:
        notes.append(f"Allocates {held}.")
    elif isinstance(stmt, st.Store):
        lanes = stmt.value.type.lanes
        instructions = format_count(sum(each.demand.instructions for each in group) / runs)
        width = "1 lane" if lanes == 1 else f"{lanes} lanes"
        notes.append(f"Instructions each time: {instructions}, for {width}.")
        for level in machine.levels[1:]:
            if (moved := sum(each.traffic.get(level.name, 0) for each in group)) >= 1:
                notes.append(f"Moves {format_bytes(moved)} to and from {level.name}.")
    return tuple(notes)
