"""Functions of real numbers.

Each works in its first operand's type if that is float16 or float64, and otherwise in float32.
"""

from __future__ import annotations

from collections.abc import Container

from halide_nb.errors import HalideError, user_facing
from halide_nb.ir.expr import apply
from halide_nb.ir.ops import Op
from halide_nb.ir.types import BF16, BOOL, F16, F32, F64, Type
from halide_nb.language import nodes
from halide_nb.language.expr import Expr, ExprLike, node_of, wrap
from halide_nb.language.operators import Unary, published

_FLOATS = (F16, BF16, F32, F64)


def _function(op: Op, doc: str) -> Unary:
    def function(x: ExprLike) -> Expr:
        node = nodes.real(node_of(x))
        return wrap(apply(op, node.type, (node,)))

    return published(function, op.name.lower(), doc)


def _restricted(op: Op, types: Container[Type], doc: str, result: Type | None = None) -> Unary:
    name = op.name.lower()

    def function(x: ExprLike) -> Expr:
        node = node_of(x)
        if node.type not in types:
            raise HalideError(f"{name} does not take a {node.type}. Cast it with hl.f32.")
        return wrap(apply(op, result or node.type, (node,)))

    return published(function, name, doc)


sqrt = _function(Op.SQRT, "The square root.")
exp = _function(Op.EXP, "e to the power of x.")
log = _function(Op.LOG, "The natural logarithm.")
sin = _function(Op.SIN, "The sine of an angle in radians.")
cos = _function(Op.COS, "The cosine of an angle in radians.")
tan = _function(Op.TAN, "The tangent of an angle in radians.")
asin = _function(Op.ASIN, "The inverse sine, in radians.")
acos = _function(Op.ACOS, "The inverse cosine, in radians.")
atan = _function(Op.ATAN, "The inverse tangent, in radians.")
sinh = _function(Op.SINH, "The hyperbolic sine.")
cosh = _function(Op.COSH, "The hyperbolic cosine.")
tanh = _function(Op.TANH, "The hyperbolic tangent.")
asinh = _function(Op.ASINH, "The inverse hyperbolic sine.")
acosh = _function(Op.ACOSH, "The inverse hyperbolic cosine.")
atanh = _function(Op.ATANH, "The inverse hyperbolic tangent.")
floor = _function(Op.FLOOR, "The nearest whole number at or below x, as a float.")
ceil = _function(Op.CEIL, "The nearest whole number at or above x, as a float.")
trunc = _function(Op.TRUNC, "x without its fraction, as a float: it is rounded towards zero.")
erf = _restricted(Op.ERF, (F32,), "The error function of a float32.")

fast_sin = _function(Op.FAST_SIN, "A quick, approximate sine that vectorises well.")
fast_cos = _function(Op.FAST_COS, "A quick, approximate cosine that vectorises well.")
fast_exp = _restricted(Op.FAST_EXP, (F32,), "A quick, approximate exp of a float32.")
fast_log = _restricted(Op.FAST_LOG, (F32,), "A quick, approximate log of a positive float32.")
fast_inverse = _restricted(Op.FAST_INVERSE, (F16, F32), "A quick, approximate 1 / x.")
fast_inverse_sqrt = _restricted(
    Op.FAST_INVERSE_SQRT, (F16, F32), "A quick, approximate 1 / sqrt(x)."
)

is_nan = _restricted(Op.IS_NAN, _FLOATS, "Whether a float is not a number.", BOOL)
is_inf = _restricted(Op.IS_INF, _FLOATS, "Whether a float is plus or minus infinity.", BOOL)
is_finite = _restricted(Op.IS_FINITE, _FLOATS, "Whether a float is neither NaN nor infinite.", BOOL)


@user_facing
def round(x: ExprLike) -> Expr:
    """The nearest whole number, as a float. A tie goes to the even one."""
    node = node_of(x)
    if not node.type.is_float:
        node = nodes.real(node)
    return wrap(apply(Op.ROUND, node.type, (node,)))


@user_facing
def fract(x: ExprLike) -> Expr:
    """The fraction that `trunc` drops. It has the sign of x."""
    return Expr(x) - trunc(x)


@user_facing
def hypot(x: ExprLike, y: ExprLike) -> Expr:
    """`sqrt(x * x + y * y)`."""
    return sqrt(Expr(x) * Expr(x) + Expr(y) * Expr(y))


@user_facing
def atan2(y: ExprLike, x: ExprLike) -> Expr:
    """The angle from the positive x axis to the point (x, y), from -pi to pi."""
    rise = nodes.real(node_of(y))
    return wrap(apply(Op.ATAN2, rise.type, (rise, nodes.cast(rise.type, node_of(x)))))


@user_facing
def pow(x: ExprLike, y: ExprLike) -> Expr:
    """x to the power of y, as `x ** y`. For a Python int y it multiplies, in x's own type."""
    return wrap(nodes.power(node_of(x), node_of(y)))


@user_facing
def fast_pow(x: ExprLike, y: ExprLike) -> Expr:
    """A quick, approximate float32 power of an x that is not negative."""
    return wrap(nodes.power(node_of(x), node_of(y), Op.FAST_POW))


@user_facing
def fma(a: ExprLike, b: ExprLike, c: ExprLike) -> Expr:
    """`a * b + c` for floats, rounded once, on every target and under `strict_float` too."""
    operands = [node_of(value) for value in (a, b, c)]
    type_ = nodes.common_type(
        nodes.common_type(operands[0].type, operands[1].type), operands[2].type
    )
    if not type_.is_float:
        raise HalideError(f"fma takes floats, not {type_}.")
    return wrap(apply(Op.FMA, type_, tuple(nodes.cast(type_, node) for node in operands)))


@user_facing
def strict_float(x: ExprLike) -> Expr:
    """Round each float operation in this expression as written: none is fused or reordered."""
    node = node_of(x)
    return wrap(apply(Op.STRICT_FLOAT, node.type, (node,)))
