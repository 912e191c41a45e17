"""One object file's worth of code: pipelines, their wrappers, and perhaps the runtime.

It is put together in one of two ways. For this machine, the assembly of the JIT's cached units is
joined and assembled, so the object has the very instructions that were tuned. LLVM's assembler is
here only for the host, so other targets, and debug builds, compile the same units as one module.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from halide_nb.aot.backtraces import DebugModule, Frames, StmtLines, names_in
from halide_nb.aot.interface import ARGV, METADATA, PLAIN, Interface
from halide_nb.aot.joining import exported_symbols, join
from halide_nb.aot.libraries import cached_assembly, definitions, exports, runtime, support
from halide_nb.aot.mangling import symbol
from halide_nb.aot.pipeline import Pipeline
from halide_nb.aot.wrappers import Wrappers
from halide_nb.codegen.functions import ENTRY, NEST, emit_entry, emit_nest, nest_symbol
from halide_nb.codegen.machine import Effort, assemble, optimised
from halide_nb.codegen.module import Module
from halide_nb.errors import HalideError
from halide_nb.ir.expr import Var
from halide_nb.ir.stmt import CallNest, Stmt, walk
from halide_nb.lowering.entry import PIPELINE_IDENTITY
from halide_nb.runtime.units import Unit
from halide_nb.target import Target, TargetOS, get_host_target

_HELPER = re.compile(r"halide_nb_\w+")
_FOLDER_AND_FILE = re.compile(r'(\t\.file\t\d+ "(?:[^"\\\n]|\\.)*)" "')


class _Placed(NamedTuple):
    """A pipeline, and the local symbols that its parts have in this object."""

    pipeline: Pipeline
    entry: str
    identity: str
    calls: list[str]  # the symbol of each nest; equal nests share one
    nests: dict[str, Unit]


class Code:
    def __init__(
        self,
        target: Target,
        pipelines: Sequence[Pipeline] = (),
        *,
        has_runtime: bool,
        choice: tuple[Interface, Sequence[Interface]] | None = None,
        stmt_file: Path | None = None,
    ) -> None:
        """`choice` adds a function that calls one of several others, which are defined elsewhere.

        With `stmt_file`, which must hold the pipelines' Stmts, there is debug information.
        """
        self._target, self._has_runtime = target, has_runtime
        self._choice, self._stmt_file = choice, stmt_file
        interfaces = [it.interface for it in pipelines] + ([choice[0]] if choice else [])
        self._public = {symbol(it, suffix) for it in interfaces for suffix in it.exported}
        defined = Counter(symbol(it, end) for it in interfaces for end in (PLAIN, ARGV, METADATA))
        for name, count in defined.items():
            if count > 1:
                raise HalideError(f"{count} of the pipelines define {name}.")
        self._unit_text = "".join(u.code.assembly for it in pipelines for u in it.compiled.units)
        self._taken = set(defined)
        self._placed = list(map(self._place, pipelines))
        host = get_host_target()
        is_host = (target.arch, target.bits, target.os) == (host.arch, host.bits, host.os)
        self._is_joined = is_host and host.os is TargetOS.Linux and stmt_file is None

    @cached_property
    def assembly(self) -> str:
        if self._is_joined:
            return self._joined()
        with self._linked() as (machine, module):
            # GNU's assembler takes a file's folder apart from its name only in DWARF 5.
            return _FOLDER_AND_FILE.sub(r"\1/", machine.emit_assembly(module))

    @cached_property
    def object(self) -> tuple[bytes, list[str]]:
        """The file, and the symbols that it exports."""
        if not (self._placed or self._choice):
            return runtime(self._target).object()
        if self._is_joined:
            return assemble(self.assembly, self._target), exported_symbols(self.assembly)
        with self._linked() as (machine, module):
            symbols = exports(module)
            return bytes(machine.emit_object(module)), symbols

    def llvm_assembly(self) -> str:
        with self._linked() as (_, module):
            return str(module)

    def bitcode(self) -> bytes:
        with self._linked() as (_, module):
            return bytes(module.as_bitcode())

    def _fresh(self, wanted: str) -> str:
        name = re.sub(r"\W", "_", wanted, flags=re.ASCII)
        # A unit's text has the names of the externs that it calls.
        while (
            name in self._taken or f"{name}@" in self._unit_text or f"{name}\n" in self._unit_text
        ):
            name += "_"
        self._taken.add(name)
        return name

    def _place(self, pipeline: Pipeline) -> _Placed:
        compiled, name = pipeline.compiled, pipeline.interface.name
        names = compiled.plan.names
        calls = [stmt for stmt in walk(compiled.outline.entry.body) if isinstance(stmt, CallNest)]
        funcs = {call.index: names[call.origin.func] for call in calls if call.origin.func}
        symbols: dict[object, str] = {}
        placed = _Placed(pipeline, self._fresh(f"run_{name}"), self._fresh(f"{name}_id"), [], {})
        for index, unit in enumerate(compiled.units[1:]):
            # A debugger must tell equal nests apart.
            key = index if self._stmt_file else unit.digest.text
            if key not in symbols:
                symbols[key] = self._fresh(f"produce_{funcs[index]}")
                placed.nests[symbols[key]] = unit
            placed.calls.append(symbols[key])
        return placed

    def _wrappers(self) -> str:
        module = Module(self._target)
        for placed in self._placed:
            module.variable(placed.identity, "global i8 0")
            Wrappers(module, placed.pipeline.interface).around(placed.pipeline, placed.entry)
        if self._choice:
            Wrappers(module, self._choice[0]).choosing_among(self._choice[1])
        return str(module)

    def _helpers(self, wrappers: str) -> set[str]:
        return set(_HELPER.findall(self._unit_text + wrappers))

    def _joined(self) -> str:
        parts: list[tuple[str, Mapping[str, str]]] = []
        for placed in self._placed:
            parts += [(unit.code.assembly, {NEST: name}) for name, unit in placed.nests.items()]
            renamed = {nest_symbol(index): name for index, name in enumerate(placed.calls)}
            renamed |= {ENTRY: placed.entry, PIPELINE_IDENTITY: placed.identity}
            parts.append((placed.pipeline.compiled.units[0].code.assembly, renamed))
        wrappers = self._wrappers()
        key = hashlib.sha256(wrappers.encode()).hexdigest()
        parts.append((cached_assembly(key, lambda: wrappers, self._target, Effort.QUICK), {}))
        shared = runtime(self._target).assembly() if self._has_runtime else ""
        needed = self._helpers(wrappers).difference(exported_symbols(shared))
        own = support(self._target, needed).assembly() if self._placed else ""
        return join(parts, self._public, (own, shared))

    @contextmanager
    def _linked(self) -> Iterator[tuple[llvm.TargetMachine, llvm.ModuleRef]]:
        nests, *others = self._unit_modules()
        others.append(wrappers := self._wrappers())
        if self._placed:
            others.append(support(self._target, self._helpers(wrappers)).llvm_text())
        if self._has_runtime:
            others.append(runtime(self._target).llvm_text())
        with optimised(nests, self._target, Effort.FULL, others) as (machine, module):
            for value in definitions(module):
                if value.linkage == llvm.Linkage.external and value.name not in self._public:
                    value.linkage = llvm.Linkage.internal
            yield machine, module

    def _unit_modules(self) -> list[str]:
        """All the nests, and then each entry point."""
        frames: dict[int, Frames] = {}
        names: dict[Var, str] = {}

        def new_module() -> Module:
            target, path = self._target, self._stmt_file
            return DebugModule(target, path, frames, names) if path else Module(target)

        nests, entries, lines_before = new_module(), [], 0
        for placed in self._placed:
            compiled, entry = placed.pipeline.compiled, new_module()
            lines: Callable[[Unit], Mapping[Stmt, int]] = lambda _: defaultdict(int)  # noqa: E731
            if self._stmt_file:
                places = StmtLines(compiled, lines_before)
                frames |= places.frames
                lines, lines_before = places.of, lines_before + len(compiled.stmt.lines)
            for name, unit in placed.nests.items():
                names |= names_in(unit)
                emit_nest(nests, name, unit.lowered, lines(unit))
            unit = compiled.units[0]
            names |= names_in(unit)
            emit_entry(entry, placed.entry, unit.lowered, lines(unit), placed.calls.__getitem__)
            entries.append(str(entry).replace(f'@"{PIPELINE_IDENTITY}"', f"@{placed.identity}"))
        return [str(nests), *entries]
