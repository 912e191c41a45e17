"""What is known of a coordinate modulo a constant, cached on the nodes."""

from math import gcd

from halide_nb.ir.expr import READS_MEMORY, Alignment, Apply, Const, Expr, Linear
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder

_UNKNOWN = (1, 0)


def alignment_of(expr: Expr) -> Alignment:
    if expr.alignment is None:
        for node in postorder((expr,), enter=lambda node: node.alignment is None):
            modulus, remainder = _compute(node)
            node.alignment = (modulus, remainder % modulus if modulus else remainder)
    assert expr.alignment is not None
    return expr.alignment


def _compute(node: Expr) -> Alignment:
    if not node.type.never_wraps or node.traits & READS_MEMORY:
        return _UNKNOWN
    if type(node) is Const:
        return 0, int(node.value)
    if type(node) is Linear:
        modulus, remainder = 0, node.constant
        for arg, scale in zip(node.args, node.coefficients, strict=True):
            m, r = alignment_of(arg)
            modulus, remainder = gcd(modulus, m * scale), remainder + r * scale
        return modulus, remainder
    if type(node) is not Apply:
        return _UNKNOWN
    if node.op in (Op.LIKELY, Op.CAST):
        narrows = node.args[0].type.bits > node.type.bits
        return _UNKNOWN if narrows else alignment_of(node.args[0])
    if node.op not in (Op.MIN, Op.MAX, Op.SELECT, Op.MUL, Op.DIV, Op.MOD):
        return _UNKNOWN
    (m, r), (n, s) = map(alignment_of, node.args[-2:])
    if node.op is Op.MUL:
        return gcd(m * n, m * s, n * r), r * s
    if node.op is Op.DIV:
        return (m // s, r // s) if n == 0 and s > 0 and m % s == 0 else _UNKNOWN
    if node.op is Op.MOD:
        return (gcd(m, s), r) if n == 0 and s > 0 else _UNKNOWN
    return gcd(m, n, r - s), r
