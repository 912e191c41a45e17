"""Join the ELF assembly of several LLVM modules into one file, as a linker joins objects."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

# Without `.cfi_sections`, the unwind tables are loaded, and so profilers and exceptions find them.
_DEBUG_LINE = re.compile(r"\n(?:\t\.(?:loc|file|cfi_sections)\s.*|\.L(?:tmp|func_begin)\d+:)")
# So that each loop lies across cache lines as it does in the JIT.
_ALIGNED = "\t.text\n\t.p2align\t6\n"
_STRING = re.compile(r"(\t\.asci[iz]\t.*)")
_GLOBAL = re.compile(r"\t\.globl\t(\S+)\n")
_LABEL = re.compile(r"\n(\w+):")
_EXPORT = re.compile(r"\n\t\.(?:globl|weak)\t(\S+)")


def join(
    parts: Sequence[tuple[str, Mapping[str, str]]],
    public: Collection[str],
    libraries: Sequence[str],
) -> str:
    """Each part comes with new names for its symbols, which turn local unless they are `public`."""
    texts = [_ALIGNED + _renamed(text, names, n) for n, (text, names) in enumerate(parts)]
    own = _GLOBAL.sub(lambda line: line[0] if line[1] in public else "", "".join(texts))
    for name in public:
        # In an expression, Intel's syntax takes `mod` for an operator and `rax` for a register.
        own = own.replace(f"\n{name}:", f"\n{name}:\n.Lstart_{name}:").replace(
            f"-{name}\n", f"-.Lstart_{name}\n"
        )
    return own + "".join(_renamed(text, {}, n) for n, text in enumerate(libraries, len(parts)))


def exported_symbols(assembly: str) -> list[str]:
    return sorted({*_EXPORT.findall(assembly)} & {*_LABEL.findall(assembly)})


def _renamed(assembly: str, names: Mapping[str, str], number: int) -> str:
    pieces = _STRING.split(_DEBUG_LINE.sub("", assembly))
    code = "\0".join(pieces[::2]).replace(".L", f".L{number}_")
    if names:
        # A lookbehind that follows the word lets the search skip to it.
        words = "|".join(rf"{name}(?<![\w.]{name})" for name in names)
        code = re.sub(rf"(?:{words})\b", lambda match: names[match[0]], code)
    pieces[::2] = code.split("\0")
    return "".join(pieces)
