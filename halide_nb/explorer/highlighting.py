"""Finds the tokens that the front end colours, a line at a time, since most lines recur."""

import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar, Literal

from pygments.lexer import Lexer, RegexLexer, words
from pygments.lexers.asm import LlvmLexer
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, String, Text

from halide_nb.explorer.difference import Part

Language = Part | Literal["llvm_ir"]
Span = tuple[int, int, str]
"""A token's start and end, in JavaScript's UTF-16 units, and its kind."""

_STMT_KEYWORDS = """
    allocate and as assert async atomic else elsewhere folded for fork free func if in let of
    parallel prefetch produce steady streaming unrolled vectorized view where
"""
_REGISTERS = r"[xyz]mm\d+|[re]?([a-d]x|[sd]il?|[bsi]pl?)|[a-d][lh]|[rkvqdshbxw]\d+[dwb]?|[xw]zr"


class StmtLexer(RegexLexer):
    """A Pygments lexer for the text of `ir.stmt_printer`."""

    name = "Halide Stmt"
    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"(//|#).*", Comment),
            (r'"(\\.|[^"\\])*"', String),
            (r"(\d+\.?\d*(e[-+]?\d+)?f?|true|false|null)\b", Number),
            (r"((u?int|b?float)\d+|bool)(x\d+)?\b|x\d+(?=\()", Keyword.Type),
            (r"[\w.]+(?=\[)", Name.Class),
            (words(_STMT_KEYWORDS.split(), suffix=r"(?![\w.])"), Keyword),
            (r"\w+(?=\()", Name.Function),
            (r"[\w.]+", Name),
            (r'[^\w"/#]+|.', Text),
        ]
    }


class AssemblyLexer(RegexLexer):
    """For Intel's syntax and AArch64's alike, which none of Pygments' own lexers covers."""

    name = "LLVM assembly"
    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"^\S+:|(?<![\w.])\.[\w.$]+", Name.Label),
            (r"^\s+[a-z][\w.]*", Name.Function),
            (rf"({_REGISTERS})\b(\.\d*[bhsd])?", Name.Variable),
            (r"\w+ ptr\b|(# |//).*", Comment),
            (r"#?-?\d\w*", Number),
            (r'"(\\.|[^"\\])*"', String),
            (r'[a-zA-Z_][\w.]*|[^\w."#/]+|.', Text),
        ]
    }


_LEXERS: dict[Language, Lexer] = {
    "schedule": PythonLexer(),
    "conceptual_stmt": StmtLexer(),
    "stmt": StmtLexer(),
    "assembly": AssemblyLexer(),
    "llvm_ir": LlvmLexer(),
}
_KINDS = {
    Comment: "comment",
    Keyword: "keyword",
    Keyword.Type: "type",
    Name.Builtin: "function",
    Name.Class: "array",
    Name.Function: "function",
    Name.Label: "label",
    Name.Variable: "register",
    Number: "number",
    String: "string",
}


@lru_cache(maxsize=1 << 15)
def tokens(line: str, part: Language) -> Sequence[Span]:
    """The tokens of one line that have a colour."""
    offsets: Sequence[int] = range(len(line) + 1)
    if not line.isascii():
        offsets = [0, *itertools.accumulate(1 + (ord(c) > 0xFFFF) for c in line)]
    spans = []
    for start, token, text in _LEXERS[part].get_tokens_unprocessed(f"{line}\n"):
        kind = _KINDS.get(token) or _KINDS.get(token.parent or token)
        if part == "schedule" and token is Name and line[start - 1 : start] == ".":
            kind = "function"
        end = min(start + len(text), len(line))
        if kind and start < end:
            spans.append((offsets[start], offsets[end], kind))
    return spans
