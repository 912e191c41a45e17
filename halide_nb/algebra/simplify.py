"""The simplifier: constructors that simplify as they build.

Operands are taken to be simplified already. What is known of a variable is stored on the variable,
so a result depends on no context and holds wherever the expression is used.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, reduce

from halide_nb.algebra.folding import fold
from halide_nb.algebra.linear import Terms, accumulate, int_value, join
from halide_nb.ir.expr import (
    FALSE,
    READS_MEMORY,
    TRUE,
    Apply,
    Const,
    Expr,
    Linear,
    Var,
    apply,
    const,
)
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import rewrite
from halide_nb.ir.types import BOOL, Type

RuleBody = Callable[[Op, Type, tuple[Expr, ...]], Expr | None]


@dataclass(frozen=True)
class Rule:
    """Gives a simpler node, or None. Its docstring lists examples, which the tests check."""

    ops: tuple[Op, ...]
    holds_for: Callable[[Type], bool]  # asked of the last operand's type
    body: RuleBody


RULES: list[Rule] = []
_COMMUTATIVE = frozenset({Op.ADD, Op.MUL, Op.EQ, Op.NE, Op.AND, Op.OR, Op.XOR, Op.MIN, Op.MAX})


def rule(holds_for: Callable[[Type], bool], *ops: Op) -> Callable[[RuleBody], RuleBody]:
    def register(body: RuleBody) -> RuleBody:
        RULES.append(Rule(ops, holds_for, body))
        return body

    return register


@cache
def _rules_for(op: Op, type_: Type) -> tuple[RuleBody, ...]:
    return tuple(r.body for r in RULES if op in r.ops and r.holds_for(type_))


def make(op: Op, type_: Type, args: tuple[Expr, ...]) -> Expr:
    if not args:
        return apply(op, type_, args)
    if type(args[0]) is Const:
        constants = tuple(arg for arg in args if type(arg) is Const)
        if len(constants) == len(args):
            if folded := fold(op, type_, constants):
                return folded
        elif op in _COMMUTATIVE:
            args = (args[1], args[0])
    for body in _rules_for(op, args[-1].type):
        if (result := body(op, type_, args)) is not None:
            return result
    return apply(op, type_, args)


def rebuild(node: Expr, args: tuple[Expr, ...]) -> Expr:
    """A simplified node like this one, on new operands."""
    if type(node) is Linear:
        return weighted_sum(node.type, zip(args, node.coefficients, strict=True), node.constant)
    if type(node) is Apply:
        return make(node.op, node.type, args)
    return node.with_args(args)


def resimplify(node: Expr, args: tuple[Expr, ...]) -> Expr:
    """`rebuild` for a node that was simplified, which needs nothing done if it is the same."""
    return node if args == node.args else rebuild(node, args)


def weighted_sum(type_: Type, parts: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    terms: Terms = {}
    for part, scale in parts:
        constant += accumulate(terms, part, scale)
    data = [atom for atom in terms if atom.traits & READS_MEMORY]
    if len(data) > 1:
        # A sum of values keeps its shape, since flattening it would undo the user's sharing.
        addends = [join(type_, {atom: terms.pop(atom)}) for atom in data]
        terms[reduce(lambda a, b: apply(Op.ADD, type_, (a, b)), addends)] = 1
    return join(type_, terms, constant)


def recombine(expr: Expr) -> Expr:
    """`a / k * k + a % k` is `a`, as in the index of a dense buffer under a fused loop."""
    if type(expr) is not Linear:
        return expr
    terms = dict(zip(expr.args, expr.coefficients, strict=True))
    for atom, scale in terms.items():
        if type(atom) is Apply and atom.op is Op.MOD and (divisor := int_value(atom.args[1])):
            quotient = apply(Op.DIV, atom.type, atom.args)
            if terms.get(quotient) == scale * divisor:
                parts = ((atom, -scale), (quotient, -scale * divisor), (atom.args[0], scale))
                return recombine(weighted_sum(expr.type, ((expr, 1), *parts)))
    return expr


class Substitution:
    """Replaces variables, and simplifies. Work is shared between the expressions it is given."""

    def __init__(self, values: Mapping[Var, Expr]) -> None:
        self._memo: dict[Expr, Expr] = dict(values.items())
        self._is_unaffected = frozenset(values).isdisjoint

    def __call__(self, expr: Expr) -> Expr:
        is_unaffected = self._is_unaffected
        if is_unaffected(expr.free):
            return expr
        return rewrite(expr, rebuild, self._memo, lambda node: not is_unaffected(node.free))


def _binary(op: Op, result: Type | None = None) -> Callable[[Expr, Expr | int], Expr]:
    def build(a: Expr, b: Expr | int) -> Expr:
        return make(op, result or a.type, (a, const(a.type, b) if isinstance(b, int) else b))

    return build


add, sub, mul, div, mod = map(_binary, (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD))
minimum, maximum, and_, or_ = map(_binary, (Op.MIN, Op.MAX, Op.AND, Op.OR))
eq, ne, lt, le = (_binary(op, BOOL) for op in (Op.EQ, Op.NE, Op.LT, Op.LE))


def not_(a: Expr) -> Expr:
    return make(Op.NOT, a.type, (a,))


def select(condition: Expr, a: Expr, b: Expr) -> Expr:
    return make(Op.SELECT, a.type, (condition, a, b))


def cast(type_: Type, a: Expr) -> Expr:
    return make(Op.CAST, type_, (a,))


def likely(a: Expr) -> Expr:
    return make(Op.LIKELY, a.type, (a,))


def all_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(and_, conditions, TRUE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(or_, conditions, FALSE)


def operands(op: Op, expr: Expr) -> list[Expr]:
    """The leaves of a tree of one operator, left to right."""
    leaves, pending = [], [expr]
    seen: set[Expr] = set()
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            if type(node) is Apply and node.op is op:
                pending.extend(reversed(node.args))
            else:
                leaves.append(node)
    return leaves
