"""Constant bounds of integer expressions, cached on the nodes. They allow for wrap-around.

Floats get no bounds here, because a NaN lies within none.
"""

from collections.abc import Callable

from halide_nb.ir.expr import READS_MEMORY, Apply, Expr, Linear, Range
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder

HINTS = frozenset(
    {Op.LIKELY, Op.UNSAFE_PROMISE_CLAMPED, Op.MEMOIZE_TAG, Op.PRINT, Op.REQUIRE, Op.TRACED}
)
"""Operators whose value is their first operand's."""

# A sum with larger coefficients is more likely a hash than a coordinate, so it may well wrap.
_LARGEST_COORDINATE_SCALE = 1 << 16
_Bounds = tuple[int, int]


def range_of(expr: Expr) -> Range:
    """Inclusive bounds that hold in every lane."""
    if expr.range is None:
        for node in postorder((expr,), enter=lambda node: node.range is None):
            node.range = _compute(node)
    assert expr.range is not None
    return expr.range


def is_nonnegative(expr: Expr) -> bool:
    return range_of(expr)[0] >= 0


def may_wrap(node: Apply) -> bool:
    """Whether the exact result of this operation can fall outside its type."""
    exact = _exact(node)
    return exact is None or exact[0] < node.type.lowest or exact[1] > node.type.highest


def _compute(node: Expr) -> Range:
    whole = (node.type.lowest, node.type.highest)
    if not node.type.is_integer:
        return whole
    exact = None
    if type(node) is Apply:
        exact = _exact(node)
    elif type(node) is Linear:
        exact = _sum(node)
        is_coordinate = not node.traits & READS_MEMORY
        if is_coordinate and max(map(abs, node.coefficients)) <= _LARGEST_COORDINATE_SCALE:
            return (min(max(exact[0], whole[0]), whole[1]), max(min(exact[1], whole[1]), whole[0]))
    if exact is None or exact[0] < whole[0] or exact[1] > whole[1]:
        return whole
    return exact


def _bounds(expr: Expr) -> _Bounds:
    low, high = range_of(expr)
    return int(low), int(high)


def _sum(node: Linear) -> _Bounds:
    low = high = node.constant
    for arg, scale in zip(node.args, node.coefficients, strict=True):
        a, b = _bounds(arg)
        low += scale * (a if scale > 0 else b)
        high += scale * (b if scale > 0 else a)
    return low, high


def _exact(node: Apply) -> _Bounds | None:
    """Bounds on the result before it is wrapped to its type."""
    op, args = node.op, node.args
    if op is Op.SELECT:
        (a, b), (c, d) = _bounds(args[1]), _bounds(args[2])
        return min(a, c), max(b, d)
    if not args or not args[0].type.is_integer:
        return None
    if op in HINTS or op in (Op.CAST, Op.REINTERPRET, Op.BROADCAST):
        return _bounds(args[0])
    if op is Op.ABS:
        a, b = _bounds(args[0])
        return max(a, -b, 0), max(-a, b)
    if op in (Op.POPCOUNT, Op.COUNT_LEADING_ZEROS, Op.COUNT_TRAILING_ZEROS):
        return 0, node.type.bits
    if op is Op.RAMP:
        (a, b), (c, d) = _bounds(args[0]), _bounds(args[1])
        steps = node.type.lanes - 1
        return a + min(c, 0) * steps, b + max(d, 0) * steps
    rule = _BINARY.get(op)
    return rule(*_bounds(args[0]), *_bounds(args[1])) if rule else None


def _hull(*values: int) -> _Bounds:
    return min(values), max(values)


def _quotient(a: int, b: int, c: int, d: int) -> _Bounds:
    if c > 0:
        return _hull(a // c, a // d, b // c, b // d)
    if c == 0:
        return min(a, 0), max(b, 0)
    return -max(-a, b), max(-a, b)


def _remainder(a: int, b: int, c: int, d: int) -> _Bounds:
    highest = max(-c - 1, d - 1, 0)
    return 0, min(highest, b) if a >= 0 else highest


def _and(a: int, b: int, c: int, d: int) -> _Bounds | None:
    limits = [high for low, high in ((a, b), (c, d)) if low >= 0]
    return (0, min(limits)) if limits else None


def _or(a: int, b: int, c: int, d: int) -> _Bounds | None:
    return (0, (1 << max(b, d).bit_length()) - 1) if a >= 0 and c >= 0 else None


def _shift_left(a: int, b: int, c: int, d: int) -> _Bounds | None:
    return _hull(a << c, a << d, b << c, b << d) if 0 <= c <= d < 64 else None


def _shift_right(a: int, b: int, c: int, d: int) -> _Bounds | None:
    return _hull(a >> c, a >> d, b >> c, b >> d) if c >= 0 else None


_BINARY: dict[Op, Callable[[int, int, int, int], _Bounds | None]] = {
    Op.ADD: lambda a, b, c, d: (a + c, b + d),
    Op.SUB: lambda a, b, c, d: (a - d, b - c),
    Op.MUL: lambda a, b, c, d: _hull(a * c, a * d, b * c, b * d),
    Op.DIV: _quotient,
    Op.MOD: _remainder,
    Op.MIN: lambda a, b, c, d: (min(a, c), min(b, d)),
    Op.MAX: lambda a, b, c, d: (max(a, c), max(b, d)),
    Op.AND: _and,
    Op.OR: _or,
    Op.XOR: _or,
    Op.SHIFT_LEFT: _shift_left,
    Op.SHIFT_RIGHT: _shift_right,
}
