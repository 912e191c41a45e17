"""Breaks code into lines: what fits stays on one line, and brackets open from the outside in."""

from __future__ import annotations

import functools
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


def break_lines(box: Box, indent: str, *, hangs: bool = False) -> list[str]:
    """A closing bracket that `hangs` ends the last line, as in C++. Otherwise it has its own."""
    again = functools.partial(break_lines, hangs=hangs)
    if len(indent) + len(box.flat) <= WIDTH or not box.parts:
        return [indent + box.flat]
    if is_chain(box):
        first, *middle, last = box.parts
        hugging = last.wrapped(before=f"{box.head}{first.flat} ", after=box.tail)
        if not (middle or first.parts or is_chain(last)) and last.parts:
            return again(hugging, indent)  # as in `+ 3 * (`
        parts = [first.wrapped(before=box.head), *middle, last.wrapped(after=box.tail)]
        return [line for part in parts for line in again(part, indent)]
    if hangs and box.head == "(":
        first_line, *rest = again(box.parts[0].wrapped(after=box.tail), f"{indent} ")
        return [f"{indent}({first_line.lstrip()}", *rest]
    inner = indent + INDENT
    *others, last = box.parts
    ending, closing = (box.tail, []) if hangs else ("", [indent + box.tail])
    together = ", ".join(part.flat for part in box.parts) + ending
    parts = [part.wrapped(after=",") for part in others]
    parts.append(last.wrapped(after=ending if hangs or not others else ","))
    if len(inner) + len(together) <= WIDTH:
        body = [inner + together]
    elif not any(part.parts for part in parts):
        body = fill([part.flat for part in parts], inner)
    else:
        body = [line for part in parts for line in again(part, inner)]
    return [indent + box.head, *body, *closing]


def fill(words: Sequence[str], indent: str) -> list[str]:
    """As many words on each line as fit."""
    lines = [indent + words[0]]
    for word in words[1:]:
        if len(lines[-1]) + 1 + len(word) <= WIDTH:
            lines[-1] += f" {word}"
        else:
            lines.append(indent + word)
    return lines
