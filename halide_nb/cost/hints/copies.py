"""Copies between the host and the device that would go if a stage moved to the device."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from halide_nb.cost.gpu.copies import Copy
from halide_nb.cost.hints.edits import Fix
from halide_nb.cost.hints.evidence import Evidence, Finding
from halide_nb.cost.quantities import format_bytes, format_count
from halide_nb.ir.expr import Array

_TILES = {1: (256,), 2: (32, 8)}


def needless_copies(evidence: Evidence) -> Iterator[Finding]:
    causes: dict[Array, list[Copy]] = defaultdict(list)
    for copy in evidence.prediction.copies:
        on_host = (
            site.stmt.origin.func
            for site in evidence.prediction.sites
            for access in site.accesses
            if access.buffer is copy.buffer and (copy.is_to_host or access.is_written)
        )
        if func := next(on_host, None):
            causes[func].append(copy)
    for func, copies in causes.items():
        name, is_round_trip = evidence.name(func), len({it.is_to_host for it in copies}) > 1
        title = f"{name} runs on the host, {'between' if is_round_trip else 'beside'} kernels"
        detail = f"So every call copies {' and '.join(map(_describe, copies))}."
        seconds = sum(copy.statement.movement for copy in copies)
        seconds += sum(stage.seconds for stage in evidence.stages_of(func))
        fixes = _move_to_device(evidence, func)
        yield Finding("copy", title, detail, copies[0].statement, func, seconds, fixes)


def _describe(copy: Copy) -> str:
    often = "" if copy.times == 1 else f", {format_count(copy.times)} times"
    side = "host" if copy.is_to_host else "device"
    return f"{copy.buffer.name} to the {side} ({format_bytes(copy.bytes)}{often})"


def _move_to_device(evidence: Evidence, array: Array) -> Iterator[Fix]:
    """Only if its loops are as yet unscheduled, and each stage has a pure one."""
    func = evidence.funcs[array]
    if func.compute_at or any(stage.applied or stage.specializations for stage in func.stages):
        return
    fix = evidence.fix(f"Run {evidence.name(array)} on the GPU")
    for index, stage in enumerate(func.stages):
        pure = [loop.var for loop in stage.loops[::-1] if not loop.axis.is_reduction][:2]
        if not pure:
            return
        inner = [fix.new_loop(f"{var.name}_thread") for var in pure]
        fix.gpu_tile((array, index), pure, inner, _TILES[len(pure)])
    yield fix
