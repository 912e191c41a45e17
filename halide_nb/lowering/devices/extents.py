"""Bounds that the host can work out before a launch, on what varies inside the kernel."""

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Bounds, Span
from halide_nb.algebra.linear import split
from halide_nb.algebra.prover import highest_difference
from halide_nb.errors import HalideError
from halide_nb.ir.expr import ZERO, Apply, Expr, Var, const
from halide_nb.ir.ops import Op

Loops = dict[Var, Span]
"""The kernel's loops around some place, outermost first."""

# A constant beyond this is likely to come from the range of a type, and to be far too large.
_LARGEST_CONSTANT = 1 << 14
_DEEPEST = 7
_CHOICES = (Op.MIN, Op.MAX, Op.SELECT)


def largest(value: Expr, loops: Loops) -> Expr:
    """At least the most that a value can be in those loops, and a constant if that will do."""
    if value.free.isdisjoint(loops):
        return value
    if (highest := highest_difference(value, ZERO)) <= _LARGEST_CONSTANT:
        return const(value.type, highest)
    if cancelled := _cancelled(value, loops, _DEEPEST):
        return cancelled
    for var, span in reversed(loops.items()):
        if (bound := Bounds({var: span}).highest(value)) is None:
            raise HalideError(f"A size in a GPU kernel has no bound: {value}")
        value = bound
    return value


def _cancelled(value: Expr, loops: Loops, depth: int) -> Expr | None:
    """`min(x + 15, w) + r - x` is at most `15 + r`, which intervals would not see."""
    if value.free.isdisjoint(loops):
        return value
    for atom, scale in split(value)[0].items() if depth else ():
        if type(atom) is Apply and atom.op in _CHOICES and not atom.free.isdisjoint(loops):
            parts = ((value, 1), (atom, -scale))
            cases = (s.weighted_sum(value.type, (*parts, (it, scale))) for it in atom.args[-2:])
            first, second = (_cancelled(case, loops, depth - 1) for case in cases)
            if atom.op is (Op.MIN if scale > 0 else Op.MAX):
                return s.minimum(first, second) if first and second else first or second
            return first and second and s.maximum(first, second)
    return None
