"""Which tail strategies keep the result of an update. A pure definition may use any of them."""

from __future__ import annotations

from collections.abc import Container, Sequence

from halide_nb.ir.expr import Const, Expr
from halide_nb.program.plan import Axis, AxisFuse, AxisSplit
from halide_nb.program.schedule import TailStrategy

Step = AxisSplit | AxisFuse

BLENDS = (TailStrategy.ShiftInwardsAndBlend, TailStrategy.RoundUpAndBlend)
_SHIFTING = {TailStrategy.ShiftInwards: "an update would be applied to some points twice"}
_ROUNDING = {
    **_SHIFTING,
    TailStrategy.RoundUp: "it would run into the next tile of an earlier split and update twice",
}
_REDUCING = dict.fromkeys(
    set(TailStrategy) - {TailStrategy.GuardWithIf, TailStrategy.Predicate, TailStrategy.Auto},
    "a reduction must visit each point of its domain exactly once",
)


def default(unsafe: Container[TailStrategy]) -> TailStrategy:
    """What Auto means where these strategies are unsafe."""
    for tail in (TailStrategy.ShiftInwards, TailStrategy.RoundUp):
        if tail not in unsafe:
            return tail
    return TailStrategy.GuardWithIf


def unsafe_in_update(axis: Axis, factor: Expr, steps: Sequence[Step]) -> dict[TailStrategy, str]:
    """The strategies that may not split this axis of an update, each with the reason."""
    if axis.is_reduction:
        return _REDUCING
    extents: dict[Axis, int] = {}
    confined: set[Axis] = set()  # running past the end of these revisits points
    for step in steps:
        if isinstance(step, AxisSplit):
            confined.add(step.inner)
            if step.old in confined or step.tail is TailStrategy.ShiftInwardsAndBlend:
                confined.add(step.outer)
            if isinstance(step.factor, Const):
                extents[step.inner] = int(step.factor.value)
                if step.old in extents:
                    extents[step.outer] = -(-extents[step.old] // extents[step.inner])
        else:
            if step.inner in confined or step.outer in confined:
                confined.add(step.fused)
            if step.inner in extents and step.outer in extents:
                extents[step.fused] = extents[step.inner] * extents[step.outer]
    divides = isinstance(factor, Const) and axis in extents and extents[axis] % factor.value == 0
    return _ROUNDING if axis in confined and not divides else _SHIFTING
