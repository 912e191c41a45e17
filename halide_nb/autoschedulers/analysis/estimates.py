"""The numbers that a schedule is chosen for."""

from __future__ import annotations

from halide_nb.algebra.simplify import rebuild
from halide_nb.errors import HalideError
from halide_nb.ir.expr import Array, Const, Expr, Field, Param, const, shape
from halide_nb.ir.traversal import rewrite
from halide_nb.ir.types import I32
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.naming import Names
from halide_nb.program.reference.storage import Box
from halide_nb.program.schedule import Bound, Schedule

_UNKNOWN = 16  # for a size that is read from a buffer


class Estimates:
    """`regions` has the box of each input and output. A constant `bound` serves as an estimate."""

    def __init__(self, algorithm: Algorithm, schedule: Schedule) -> None:
        self._algorithm, self._names = algorithm, Names(algorithm)
        self._values: dict[Expr, Expr] = {
            param: const(param.type, value) for param, value in algorithm.param_estimates.items()
        }
        self._bounds = [it for it in schedule.directives if isinstance(it, Bound)]
        self.regions: dict[Array, Box] = {}
        dimensions = {image.array: image.dimensions for image in algorithm.images}
        for function in algorithm.functions:
            if function.array in algorithm.outputs:
                dimensions[function.array] = len(function.vars)
        missing = [
            f"{self._names[array]}.set_estimates([{', '.join(['(min, extent)'] * count)}])"
            for array, count in dimensions.items()
            if not self._add(array, count)
        ]
        if missing:
            raise _missing("the size of every input and output", missing)

    def value(self, expr: Expr) -> float:
        """Of an expression that is the same at every point."""
        result = rewrite(expr, rebuild, self._values)
        if isinstance(result, Const):
            return result.value
        return 0 if isinstance(expr, Param) else _UNKNOWN

    def require(self, expr: Expr) -> None:
        """Refuse an expression that sets a size, if a Param in it has no estimate."""
        params = (it for it in self._algorithm.params if it in expr.free and it not in self._values)
        if missing := [f"{self._names[param]}.set_estimate(value)" for param in params]:
            raise _missing("the value of each Param that a size depends on", missing)

    def _add(self, array: Array, dimensions: int) -> bool:
        spans, stride = [], 1
        for dimension in range(dimensions):
            if (found := self._span(array, dimension)) is None:
                return False
            spans.append(found)
            for field, number in zip(Field, (found.start, len(found), stride), strict=True):
                self._values[shape(array, field, dimension)] = const(I32, min(number, I32.highest))
            stride *= len(found)
        self.regions[array] = tuple(spans)
        return True

    def _span(self, array: Array, dimension: int) -> range | None:
        for image in self._algorithm.images:
            if image.array is array and image.data:
                first = image.data.mins[dimension]
                return range(first, first + max(image.data.array.shape[dimension], 1))
        pair = self._algorithm.region_estimates.get(array, {}).get(dimension)
        variables = (it.vars[dimension] for it in self._algorithm.functions if it.array is array)
        var = next(variables, None)
        for bound in self._bounds:
            if bound.func is array and bound.var is var and isinstance(bound.extent, Const):
                pair = pair or (bound.min or const(I32, 0), bound.extent)
        if pair is None:
            return None
        for part in pair:
            self.require(part)
        first, extent = (int(self.value(part)) for part in pair)
        return range(first, first + max(extent, 1))


def _missing(what: str, calls: list[str]) -> HalideError:
    lines = "".join(f"\n  {call}" for call in calls)
    return HalideError(f"An autoscheduler needs an estimate of {what}. These are missing:{lines}")
