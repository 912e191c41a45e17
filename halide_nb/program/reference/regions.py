"""Predicts the box over which each Func is needed, by plain interval arithmetic.

A prediction only saves work. A Func that is read outside its box, or that has none because its box
is unbounded or mostly unused, is evaluated where it is read.
"""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from halide_nb.errors import HalideError
from halide_nb.ir.expr import Apply, Array, Call, Const, Expr, Var
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder
from halide_nb.program.algorithm import Definition, Function
from halide_nb.program.reference.storage import Box, volume

Interval = tuple[float, float]

_UNBOUNDED = 1 << 30  # a coordinate this far out comes from a type's limits, not from the program
_SMALL_BOX = 1 << 16  # points that are always worth storing
_MOST_WASTE = 16  # points stored for each one that is read


class Regions:
    """Interval arithmetic for one algorithm. `scalar` evaluates what is the same everywhere."""

    def __init__(self, functions: Sequence[Function], scalar: Callable[[Expr], float]) -> None:
        self._functions = functions
        self._scalar = scalar
        self._results: dict[tuple[Array, int], Interval] = {}
        for function in functions:
            if len(function.definitions) == 1:
                values = function.definitions[0].values
                found = self.intervals(values, dict.fromkeys(function.vars, (-math.inf, math.inf)))
                self._results |= {(function.array, i): found[v] for i, v in enumerate(values)}

    def domain(self, definition: Definition) -> Box:
        """The reduction domain."""
        starts = [int(self._scalar(dim.min)) for dim in definition.domain]
        spans = zip(starts, definition.domain, strict=True)
        return tuple(range(start, start + int(self._scalar(dim.extent))) for start, dim in spans)

    def predict(self, wanted: Mapping[Array, Box]) -> dict[Array, Box]:
        """The boxes that are worth storing in order to get the `wanted` ones."""
        needed = {array: box for array, box in wanted.items() if volume(box)}
        reads = {array: volume(box) for array, box in needed.items()}
        stored = {}
        for function in reversed(self._functions):
            box = needed.get(function.array)
            if box is None:
                continue
            points = reads[function.array]
            if is_bounded(box) and volume(box) <= max(_SMALL_BOX, _MOST_WASTE * points):
                stored[function.array], points = box, volume(box)
            for definition, stage_box in zip(
                function.definitions, self.boxes_by_stage(function, box), strict=False
            ):
                steps = points * volume(self.domain(definition))
                for call, read in self.reads(function, definition, stage_box):
                    if call.array is not function.array:
                        needed[call.array] = hull(needed.get(call.array, read), read)
                        reads[call.array] = reads.get(call.array, 0) + steps
        return stored

    def stage_boxes(self, function: Function, box: Box) -> list[Box]:
        """What each definition must get right for the last one to be right over `box`."""
        boxes = self.boxes_by_stage(function, box)
        if is_bounded(box) and not is_bounded(boxes[0]):
            raise HalideError(
                f"An update of {function.array.name} reads it at unbounded coordinates. Clamp them."
            )
        return boxes

    def boxes_by_stage(self, function: Function, box: Box) -> list[Box]:
        boxes = []
        for definition in function.definitions[:0:-1]:
            for call, read in self.reads(function, definition, box):
                # Reading the very point that it writes carries nothing from outside the box.
                if call.array is function.array and call.args != definition.args:
                    box = hull(box, read)
            boxes.append(box)
        return [box, *reversed(boxes)]

    def reads(self, function: Function, definition: Definition, box: Box) -> list[tuple[Call, Box]]:
        domain = self.domain(definition)
        if not volume(domain):
            return []
        variables = (*function.vars, *[dim.var for dim in definition.domain])
        scope = {var: (s[0], s[-1]) for var, s in zip(variables, box + domain, strict=True)}
        found = self.intervals(definition.exprs(), scope)
        return [
            (node, tuple(range(int(found[a][0]), int(found[a][1]) + 1) for a in node.args))
            for node in found
            if isinstance(node, Call)
        ]

    def intervals(
        self, roots: Iterable[Expr], scope: Mapping[Var, Interval]
    ) -> dict[Expr, Interval]:
        found: dict[Expr, Interval] = {}
        for node in postorder(roots):
            type_ = node.type
            interval = None
            if isinstance(node, Apply):
                interval = _apply(node, [found[arg] for arg in node.args])
            elif isinstance(node, Call):
                interval = self._results.get((node.array, node.component))
            elif isinstance(node, Const):
                interval = (node.value, node.value)
            elif isinstance(node, Var):
                interval = scope[node] if node in scope else (self._scalar(node),) * 2
            # What does not fit may have wrapped. A NaN does not fit either.
            if interval is None or not type_.lowest <= interval[0] <= interval[1] <= type_.highest:
                interval = (type_.lowest, type_.highest)
            found[node] = interval
        return found


