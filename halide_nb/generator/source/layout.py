"""Breaks code into lines: what fits stays on one line, and brackets open from the outside in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

WIDTH = 100
INDENT = "    "


@dataclass(frozen=True)
class Box:
    """Code that can be broken: `head`, then `parts` (on lines of their own if need be), `tail`.

    Parts that `are_arguments` have commas between them. Other parts are the terms of an operator
    chain, each after the first starting with its operator.
    """

    flat: str
    head: str = ""
    parts: tuple[Box, ...] = ()
    tail: str = ""
    are_arguments: bool = False

    def wrapped(self, before: str = "", after: str = "") -> Box:
        head, tail = before + self.head, self.tail + after
        return Box(before + self.flat + after, head, self.parts, tail, self.are_arguments)


def arguments(opening: str, parts: Sequence[Box], closing: str) -> Box:
    flat = opening + ", ".join(part.flat for part in parts) + closing
    return Box(flat, opening, tuple(parts), closing, are_arguments=True)


def terms(parts: Sequence[Box]) -> Box:
    """An operator chain. It can be broken only where brackets are open around it."""
    return Box(" ".join(part.flat for part in parts), parts=tuple(parts))


def bracketed(box: Box) -> Box:
    return Box(f"({box.flat})", "(", (box,), ")")


def is_chain(box: Box) -> bool:
    return len(box.parts) > 1 and not box.are_arguments


def break_lines(box: Box, indent: str) -> list[str]:
    if len(indent) + len(box.flat) <= WIDTH or not box.parts:
        return [indent + box.flat]
    if is_chain(box):
        first, *middle, last = box.parts
        hugging = last.wrapped(before=f"{box.head}{first.flat} ", after=box.tail)
        if not (middle or first.parts or is_chain(last)) and last.parts:
            return break_lines(hugging, indent)  # as in `+ 3 * (`
        parts = [first.wrapped(before=box.head), *middle, last.wrapped(after=box.tail)]
        return [line for part in parts for line in break_lines(part, indent)]
    inner = indent + INDENT
    together = ", ".join(part.flat for part in box.parts)
    if len(inner) + len(together) <= WIDTH:
        body = [inner + together]
    elif len(box.parts) == 1:
        body = break_lines(box.parts[0], inner)
    elif not any(part.parts for part in box.parts):
        body = _fill([f"{part.flat}," for part in box.parts], inner)
    else:
        body = [line for part in box.parts for line in break_lines(part.wrapped(after=","), inner)]
    return [indent + box.head, *body, indent + box.tail]


def _fill(words: Sequence[str], indent: str) -> list[str]:
    lines = [indent + words[0]]
    for word in words[1:]:
        if len(lines[-1]) + 1 + len(word) <= WIDTH:
            lines[-1] += f" {word}"
        else:
            lines.append(indent + word)
    return lines
