"""LLVM's output as lines for people, each with the number of its statement."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache

# LLVM spells these differently for ELF, Mach-O, COFF and WebAssembly, and for each architecture.
_LOCATION = re.compile(r"\.loc\s+\d+\s+(\d+)")
_SECTION = re.compile(r"\.(?:section\s+\"?)?(\S*)")
_SECTION_DIRECTIVES = (".section", ".text", ".data", ".bss")
_CODE_SECTIONS = ("text", ".text", "__TEXT,__text")
_UNSHOWN_SECTIONS = (".debug", "__DWARF", ".custom_section", ".note", ".drectve", ".xdata")
_DATA = re.compile(r"\.(byte|short|half|[hx]?word|long|quad|int\d+|zero|space|skip|asci[iz])\b")
_UNUSED_LABEL = re.compile(r"\.?L(tmp|func_|line_|set|loh)")
_LOCAL = re.compile(r"(?<![\w.])\.?[Ll]_?(?=BB|CPI|JTI|PC\d|pcrel_|text\d|spare)")
_MACH_O_UNIT = re.compile(r"(?<![\w.])_(?=(nest(_\d+)?|pipeline)\b)")
# Zeroes a register, sets it to a constant, or copies another into it.
_SETS_REGISTER = re.compile(
    r"""\ +(
        v?(xorp[sd]|pxor[dq]?|movap[sd]|movdqa\d*)(\ +[xyz]mm\d+,?)+  # x86
        | movi?(\.\w+)?\ +v\d+(\.\w+)?,\ [v\#].*                     # AArch64
        | v(mov\.[if]\d+|orr)\ +[qd]\d+,\ [qd\#].*                    # ARM
        | (vmv(\.v\.[iv]|\dr\.v)|fmv\.[\w.]+)\ .*                     # RISC-V
        | (v128|f32|f64)\.const\ .*                                   # WebAssembly
    )$""",
    re.VERBOSE,
)
_DEBUG_REFERENCE = re.compile(r",? !dbg !(\d+)")
_DEBUG_LINE = re.compile(r"^!(\d+) = !DILocation\(line: (\d+)", re.MULTILINE)

Numbered = Sequence[tuple[str, int]]
"""Lines, each with its statement's number or zero."""


@lru_cache(maxsize=256)  # most units are the same after an edit
def assembly_lines(assembly: str, prefix: str) -> Numbered:
    """The instructions and then the constants, without directives. Local labels get a prefix."""
    code: list[tuple[str, int]] = []
    data: list[tuple[str, int]] = []
    statement, section = 0, code
    if ".subsections_via_symbols" in assembly:
        assembly = _MACH_O_UNIT.sub("", assembly)
    for line in assembly.splitlines():
        text = line.strip()
        if not text or text.startswith(("#", "//", ";", "@", '"@')):
            continue
        if text.endswith(":"):
            if not _UNUSED_LABEL.match(text):
                section.append((_with_prefix(text, prefix), 0))
        elif not text.startswith("."):
            if " = " not in text:
                mnemonic, _, rest = _with_prefix(text, prefix).partition("\t")
                section.append((f"  {mnemonic.rstrip():<11} {rest}".rstrip(), statement))
        elif location := _LOCATION.match(text):
            # Spills and merged code have line 0, and go with what came before.
            statement = int(location[1]) or statement
        elif _DATA.match(text):
            spelt = text if text.startswith(".asci") else _with_prefix(text, prefix)
            section.append(("  " + spelt.replace("\t", " ", 1), 0))
        elif text.startswith(_SECTION_DIRECTIVES) and (found := _SECTION.match(text)):
            is_shown = not found[1].startswith(_UNSHOWN_SECTIONS)
            section = code if found[1].startswith(_CODE_SECTIONS) else data if is_shown else []
    return (*code, *data)


def _with_prefix(text: str, prefix: str) -> str:
    has_label = "L" in text or " l" in text or text.startswith("l")
    return _LOCAL.sub(lambda _: f".{prefix}_", text) if has_label else text


def link_initial_values(lines: Numbered, stores: Iterable[int]) -> Numbered:
    """Give each of the stores that has no instruction the nearest that sets a register.

    An accumulator's first value lives on only in a phi, and LLVM gives its instruction no line.
    """
    missing = sorted(set(stores) - {number for _, number in lines})
    if not missing:
        return lines
    setters = sorted((n, at) for at, (text, n) in enumerate(lines) if _SETS_REGISTER.match(text))
    linked = list(lines)
    for store in missing[: len(setters)]:
        _, at = setters.pop(min(bisect_right(setters, (store, len(lines))), len(setters) - 1))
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
