"""Expressions as text."""

from __future__ import annotations

import json
from collections.abc import Callable

import numpy as np

from halide_nb.ir.expr import (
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
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder
from halide_nb.ir.types import F32, F64, I32

ATOM, _PRODUCT, SUM = 10, 8, 7
INFIX = {
    Op.MUL: ("*", _PRODUCT),
    Op.DIV: ("/", _PRODUCT),
    Op.MOD: ("%", _PRODUCT),
    Op.ADD: ("+", SUM),
    Op.SUB: ("-", SUM),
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
_ON_BITS = frozenset({Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.AND, Op.OR, Op.XOR})
_LONG = 400

Shown = tuple[str, int]
"""Text, and how tightly it binds."""


def _constant(node: Const) -> str:
    type_ = node.type
    if type_.is_bool:
        return "true" if node.value else "false"
    if type_ is F32:
        return f"{np.float32(node.value)!s}f"
    return repr(node.value) if type_ in (I32, F64) else f"{type_}({node.value})"


def wrapped(shown: Shown, binding: int) -> str:
    return shown[0] if shown[1] >= binding else f"({shown[0]})"


def show_sum(node: Linear, args: list[Shown]) -> Shown:
    terms = [
        (scale < 0, wrapped(arg, _PRODUCT) + ("" if abs(scale) == 1 else f" * {abs(scale)}"))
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
    return "-" * is_negative + first + tail, SUM


def _operation(node: Apply, args: list[Shown], listed: str) -> Shown:
    op, type_ = node.op, node.type
    if op in INFIX:
        symbol, binding = INFIX[op]
        if type_.is_bool and op in (Op.AND, Op.OR):
            symbol *= 2
        # Few readers remember how shifts and bitwise operators bind.
        inner = _PRODUCT if op in _ON_BITS and not type_.is_bool else binding
        return f"{wrapped(args[0], inner)} {symbol} {wrapped(args[1], inner + 1)}", binding
    if op is Op.NOT:
        return ("!" if type_.is_bool else "~") + wrapped(args[0], ATOM), ATOM
    if op is Op.CAST:
        return f"{type_}({listed})", ATOM
    if op is Op.BROADCAST:
        return f"x{type_.lanes}({listed})", ATOM
    if op is Op.RAMP:
        listed += f", {type_.lanes}"
    elif op in (Op.REINTERPRET, Op.SATURATING_CAST, Op.UNDEF):
        listed = ", ".join(filter(None, (str(type_), listed)))
    return f"{op.name.lower()}({listed})", ATOM


def show_node(node: Expr, args: list[Shown], name: Callable[[Var], str]) -> Shown:
    if isinstance(node, Var):
        return name(node), ATOM
    if type(node) is Const:
        return _constant(node), ATOM
    if type(node) is Linear:
        return show_sum(node, args)
    listed = ", ".join([text for text, _ in args])
    match node:
        case Apply():
            return _operation(node, args, listed)
        case Load():
            return f"{name(node.buffer)}[{listed}]", ATOM
        case MaskedLoad():
            return f"{name(node.buffer)}[{args[0][0]} where {args[1][0]}]", ATOM
        case Call():
            component = f"[{node.component}]" if node.component else ""
            return f"{node.array.name}[{listed}]{component}", ATOM
        case Shuffle():
            first = ", ".join(map(str, node.lanes[:6])) + ", ..." * (len(node.lanes) > 6)
            return f"shuffle({listed}, lanes=[{first}])", ATOM
        case ExternCall():
            return f"{node.name}({listed})", ATOM
    assert isinstance(node, Text)
    return json.dumps(node.value, ensure_ascii=False), ATOM


def format_expr(expr: Expr, name: Callable[[Var], str] = lambda var: var.name) -> str:
    """On one line. Parts too long to repeat are named, so the text grows with the DAG."""
    shown: dict[Expr, Shown] = {}
    lets: list[str] = []
    for node in postorder((expr,)):
        shown[node] = show_node(node, [shown[arg] for arg in node.args], name)
        if len(shown[node][0]) > _LONG and node is not expr:
            lets.append(f"let t{len(lets)} = {shown[node][0]} in ")
            shown[node] = (f"t{len(lets) - 1}", ATOM)
    return "".join(lets) + shown[expr][0]
