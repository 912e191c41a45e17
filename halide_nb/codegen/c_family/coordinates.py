"""Which integer arithmetic is written as signed int64, where C does not allow an overflow.

Compilers make better loops of that, and it reads better. It is kept for coordinates, and for no
more than two of them multiplied together. The rest is unsigned, so that it wraps.
"""

from collections.abc import Mapping
from itertools import groupby

from halide_nb.algebra.ranges import range_of
from halide_nb.codegen.c_family.nodes import wrapping
from halide_nb.codegen.values import is_wide
from halide_nb.ir.expr import Apply, Const, Expr, Linear, Var, const, linear
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder
from halide_nb.ir.types import I64

Terms = list[tuple[Expr, int]]

_MOST_FACTORS = 2
_NO_LARGER = frozenset({Op.ADD, Op.SUB, Op.DIV, Op.MOD, Op.MIN, Op.MAX, Op.SELECT, Op.CAST})


def _is_coordinate(node: Expr) -> bool:
    return is_wide(node) or (node.type is I64 and not node.traits)


def _factors_in(number: float) -> int:
    return sum(abs(number) > 1 << bits for bits in (16, 32, 62))


class Magnitudes:
    """Measures a value by how many coordinates it may be the product of."""

    def __init__(self) -> None:
        self._factors: dict[Expr, int] = {}

    def holds_data(self, var: Var) -> None:
        """What is read from memory may be garbage, which no check has seen."""
        self._factors[var] = _MOST_FACTORS + (var.type is I64)

    def stays_signed(self, root: Expr) -> bool:
        for node in postorder((root,), self._factors, _is_coordinate):
            self._factors[node] = self._count(node)
        return _is_coordinate(root) and self._factors[root] <= _MOST_FACTORS

    def _count(self, node: Expr) -> int:
        counts = list(map(self._known, node.args))
        if type(node) is Linear:
            terms = zip(counts, map(_factors_in, node.coefficients), strict=True)
            return max(*map(sum, terms), _factors_in(node.constant))
        if type(node) is Apply and node.op is Op.MUL:
            return sum(counts)
        if type(node) is Apply and node.op in _NO_LARGER and node.args[-1].type.is_integer:
            return max(counts)
        return self._known(node)

    def _known(self, node: Expr) -> int:
        if node in self._factors:
            return self._factors[node]
        count = _factors_in(max(map(abs, range_of(node))))
        return count if type(node) is Const else max(count, 1)


def signed_sum(terms: Terms, constant: int, depths: Mapping[Var, int]) -> Expr:
    """The terms that a loop does not change are added first, so that their sum is hoisted."""

    def depth(term: tuple[Expr, int]) -> int:
        return max([depths.get(var, 0) for var in term[0].free], default=0)

    def total(parts: Terms, constant: int) -> Expr:
        atoms, scales = zip(*parts, strict=True)
        return linear(atoms, scales, constant)

    outer: Terms = []
    for _, group in groupby(sorted(terms, key=depth), depth):
        outer = [*([(total(outer, 0), 1)] if len(outer) > 1 else outer), *group]
    return total(outer, constant)


def wrapping_sum(terms: Terms, constant: int) -> Expr:
    zero = const(terms[0][0].type, 0)
    total: Expr = zero
    for atom, scale in sorted(terms, key=lambda term: term[1] < 0):
        term = atom if abs(scale) == 1 else wrapping(Op.MUL, atom, abs(scale))
        is_first = total is zero and scale > 0
        total = term if is_first else wrapping(Op.SUB if scale < 0 else Op.ADD, total, term)
    return wrapping(Op.SUB if constant < 0 else Op.ADD, total, abs(constant)) if constant else total
