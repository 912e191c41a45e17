"""What LLVM is told about a Target."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from halide_nb.target import (
    Target,
    TargetArch,
    TargetFeature,
    TargetOS,
    TargetProcessorTune,
    require_codegen_support,
)
from halide_nb.target.features import INSTRUCTIONS, instructions_of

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


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str


@lru_cache(maxsize=64)
def describe(target: Target) -> Machine:
    require_codegen_support(target)
    enabled = [f"+{name}" for name in sorted(instructions_of(target.arch, target.features))]
    triple = _TRIPLES[target.arch, target.os]
    if target.arch is TargetArch.ARM:
        enabled.append("-neon" if target.has_feature(TargetFeature.NoNEON) else "+neon")
        return Machine(triple, "generic", ",".join(enabled))
    cpu = target.processor_tune.value.removeprefix("tune_").replace("_", "-")
    if target.processor_tune is TargetProcessorTune.TuneGeneric:
        typical = (name for f, name in _TYPICAL_PROCESSORS.items() if target.has_feature(f))
        cpu = next(typical, "x86-64")
    # Naming a processor enables its instructions too, so first take away all that a Target governs.
    governed = instructions_of(target.arch, INSTRUCTIONS[target.arch]) | {"tbm", "prefer-256-bit"}
    return Machine(triple, cpu, ",".join([*(f"-{name}" for name in sorted(governed)), *enabled]))
