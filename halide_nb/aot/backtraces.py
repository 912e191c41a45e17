"""Debug information in which the source file is the Stmt, and each Func has a frame.

A nest is a function, named after its Func. A Func that is computed inside it is an inlined call.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from halide_nb.codegen.module import NumberedModule
from halide_nb.ir import stmt as st
from halide_nb.ir.kinds import LoopKind
from halide_nb.runtime.compiler import CompiledPipeline
from halide_nb.runtime.units import Unit
from halide_nb.target import Target

Frames = tuple[tuple[str, int], ...]
"""The name and line of each production around a statement, outermost first."""


class StmtLines:
    """Where a pipeline's statements are in the Stmt file, after `before` lines of others."""

    def __init__(self, compiled: CompiledPipeline, before: int) -> None:
        self._names = compiled.plan.names
        self._own: dict[tuple[int, int], int] = {}
        self.frames: dict[int, Frames] = {}
        for number, line in enumerate(compiled.stmt.lines, before + 1):
            # A statement's own line follows its lets. A task's heading and `} else {` come later.
            if line.statement and not line.text.lstrip().startswith(("}", "func ")):
                self._own[line.statement] = number
        for unit in compiled.units:
            self._note_frames(unit, self.of(unit), unit.lowered.body, None)

    def of(self, unit: Unit) -> dict[st.Stmt, int]:
        numbers = st.number_statements(unit.lowered.body)
        return {stmt: self._own[unit.number, number] for stmt, number in numbers.items()}

    def _note_frames(
        self, unit: Unit, lines: Mapping[st.Stmt, int], body: st.Body, frames: Frames | None
    ) -> None:
        """`frames` is None outside the production that the function is named after."""
        for stmt in body:
            self.frames[lines[stmt]] = frames or ()
            inner = frames
            if isinstance(stmt, st.Produce) and (func := unit.own_origin(stmt.origin).func):
                frame = (f"produce_{self._names[func]}", lines[stmt])
                inner = () if frames is None else (*frames, frame)
            is_parallel = isinstance(stmt, st.For) and stmt.kind is LoopKind.Parallel
            for part in stmt.bodies():
                is_task = is_parallel or isinstance(stmt, st.Fork)
                self._note_frames(unit, lines, part, () if is_task else inner)


class DebugModule(NumberedModule):
    _emission = "FullDebug"

    def __init__(self, target: Target, stmt_file: Path, frames: Mapping[int, Frames]) -> None:
        super().__init__(target, str(stmt_file))
        self._frames = frames
        self._scopes: dict[tuple[str, Frames], str] = {}

    def attributes(self, subprogram: str) -> str:
        return f'nounwind uwtable "frame-pointer"="all" !dbg {subprogram}'

    def location(self, subprogram: str, line: int) -> str:
        return f", !dbg {self._location(subprogram, self._frames.get(line, ()), line)}"

    def _location(self, subprogram: str, frames: Frames, line: int) -> str:
        if frames and (subprogram, frames) not in self._scopes:
            name, called_from = frames[-1]
            call = self._location(subprogram, frames[:-1], called_from)
            scope = f"{self.subprogram(name, called_from)}, inlinedAt: {call}"
            self._scopes[subprogram, frames] = scope
        scope = self._scopes.get((subprogram, frames), subprogram)
        return self.metadata(f"!DILocation(line: {line}, scope: {scope})")
