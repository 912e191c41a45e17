"""Check that the steps in working out a coordinate fit in an int32, or are finite floats.

    f[x] = src[min(x * x * p, 50)]    =>    assert x * x and x * x * p fit, for every x

Bounds are worked out as if nothing overflowed. A lane that did would wrap to somewhere outside
them. What `%` or a clamp on both sides confines may overflow freely, as hashes do. Likewise
a NaN lies within no bounds, and arises only from steps that are not finite.
"""

from collections.abc import Iterable, Iterator

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Bounds
from halide_nb.algebra.ranges import HINTS
from halide_nb.ir.expr import READS_MEMORY, Apply, Expr, Linear, Load, Var
from halide_nb.ir.ops import Op
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import ErrorCode, Stmt, check
from halide_nb.ir.traversal import postorder
from halide_nb.ir.types import BOOL, I32, I64
from halide_nb.lowering.context import Context
from halide_nb.lowering.regions import stage_regions
from halide_nb.lowering.stages import Footprint, Stage

_LARGE_SCALE = 1 << 10
_PRODUCTS = frozenset({Op.MUL, Op.SHIFT_LEFT})
_CAN_MAKE_NAN = {Op.ADD, Op.SUB, Op.MUL, Op.DIV} | {
    Op.STRICT_ADD,
    Op.STRICT_SUB,
    Op.STRICT_MUL,
    Op.STRICT_DIV,
}
_UNCONFINED = (
    {Op.ADD, Op.SUB, Op.DIV, Op.MIN, Op.MAX, Op.SELECT, Op.SHIFT_RIGHT} | HINTS | _PRODUCTS
)


def check_overflow(context: Context, needed: Footprint) -> list[Stmt]:
    body: list[Stmt] = []
    parameters = frozenset(context.symbols.parameters)
    for array, box in needed.items():
        if (func := context.symbols.funcs.get(array)) is None:
            continue
        for index, plan in enumerate(func.stages):
            stage = context.stage(func, plan)
            if risks := _risks(stage, parameters):
                bounds = stage.bounds(stage.scope(stage_regions(context, func, box)[index]))
                fits = s.all_of(_fits(end) for node in risks for end in _ends(node, bounds))
                message = f"A coordinate that {stage.name} accesses may overflow an int32."
                body += check(Origin(array, index), fits, ErrorCode.OUT_OF_BOUNDS, message)
            if steps := _float_steps(stage):
                bounds = stage.bounds(stage.scope(stage_regions(context, func, box)[index]))
                ends = (end for node in steps for end in bounds(node) if end is not None)
                holds = s.all_of(s.make(Op.IS_FINITE, BOOL, (end,)) for end in ends)
                message = (
                    f"A coordinate that {stage.name} accesses comes from a NaN or an infinity."
                )
                body += check(Origin(array, index), holds, ErrorCode.OUT_OF_BOUNDS, message)
    return body


def _coordinates(stage: Stage) -> Iterator[Expr]:
    stencils = (*stage.reads.values(), *stage.writes.values())
    return (base for stencil in stencils for offsets in stencil for base in offsets)


def _float_steps(stage: Stage) -> list[Expr]:
    """Those that read memory are left out, since their coordinates are clamped."""
    nodes = postorder(_coordinates(stage), enter=lambda node: type(node) is not Load)
    return [
        node
        for node in nodes
        if type(node) is Apply and node.type.is_float and node.op in _CAN_MAKE_NAN
        if not node.traits & READS_MEMORY
    ]


def _risks(stage: Stage, parameters: frozenset[Var]) -> list[Expr]:
    nodes = postorder(_coordinates(stage), enter=_passes_overflow_on)
    # Alone, a sum goes into an address in 64 bits. As an operand it may be a vector of int32s.
    operands = {arg for node in nodes if type(node) is Apply for arg in node.args}
    return [
        node
        for node in nodes
        if (type(node) is Apply and node.op in _PRODUCTS)
        or (type(node) is Linear and max(map(abs, node.coefficients)) > _LARGE_SCALE)
        or (type(node) is Linear and not parameters.isdisjoint(node.args))
        or (type(node) is Linear and node in operands)
    ]


def _passes_overflow_on(node: Expr) -> bool:
    if node.type is not I32 or type(node) is not Apply:
        return node.type is I32 and type(node) is Linear
    inner = {arg.op for arg in node.args if type(arg) is Apply}
    is_clamp = node.op in (Op.MIN, Op.MAX) and {Op.MIN, Op.MAX} <= {node.op, *inner}
    return node.op in _UNCONFINED and not is_clamp


def _ends(node: Expr, bounds: Bounds) -> Iterator[Expr]:
    """In 64 bits, the values among which are the least and the greatest that it takes."""
    if type(node) is not Apply:
        yield from _widened(bounds(node))
        return
    left, right = (_widened(bounds(arg)) for arg in node.args)
    if node.op is Op.SHIFT_LEFT:
        right = [s.minimum(amount, I32.bits) for amount in right]
    yield from (s.make(node.op, I64, (a, b)) for a in left for b in right)


def _widened(ends: Iterable[Expr | None]) -> list[Expr]:
    return [s.cast(I64, end) for end in dict.fromkeys(ends) if end is not None]


def _fits(value: Expr) -> Expr:
    return s.and_(s.le(value, int(I32.highest)), s.not_(s.lt(value, int(I32.lowest))))
