"""Says an autoscheduler's vector widths as a person would, so that they suit other machines too.

out.vectorize(x, 32)    =>    vec = target.natural_vector_size(hl.Float(32))
                              out.vectorize(x, 2 * vec)
"""

from __future__ import annotations

from dataclasses import replace

from halide_nb.ir.expr import Array, Const, Expr, Var
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.types import Type
from halide_nb.language.late_values import known_size
from halide_nb.language.types import public_type
from halide_nb.program import schedule as d
from halide_nb.program.algorithm import Algorithm
from halide_nb.target import Target
from halide_nb.target.vector_size import VectorSize


def with_vector_sizes(algorithm: Algorithm, schedule: d.Schedule, target: Target) -> d.Schedule:
    """On this target it is the same schedule."""
    if target.has_gpu_feature():
        return schedule
    types = {it.array: it.types[0] for it in algorithm.functions}
    types |= {it.array: it.type for it in algorithm.images}
    for it in schedule.directives:
        if isinstance(it, d.Wrap | d.RFactor):
            types[it.wrapper if isinstance(it, d.Wrap) else it.intermediate] = types[it.func]
    widths = _Widths(types, target)
    vectorized: set[tuple[Array, int, Var]] = set()  # whole, by a later directive
    directives = []
    for it in reversed(schedule.directives):
        match it:
            case d.SetLoopKind(var, LoopKind.Vectorized, None):
                vectorized.add((it.func, it.stage, var))
            case d.SetLoopKind(_, LoopKind.Vectorized, Const() as factor):
                it = replace(it, factor=widths.named(it.func, factor))
            case d.Split() if (it.func, it.stage, it.inner) in vectorized:
                vectorized.remove((it.func, it.stage, it.inner))
                it = replace(it, factor=widths.named(it.func, it.factor))
            case d.Tile():
                loops = [(it.func, it.stage, inner) for inner in it.inner]
                factors = tuple(
                    widths.named(it.func, factor) if loop in vectorized else factor
                    for loop, factor in zip(loops, it.factors, strict=True)
                )
                vectorized.difference_update(loops)
                it = replace(it, factors=factors)
        directives.append(it)
    return d.Schedule(tuple(reversed(directives)))


class _Widths:
    def __init__(self, types: dict[Array, Type], target: Target) -> None:
        self._types, self._target = types, target
        self._widest = max(types.values(), key=lambda type_: (type_.bits, type_.is_float))

    def named(self, func: Array, width: Expr) -> Expr:
        """A multiple of a vector of the Func's type, or else of the pipeline's widest."""
        if not isinstance(width, Const):
            return width
        for type_ in (self._types[func], self._widest):
            lanes = self._target.natural_vector_size(public_type(type_))
            count, rest = divmod(int(width.value), lanes)
            size = lanes if count == 1 else count * lanes
            if lanes > 1 and not rest and isinstance(size, VectorSize):
                return known_size(size)
        return width
