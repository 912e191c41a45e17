"""Bounds that the host can work out before a launch, on what varies inside the kernel."""

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Bounds, Span
from halide_nb.algebra.prover import highest_difference
from halide_nb.errors import HalideError
from halide_nb.ir.expr import ZERO, Apply, Expr, Linear, Var, const
from halide_nb.ir.ops import Op

Loops = dict[Var, Span]
"""The kernel's loops around some place, outermost first."""

# A constant beyond this is likely to come from the range of a type, and to be far too large.
_LARGEST_CONSTANT = 1 << 14
_MOST_CASES = 3


def largest(value: Expr, loops: Loops) -> Expr:
    """At least the most that a value can be in those loops, and a constant if that will do."""
    if value.free.isdisjoint(loops):
        return value
    if (highest := highest_difference(value, ZERO)) <= _LARGEST_CONSTANT:
        return const(value.type, highest)
    if cancelled := _cancelled(value, loops, _MOST_CASES):
        return cancelled
    for var, span in reversed(loops.items()):
        if (bound := Bounds({var: span}).highest(value)) is None:
            raise HalideError(f"A size in a GPU kernel has no bound: {value}")
        value = bound
    return value


def _cancelled(value: Expr, loops: Loops, cases: int) -> Expr | None:
    """`min(x + 15, w) + r - x` is at most `15 + r`, which intervals would not see."""
    if value.free.isdisjoint(loops):
        return value
    if type(value) is not Linear or not cases:
        return None
    for atom, scale in zip(value.args, value.coefficients, strict=True):
        if type(atom) is Apply and atom.op is (Op.MIN if scale > 0 else Op.MAX):
            for case in atom.args:
                opened = s.weighted_sum(value.type, ((value, 1), (atom, -scale), (case, scale)))
                if bound := _cancelled(opened, loops, cases - 1):
                    return bound
    return None
