"""The parts of the runtime that go into an object, for the oldest processor of its architecture.

Their symbols are weak, and a linker keeps any one copy. So a copy that came with code for AVX2 may
be the one that runs on a processor without it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

import llvmlite.binding as llvm

from halide_nb.codegen.machine import Effort, MachineCode, machine_identity, optimised
from halide_nb.codegen.triples import describe
from halide_nb.runtime import cache
from halide_nb.runtime.portable import runtime_module, support_module
from halide_nb.target import Target, TargetArch, TargetFeature
from halide_nb.target.features import INSTRUCTIONS

_ATTRIBUTES = re.compile(r"^define .* nounwind", re.MULTILINE)


class Library:
    def __init__(
        self, name: str, target: Target, make: Callable[[Target], str], key: object
    ) -> None:
        self._name, self._target, self._make = name, _baseline(target), make
        self._key = f"{name} {self._target} {key}"

    def llvm_text(self) -> str:
        """Each function names its processor, so it can be linked into a module for a newer one."""
        machine = describe(self._target)
        features = machine.features.removesuffix(",")
        own = f' "target-cpu"="{machine.cpu}" "target-features"="{features}"'
        return _ATTRIBUTES.sub(lambda heading: heading[0] + own, self._make(self._target))

    def assembly(self) -> str:
        return cached_assembly(self._key, self.llvm_text, self._target, Effort.FULL, self._name)

    def object(self) -> tuple[bytes, list[str]]:
        """The file, and the symbols that it exports."""
        key = f"aot object {self._key}"
        if (code := cache.load(key)) is None:
            with optimised(self.llvm_text(), self._target, Effort.FULL) as (machine, module):
                code = MachineCode(" ".join(exports(module)), bytes(machine.emit_object(module)))
            cache.store(key, code)
        return code.object, code.assembly.split()


def runtime(target: Target) -> Library:
    """Halide's C ABI, which all pipelines share."""
    return Library("runtime", target, runtime_module, ())


def support(target: Target, needed: Collection[str]) -> Library:
    """The helpers that a pipeline carries, whichever runtime it is linked with."""
    return Library("support", target, lambda it: support_module(it, needed), sorted(needed))


def definitions(module: llvm.ModuleRef) -> list[llvm.ValueRef]:
    return [it for it in (*module.functions, *module.global_variables) if not it.is_declaration]


def exports(module: llvm.ModuleRef) -> list[str]:
    unseen = (llvm.Linkage.internal, llvm.Linkage.private, llvm.Linkage.appending)
    return [value.name for value in definitions(module) if value.linkage not in unseen]


def cached_assembly(
    key: str, make: Callable[[], str], target: Target, effort: Effort, prefix: str = ""
) -> str:
    """Local symbols get the prefix, so that none is mistaken for a user's function."""
    key = f"aot assembly {key} {machine_identity(target)}"
    if (code := cache.load(key)) is None:
        with optimised(make(), target, effort) as (machine, module):
            for value in definitions(module) if prefix else ():
                if value.linkage == llvm.Linkage.internal:
                    value.name = f"{prefix}.{value.name}"
            code = MachineCode(str(machine.emit_assembly(module)), b"")
        cache.store(key, code)
    return code.assembly


def _baseline(target: Target) -> Target:
    optional = INSTRUCTIONS[target.arch] if target.arch in (TargetArch.X86, TargetArch.ARM) else {}
    features = target.features - optional.keys() - {TargetFeature.NoRuntime}
    if (target.arch, target.bits) == (TargetArch.ARM, 32):
        features |= {TargetFeature.NoNEON}
    return Target(target.os, target.arch, target.bits, features)
