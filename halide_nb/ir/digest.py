"""A digest of a procedure's meaning, which leaves out names and source positions.

Procedures with equal digests differ only in those, and `symbols` and `origins` pair them up.
"""

import hashlib
import struct
from dataclasses import dataclass

from halide_nb.ir.expr import (
    Apply,
    Buffer,
    Const,
    Expr,
    ExternCall,
    Linear,
    Load,
    Text,
    Var,
)
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import Procedure, walk
from halide_nb.ir.traversal import postorder


@dataclass(frozen=True)
class Digest:
    text: str
    symbols: list[Var]
    origins: list[Origin]


def digest(procedure: Procedure) -> Digest:
    statements = list(walk(procedure.body))
    roots = [expr for stmt in statements for expr in stmt.exprs()]
    defined = [var for stmt in statements for var in stmt.defines()]
    # In order of age, since that decides the order of terms in what the passes build.
    symbols = sorted({*procedure.parameters, *defined}, key=lambda var: var.serial)
    numbers: dict[Expr, int] = {var: number for number, var in enumerate(symbols)}
    rows: list[object] = [
        (var.element, var.table_range)
        if isinstance(var, Buffer)
        else (var.type, var.range, var.alignment)
        for var in symbols
    ]
    for node in postorder(roots, set(symbols)):
        rows.append((_payload(node, numbers), *[numbers[arg] for arg in node.args]))
        numbers[node] = len(numbers)
    rows.append([numbers[var] for var in procedure.parameters])
    rows += [
        (
            type(stmt).__name__,
            stmt.details(),
            [numbers[var] for var in stmt.defines()],
            [numbers[expr] for expr in stmt.exprs()],
            [len(body) for body in stmt.bodies()],
        )
        for stmt in statements
    ]
    text = hashlib.blake2b(repr(rows).encode(), digest_size=16).hexdigest()
    return Digest(text, symbols, [stmt.origin for stmt in statements])


def _payload(node: Expr, numbers: dict[Expr, int]) -> object:
    match node:
        case Linear():
            return node.coefficients, node.constant
        case Load():
            return numbers[node.buffer]
        case Apply():
            return node.op.value, node.type
        case Const():
            return node.type, struct.pack("d", node.value) if node.type.is_float else node.value
        case ExternCall():
            return node.name, node.type, node.is_pure
    assert isinstance(node, Text)
    return [node.value]
