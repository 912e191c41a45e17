"""The Python dialect: how `syntax` is spelled with `import halide_nb as hl`."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable

from halide_nb.generator.source import layout
from halide_nb.generator.source import syntax as s
from halide_nb.generator.source.layout import INDENT, WIDTH, Box

_COMPARISON, _BITWISE, _SUM, _PRODUCT, _UNARY, _ATOM = range(6)
# Python ranks the bitwise operators, but few readers know how, so a mix of them gets parentheses.
_RANKS = {
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], _COMPARISON),
    **dict.fromkeys(["&", "|", "^", "<<", ">>"], _BITWISE),
    **dict.fromkeys(["+", "-"], _SUM),
    **dict.fromkeys(["*", "/", "%"], _PRODUCT),
}


def format_statements(statements: Iterable[s.Statement], indent: str = "") -> str:
    return "".join(f"{line}\n" for statement in statements for line in _lines(statement, indent))


def format_syntax(node: s.Syntax) -> str:
    """The code on one line."""
    return _box(node).flat


def _lines(statement: s.Statement, indent: str) -> list[str]:
    match statement:
        case s.Declare(name, value):
            return _assignment(f"{name} = ", value, indent)
        case s.DeclareVars(names):
            # Each name is written twice.
            rows = textwrap.wrap(
                " ".join(names), (WIDTH - len(indent)) // 3, break_long_words=False
            )
            return [indent + _declare_vars(row.split()) for row in rows]
        case s.Define(target, value, operator):
            return _assignment(f"{format_syntax(target)} {operator}= ", value, indent)
        case s.Chain(subject, methods):
            return _chain(subject, methods, indent)
        case s.Guarded(subject, method):
            test = f'if hasattr(hl.Func, "{method.name}"):  # Halide 21 has no such hint'
            return [indent + test, *_chain(subject, (method,), indent + INDENT)]
        case s.Comment(text):
            return [f"{indent}# {text}"]
        case s.Blank():
            return [""]


def _declare_vars(names: list[str]) -> str:
    maker = "vars" if len(names) > 1 else "Var"
    return f'{", ".join(names)} = hl.{maker}("{" ".join(names)}")'


def _assignment(start: str, value: s.Syntax, indent: str) -> list[str]:
    box = _box(value)
    if layout.is_chain(box) and len(indent) + len(start) + len(box.flat) > WIDTH:
        box = layout.bracketed(box)
    return layout.break_lines(box.wrapped(before=start), indent)


def _chain(subject: s.Syntax, methods: Iterable[s.Method], indent: str) -> list[str]:
    start = format_syntax(subject)
    boxes: list[Box] = []
    for method in methods:
        link = layout.arguments(f".{method.name}(", [_box(arg) for arg in method.args], ")")
        if boxes and len(indent) + len(boxes[-1].flat) + len(link.flat) <= WIDTH:
            boxes[-1] = link.wrapped(before=boxes[-1].flat)
        else:
            boxes.append(link.wrapped(before=start))
    return [line for box in boxes for line in layout.break_lines(box, indent)]


def _box(node: s.Syntax) -> Box:
    match node:
        case s.Name(text):
            return Box(text)
        case s.Library(path):
            return Box(f"hl.{path}")
        case s.Literal(value):
            return Box(_literal(value))
        case s.Member(target, name):
            return _box(target).wrapped(after=f".{name}")
        case s.Invoke(callee, args):
            return _bracketed(f"{format_syntax(callee)}(", args, ")")
        case s.Access(target, args):
            return _bracketed(f"{format_syntax(target)}[", args or (s.record(),), "]")
        case s.Item(target, index):
            return _box(target).wrapped(after=f"[{index}]")
        case s.Items(items, is_record):
            return _bracketed("(" if is_record else "[", items, ")" if is_record else "]")
        case s.Unary(operator, operand):
            return _operand(operand, _ATOM).wrapped(before=operator)
        case s.Binary():
            return _operator_chain(node)


def _bracketed(opening: str, items: Iterable[s.Syntax], closing: str) -> Box:
    return layout.arguments(opening, [_box(item) for item in items], closing)


def _operator_chain(node: s.Binary) -> Box:
    rank = _RANKS[node.operator]
    loosest = {_COMPARISON: _SUM, _BITWISE: _UNARY}.get(rank, rank + 1)
    parts = []
    first: s.Syntax = node
    while isinstance(first, s.Binary) and (first is node or _continues(first, node)):
        parts.append(_operand(first.right, loosest).wrapped(before=f"{first.operator} "))
        first = first.left
    return layout.terms([_operand(first, loosest), *reversed(parts)])


def _continues(inner: s.Binary, outer: s.Binary) -> bool:
    """Whether a left operand needs no parentheses because it reads as more of the same chain."""
    rank = _RANKS[outer.operator]
    if rank == _BITWISE:
        return inner.operator == outer.operator
    return rank == _RANKS[inner.operator] != _COMPARISON


def _operand(node: s.Syntax, loosest: int) -> Box:
    box = _box(node)
    rank = _ATOM
    if isinstance(node, s.Binary):
        rank = _RANKS[node.operator]
    elif isinstance(node, s.Unary):
        rank = _UNARY
    return box if rank >= loosest else layout.bracketed(box)


def _literal(value: bool | int | float | str) -> str:
    if isinstance(value, str):
        quoted = ascii(value) if not value.isprintable() else repr(value)
        return quoted if '"' in value else f'"{quoted[1:-1]}"'
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)
