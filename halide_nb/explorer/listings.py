"""Code as the front end draws it: text, tokens and links. See `extension/src/protocol.ts`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from halide_nb.explorer.compilation import Compilation, LinkedText, ListingName
from halide_nb.explorer.controls import find_controls
from halide_nb.explorer.difference import PART_TITLES, Diff, Part
from halide_nb.explorer.highlighting import Language, tokens
from halide_nb.explorer.instructions import describe
from halide_nb.explorer.version import Version
from halide_nb.ir.origin import StatementId

Json = dict[str, Any]

_CHANGES = {"+": "added", "-": "removed", "@": "gap"}
_LABEL = re.compile(r"(\S+):")
_LAST_OPERAND = re.compile(r"\s+\S+\s.*?([\w.$]+)$")


def link(statement: StatementId) -> int:
    """A statement as one number."""
    unit, number = statement
    return unit << 24 | number


def listing(compilation: Compilation, name: ListingName) -> Json:
    """Either Stmt, or the assembly."""
    text = compilation.listings[name]
    if name == "assembly":
        return _assembly(compilation)
    lines, own_lines = _lines(text, name), text.own_lines()
    for statement, count in Counter(compilation.listings["assembly"].statements).items():
        if statement and statement in own_lines:
            lines[own_lines[statement]] |= {"jump": "assembly", "count": count}
    for index, variables in text.definitions.items():
        lines[index]["defines"] = {
            it.name: f"{it.type}, in {it.range}" if it.range else it.type for it in variables
        }
    return {"lines": lines, "wraps": True}


def low_level(compilation: Compilation, text: LinkedText, language: Language) -> list[Json]:
    """The lines of assembly or of LLVM IR, which lead back to their statements."""
    lines, conceptual = (
        _lines(text, language),
        set(compilation.listings["conceptual_stmt"].statements),
    )
    for line, statement in zip(lines, text.statements, strict=True):
        if statement:
            line["jump"] = "conceptual_stmt" if statement in conceptual else "stmt"
    return lines


def _lines(text: LinkedText, language: Language) -> list[Json]:
    lines: list[Json] = [{"text": line, "tokens": tokens(line, language)} for line in text.lines]
    for line, statement in zip(lines, text.statements, strict=True):
        if statement:
            line["links"] = [link(statement)]
    return lines


def _assembly(compilation: Compilation) -> Json:
    text = compilation.listings["assembly"]
    lines, loops = low_level(compilation, text, "assembly"), []
    for index, span, label in _branches(text.lines):
        lines[index]["branch"] = (*span, label)
        lines[label]["branch"] = (0, span[1] - span[0], index)
        if label < index:
            loops.append((label, index))
    mnemonics = {line.split()[0] for line in text.lines if line.startswith(" ") and line.strip()}
    glossary = {
        it: meaning for it in mnemonics if (meaning := describe(it, compilation.architecture))
    }
    return {"lines": lines, "loops": loops, "glossary": dict(sorted(glossary.items()))}


def _branches(lines: Sequence[str]) -> Iterator[tuple[int, tuple[int, int], int]]:
    """Each mention of a label: its line, its place in the line, and the line of the label."""
    labels = {found[1]: index for index, text in enumerate(lines) if (found := _LABEL.match(text))}
    for index, text in enumerate(lines):
        if (operand := _LAST_OPERAND.match(text)) and operand[1] in labels:
            yield index, operand.span(1), labels[operand[1]]


def source(text: str) -> Json:
    """A schedule's text, with its sliders and menus."""

    def in_utf16(offset: int) -> int:
        return len(text[:offset].encode("utf-16-le", "surrogatepass")) // 2

    return {
        "lines": [{"text": line, "tokens": tokens(line, "schedule")} for line in text.split("\n")],
        "controls": [
            vars(control) | {"start": in_utf16(control.start), "end": in_utf16(control.end)}
            for control in find_controls(text)
        ],
        "wraps": True,
    }


def schedule(version: Version) -> Json:
    """A version's text, each line linked to the statements that it caused."""
    pane = source(version.schedule)
    for statement, number in version.build.compilation.directives.items():
        line = pane["lines"][number - version.cell.first_line]
        line.setdefault("links", []).append(link(statement))
    return pane


def changes(diff: Diff) -> Json:
    """Every part of a diff, one after another."""
    if diff.old is diff.new:
        return {"lines": [_plain("There is no other version to compare.", "gap")], "sections": []}
    lines: list[Json] = []
    sections = []
    for part, title in PART_TITLES.items():
        changed = _changed_lines(diff, part)
        counts = Counter(line.get("change") for line in changed)
        tally = f"+{counts['added']} \N{MINUS SIGN}{counts['removed']}" if changed else "unchanged"
        sections.append((title, len(lines)))
        heading = f"{title}, version {diff.old.number} to {diff.new.number}: {tally}"
        lines += [_plain(heading, "heading"), *changed]
    return {"lines": lines, "sections": sections, "wraps": True}


def _changed_lines(diff: Diff, part: Part) -> list[Json]:
    lines = []
    for mark, text, index in diff.changes(part):
        found = () if mark == "@" else tokens(text, part)
        line: Json = {"text": mark + text, "tokens": [(a + 1, b + 1, it) for a, b, it in found]}
        if mark in _CHANGES:
            line["change"] = _CHANGES[mark]
        if part != "schedule" and index is not None:
            statement = diff.new.build.compilation.listings[part].statements[index]
            line["links"] = [link(statement)] if statement else []
        lines.append(line)
    return lines


def _plain(text: str, change: str) -> Json:
    return {"text": text, "tokens": [], "change": change}
