"""Simplify under inequalities that are known to hold, such as those of an enclosing guard."""

from collections.abc import Callable

from halide_nb.algebra import simplify as s
from halide_nb.algebra.linear import is_index, offset, without_constant
from halide_nb.algebra.solve import as_at_most_zero
from halide_nb.ir.expr import FALSE, TRUE, Apply, Expr, Var
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import rewrite


class Facts:
    def __init__(self, highest: Callable[[Expr], Expr | None] = lambda expr: expr) -> None:
        """`highest` bounds an expression in the terms that the facts are given in."""
        self._highest = highest
        self.limits: dict[Expr, int] = {}  # for each e, the largest c with `e + c <= 0`
        self._vars: set[Var] = set()
        self._memo: dict[Expr, Expr] = {}

    def learn(self, excess: Expr) -> None:
        """That `excess <= 0`."""
        base, constant = without_constant(excess)
        self.limits[base] = max(constant, self.limits.get(base, constant))
        self._vars |= base.free

    def apply(self, expr: Expr) -> Expr:
        is_unaffected = self._vars.isdisjoint
        return rewrite(expr, self._decide, self._memo, lambda node: not is_unaffected(node.free))

    def _holds(self, excess: Expr) -> bool:
        if (highest := self._highest(excess)) is None:
            return False
        base, constant = without_constant(highest)
        return base in self.limits and constant <= self.limits[base]

    def _decide(self, node: Expr, args: tuple[Expr, ...]) -> Expr:
        node = s.resimplify(node, args)
        if type(node) is Apply and node.op in (Op.MIN, Op.MAX) and is_index(node):
            for low, high in (node.args, node.args[::-1]):
                if self._holds(s.sub(low, high)):
                    return low if node.op is Op.MIN else high
        elif excess := as_at_most_zero(node):
            if self._holds(excess):
                return TRUE
            if self._holds(offset(s.mul(excess, -1), 1)):
                return FALSE
        return node
