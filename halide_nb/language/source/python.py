"""The Python dialect: how `syntax` is spelled with `import halide_nb as hl`."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Mapping
from typing import ClassVar

from halide_nb.ir.expr import Const, Text
from halide_nb.ir.types import F32
from halide_nb.language.source import constants, layout
from halide_nb.language.source import syntax as s
from halide_nb.language.source.dialect import Dialect
from halide_nb.language.source.layout import INDENT, WIDTH, Box


class Python(Dialect):
    operators: ClassVar[Mapping[str, str]] = {"&&": "&", "||": "|"}

    def _lines(self, statement: s.Statement, indent: str) -> list[str]:
        match statement:
            case s.Declare(name, value):
                return self._assignment(f"{name} = ", value, indent)
            case s.DeclareVars(names, "RVar"):
                return [f'{indent}{name} = hl.RVar("{name}")' for name in names]
            case s.DeclareVars(names):
                # Each name is written twice.
                width = (WIDTH - len(indent)) // 3
                rows = textwrap.wrap(" ".join(names), width, break_long_words=False)
                return [indent + _declare_vars(row.split()) for row in rows]
            case s.Define(target, value, operator):
                return self._assignment(f"{self.text(target)} {operator}= ", value, indent)
            case s.Chain(subject, methods):
                return self._chain(subject, methods, indent)
            case s.Run(call):
                return layout.break_lines(self._box(call), indent)
            case s.Guarded(subject, method):
                test = f'if hasattr(hl.Func, "{method.name}"):  # Halide 21 has no such hint'
                return [indent + test, *self._chain(subject, (method,), indent + INDENT)]
            case s.Comment(text):
                return [f"{indent}# {text}"]
            case s.Blank():
                return [""]

    def _assignment(self, start: str, value: s.Syntax, indent: str) -> list[str]:
        box = self._box(value)
        if layout.is_chain(box) and len(indent) + len(start) + len(box.flat) > WIDTH:
            box = layout.bracketed(box)
        return layout.break_lines(box.wrapped(before=start), indent)

    def _chain(self, subject: s.Syntax, methods: Iterable[s.Method], indent: str) -> list[str]:
        start = self.text(subject)
        boxes: list[Box] = []
        for method in methods:
            link = self._bracketed(f".{method.name}(", method.args, ")")
            if boxes and len(indent) + len(boxes[-1].flat) + len(link.flat) <= WIDTH:
                boxes[-1] = link.wrapped(before=boxes[-1].flat)
            else:
                boxes.append(link.wrapped(before=start))
        return [line for box in boxes for line in layout.break_lines(box, indent)]

    def _spell(self, node: s.Syntax) -> Box | s.Syntax:
        match node:
            case s.Library(path):
                return Box(f"hl.{path}")
            case s.Own(name):
                return Box(f"self.{name}")
            case s.Literal(value):
                return Box(_literal(value))
            case s.Constant(constant, form):
                return self._spell(_constant(constant, form))
            case s.AsExpr(operand):
                # Halide 21's select would take two such calls for Tuples, and give a tuple of one.
                return s.library_call("Expr", operand)
            case s.Unary("!", operand):
                return s.library_call("logical_not", operand)
            case s.Access(target, args):
                return self._bracketed(f"{self.text(target)}[", args or (s.record(),), "]")
            case s.Items(items, is_record):
                return self._bracketed("(" if is_record else "[", items, ")" if is_record else "]")
        return node


PYTHON = Python()


def _declare_vars(names: list[str]) -> str:
    maker = "vars" if len(names) > 1 else "Var"
    return f'{", ".join(names)} = hl.{maker}("{" ".join(names)}")'


def _constant(constant: Const | Text, form: s.Form) -> s.Syntax:
    if isinstance(constant, Text):
        return s.library_call("Expr", s.Literal(constant.value))
    if constant.type.is_bool:
        truth = s.Literal(bool(constant.value))
        return s.library_call("Expr", truth) if form is s.Form.EXPR else truth
    if form is s.Form.NUMBER:
        return s.Literal(constants.shortest(constant))
    value = constants.shortest(constant) if constant.type is F32 else constant.value
    return constants.cast_syntax(constant.type, s.Literal(value))


def _literal(value: bool | int | float | str) -> str:
    if isinstance(value, str):
        quoted = ascii(value) if not value.isprintable() else repr(value)
        return quoted if '"' in value else f'"{quoted[1:-1]}"'
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)
