"""Expand composite operators within whole expressions. `composites` defines each of them."""

from halide_nb.algebra import simplify as s
from halide_nb.algebra.linear import is_index
from halide_nb.algebra.simplify import rebuild, resimplify
from halide_nb.ir.expr import Apply, Expr, Load, apply
from halide_nb.ir.ops import Op
from halide_nb.ir.stmt import Body
from halide_nb.ir.traversal import rewrite
from halide_nb.ir.types import Type
from halide_nb.lowering.composites import expand
from halide_nb.lowering.narrow_floats import NARROW_FLOATS, widen_narrow_floats
from halide_nb.lowering.options import Options
from halide_nb.lowering.substitution import substitute

COMPOSITES = frozenset(op for op in Op if Op.ABSD <= op <= Op.FAST_INVERSE_SQRT)
_TRANSCENDENTAL = frozenset(op for op in COMPOSITES if op >= Op.EXP)


def expand_arithmetic(op: Op, type_: Type, args: tuple[Expr, ...]) -> Expr:
    """A composite, or the remainder of floats, in primitives. Not simplified."""
    if op is not Op.MOD:
        return expand(op, type_, args)
    a, b = args
    whole = apply(Op.FLOOR, type_, (apply(Op.DIV, type_, (a, b)),))
    return apply(Op.SUB, type_, (a, apply(Op.MUL, type_, (b, whole))))


def expand_node(node: Expr, args: tuple[Expr, ...]) -> Expr:
    """A `Rebuild` that leaves only primitives, simplified."""
    return _expanded(node, args) or resimplify(node, args)


def _expanded(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
    if type(node) is not Apply or not args:
        return None
    op, type_ = node.op, node.type
    if op in (Op.UNSAFE_PROMISE_CLAMPED, Op.MEMOIZE_TAG):
        return args[0]
    if op is Op.PAD_ROW:
        return _pad_row(*args)
    if op in COMPOSITES or (op is Op.MOD and type_.is_float):
        expansion = expand_arithmetic(op, type_, args)
    elif type_ in NARROW_FLOATS or args[0].type in NARROW_FLOATS:
        if not (widened := widen_narrow_floats(op, type_, args)):
            return None
        expansion = widened
    else:
        return None
    return rewrite(
        expansion,
        lambda inner, operands: _expanded(inner, operands) or rebuild(inner, operands),
        {arg: arg for arg in args},
    )


def _pad_row(extent: Expr, line: Expr) -> Expr:
    """Make a long row an odd number of cache lines, so that rows are aligned and share no set."""
    pairs = s.div(s.add(extent, s.sub(line, 1)), s.mul(line, 2))
    padded = s.mul(s.add(s.mul(pairs, 2), 1), line)
    return s.select(s.lt(extent, s.mul(line, 4)), extent, padded)


def expand_composites(body: Body, options: Options) -> Body:
    memo: dict[Expr, Expr] = {}
    return substitute(body, lambda expr: rewrite(expr, expand_node, memo))


def expose_bounds(expr: Expr, memo: dict[Expr, Expr]) -> Expr:
    """Expand the composites whose bounds follow from those of their primitives."""

    def expose(node: Expr, args: tuple[Expr, ...]) -> Expr:
        if type(node) is Apply and node.op is Op.ABSD and all(map(is_index, args)):
            return s.make(Op.ABS, node.type, (s.sub(*args),))
        if type(node) is Apply and node.op in COMPOSITES and node.op not in _TRANSCENDENTAL:
            return rewrite(
                expand(node.op, node.type, args), expose_anew, {arg: arg for arg in args}
            )
        return resimplify(node, args)

    def expose_anew(node: Expr, args: tuple[Expr, ...]) -> Expr:
        is_composite = type(node) is Apply and node.op in COMPOSITES
        return expose(node, args) if is_composite else rebuild(node, args)

    return rewrite(expr, expose, memo, lambda node: node.args and type(node) is not Load)
