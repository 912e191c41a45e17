"""What the front end draws. `extension/src/protocol.ts` describes each of these values."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from halide_nb.explorer.difference import PART_TITLES, Diff, Part
from halide_nb.explorer.highlighting import tokens
from halide_nb.explorer.timing import describe_change, format_seconds
from halide_nb.explorer.version import ListingName, Version
from halide_nb.ir.origin import StatementId

if TYPE_CHECKING:
    from halide_nb.explorer.exploration import Explorer

PaneName = Literal["schedule", "conceptual_stmt", "stmt", "assembly", "changes", "output"]
_Json = dict[str, Any]
_Jump = tuple[str, str, PaneName]

_CHECK_LABELS = {"passed": "output checked", "failed": "wrong output", "unchecked": "not checked"}
_CHANGES = {"+": "added", "-": "removed", "@": "gap"}
_LABEL = re.compile(r"(\S+):")
_LAST_OPERAND = re.compile(r"\s+\S+\s.*?([\w.$]+)$")


def state(explorer: "Explorer", versions: Sequence[Version], error: str = "") -> _Json:
    """Everything but the panes."""
    extents = [str(extent) for _, extent in explorer.problem.regions[0]]
    return {
        "title": explorer.name,
        "subtitle": " \N{MULTIPLICATION SIGN} ".join(extents) or "scalar",
        "exportName": f"{explorer.name}_generator.py",
        "versions": list(map(_summary, versions, (None, *versions))),
        "error": error,
    }


def contents(explorer: "Explorer", number: int, name: PaneName) -> str:
    """One pane of one version. It is JSON already, which spares ipywidgets a slow walk over it."""
    version = explorer.history[number]
    if name == "output":
        pane: _Json = {"pictures": explorer.gallery.pictures()}
    elif name == "changes":
        pane = _changes(Diff(explorer.history[max(number - 1, 0)], version))
    elif name == "schedule":
        pane = _schedule(version)
    else:
        pane = _listing(version, name)
    return json.dumps(pane, separators=(",", ":"))


def _summary(version: Version, previous: Version | None) -> _Json:
    check = {"state": "pending", "label": "checking", "detail": "The reference is being evaluated."}
    if version.checking.done():
        result = version.check
        check = {"state": result.state, "label": _CHECK_LABELS[result.state]}
        check["detail"] = result.detail
    comparison = None
    if previous:
        direction = "faster" if version.seconds < previous.seconds else "slower"
        comparison = {
            "verdict": "same" if version.timing.is_within_noise_of(previous.timing) else direction,
            "text": describe_change(previous.timing, version.timing),
            "previous": f"was {format_seconds(previous.seconds)}",
        }
    return {
        "number": version.number,
        "seconds": version.seconds,
        "time": format_seconds(version.seconds),
        "timing": str(version.timing),
        "compilation": f"compiled in {format_seconds(version.compilation.seconds)}",
        "comparison": comparison,
        "check": check,
    }


def _link(statement: StatementId) -> int:
    unit, number = statement
    return unit << 24 | number


def _instruction_counts(version: Version) -> Counter[StatementId]:
    return Counter(filter(None, version.compilation.listings["assembly"].statements))


def _listing(version: Version, name: ListingName) -> _Json:
    listing = version.compilation.listings[name]
    lines: list[_Json] = [{"text": text, "tokens": tokens(text, name)} for text in listing.lines]
    for line, statement in zip(lines, listing.statements, strict=True):
        if statement:
            line["links"] = [_link(statement)]
    jumps = _jumps_to_stmt(version) if name == "assembly" else _jumps_to_assembly(version, name)
    for index, jump in jumps:
        lines[index]["jump"] = jump
    if name == "assembly":
        for index, branch in _branches(listing.lines):
            lines[index]["branch"] = branch
    return {"lines": lines, "wraps": name != "assembly"} | _focus(version)


def _jumps_to_assembly(version: Version, name: ListingName) -> Iterator[tuple[int, _Jump]]:
    listing, counts = version.compilation.listings[name], _instruction_counts(version)
    # The link goes on the statement itself, which follows the `let` lines that it needs.
    own_lines = {
        statement: index
        for index, statement in enumerate(listing.statements)
        if not listing.lines[index].lstrip().startswith("}")
    }
    for statement, count in counts.items():
        if statement in own_lines:
            description = f"Go to its {count} instruction{'s' * (count > 1)}"
            yield own_lines[statement], (f"{count}\N{RIGHTWARDS ARROW}", description, "assembly")


def _jumps_to_stmt(version: Version) -> Iterator[tuple[int, _Jump]]:
    listings = version.compilation.listings
    conceptual = set(listings["conceptual_stmt"].statements)
    for index, statement in enumerate(listings["assembly"].statements):
        if statement:
            pane: PaneName = "conceptual_stmt" if statement in conceptual else "stmt"
            yield index, ("\N{LEFTWARDS ARROW}", "Go to its statement", pane)


def _focus(version: Version) -> _Json:
    """Start at the most deeply nested statement, or at the largest of those."""
    listing = version.compilation.listings["conceptual_stmt"]
    counts = _instruction_counts(version)
    candidates = [
        (len(text) - len(text.lstrip()), counts[statement], _link(statement))
        for text, statement in zip(listing.lines, listing.statements, strict=True)
        if statement and statement in counts
    ]
    return {"focus": max(candidates)[-1]} if candidates else {}


def _branches(lines: Sequence[str]) -> Iterator[tuple[int, tuple[int, int, int]]]:
    """Links each mention of a label to its definition, and that to the last mention."""
    definitions: dict[str, list[int]] = {}
    for index, text in enumerate(lines):
        if label := _LABEL.match(text):
            definitions.setdefault(label[1], []).append(index)
    for index, text in enumerate(lines):
        if (operand := _LAST_OPERAND.match(text)) and operand[1] in definitions:
            nearest = min(definitions[operand[1]], key=lambda found: abs(found - index))
            yield index, (*operand.span(1), nearest)
            yield nearest, (0, len(operand[1]), index)


def _schedule(version: Version) -> _Json:
    texts = version.schedule.splitlines() or ["# No directives: the default schedule."]
    lines: list[_Json] = [{"text": text, "tokens": tokens(text, "schedule")} for text in texts]
    for statement, index in version.compilation.directives.items():
        lines[index].setdefault("links", []).append(_link(statement))
    return {"lines": lines, "wraps": True}


def _changes(diff: Diff) -> _Json:
    if diff.old is diff.new:
        return {"lines": [_plain("This is the first version.", "gap")], "sections": []}
    lines: list[_Json] = []
    sections = []
    for part, title in PART_TITLES.items():
        changes = _changed_lines(diff, part)
        counts = Counter(line.get("change") for line in changes)
        tally = f"+{counts['added']} \N{MINUS SIGN}{counts['removed']}" if changes else "unchanged"
        sections.append((title, len(lines)))
        heading = f"{title}, version {diff.old.number} to {diff.new.number}: {tally}"
        lines += [_plain(heading, "heading"), *changes]
    return {"lines": lines, "sections": sections, "wraps": True}


def _changed_lines(diff: Diff, part: Part) -> list[_Json]:
    lines = []
    compilation = diff.new.compilation
    for mark, text, index in diff.changes(part):
        found = () if mark == "@" else tokens(text, part)
        line: _Json = {
            "text": mark + text,
            "tokens": [(a + 1, b + 1, kind) for a, b, kind in found],
        }
        if mark in _CHANGES:
            line["change"] = _CHANGES[mark]
        if part != "schedule" and index is not None:
            statement = compilation.listings[part].statements[index]
            line["links"] = [_link(statement)] if statement else []
        lines.append(line)
    return lines


def _plain(text: str, change: str) -> _Json:
    return {"text": text, "tokens": [], "change": change}
