"""Debug information in which the source file is the Stmt, and each Func has a frame.

A nest is a function, named after its Func. A Func that is computed inside it is an inlined call.
With the feature `debug`, each scalar variable is also copied to the stack, where gdb can print it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from halide_nb.codegen.builder import Builder, Value
from halide_nb.codegen.llvm_types import held_name
from halide_nb.codegen.module import NumberedModule, quoted
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Buffer, Var
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.types import HANDLE, I32, I64, Type
from halide_nb.runtime.compiler import CompiledPipeline
from halide_nb.runtime.units import Unit
from halide_nb.target import Target, TargetFeature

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


def names_in(unit: Unit) -> dict[Var, str]:
    """What the Stmt calls each scalar variable and each buffer of a unit."""
    defined = (var for stmt in st.walk(unit.lowered.body) for var in stmt.defines())
    variables = (*unit.lowered.parameters, *defined)
    return {var: unit.own_symbol(var).name for var in variables if var.type.lanes == 1}


class _Scope(NamedTuple):
    subprogram: str
    call: str = ""  # where it is inlined


class DebugModule(NumberedModule):
    _emission = "FullDebug"
    is_for_stepping = True

    def __init__(
        self,
        target: Target,
        stmt_file: Path,
        frames: Mapping[int, Frames],
        names: Mapping[Var, str],
    ) -> None:
        super().__init__(target, str(stmt_file))
        self._frames = frames
        self._names = names if target.has_feature(TargetFeature.Debug) else {}
        self._scopes: defaultdict[str, dict[Frames, _Scope]] = defaultdict(dict)
        self._slots: defaultdict[Builder, dict[tuple[str, str], Value]] = defaultdict(dict)

    def attributes(self, subprogram: str) -> str:
        return f'nounwind uwtable "frame-pointer"="all" !dbg {subprogram}'

    def location(self, subprogram: str, line: int) -> str:
        return f", !dbg {self._location(subprogram, self._frames.get(line, ()), line)}"

    def _location(self, subprogram: str, frames: Frames, line: int) -> str:
        scopes = self._scopes[subprogram]
        if frames not in scopes:
            scopes[frames] = _Scope(subprogram)
            if frames:
                name, called_from = frames[-1]
                call = self._location(subprogram, frames[:-1], called_from)
                scopes[frames] = _Scope(self.subprogram(name, called_from), f", inlinedAt: {call}")
        scope = scopes[frames]
        return self.metadata(f"!DILocation(line: {line}, scope: {scope.subprogram}{scope.call})")

    def watch(self, builder: Builder, var: Var, value: Value) -> None:
        if var in self._names:
            slots, key = self._slots[builder], (self._names[var], self._type_of(var))
            if key not in slots:
                slots[key] = builder.alloca(held_name(var.type))
            builder.do(f"store volatile {held_name(var.type)} {value}, ptr {slots[key]}")

    def declarations(self, builder: Builder, subprogram: str) -> Iterator[str]:
        # gdb does not look for a name in the frames around an inlined one.
        for frames, scope in list(self._scopes[subprogram].items()):
            for (name, type_), slot in self._slots[builder].items():
                fields = f"name: {quoted(name)}, scope: {scope.subprogram}, type: {type_}"
                variable = self.metadata(f"!DILocalVariable({fields})")
                place = self._location(subprogram, frames, 0)
                yield f"  #dbg_declare(ptr {slot}, {variable}, !DIExpression(), {place})"

    def _type_of(self, var: Var) -> str:
        if var.type is not HANDLE:
            return _basic_type(I64 if var.type is I32 else var.type)
        element = _basic_type(var.element) if isinstance(var, Buffer) else "null"
        fields = f"tag: DW_TAG_pointer_type, baseType: {element}, size: {self.target.bits}"
        return f"!DIDerivedType({fields})"


def _basic_type(type_: Type) -> str:
    """gdb knows no 16-bit floats by their size, so it shows their bits."""
    if type_.is_float and type_.bits > 16:
        encoding = "float"
    else:
        encoding = "signed" if type_.is_integer and type_.lowest < 0 else "unsigned"
    return f'!DIBasicType(name: "{type_}", size: {8 * type_.bytes}, encoding: DW_ATE_{encoding})'
