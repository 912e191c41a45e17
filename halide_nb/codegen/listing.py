"""LLVM's output as lines for people, each with the number of its statement."""

import re
from collections.abc import Iterable

_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_SECTION = re.compile(r"\s*\.(text|data|bss|section\s+(\S+))")
_DATA = re.compile(r"\s*\.(byte|short|hword|word|long|xword|quad|zero|asci[iz])\b")
_UNUSED_LABEL = re.compile(r"\.?L(tmp|func_|line_|set)")
_LOCAL = re.compile(r"(?<![\w.])\.?L(?=BB|CPI|text|spare)")
# Zeroes a vector register, or copies another into it.
_SETS_REGISTER = re.compile(
    r" +(v?(xorp[sd]|pxor[dq]?|movap[sd]|movdqa\d*)( +[xyz]mm\d+,?)+|movi? +v\d+\.\w+, [v#].*)$"
)
_DEBUG_REFERENCE = re.compile(r",? !dbg !(\d+)")
_DEBUG_LINE = re.compile(r"^!(\d+) = !DILocation\(line: (\d+)", re.MULTILINE)

Numbered = list[tuple[str, int]]
"""Lines, each with its statement's number or zero."""


def assembly_lines(assembly: str, prefix: str) -> Numbered:
    """The instructions and then the constants, without directives. Local labels get a prefix."""
    code: Numbered = []
    data: Numbered = []
    statement, is_code = 0, True
    for line in assembly.splitlines():
        text = line.strip()
        if not text or text.startswith(("#", "//", ";")) or _UNUSED_LABEL.match(text):
            continue
        if text.startswith(".") and not text.endswith(":") and not _DATA.match(text):
            if location := _LOCATION.match(text):
                # Spills and merged code have line 0, and go with what came before.
                statement = int(location[1]) or statement
            elif section := _SECTION.match(text):
                is_code = "text" in section[1]
            continue
        if "L" in text:
            text = _LOCAL.sub(f".{prefix}_", text)
        mnemonic, _, rest = text.partition("\t")
        if text.endswith(":"):
            (code if is_code else data).append((text, 0))
        elif is_code:
            code.append((f"  {mnemonic:<11} {rest}".rstrip(), statement))
        else:
            data.append((f"  {mnemonic} {rest}", 0))
    return code + data


def link_initial_values(lines: Numbered, stores: Iterable[int]) -> Numbered:
    """Give each of the stores that has no instruction one that sets a register for a later one.

    An accumulator's first value lives on only in a phi, and LLVM gives its instruction no line.
    """
    missing = sorted(set(stores) - {number for _, number in lines})
    if not missing:
        return lines
    setters = sorted((n, at) for at, (text, n) in enumerate(lines) if _SETS_REGISTER.match(text))
    linked, remaining = list(lines), iter(setters)
    for store in missing:
        if (at := next((at for number, at in remaining if number > store), None)) is not None:
            linked[at] = (lines[at][0], store)
    return linked


def llvm_lines(text: str) -> Numbered:
    """The module without its debug information."""
    statements = dict(_DEBUG_LINE.findall(text))
    lines = []
    for line in text.splitlines():
        if not line.startswith("!"):
            reference = _DEBUG_REFERENCE.search(line)
            number = int(statements.get(reference[1], 0)) if reference else 0
            lines.append((_DEBUG_REFERENCE.sub("", line), number))
    return lines
