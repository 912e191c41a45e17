"""Rewrite rules for int32 and int64, which keep coordinates as linear forms.

In the examples, x, y and z have the rule's type, and w is an int32.
"""

from functools import reduce
from math import gcd

from halide_nb.algebra.alignment import alignment_of
from halide_nb.algebra.linear import (
    Terms,
    constant_difference,
    int_value,
    is_index,
    join,
    offset,
    split,
)
from halide_nb.algebra.prover import highest_difference, is_at_most
from halide_nb.algebra.ranges import range_of
from halide_nb.algebra.simplify import add, cast, div, make, mod, mul, operands, rule, weighted_sum
from halide_nb.ir.expr import FALSE, READS_MEMORY, TRUE, Apply, Expr, Linear, apply, const
from halide_nb.ir.ops import Op
from halide_nb.ir.types import I64, Type

Args = tuple[Expr, ...]

# Past this many, a sum or a chain of mins is left as it is, so that building one stays linear.
_MOST_TERMS = 32


def never_wraps(type_: Type) -> bool:
    return type_.never_wraps


def _positive_divisor(args: Args) -> int | None:
    divisor = int_value(args[1])
    return divisor if divisor and divisor > 0 and is_index(args[0]) else None


@rule(never_wraps, Op.ADD, Op.SUB)
def collect_terms(op: Op, type_: Type, args: Args) -> Expr | None:
    """x + 3; (x + y) - (y - z); x - x"""
    a, b = args
    if (amount := int_value(b)) is not None:
        return offset(a, amount if op is Op.ADD else -amount)
    if a.traits & b.traits & READS_MEMORY or len(a.args) + len(b.args) > _MOST_TERMS:
        return None
    return weighted_sum(type_, ((a, 1), (b, 1 if op is Op.ADD else -1)))


@rule(never_wraps, Op.MUL)
def scale_terms(op: Op, type_: Type, args: Args) -> Expr | None:
    """(x + y * 2 + 1) * 3"""
    scale = int_value(args[1])
    return None if scale is None else weighted_sum(type_, ((args[0], scale),))


@rule(never_wraps, Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.AND)
def bits_as_arithmetic(op: Op, type_: Type, args: Args) -> Expr | None:
    """x << 2; x >> 3; x & 7"""
    a, b = args[0], int_value(args[1])
    if b is None or not is_index(a):
        return None
    if op is Op.AND:
        return mod(a, b + 1) if 0 < b < 1 << 30 and b & (b + 1) == 0 else None
    # Longer shifts to the left pack bits, and may well overflow.
    if op is Op.SHIFT_LEFT:
        return mul(a, 1 << b) if 0 <= b <= 16 else None
    return div(a, 1 << b) if 0 <= b <= 30 else None


