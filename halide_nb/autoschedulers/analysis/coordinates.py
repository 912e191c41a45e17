"""How the coordinates of a read follow the loops of its stage.

    f[2 * x + 1, clamp(y, 0, 99) / 2, g[x, y] % 8]

The first takes steps of 2 with x. The second takes steps of 1/2 with y, as a clamp matters only at
the edges. The third is somewhere in [0, 7], and is erratic in x and y.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from halide_nb.ir.expr import READS_MEMORY, Apply, Expr, Var
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder

Interval = tuple[float, float]

_CLAMPS = frozenset({Op.MIN, Op.MAX})
_KEEPING = frozenset({Op.LIKELY, Op.STRICT_FLOAT, Op.UNSAFE_PROMISE_CLAMPED, Op.CAST})
_ROUNDING = {Op.FLOOR: (-1, 0), Op.CEIL: (0, 1), Op.ROUND: (-0.5, 0.5), Op.TRUNC: (-1, 0)}
_ARITHMETIC = _CLAMPS | _KEEPING | {*_ROUNDING, Op.ADD, Op.SUB, Op.MUL, Op.DIV}


class Coordinate(NamedTuple):
    """The sum of each loop's value times its step, and an offset between `low` and `high`."""

    steps: tuple[float, ...]
    low: float = 0
    high: float = 0
    erratic: int = 0  # a bit for each loop that moves the offset in a way that is not known
    identity: int = 0  # tells different erratic offsets apart

    @property
    def loops(self) -> int:
        """A bit for each loop that it depends on."""
        return sum(1 << loop for loop, step in enumerate(self.steps) if step) | self.erratic

    def plus(self, other: Coordinate, scale: float = 1) -> Coordinate:
        steps = tuple([a + scale * b for a, b in zip(self.steps, other.steps, strict=True)])
        low, high = sorted((scale * other.low, scale * other.high))
        identity = hash((self.identity, other.identity, scale)) if other.identity else self.identity
        erratic = self.erratic | other.erratic
        return Coordinate(steps, self.low + low, self.high + high, erratic, identity)

    def through(self, point: Point, count: int) -> Coordinate:
        """For a Func that is inlined at `point`, in a stage of `count` loops."""
        result = Coordinate((0,) * count, self.low, self.high)
        if self.erratic:
            sources = [at for loop, at in enumerate(point) if self.erratic >> loop & 1]
            identity = hash((self.identity, *sources))
            result = result._replace(erratic=loops_of(sources), identity=identity)
        for step, at in zip(self.steps, point, strict=False):
            if step:
                result = result.plus(at, step)
        return result

    def over(self, spans: Sequence[Interval]) -> Interval:
        low, high = self.low, self.high
        for step, (first, last) in zip(self.steps, spans, strict=True):
            if step:
                low += step * (first if step > 0 else last)
                high += step * (last if step > 0 else first)
        return low, high


Point = tuple[Coordinate, ...]


def loops_of(point: Sequence[Coordinate]) -> int:
    mask = 0
    for coordinate in point:
        mask |= coordinate.loops
    return mask


def envelopes(points: Sequence[Point]) -> list[Point]:
    """Points that take the same steps, as one whose offsets cover them all."""
    found: dict[object, Point] = {}
    for point in points:
        other = found.setdefault(key := tuple([it.steps for it in point]), point)
        found[key] = tuple(
            Coordinate(a.steps, min(a.low, b.low), max(a.high, b.high), a.erratic | b.erratic)
            for a, b in zip(point, other, strict=True)
        )
    return list(found.values())


class CoordinateReader:
    """For one stage. `intervals` bounds each of its nodes, and `value` gives a uniform one."""

    def __init__(
        self,
        loops: Sequence[Var],
        intervals: Mapping[Expr, Interval],
        value: Callable[[Expr], float],
    ) -> None:
        self._bits = {var: 1 << loop for loop, var in enumerate(loops)}
        self._intervals, self._value = intervals, value
        self._zero = Coordinate((0,) * len(loops))
        self._found: dict[Expr, Coordinate] = {
            var: Coordinate(tuple(float(it is var) for it in loops)) for var in loops
        }

    def loops_in(self, expr: Expr) -> int:
        return sum(self._bits.get(var, 0) for var in expr.free)

    def __call__(self, expr: Expr) -> Coordinate:
        for node in postorder([expr], self._found, self._is_arithmetic):
            assert isinstance(node, Apply)
            result = self._apply(node, [self._known(arg) for arg in node.args])
            self._found[node] = self._erratic(node) if result is None else result
        return self._known(expr)

    def _is_arithmetic(self, node: Expr) -> bool:
        return isinstance(node, Apply) and node.op in _ARITHMETIC and bool(self.loops_in(node))

    def _known(self, node: Expr) -> Coordinate:
        if node in self._found:
            return self._found[node]
        if self.loops_in(node) or node.traits & READS_MEMORY:
            return self._erratic(node)
        return self._zero._replace(low=(value := self._value(node)), high=value)

    def _erratic(self, node: Expr) -> Coordinate:
        low, high = self._intervals[node]
        return Coordinate(self._zero.steps, low, high, self.loops_in(node), node.serial)

    def _apply(self, node: Apply, operands: list[Coordinate]) -> Coordinate | None:
        a, b = (*operands, *operands)[:2]
        if not (any(a.steps) or any(b.steps)):
            return None
        match node.op:
            case Op.ADD | Op.SUB:
                return a.plus(b, 1 if node.op is Op.ADD else -1)
            case Op.MUL if _is_number(a) or _is_number(b):
                return self._zero.plus(*((b, a.low) if _is_number(a) else (a, b.low)))
            case Op.DIV if _is_number(b) and b.low > 0:
                remainder = 0 if node.type.is_float else b.low - 1
                return self._zero.plus(a._replace(low=a.low - remainder), 1 / b.low)
            case op if op in _CLAMPS and not (a.loops and b.loops):
                return a if a.loops else b
            case op if op in _ROUNDING:
                return a._replace(low=a.low + _ROUNDING[op][0], high=a.high + _ROUNDING[op][1])
            case Op.CAST if node.args[0].type.is_float and node.type.is_integer:
                return a._replace(low=a.low - 1) if a.low == a.high else a
            case op if op in _KEEPING and node.type.bits >= 32:
                return a
        return None


def _is_number(coordinate: Coordinate) -> bool:
    return coordinate.low == coordinate.high and not coordinate.loops
