"""For which values of a variable a condition holds."""

from dataclasses import dataclass, field
from functools import reduce

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Span
from halide_nb.algebra.linear import int_value, is_index, join, offset, split
from halide_nb.ir.expr import TRUE, Apply, Expr, Var, const
from halide_nb.ir.ops import Op

_DEEPEST = 16


@dataclass
class Solution:
    """Sufficient conditions: the variable is within all the bounds, and `provided` holds."""

    lowers: list[Expr] = field(default_factory=list)
    uppers: list[Expr] = field(default_factory=list)
    provided: Expr = TRUE
    is_exact: bool = True  # whether they are also necessary

    def include(self, other: "Solution") -> None:
        self.lowers += other.lowers
        self.uppers += other.uppers
        self.provided = s.and_(self.provided, other.provided)
        self.is_exact &= other.is_exact

    def within(self, span: Span) -> Span:
        return Span(
            reduce(s.maximum, self.lowers, span.min), reduce(s.minimum, self.uppers, span.max)
        )


def as_at_most_zero(condition: Expr) -> Expr | None:
    """For a comparison of coordinates, the e for which it says `e <= 0`."""
    if type(condition) is not Apply or condition.op not in (Op.LT, Op.LE):
        return None
    a, b = condition.args
    return offset(s.sub(a, b), condition.op is Op.LT) if is_index(a) and is_index(b) else None


def solve(excess: Expr, var: Var, depth: int = 0) -> Solution | None:
    """Solve `excess <= 0`, where one atom of it holds the variable and is monotonic in it."""
    terms, constant = split(excess)
    varying = [atom for atom in terms if var in atom.free]
    if not varying:
        return Solution(provided=s.le(excess, 0))
    if len(varying) > 1 or depth > _DEEPEST or excess.type is not var.type:
        return None
    (atom,) = varying
    scale = terms.pop(atom)
    rest = join(excess.type, terms, constant)
    is_upper = scale > 0
    if is_upper:
        limit = s.div(s.sub(const(rest.type, 0), rest), scale)
    else:
        limit = s.div(offset(rest, -scale - 1), -scale)
    if atom is var:
        return Solution(uppers=[limit]) if is_upper else Solution(lowers=[limit])
    return _solve_atom(atom, limit, is_upper, var, depth + 1) if type(atom) is Apply else None


def _solve_atom(atom: Apply, limit: Expr, is_upper: bool, var: Var, depth: int) -> Solution | None:
    def bounded(part: Expr, by: Expr) -> Solution | None:
        return solve(s.sub(part, by) if is_upper else s.sub(by, part), var, depth)

    if atom.op is Op.LIKELY:
        return bounded(atom.args[0], limit)
    if atom.op is Op.DIV and (divisor := int_value(atom.args[1]) or 0) > 0:
        return bounded(atom.args[0], offset(s.mul(limit, divisor), (divisor - 1) * is_upper))
    if atom.op not in (Op.MIN, Op.MAX):
        return None
    if (atom.op is Op.MIN) == is_upper:
        # Either side would do.
        solution = bounded(next(arg for arg in atom.args if var in arg.free), limit)
        if solution:
            solution.is_exact = False
        return solution
    first, second = (bounded(arg, limit) for arg in atom.args)
    if first is None or second is None:
        return None
    first.include(second)
    return first