@rule(never_wraps, Op.DIV, Op.MOD)
def take_out_multiples(op: Op, type_: Type, args: Args) -> Expr | None:
    """(x * 8 + y) / 4; (x - 1) / 2; (x * 8 + y + 5) % 4; (min(x * 2, y * 4) + z) / 2;
    (min(x * 2 + 1, y * 4 + 3) + 1) / 2; min(x * 6 + 1, y * 3 + 4) % 3
    """
    divisor = _positive_divisor(args)
    if divisor is None:
        return None
    terms, constant = split(args[0])
    whole: Terms = {}
    rest: Terms = {}
    for atom, scale in terms.items():
        modulus, remainder = alignment_of(atom)
        if scale % divisor == 0:
            whole[atom] = scale // divisor
        elif modulus * scale % divisor == 0:
            whole[apply(Op.DIV, type_, (join(type_, {atom: scale}), args[1]))] = 1
            constant += remainder * scale % divisor
        else:
            rest[atom] = scale
    if not whole and 0 <= constant < divisor:
        return None
    remaining = make(op, type_, (join(type_, rest, constant % divisor), args[1]))
    return remaining if op is Op.MOD else add(join(type_, whole, constant // divisor), remaining)


@rule(never_wraps, Op.DIV, Op.MOD)
def divide_within_one_step(op: Op, type_: Type, args: Args) -> Expr | None:
    """(x % 2 - y % 2 * 3 - z % 2 + 4) / 8; clamp(x, 8, 11) / 4; clamp(x, -8, -5) % 4"""
    divisor = _positive_divisor(args)
    low, high = range_of(args[0])
    if divisor is None or low // divisor != high // divisor:
        return None
    quotient = int(low) // divisor
    return const(type_, quotient) if op is Op.DIV else offset(args[0], -quotient * divisor)


@rule(never_wraps, Op.DIV)
def merge_divisors(op: Op, type_: Type, args: Args) -> Expr | None:
    """(x / 2 + 1) / 3; (x * 2 + y * 6 + 3) / 4"""
    divisor = _positive_divisor(args)
    if divisor is None:
        return None
    terms, constant = split(args[0])
    if (common := gcd(divisor, *terms.values())) > 1:
        reduced = {atom: scale // common for atom, scale in terms.items()}
        return div(join(type_, reduced, constant // common), divisor // common)
    (atom, scale), *others = terms.items()
    if others or scale != 1 or type(atom) is not Apply or atom.op is not Op.DIV:
        return None
    first = _positive_divisor(atom.args)
    if first is None or first * divisor > 1 << 20:
        return None
    return div(offset(atom.args[0], constant * first), first * divisor)


@rule(never_wraps, Op.MIN, Op.MAX)
def drop_dominated(op: Op, type_: Type, args: Args) -> Expr | None:
    """min(x, x + 1); max(min(x, y), x); min(min(x + 1, y), x); max(x / 2 * 2, x);
    min(clamp(x - 1, y, z), clamp(x + 1, y, z)); max(max(x, 2), max(y, 5))
    """
    a, b = args
    if not (is_index(a) and is_index(b)):
        return None
    for low, high in ((a, b), (b, a)):
        if is_at_most(low, high):
            return low if op is Op.MIN else high
    kept, others = operands(op, a), operands(op, b)
    count = len(kept) + len(others)
    if not 2 < count <= _MOST_TERMS:
        return None
    for other in others:
        for position, leaf in enumerate(kept):
            if (gap := constant_difference(other, leaf)) is not None:
                kept[position] = other if (gap < 0) == (op is Op.MIN) else leaf
                break
        else:
            kept.append(other)
    return reduce(lambda x, y: make(op, type_, (x, y)), kept) if len(kept) < count else None


@rule(never_wraps, Op.EQ, Op.NE, Op.LT, Op.LE)
def compare_by_difference(op: Op, type_: Type, args: Args) -> Expr | None:
    """x < x + 1; x + 1 <= min(x, y); x == x + 2; x / 2 * 2 <= x; x * 2 != y * 2 + 1"""
    a, b = args
    if not (is_index(a) and is_index(b)):
        return None
    high, low = highest_difference(a, b), -highest_difference(b, a)
    if op in (Op.LT, Op.LE):
        strict = op is Op.LT
        return TRUE if high + strict <= 0 else FALSE if low + strict > 0 else None
    if low == high == 0:
        return TRUE if op is Op.EQ else FALSE
    (m, r), (n, s) = alignment_of(a), alignment_of(b)
    if high < 0 or low > 0 or (gcd(m, n) > 1 and (r - s) % gcd(m, n)):
        return FALSE if op is Op.EQ else TRUE
    return None


@rule(never_wraps, Op.CAST)
def widen_at_the_leaves(op: Op, type_: Type, args: Args) -> Expr | None:
    """i64(w * 2 + 1)"""
    (a,) = args
    if type_ is not I64 or type(a) is not Linear or not is_index(a):
        return None
    leaves = (cast(I64, atom) for atom in a.args)
    return weighted_sum(I64, zip(leaves, a.coefficients, strict=True), a.constant)
