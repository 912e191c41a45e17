"""A compiled pipeline as text: its Stmt, conceptual Stmt, assembly and LLVM IR, linked by line."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from halide_nb.codegen.functions import ENTRY, NEST
from halide_nb.codegen.listing import Numbered, assembly_lines, llvm_lines
from halide_nb.ir import stmt as st
from halide_nb.ir.origin import Line, Listing, Origin, StatementId
from halide_nb.ir.printer import Naming, print_procedure
from halide_nb.lowering.passes import Outline
from halide_nb.program.plan import Plan
from halide_nb.runtime.units import UnitUse

_SYMBOLS = re.compile(rf"\b(?:{NEST}_(\d+)|{NEST}|{ENTRY})\b(?![^\"]*\"[^\"]*$)")


class Listings:
    """Unit 0 is the entry point. It comes last in each listing, since the nests do the work."""

    def __init__(
        self, plan: Plan, parts: Outline, entry: UnitUse, nests: Sequence[UnitUse]
    ) -> None:
        self._plan, self._parts = plan, parts
        self._units = [*enumerate(nests, 1), (0, entry)]
        calls = [stmt for stmt in st.walk(parts.entry.body) if isinstance(stmt, st.CallNest)]
        self._titles = {call.index + 1: f"produce_{self._func(call.origin)}" for call in calls}
        self._titles[0] = plan.names[plan.outputs[0]]

    def _func(self, origin: Origin) -> str:
        return self._plan.names[origin.func] if origin.func else ""

    def _naming(self, use: UnitUse) -> Naming:
        first, own = use.unit.identity, use.identity
        symbols = dict(zip(first.symbols, own.symbols, strict=True))
        origins = dict(zip(map(id, first.origins), own.origins, strict=True))
        return Naming(
            var=lambda var: symbols.get(var, var).name,
            origin=lambda origin: origins.get(id(origin), origin),
            func=self._func,
            nest=lambda index: self._titles[index + 1],
        )

    def stmt(self) -> Listing:
        lines: list[Line] = []
        for unit, use in self._units:
            numbers = st.number_statements(use.unit.lowered.body)
            ids = {stmt: (unit, number) for stmt, number in numbers.items()}
            lines += print_procedure(use.unit.lowered, self._titles[unit], self._naming(use), ids)
            lines.append(Line(""))
        return Listing(tuple(lines[:-1]))

    def conceptual_stmt(self) -> Listing:
        """The loops as the schedule has them, without the checks and the layout of memory."""
        lowered: dict[tuple[int, type], StatementId] = {}
        for unit, use in self._units:
            origin = self._naming(use).origin
            for stmt, number in st.number_statements(use.unit.lowered.body).items():
                lowered.setdefault((id(origin(stmt.origin)), type(stmt)), (unit, number))
        body = _essentials(self._parts.conceptual.body)
        keys = {stmt: (id(stmt.origin), type(stmt)) for stmt in st.walk(body)}
        ids = {stmt: lowered[key] for stmt, key in keys.items() if key in lowered}
        naming = Naming(lambda var: var.name, lambda origin: origin, self._func)
        arguments = self._parts.conceptual.parameters
        buffers = {
            s.descriptor: s.data for s in self._parts.conceptual.body if isinstance(s, st.Unpack)
        }
        procedure = st.Procedure(tuple(buffers.get(var, var) for var in arguments), body)
        return Listing(tuple(print_procedure(procedure, self._titles[0], naming, ids)))

    def assembly(self) -> Listing:
        return self._code(lambda unit, use: assembly_lines(use.code.assembly, self._titles[unit]))

    def llvm_ir(self) -> Listing:
        return self._code(lambda unit, use: llvm_lines(use.unit.llvm_text()))

    def _code(self, lines_of: Callable[[int, UnitUse], Numbered]) -> Listing:
        lines: list[Line] = []
        for unit, use in self._units:
            origin = self._naming(use).origin
            origins = [origin(stmt.origin) for stmt in st.walk(use.unit.lowered.body)]

            def title(match: re.Match[str], unit: int = unit) -> str:
                return self._titles[int(match[1]) + 1 if match[1] else unit]

            for text, number in lines_of(unit, use):
                named = _SYMBOLS.sub(title, text) if NEST in text or ENTRY in text else text
                lines.append(
                    Line(named, (unit, number), origins[number - 1]) if number else Line(named)
                )
            lines.append(Line(""))
        return Listing(tuple(lines[:-1]))


def _essentials(body: st.Body) -> st.Body:
    def keep(stmt: st.Stmt) -> st.Body:
        if isinstance(stmt, st.Nest):
            return stmt.body
        is_plumbing = isinstance(stmt, st.Assert | st.View | st.Unpack | st.Return)
        is_answer = isinstance(stmt, st.Pack) and stmt.exists
        is_empty = isinstance(stmt, st.If) and not any(stmt.bodies())
        return () if is_plumbing or is_answer or is_empty else (stmt,)

    kept: list[st.Stmt] = []
    used = set()
    for stmt in reversed(st.transform(body, keep)):
        if not isinstance(stmt, st.Let) or stmt.var in used or stmt.value.traits:
            kept.append(stmt)
            used.update(st.free_vars((stmt,)))
    return tuple(reversed(kept))
