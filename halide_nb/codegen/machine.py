"""Turn LLVM IR text into assembly and an object file.

The code generator runs once, to text, and that text is assembled. So the assembly that the
explorer shows is exactly the code that runs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cache, lru_cache
from typing import NamedTuple

import llvmlite.binding as llvm

from halide_nb.errors import HalideError, InternalError
from halide_nb.target import (
    Target,
    TargetArch,
    TargetFeature,
    TargetOS,
    TargetProcessorTune,
    get_host_target,
    require_codegen_support,
)
from halide_nb.target.features import INSTRUCTIONS, instructions_of

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.initialize_native_asmparser()
llvm.set_option("halide_nb", "--x86-asm-syntax=intel")

_TRIPLES = {
    (TargetArch.X86, TargetOS.Linux): "x86_64-unknown-linux-gnu",
    (TargetArch.X86, TargetOS.OSX): "x86_64-apple-macosx11.0.0",
    (TargetArch.ARM, TargetOS.Linux): "aarch64-unknown-linux-gnu",
    (TargetArch.ARM, TargetOS.OSX): "arm64-apple-macosx11.0.0",
}

# The processor to tune for when the target names none, by its newest feature.
_TYPICAL_PROCESSORS = {
    TargetFeature.AVX512_SapphireRapids: "sapphirerapids",
    TargetFeature.AVX512_Zen5: "znver5",
    TargetFeature.AVX512_Zen4: "znver4",
    TargetFeature.AVX512_Cannonlake: "cannonlake",
    TargetFeature.AVX512_Skylake: "skylake-avx512",
    TargetFeature.AVX2: "skylake",
    TargetFeature.AVX: "sandybridge",
}

# Past this many lines, a module skips the passes whose time grows with the square of its size.
_LONGEST_TUNED = 3000
_QUADRATIC_PASSES = ("lsr", "post-ra")


class Effort(Enum):
    """How hard LLVM works. The value is its code generator's optimisation level."""

    QUICK = 0  # for code that runs once a call
    FULL = 2


class MachineCode(NamedTuple):
    assembly: str
    object: bytes


class _Machine(NamedTuple):
    """All that LLVM is told about a Target."""

    triple: str
    cpu: str
    features: str


def compile_module(llvm_text: str, target: Target, effort: Effort) -> MachineCode:
    """Compile a module that starts with `module_header(target)`, to position-independent code."""
    assembly = emit_assembly(llvm_text, target, effort)
    return MachineCode(assembly, assemble(assembly, target))


def emit_assembly(llvm_text: str, target: Target, effort: Effort) -> str:
    """The first half of `compile_module`, which works for any architecture."""
    machine = _target_machine(_describe(target), effort)
    # A context never frees its constants and metadata, so each module gets its own.
    with llvm.create_context() as context, _parse(llvm_text, context) as module:
        if effort is Effort.FULL:
            _optimise(module, machine)
        with _without(_QUADRATIC_PASSES if llvm_text.count("\n") > _LONGEST_TUNED else ()):
            return str(machine.emit_assembly(module))


@contextmanager
def _without(passes: tuple[str, ...]) -> Iterator[None]:
    """These switches are LLVM's global ones, so they are put back for its other users."""
    for name in passes:
        llvm.set_option("halide_nb", f"--disable-{name}=true")
    try:
        yield
    finally:
        for name in passes:
            llvm.set_option("halide_nb", f"--disable-{name}=false")


def assemble(assembly: str, target: Target) -> bytes:
    """The second half of `compile_module`, for the host's architecture: make the object file."""
    if target.arch is not get_host_target().arch:  # LLVM would abort the process.
        raise HalideError(f"Cannot make an object file for {target} on another architecture.")
    escaped = assembly.replace("\\", "\\5C").replace('"', "\\22")
    text = f'{module_header(target)}module asm "{escaped}"'
    with llvm.create_context() as context, _parse(text, context) as module:
        return bytes(_target_machine(_describe(target), Effort.QUICK).emit_object(module))


def module_header(target: Target) -> str:
    """The lines that give a module its data layout and triple."""
    return _header(_describe(target))


def machine_identity(target: Target) -> str:
    """All but the text and the Effort that `compile_module`'s result depends on, for cache keys."""
    return " ".join(("LLVM", ".".join(map(str, llvm.llvm_version_info)), *_describe(target)))


def _parse(text: str, context: llvm.ContextRef) -> llvm.ModuleRef:
    try:
        module = llvm.parse_assembly(text, context)
    except RuntimeError as error:
        raise InternalError(f"LLVM cannot read a generated module: {error}") from None
    try:
        module.verify()  # The code generator would abort the process instead.
    except RuntimeError as error:
        module.close()
        raise InternalError(f"A generated module is invalid: {error}") from None
    return module


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    # A PassBuilder cannot be used twice: a run leaves it with callbacks into freed memory.
    with llvm.PipelineTuningOptions() as options, llvm.PassBuilder(machine, options) as builder:
        _passes().run(module, builder)


@cache
def _passes() -> llvm.ModulePassManager:
    """Made once, because llvmlite never frees a pass manager."""
    passes = llvm.ModulePassManager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    return passes


@lru_cache(maxsize=64)
def _describe(target: Target) -> _Machine:
    require_codegen_support(target)
    enabled = [f"+{name}" for name in sorted(instructions_of(target.arch, target.features))]
    triple = _TRIPLES[target.arch, target.os]
    if target.arch is TargetArch.ARM:
        enabled.append("-neon" if target.has_feature(TargetFeature.NoNEON) else "+neon")
        return _Machine(triple, "generic", ",".join(enabled))
    cpu = target.processor_tune.value.removeprefix("tune_").replace("_", "-")
    if target.processor_tune is TargetProcessorTune.TuneGeneric:
        typical = (name for f, name in _TYPICAL_PROCESSORS.items() if target.has_feature(f))
        cpu = next(typical, "x86-64")
    # Naming a processor enables its instructions too, so first take away all that a Target governs.
    governed = instructions_of(target.arch, INSTRUCTIONS[target.arch]) | {"tbm", "prefer-256-bit"}
    return _Machine(triple, cpu, ",".join([*(f"-{name}" for name in sorted(governed)), *enabled]))


@cache
def _target_machine(machine: _Machine, effort: Effort) -> llvm.TargetMachine:
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        machine.cpu, machine.features, opt=effort.value, reloc="pic", codemodel="small"
    )


@cache
def _header(machine: _Machine) -> str:
    layout = _target_machine(machine, Effort.QUICK).target_data
    return f'target datalayout = "{layout}"\ntarget triple = "{machine.triple}"\n'
