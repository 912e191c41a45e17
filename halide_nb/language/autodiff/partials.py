"""The chain rule, within one expression."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder
from halide_nb.language import float_math as m
from halide_nb.language import nodes
from halide_nb.language.expr import Expr, wrap
from halide_nb.language.nodes import Node
from halide_nb.language.operators import f64

# A rule takes the result's adjoint, the result and the operands, and gives the adjoints of the
# first operands. All of those have the adjoint's type.
Rule = Callable[..., Sequence[Expr]]


def _only(condition: Expr, value: Expr) -> Expr:
    return wrap(nodes.select(condition._node, value._node, ir.ZERO))


def _either(condition: Expr, adjoint: Expr) -> tuple[Expr, Expr]:
    return _only(condition, adjoint), _only(~condition, adjoint)


def _signed(condition: Expr, adjoint: Expr) -> Expr:
    return wrap(nodes.select(condition._node, adjoint._node, (-adjoint)._node))


def _power(d: Expr, result: Expr, a: Expr, b: Expr) -> Sequence[Expr]:
    return d * b * m.pow(a, b - 1), _only(a > 0, d * result * m.log(a))


_RULES: dict[Op, Rule] = {
    Op.ADD: lambda d, result, a, b: (d, d),
    Op.SUB: lambda d, result, a, b: (d, -d),
    Op.MUL: lambda d, result, a, b: (d * b, d * a),
    Op.DIV: lambda d, result, a, b: (d / b, -d * a / (b * b)),
    Op.MOD: lambda d, result, a, b: (d, -d * m.floor(a / b)),
    Op.MIN: lambda d, result, a, b: _either(a <= b, d),
    Op.MAX: lambda d, result, a, b: _either(a >= b, d),
    Op.FMA: lambda d, result, a, b, c: (d * b, d * a, d),
    Op.ABS: lambda d, result, a: (_signed(a > 0, d),),
    Op.ABSD: lambda d, result, a, b: (_signed(a > b, d), _signed(a <= b, d)),
    Op.LERP: lambda d, result, a, b, weight: (d * (1 - weight), d * weight, d * (b - a)),
    Op.SATURATING_CAST: lambda d, result, a: (_only(result == a, d),),
    Op.SQRT: lambda d, result, a: (d / (2 * result),),
    Op.FAST_INVERSE: lambda d, result, a: (-d * result * result,),
    Op.FAST_INVERSE_SQRT: lambda d, result, a: (-d * result / (2 * a),),
    Op.ERF: lambda d, result, a: (d * m.exp(-a * a) * f64(2 / math.sqrt(math.pi)),),
    Op.TAN: lambda d, result, a: (d * (1 + result * result),),
    Op.ASIN: lambda d, result, a: (d / m.sqrt(1 - a * a),),
    Op.ACOS: lambda d, result, a: (-d / m.sqrt(1 - a * a),),
    Op.ATAN: lambda d, result, a: (d / (1 + a * a),),
    Op.ATAN2: lambda d, result, y, x: (d * x / (x * x + y * y), -d * y / (x * x + y * y)),
    Op.SINH: lambda d, result, a: (d * m.cosh(a),),
    Op.COSH: lambda d, result, a: (d * m.sinh(a),),
    Op.TANH: lambda d, result, a: (d * (1 - result * result),),
    Op.ASINH: lambda d, result, a: (d / m.sqrt(a * a + 1),),
    Op.ACOSH: lambda d, result, a: (d / m.sqrt(a * a - 1),),
    Op.ATANH: lambda d, result, a: (d / (1 - a * a),),
    **dict.fromkeys((Op.EXP, Op.FAST_EXP), lambda d, result, a: (d * result,)),
    **dict.fromkeys((Op.LOG, Op.FAST_LOG), lambda d, result, a: (d / a,)),
    **dict.fromkeys((Op.SIN, Op.FAST_SIN), lambda d, result, a: (d * m.cos(a),)),
    **dict.fromkeys((Op.COS, Op.FAST_COS), lambda d, result, a: (-d * m.sin(a),)),
    **dict.fromkeys((Op.POW, Op.FAST_POW), _power),
}
_TRANSPARENT = (
    *(Op.LIKELY, Op.STRICT_FLOAT, Op.UNSAFE_PROMISE_CLAMPED),
    *(Op.MEMOIZE_TAG, Op.PRINT, Op.REQUIRE),
)


def _operand_adjoints(node: Node, adjoint: Node) -> Iterable[tuple[Node, Node]]:
    """The operands that `node` varies smoothly with, each with its share of the adjoint."""
    if isinstance(node, ir.ExternCall) and node.type.is_float:
        raise HalideError(f"The extern function {node.name} cannot be differentiated.")
    if not isinstance(node, ir.Apply) or node.type.is_bool:
        return ()
    if node.op in _TRANSPARENT or node.op is Op.CAST:
        truncates = node.type.is_integer and node.args[0].type.is_float
        return () if truncates else [(node.args[0], adjoint)]
    if node.op is Op.SELECT:
        shares = _either(wrap(node.args[0]), wrap(adjoint))
        return zip(node.args[1:], (share._node for share in shares), strict=True)
    if node.op not in _RULES:
        return ()  # rounding and bit operations are flat almost everywhere
    values = [wrap(nodes.cast(adjoint.type, each)) for each in (node, *node.args)]
    scale = node.args[-1].type.highest if node.op is Op.LERP else math.inf
    if math.isfinite(scale):  # an integer weight runs up to its type's maximum
        values[-1] /= wrap(ir.const(adjoint.type, scale))
    results = list(_RULES[node.op](wrap(adjoint), *values))
    if math.isfinite(scale):
        results[-1] /= wrap(ir.const(adjoint.type, scale))
    return zip(node.args, (nodes.cast(adjoint.type, r._node) for r in results), strict=True)


def _is_differentiable(node: Node) -> bool:
    return bool(node.traits & ir.READS_MEMORY) or any(isinstance(v, ir.Param) for v in node.free)


def leaf_adjoints(values: Sequence[Node], seeds: Sequence[Node]) -> dict[Node, Node]:
    """The adjoint of each Call and Param in `values`, whose own adjoints are `seeds`."""
    adjoints: dict[Node, Node] = {}

    def accumulate(node: Node, share: Node) -> None:
        if _is_differentiable(node):
            adjoints[node] = nodes.add(adjoints[node], share) if node in adjoints else share

    for value, seed in zip(values, seeds, strict=True):
        accumulate(value, seed)
    for node in reversed(postorder(values)):
        if node in adjoints:
            for operand, share in _operand_adjoints(node, adjoints[node]):
                accumulate(operand, share)
    return {leaf: d for leaf, d in adjoints.items() if isinstance(leaf, ir.Call | ir.Param)}
