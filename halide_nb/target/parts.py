"""The immutable value inside a Target: its string form, and that of the host."""

from __future__ import annotations

import difflib
import re
import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from halide_nb.errors import HalideError
from halide_nb.target.features import (
    ARCH_OF_FEATURE,
    INSTRUCTIONS,
    TRACE_ALL,
    adding,
    instructions_of,
    removing,
    without_implied,
)
from halide_nb.target.names import TargetArch, TargetFeature, TargetOS, TargetProcessorTune

_F = TargetFeature


class Parts(NamedTuple):
    os: TargetOS = TargetOS.OSUnknown
    arch: TargetArch = TargetArch.ArchUnknown
    bits: int = 0
    processor_tune: TargetProcessorTune = TargetProcessorTune.TuneGeneric
    features: frozenset[TargetFeature] = frozenset()  # with all those that they imply
    vector_bits: int = 0

    def switched(self, feature: TargetFeature, on: bool) -> Parts:
        return self._replace(features=(adding if on else removing)(self.features, feature))


def _switch_words() -> dict[str, tuple[frozenset[TargetFeature], bool]]:
    """Each word that turns features on or off. Every one has an opposite, with or without `no_`."""
    names = {feature.value: frozenset({feature}) for feature in _F}
    del names[_F.FeatureEnd.value]
    names |= {"trace_all": TRACE_ALL, "hvx_128": names["hvx"]}
    names["enable_llvm_loop_opt"] = names["llvm_loop_opts"]
    words = {
        "disable_llvm_loop_opt": (names["llvm_loop_opts"], False),
        "no_disable_llvm_loop_opt": (names["llvm_loop_opts"], True),
    }
    for name, features in names.items():
        words[name] = features, True
        words[f"no_{name}"] = features, False
        if name.startswith("no_"):
            words[name.removeprefix("no_")] = features, False
    return words


_SWITCH_WORDS = _switch_words()
_FIELD_WORDS: dict[str, tuple[str, object]] = {
    **{member.value: ("os", member) for member in TargetOS},
    **{member.value: ("arch", member) for member in TargetArch},
    **{member.value: ("processor_tune", member) for member in TargetProcessorTune},
    **{str(bits): ("bits", bits) for bits in (0, 32, 64)},
}


@lru_cache(maxsize=256)
def parse(text: str) -> Parts:
    """Read a target string. Where a feature is mentioned twice, the last mention wins."""

    def refuse(reason: str) -> HalideError:
        return HalideError(f"{text!r} is not a target: {reason}")

    words = text.split("-") if text else ["host"]
    from_host = words[0] == "host"
    parts = host_parts() if from_host else Parts()
    given: set[str] = set()
    for word in words[from_host:]:
        if word in _SWITCH_WORDS:
            features, on = _SWITCH_WORDS[word]
            for feature in features:
                parts = parts.switched(feature, on)
        elif width := re.fullmatch(r"vector_bits_([0-9]{1,5})", word):
            parts = parts._replace(vector_bits=int(width[1]))
        elif word in _FIELD_WORDS:
            field, value = _FIELD_WORDS[word]
            if field in given:
                raise refuse(f"it gives its {field} twice.")
            given.add(field)
            parts = parts._replace(**{field: value})  # type: ignore[arg-type]
        elif not word:
            raise refuse("it has a hyphen too many.")
        elif word == "host":
            raise refuse("'host' can only come first.")
        else:
            widths = (f"vector_bits_{2**n}" for n in range(7, 12))
            raise refuse(_unknown(word, [*_SWITCH_WORDS, *_FIELD_WORDS, "host", *widths]))
    missing = [field for field in ("arch", "bits", "os") if field not in given]
    if missing and not (from_host and len(missing) == 3):
        raise refuse(
            f"it lacks its {' and '.join(missing)}. "
            "Start with all three, as in 'x86-64-linux', or with 'host'."
        )
    if reason := misplaced_feature(parts):
        raise refuse(reason)
    return parts


def features_named(word: str) -> frozenset[TargetFeature]:
    """The features that a word of a target string turns on or off."""
    if word not in _SWITCH_WORDS:
        raise HalideError(f"The feature {_unknown(word, _SWITCH_WORDS)}")
    return _SWITCH_WORDS[word][0]


def _unknown(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word.lower()[:64], known, n=1, cutoff=0)[0]
    return f"{word!r} is unknown. Did you mean {nearest!r}?"


@lru_cache(maxsize=256)
def unparse(parts: Parts) -> str:
    """The canonical string: features in order, without those that others imply."""
    words = [parts.arch.value, str(parts.bits), parts.os.value]
    if parts.processor_tune is not TargetProcessorTune.TuneGeneric:
        words.append(parts.processor_tune.value)
    features = without_implied(parts.features)
    if features >= TRACE_ALL:
        words += sorted(["trace_all", *(f.value for f in features - TRACE_ALL)])
    else:
        words += sorted(f.value for f in features)
    if parts.vector_bits:
        words.append(f"vector_bits_{parts.vector_bits}")
    return "-".join(words)


def misplaced_feature(parts: Parts) -> str | None:
    """A sentence about a feature that belongs to another architecture, if there is one."""
    named = without_implied(parts.features)
    for feature, arch in ARCH_OF_FEATURE.items():
        if arch is not parts.arch and feature in named:
            return f"{feature.value} is a feature of {arch.value}, not of {parts.arch.value}."
    return None


@cache
def host_parts() -> Parts:
    import llvmlite.binding as llvm  # Slow to load, and not needed to define a pipeline.

    machine = llvm.get_process_triple().partition("-")[0]
    arch = {"x86_64": TargetArch.X86, "aarch64": TargetArch.ARM, "arm64": TargetArch.ARM}.get(
        machine, TargetArch.ArchUnknown
    )
    os = {"linux": TargetOS.Linux, "darwin": TargetOS.OSX, "win32": TargetOS.Windows}.get(
        sys.platform, TargetOS.OSUnknown
    )
    present = {name for name, has in llvm.get_host_cpu_features().items() if has}
    if (arch, os) == (TargetArch.ARM, TargetOS.OSX):
        present |= {"dotprod", "fullfp16"}  # All Apple silicon has them; LLVM may not report it.
    features = frozenset(
        feature
        for feature, own in INSTRUCTIONS.get(arch, {}).items()
        if own and instructions_of(arch, [feature]) <= present
    )
    tune_name = "tune_" + llvm.get_host_cpu_name().replace("-", "_")
    tunes = {tune.value: tune for tune in TargetProcessorTune}
    return Parts(os, arch, 64, tunes.get(tune_name, TargetProcessorTune.TuneGeneric), features)
