"""What an instruction does, in one line. Descriptions are composed from a mnemonic's parts."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from halide_nb.explorer.mnemonics import arm, x86
from halide_nb.target import TargetArch

_PLACEHOLDER = re.compile(r"<(\w+)>")


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    parts: list[Mapping[str, str]]
    template: str


@lru_cache(maxsize=4096)
def describe(instruction: str, arch: TargetArch) -> str | None:
    """For a mnemonic or a whole line: x86 in Intel syntax, or AArch64. None if it is unknown."""
    mnemonic = next(iter(instruction.split()), "")
    for pattern, parts, template in _rules(arch):
        if match := pattern.fullmatch(mnemonic):
            words = [part[found] for part, found in zip(parts, match.groups(), strict=True)]
            text = " ".join(template.format(*words).split()).replace(" ,", ",")
            return f"{text[0].upper()}{text[1:]}."
    return None


@lru_cache
def _rules(arch: TargetArch) -> list[_Rule]:
    """In a rule's pattern, `<name>` is any key of that part, and its value fills the template."""
    if arch not in (TargetArch.X86, TargetArch.ARM):
        return []
    parts, rules = (x86.PARTS, x86.RULES) if arch is TargetArch.X86 else (arm.PARTS, arm.RULES)
    return [
        _Rule(
            re.compile(_PLACEHOLDER.sub(lambda name: f"({'|'.join(parts[name[1]])})", pattern)),
            [parts[name] for name in _PLACEHOLDER.findall(pattern)],
            template,
        )
        for pattern, template in rules.items()
    ]
