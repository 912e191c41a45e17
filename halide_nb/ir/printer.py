"""Expressions and statements as text.

A value that is used more than once gets a `let`, where it is first needed and outside the loops
that it does not depend on. That is also where code generation puts it.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from halide_nb.ir import stmt as st
from halide_nb.ir.expr import (
    HAS_EFFECTS,
    READS_MEMORY,
    Apply,
    Call,
    Const,
    Expr,
    ExternCall,
    Linear,
    Load,
    MaskedLoad,
    Shuffle,
    Text,
    Var,
)
from halide_nb.ir.kinds import LoopKind, MemoryType
from halide_nb.ir.ops import Op
from halide_nb.ir.origin import Line, Origin, StatementId
from halide_nb.ir.traversal import postorder
from halide_nb.ir.types import F32, F64, I32

_ATOM, _PRODUCT, _SUM = 10, 8, 7
_INFIX = {
    Op.MUL: ("*", _PRODUCT),
    Op.DIV: ("/", _PRODUCT),
    Op.MOD: ("%", _PRODUCT),
    Op.ADD: ("+", _SUM),
    Op.SUB: ("-", _SUM),
    Op.SHIFT_LEFT: ("<<", 6),
    Op.SHIFT_RIGHT: (">>", 6),
    Op.LT: ("<", 5),
    Op.LE: ("<=", 5),
    Op.EQ: ("==", 4),
    Op.NE: ("!=", 4),
    Op.AND: ("&", 3),
    Op.XOR: ("^", 2),
    Op.OR: ("|", 1),
}
_LOOP_WORDS = {
    LoopKind.Serial: "for",
    LoopKind.Parallel: "parallel",
    LoopKind.Vectorized: "vectorized",
    LoopKind.Unrolled: "unrolled",
}
# A shared value this short reads better than a name, and one this long needs a line of its own.
_SHORT, _LONG = 24, 400

_Shown = tuple[str, int]
"""Text, and how tightly it binds."""


def _constant(node: Const) -> str:
    type_ = node.type
    if type_.is_bool:
        return "true" if node.value else "false"
    if type_ is F32:
        return f"{np.float32(node.value)!s}f"
    return repr(node.value) if type_ in (I32, F64) else f"{type_}({node.value})"


def _wrapped(shown: _Shown, binding: int) -> str:
    return shown[0] if shown[1] >= binding else f"({shown[0]})"


def _linear(node: Linear, args: list[_Shown]) -> _Shown:
    terms = [
        (scale < 0, _wrapped(arg, _PRODUCT) + ("" if abs(scale) == 1 else f" * {abs(scale)}"))
        for arg, scale in zip(args, node.coefficients, strict=True)
    ]
    terms.sort(key=lambda term: term[0])
    if node.constant:
        constant = (node.constant < 0, str(abs(node.constant)))
        terms.insert(0 if terms[0][0] and not constant[0] else len(terms), constant)
    (is_negative, first), *rest = terms
    if not rest and not is_negative:
        return first, _PRODUCT
    tail = "".join(f" {'-' if negative else '+'} {term}" for negative, term in rest)
    return "-" * is_negative + first + tail, _SUM


def _operation(node: Apply, args: list[_Shown], listed: str) -> _Shown:
    op, type_ = node.op, node.type
    if op in _INFIX:
        symbol, binding = _INFIX[op]
        if type_.is_bool and op in (Op.AND, Op.OR):
            symbol *= 2
        return f"{_wrapped(args[0], binding)} {symbol} {_wrapped(args[1], binding + 1)}", binding
    if op is Op.NOT:
        return ("!" if type_.is_bool else "~") + _wrapped(args[0], _ATOM), _ATOM
    if op is Op.CAST:
        return f"{type_}({listed})", _ATOM
    if op is Op.BROADCAST:
        return f"x{type_.lanes}({listed})", _ATOM
    if op is Op.RAMP:
        listed += f", {type_.lanes}"
    elif op in (Op.REINTERPRET, Op.SATURATING_CAST, Op.UNDEF):
        listed = ", ".join(filter(None, (str(type_), listed)))
    return f"{op.name.lower()}({listed})", _ATOM


def _show(node: Expr, args: list[_Shown], name: Callable[[Var], str]) -> _Shown:
    if isinstance(node, Var):
        return name(node), _ATOM
    if type(node) is Const:
        return _constant(node), _ATOM
    if type(node) is Linear:
        return _linear(node, args)
    listed = ", ".join([text for text, _ in args])
    match node:
        case Apply():
            return _operation(node, args, listed)
        case Load():
            return f"{name(node.buffer)}[{listed}]", _ATOM
        case MaskedLoad():
            return f"{name(node.buffer)}[{args[0][0]} where {args[1][0]}]", _ATOM
        case Call():
            component = f"[{node.component}]" if node.component else ""
            return f"{node.array.name}[{listed}]{component}", _ATOM
        case Shuffle():
            first = ", ".join(map(str, node.lanes[:6])) + ", ..." * (len(node.lanes) > 6)
            return f"shuffle({listed}, lanes=[{first}])", _ATOM
        case ExternCall():
            return f"{node.name}({listed})", _ATOM
    assert isinstance(node, Text)
    return json.dumps(node.value, ensure_ascii=False), _ATOM


def format_expr(expr: Expr, name: Callable[[Var], str] = lambda var: var.name) -> str:
    """On one line. Parts too long to repeat are named, so the text grows with the DAG."""
    shown: dict[Expr, _Shown] = {}
    lets: list[str] = []
    for node in postorder((expr,)):
        shown[node] = _show(node, [shown[arg] for arg in node.args], name)
        if len(shown[node][0]) > _LONG and node is not expr:
            lets.append(f"let t{len(lets)} = {shown[node][0]} in ")
            shown[node] = (f"t{len(lets) - 1}", _ATOM)
    return "".join(lets) + shown[expr][0]


@dataclass
class _Scope:
    indent: str
    is_loop: bool
    lines: list[Line] = field(default_factory=list)
    known: list[Expr] = field(default_factory=list)


@dataclass(frozen=True)
class Naming:
    """Names and origins, which a nest that was lowered for another pipeline takes from this one."""

    symbol: Callable[[Var], Var]
    origin: Callable[[Origin], Origin]
    func: Callable[[Origin], str]
    units: Mapping[int, str]

    def var(self, var: Var) -> str:
        return self.symbol(var).name


def print_procedure(
    procedure: st.Procedure, title: str, naming: Naming, ids: Mapping[st.Stmt, StatementId]
) -> list[Line]:
    printer = _Printer(procedure.body, naming, ids)
    parameters = ", ".join(map(naming.var, procedure.parameters))
    body = printer.block(procedure.body, "  ")
    return [Line(f"func {title}({parameters}) {{"), *body, Line("}")]


class _Printer:
    def __init__(self, body: st.Body, naming: Naming, ids: Mapping[st.Stmt, StatementId]) -> None:
        self.naming, self.ids = naming, ids
        roots = [expr for stmt in st.walk(body) for expr in stmt.exprs()]
        self.uses = Counter(roots + [arg for node in postorder(roots) for arg in node.args])
        self.scopes: list[_Scope] = []
        self.shown: dict[Expr, _Shown] = {}
        self.depths: dict[Var, int] = {}
        self.counters: Counter[str] = Counter()
        self.data: list[Expr] = []

    def block(self, body: st.Body, indent: str, loop: Var | None = None) -> list[Line]:
        scope = _Scope(indent, loop is not None)
        if loop:
            self.depths[loop] = len(self.scopes)
        self.scopes.append(scope)
        for stmt in body:
            self.statement(stmt, scope)
        for node in self.scopes.pop().known:
            self.shown.pop(node, None)
        return scope.lines

    def line(self, scope: _Scope, stmt: st.Stmt, text: str) -> None:
        scope.lines.append(
            Line(scope.indent + text, self.ids.get(stmt), self.naming.origin(stmt.origin))
        )

    def expr(self, stmt: st.Stmt, root: Expr) -> str:
        for node in postorder((root,), self.shown):
            shown = _show(node, [self.shown[arg] for arg in node.args], self.naming.var)
            scope = self._home(node)
            if node.args and len(shown[0]) > (_SHORT if self.uses[node] > 1 else _LONG):
                name = self._fresh_name(node)
                self.line(scope, stmt, f"let {name} = {shown[0]}")
                shown = (name, _ATOM)
            self.shown[node] = shown
            (self.data if node.traits & (READS_MEMORY | HAS_EFFECTS) else scope.known).append(node)
        return self.shown[root][0]

    def _home(self, node: Expr) -> _Scope:
        if not node.traits & (READS_MEMORY | HAS_EFFECTS):
            depth = max([self.depths.get(var, 0) for var in node.free], default=0)
            for outer, inner in zip(self.scopes[depth:], self.scopes[depth + 1 :], strict=False):
                if inner.is_loop:
                    return outer
        return self.scopes[-1]

    def _fresh_name(self, node: Expr) -> str:
        stem = "v" if node.traits & READS_MEMORY else "c" if node.type.is_bool else "t"
        self.counters[stem] += 1
        return f"{stem}{self.counters[stem]}"

    def statement(self, stmt: st.Stmt, scope: _Scope) -> None:
        text = self._heading(stmt)
        # A value read from memory is shared within one statement only.
        while self.data:
            self.shown.pop(self.data.pop(), None)
        for var in stmt.defines():
            if var in self.depths:  # an earlier copy of an unrolled body defined it too
                self.shown = {node: it for node, it in self.shown.items() if var not in node.free}
            self.depths[var] = len(self.scopes) - 1
        bodies = stmt.bodies()
        if not bodies:
            self.line(scope, stmt, text)
            return
        loop = stmt.var if isinstance(stmt, st.For) else None
        inner = [self.block(body, scope.indent + "  ", loop) for body in bodies]
        self.line(scope, stmt, text + " {")
        scope.lines += inner[0]
        if len(inner) > 1 and inner[1]:
            between = {st.For: "elsewhere", st.If: "else", st.Fork: "and"}[type(stmt)]
            self.line(scope, stmt, f"}} {between} {{")
            scope.lines += inner[1]
        scope.lines.append(Line(scope.indent + "}"))

    def _heading(self, stmt: st.Stmt) -> str:
        name = self.naming.var

        def show(*exprs: Expr, between: str = ", ") -> str:
            return between.join([self.expr(stmt, expr) for expr in exprs])

        def dimensions(dims: tuple[st.Dimension, ...]) -> str:
            return ", ".join(
                f"{'folded ' * d.is_folded}({show(d.min, d.extent, d.stride)})" for d in dims
            )

        match stmt:
            case st.Store():
                mode = "" if stmt.mode is st.StoreMode.PLAIN else f"{stmt.mode.name.lower()} "
                where = show(*stmt.coordinates) + (f" where {show(stmt.mask)}" if stmt.mask else "")
                return f"{mode}{name(stmt.buffer)}[{where}] = {show(stmt.value)}"
            case st.Let():
                return f"let {name(stmt.var)} = {show(stmt.value)}"
            case st.For():
                text = f"{_LOOP_WORDS[stmt.kind]} {name(stmt.var)} in [{show(stmt.min, stmt.max)}]"
                if stmt.steady:
                    text += f" steady in [{show(stmt.steady.min, stmt.steady.max)}]"
                return text
            case st.If():
                return f"if {show(stmt.condition)}"
            case st.Produce():
                return f"produce {self.naming.func(self.naming.origin(stmt.origin))}"
            case st.Allocate():
                place = "" if stmt.memory is MemoryType.Auto else f" in {stmt.memory.name}"
                size = show(*stmt.extents) or "1"
                return f"allocate {name(stmt.buffer)}[{size}] of {stmt.buffer.element}{place}"
            case st.View():
                return f"view {name(stmt.buffer)} as [{dimensions(stmt.dimensions)}]"
            case st.Unpack():
                return f"let {show(stmt.data, *stmt.fields)} = unpack({name(stmt.descriptor)})"
            case st.Pack():
                data = show(*filter(None, (stmt.data, stmt.start)), between=" + ") or "null"
                packed = f"{name(stmt.descriptor)} = pack({data}, [{dimensions(stmt.dimensions)}])"
                return packed if stmt.exists else f"let {packed}"
            case st.CallNest():
                return f"{self.naming.units[stmt.index + 1]}({show(*stmt.arguments)})"
            case st.Prefetch():
                return f"prefetch {name(stmt.buffer)}[{show(*stmt.coordinates)}]"
            case st.Evaluate():
                return show(stmt.value)
            case st.Assert():
                return f"assert({show(stmt.condition, *stmt.message)})"
            case st.Free():
                return f"free {name(stmt.buffer)}"
        return type(stmt).__name__.lower()