def is_bounded(box: Box) -> bool:
    return all(span.start > -_UNBOUNDED and span.stop < _UNBOUNDED for span in box)


def hull(a: Box, b: Box) -> Box:
    spans = zip(a, b, strict=True)
    return tuple(range(min(p.start, q.start), max(p.stop, q.stop)) for p, q in spans)


def _corners(function: Callable[[float, float], float], a: Interval, b: Interval) -> Interval:
    values = [function(p, q) for p in a for q in b]
    return min(values), max(values)


def _apply(node: Apply, operands: list[Interval]) -> Interval | None:
    """Bounds on an operator's result, unless it wraps."""
    if not operands:
        return None
    a, b, c = (*operands, *operands, *operands)[:3]
    match node.op:
        case Op.ADD:
            return a[0] + b[0], a[1] + b[1]
        case Op.SUB:
            return a[0] - b[1], a[1] - b[0]
        case Op.MUL:
            return _corners(operator.mul, a, b)
        case Op.DIV if node.type.is_float:
            return _corners(operator.truediv, a, b) if b[0] > 0 or b[1] < 0 else None
        case Op.DIV:
            most = max(-a[0], a[1])
            return _corners(operator.floordiv, a, b) if b[0] > 0 else (-most, most)
        case Op.MOD if node.type.is_integer:
            return 0, max(-b[0], b[1], 1) - 1
        case Op.MIN:
            return _corners(min, a, b)
        case Op.MAX:
            return _corners(max, a, b)
        case Op.SELECT:
            return min(b[0], c[0]), max(b[1], c[1])
        case Op.GATHER:
            return min(lane[0] for lane in operands), max(lane[1] for lane in operands)
        case Op.AND if a[0] >= 0 or b[0] >= 0:
            return 0, min(highest for lowest, highest in (a, b) if lowest >= 0)
        case Op.SHIFT_RIGHT if b[0] >= 0:
            return _corners(lambda p, q: int(p) >> int(q), a, b)
        case Op.SHIFT_LEFT if b[0] >= 0 and b[1] < node.type.bits:
            return _corners(lambda p, q: int(p) << int(q), a, b)
        case Op.ABS:
            return 0, max(-a[0], a[1])
        case Op.CAST | Op.SATURATING_CAST if node.args[0].type.is_float and node.type.is_integer:
            # These intervals take no account of rounding, so leave room for it.
            return (math.floor(a[0]) - 1, math.ceil(a[1]) + 1) if a[1] - a[0] < math.inf else None
        case Op.FLOOR | Op.CEIL | Op.ROUND | Op.TRUNC:
            return a[0] - 1, a[1] + 1
        case Op.UNSAFE_PROMISE_CLAMPED:
            return b[0], c[1]
    return a if node.op in _VALUE_PRESERVING else None


_VALUE_PRESERVING = frozenset(
    {Op.CAST, Op.SATURATING_CAST, Op.LIKELY, Op.STRICT_FLOAT, Op.MEMOIZE_TAG, Op.PRINT, Op.REQUIRE}
)
