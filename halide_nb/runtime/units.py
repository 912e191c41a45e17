"""Units of compilation, cached by content in memory and on disk."""

from __future__ import annotations

from collections import OrderedDict
from functools import cached_property

from halide_nb.codegen import functions
from halide_nb.codegen.machine import Effort, MachineCode, compile_module, machine_identity
from halide_nb.ir.digest import Digest, digest
from halide_nb.ir.stmt import Procedure
from halide_nb.lowering.context import Options
from halide_nb.lowering.passes import lower_entry, lower_nest
from halide_nb.runtime import cache
from halide_nb.target import Target

_MOST_IN_MEMORY = 256


class Unit:
    """A nest or an entry point, as the first pipeline that had it named things."""

    def __init__(
        self,
        procedure: Procedure,
        identity: Digest,
        is_entry: bool,
        options: Options,
        target: Target,
    ) -> None:
        self.identity = identity
        self._procedure, self._is_entry, self._options = procedure, is_entry, options
        self._target = target

    @cached_property
    def lowered(self) -> Procedure:
        return (lower_entry if self._is_entry else lower_nest)(self._procedure, self._options)

    def llvm_text(self) -> str:
        emit = functions.emit_entry if self._is_entry else functions.emit_nest
        return str(emit(self.lowered, self._target))

    def compile(self) -> MachineCode:
        effort = Effort.QUICK if self._is_entry else Effort.FULL
        return compile_module(self.llvm_text(), self._target, effort)


_recent: OrderedDict[str, tuple[Unit, MachineCode]] = OrderedDict()


class UnitUse:
    """A unit as one pipeline has it."""

    def __init__(
        self, procedure: Procedure, is_entry: bool, options: Options, target: Target
    ) -> None:
        self.identity = digest(procedure)
        key = f"{self.identity.text} {is_entry} {options} {machine_identity(target)}"
        self.was_compiled = False
        if key not in _recent:
            unit = Unit(procedure, self.identity, is_entry, options, target)
            if (code := cache.load(key)) is None:
                cache.store(key, code := unit.compile())
                self.was_compiled = True
            _recent[key] = (unit, code)
            if len(_recent) > _MOST_IN_MEMORY:
                _recent.popitem(last=False)
        _recent.move_to_end(key)
        self.unit, self.code = _recent[key]
