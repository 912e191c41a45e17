"""Units of compilation, cached by content in memory and on disk."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import replace
from functools import cached_property

from halide_nb.codegen.functions import ENTRY, NEST, emit_entry, emit_nest
from halide_nb.codegen.machine import Effort, MachineCode, compile_module, machine_identity
from halide_nb.codegen.module import NumberedModule
from halide_nb.ir.digest import digest
from halide_nb.ir.expr import Var
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import Procedure, number_statements, transform, walk
from halide_nb.lowering.context import Options
from halide_nb.lowering.passes import lower_entry, lower_nest
from halide_nb.runtime import cache
from halide_nb.target import Target

_MOST_IN_MEMORY = 256


class _Shared:
    """What all units with one digest have in common. Its symbols are those of the first."""

    def __init__(self, first: Unit, procedure: Procedure, options: Options, target: Target) -> None:
        # An origin would keep its whole pipeline alive, images included.
        blanks = {id(origin): Origin(source=origin.source) for origin in first.digest.origins}
        body = transform(procedure.body, lambda s: (replace(s, origin=blanks[id(s.origin)]),))
        self.symbols = first.digest.symbols
        self.origins = [stmt.origin for stmt in walk(body)]
        self._procedure = Procedure(procedure.parameters, body)
        self._is_entry, self._options, self._target = first.number == 0, options, target

    @cached_property
    def lowered(self) -> Procedure:
        return (lower_entry if self._is_entry else lower_nest)(self._procedure, self._options)

    def llvm_text(self) -> str:
        emit, symbol = (emit_entry, ENTRY) if self._is_entry else (emit_nest, NEST)
        module = NumberedModule(self._target)
        emit(module, symbol, self.lowered, number_statements(self.lowered.body))
        return str(module)

    def compile(self) -> MachineCode:
        # Nobody times the checking mode, and its assertions are slow to optimise.
        effort = Effort.QUICK if self._is_entry or self._options.checks_accesses else Effort.FULL
        return compile_module(self.llvm_text(), self._target, effort)


_recent: OrderedDict[str, tuple[_Shared, MachineCode]] = OrderedDict()


class Unit:
    """The entry point of a pipeline, which is number 0, or one of its nests."""

    def __init__(self, number: int, procedure: Procedure, options: Options, target: Target) -> None:
        self.number = number
        self.digest = digest(procedure)
        key = f"{self.digest.text} {number == 0} {options} {machine_identity(target)}"
        self.was_compiled = False
        if key not in _recent:
            shared = _Shared(self, procedure, options, target)
            if (code := cache.load(key)) is None:
                cache.store(key, code := shared.compile())
                self.was_compiled = True
            _recent[key] = (shared, code)
            if len(_recent) > _MOST_IN_MEMORY:
                _recent.popitem(last=False)
        _recent.move_to_end(key)
        self._shared, self.code = _recent[key]

    @property
    def lowered(self) -> Procedure:
        """It may have been lowered for another pipeline: see `own_symbol` and `own_origin`."""
        return self._shared.lowered

    def llvm_text(self) -> str:
        return self._shared.llvm_text()

    def own_symbol(self, var: Var) -> Var:
        return self._symbols.get(var, var)

    def own_origin(self, origin: Origin) -> Origin:
        return self._origins.get(id(origin), origin)

    @cached_property
    def _symbols(self) -> dict[Var, Var]:
        return dict(zip(self._shared.symbols, self.digest.symbols, strict=True))

    @cached_property
    def _origins(self) -> dict[int, Origin]:
        return dict(zip(map(id, self._shared.origins), self.digest.origins, strict=True))
