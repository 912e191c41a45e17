"""Constant bounds on the difference of two coordinates, with a bounded effort.

Interval arithmetic loses what `min(x + 7, w) - x` has in common with x. This opens such atoms case
by case, so that the common terms cancel.
"""

import math
from functools import lru_cache

from halide_nb.algebra.linear import Terms, accumulate, int_value, is_index, split
from halide_nb.algebra.ranges import range_of
from halide_nb.ir.expr import Apply, Expr
from halide_nb.ir.ops import Op

_STEPS = 48
_OPENABLE = frozenset({Op.MIN, Op.MAX, Op.SELECT, Op.DIV, Op.LIKELY})
# A bound this large comes from the limits of a type, and says nothing of the program.
_USEFUL = 1 << 24


@lru_cache(maxsize=4096)
def highest_difference(a: Expr, b: Expr) -> float:
    """A constant that `a - b` never exceeds, or infinity."""
    if not (is_index(a) and is_index(b)):
        return range_of(a)[1] - range_of(b)[0]
    terms, constant = split(a)
    constant += accumulate(terms, b, -1)
    highest = _Search().highest(terms, constant)
    return highest if highest < _USEFUL else math.inf


def is_at_most(a: Expr, b: Expr) -> bool:
    return range_of(a)[1] <= range_of(b)[0] or highest_difference(a, b) <= 0


def exact_difference(a: Expr, b: Expr) -> int | None:
    """`a - b`, if it is provably a constant."""
    highest = highest_difference(a, b)
    return int(highest) if highest < math.inf and highest == -highest_difference(b, a) else None


class _Search:
    def __init__(self) -> None:
        self.steps = _STEPS

    def highest(self, terms: Terms, constant: int) -> float:
        bound: float = constant
        for atom, scale in terms.items():
            bound += scale * range_of(atom)[scale > 0]
        if len(terms) < 2 or self.steps <= 0:
            return bound
        chosen = self._choose(terms)
        if chosen is None:
            return bound
        self.steps -= 1
        rest = dict(terms)
        return min(bound, self._open(chosen, rest.pop(chosen), rest, constant))

    @staticmethod
    def _choose(terms: Terms) -> Apply | None:
        """The atom to open next: first those where every case must hold, then those where one."""
        best, best_rank = None, 0
        for atom, scale in terms.items():
            if not any(
                other is not atom and not atom.free.isdisjoint(other.free) for other in terms
            ):
                if scale * range_of(atom)[scale > 0] >= _USEFUL:
                    return None
            elif type(atom) is Apply and atom.op in _OPENABLE:
                if atom.op is Op.DIV and (int_value(atom.args[1]) or 0) <= 0:
                    continue
                rank = 1 if _needs_one_case(atom, scale) else 2
                if rank > best_rank:
                    best, best_rank = atom, rank
        return best

    def _open(self, atom: Apply, scale: int, rest: Terms, constant: int) -> float:
        def with_case(case: Expr) -> float:
            terms = dict(rest)
            return self.highest(terms, constant + accumulate(terms, case, scale))

        if atom.op is Op.LIKELY:
            return with_case(atom.args[0])
        if atom.op is Op.DIV:
            # Multiply through by the divisor: k * (a / k) lies in [a - (k - 1), a].
            divisor = int_value(atom.args[1]) or 1
            terms = {other: coefficient * divisor for other, coefficient in rest.items()}
            slack = 0 if scale > 0 else -scale * (divisor - 1)
            total = constant * divisor + slack + accumulate(terms, atom.args[0], scale)
            return self.highest(terms, total) // divisor
        first = with_case(atom.args[-2])
        if _needs_one_case(atom, scale):
            return min(first, with_case(atom.args[-1]))
        return math.inf if first >= _USEFUL else max(first, with_case(atom.args[-1]))


def _needs_one_case(atom: Apply, scale: int) -> bool:
    return atom.op is (Op.MIN if scale > 0 else Op.MAX)
