"""Recovers the arguments of `print`, `require` and `add_requirement` from their messages."""

from __future__ import annotations

from collections.abc import Sequence

from halide_nb.ir.expr import Apply, Expr, Text, text
from halide_nb.ir.ops import Op
from halide_nb.language.expr import node_of, wrap
from halide_nb.language.hints import require


def extra_arguments(node: Apply) -> list[Expr]:
    """What follows the condition and the value in the call that made a PRINT or a REQUIRE."""
    value, condition, *parts = node.args
    if node.op is Op.REQUIRE:
        return requirement_arguments(condition, parts)
    if isinstance(value, Text):
        return _words(parts, opening=value.value, end="\n")
    return _words(parts, end="\n")[1:]


def requirement_arguments(condition: Expr, parts: Sequence[Expr]) -> list[Expr]:
    opening = node_of(require(wrap(condition), 0)).args[-1]
    assert isinstance(opening, Text)
    return _words(parts, opening=opening.value)


def _words(parts: Sequence[Expr], opening: str = "", end: str = "") -> list[Expr]:
    """Undo the joining of arguments by spaces, and drop the text that was put around them."""
    words = []
    for index, part in enumerate(parts):
        if not isinstance(part, Text):
            words.append(part)
            continue
        is_first, is_last = index == 0, index == len(parts) - 1
        word = part.value.removeprefix(opening) if is_first else part.value
        word = word.removesuffix(end if is_last else " ")
        if word:
            words.append(text(word.removeprefix(" ") if opening or not is_first else word))
    return words
