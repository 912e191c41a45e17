"""The arithmetic in an expression, counted in simple instructions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from halide_nb.autoschedulers.analysis.coordinates import CoordinateReader
from halide_nb.ir.expr import Apply, Call, Const, Expr, ExternCall
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder

_CALL = 40.0
_WEIGHTS = {
    **dict.fromkeys((Op.LIKELY, Op.STRICT_FLOAT, Op.UNSAFE_PROMISE_CLAMPED, Op.REINTERPRET), 0.0),
    **dict.fromkeys((Op.LERP, Op.SATURATING_CAST, Op.ABSD, Op.MUL_SHIFT_RIGHT), 2.5),
    **dict.fromkeys((Op.SQRT, Op.FAST_INVERSE, Op.FAST_INVERSE_SQRT), 10.0),
    **dict.fromkeys((Op.FAST_EXP, Op.FAST_LOG, Op.FAST_SIN, Op.FAST_COS, Op.EXP), 14.0),
    **dict.fromkeys((Op.LOG, Op.ERF, Op.SIN, Op.COS, Op.FAST_POW), 25.0),
    **{op: 60.0 for op in Op if op is Op.POW or Op.TAN <= op <= Op.ATANH},
}


@dataclass
class Operations:
    """By the loops that they depend on, as bits: their number, and that times their bytes."""

    by_loops: dict[int, tuple[float, float]] = field(default_factory=dict)

    def add(self, loops: int, count: float, size: float) -> None:
        old_count, old_size = self.by_loops.get(loops, (0.0, 0.0))
        self.by_loops[loops] = old_count + count, old_size + size

    @property
    def count(self) -> float:
        return sum(count for count, _ in self.by_loops.values())


def operations_of(exprs: Iterable[Expr], reader: CoordinateReader) -> Operations:
    """Coordinates that follow the loops in steps cost nothing, as they become addresses."""

    def operands(node: Expr) -> Iterable[Expr]:
        is_read = isinstance(node, Call)
        return [arg for arg in node.args if not is_read or reader(arg).erratic]

    found = Operations()
    for node in postorder(exprs, enter=reader.loops_in, operands=operands):
        if isinstance(node, Apply | ExternCall):
            weight = _weight(node) if isinstance(node, Apply) else _CALL
            size = max(it.type.bytes for it in (node, *node.args))
            found.add(reader.loops_in(node), weight, weight * size)
    return found


def _weight(node: Apply) -> float:
    if node.op in (Op.DIV, Op.MOD):
        divisor = node.args[1]
        if not isinstance(divisor, Const):
            return 8.0 if node.type.is_float else 25.0
        return 1.0 if node.type.is_float or int(divisor.value).bit_count() == 1 else 3.0
    if node.op is Op.MUL and node.type.is_float:
        return 0.5  # most fuse with an addition
    return _WEIGHTS.get(node.op, 1.0)
