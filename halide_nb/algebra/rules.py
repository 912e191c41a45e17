"""Rewrite rules for values of any origin. `index_rules` has those for coordinates.

A commutative operator's constant is on the right. In the examples, x and y have the rule's type,
n is a uint8, and p and q are bools.
"""

import math

from halide_nb.algebra.linear import int_value
from halide_nb.algebra.ranges import range_of
from halide_nb.algebra.simplify import cast, make, mul, not_, rule, select
from halide_nb.ir.expr import FALSE, READS_MEMORY, TRUE, Apply, Const, Expr, const
from halide_nb.ir.ops import Op
from halide_nb.ir.types import F32, F64, Type

Args = tuple[Expr, ...]


def any_type(type_: Type) -> bool:
    return True


def integer(type_: Type) -> bool:
    return type_.is_integer


def wrapping(type_: Type) -> bool:
    return type_.is_integer and not type_.never_wraps


def boolean(type_: Type) -> bool:
    return type_.is_bool


def native_float(type_: Type) -> bool:
    return type_ in (F32, F64)


_IDENTITIES = {
    **dict.fromkeys((Op.ADD, Op.SUB, Op.OR, Op.XOR, Op.SHIFT_LEFT, Op.SHIFT_RIGHT), 0),
    **dict.fromkeys((Op.MUL, Op.DIV), 1),
}


@rule(any_type, *_IDENTITIES)
def drop_identity(op: Op, type_: Type, args: Args) -> Expr | None:
    """x + 0; x - 0; x * 1; x / 1"""
    a, b = args
    return a if type(b) is Const and b.value == _IDENTITIES[op] else None


@rule(integer, Op.MUL, Op.DIV, Op.MOD, Op.AND)
def absorb_into_zero(op: Op, type_: Type, args: Args) -> Expr | None:
    """x * 0; x / 0; x % 0; x & 0; x % 1"""
    b = int_value(args[1])
    return const(type_, 0) if b == 0 or (op is Op.MOD and b == 1) else None


@rule(boolean, Op.AND, Op.OR)
def meet_true(op: Op, type_: Type, args: Args) -> Expr | None:
    """p & True; p | True"""
    return (args[0] if op is Op.AND else TRUE) if args[1] is TRUE else None


@rule(any_type, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.SELECT)
def merge_equal_operands(op: Op, type_: Type, args: Args) -> Expr | None:
    """min(x, x); max(x, x); p & p; select(p, x, x)"""
    return args[-1] if args[-2] is args[-1] else None


@rule(wrapping, Op.ADD, Op.MUL)
def gather_constants(op: Op, type_: Type, args: Args) -> Expr | None:
    """(x + 100) + 90; (x * 7) * 50"""
    a, b = args
    if type(b) is Const and type(a) is Apply and a.op is op and type(a.args[1]) is Const:
        return make(op, type_, (a.args[0], make(op, type_, (a.args[1], b))))
    return None


@rule(native_float, Op.DIV)
def multiply_by_reciprocal(op: Op, type_: Type, args: Args) -> Expr | None:
    """x / 4"""
    a, b = args
    if type(b) is not Const or not 2**-100 < abs(b.value) < 2**100:
        return None
    # A float that becomes a coordinate must not move across an integer, so it stays exact.
    is_exact = abs(math.frexp(b.value)[0]) == 0.5
    return mul(a, const(type_, 1 / b.value)) if is_exact or a.traits & READS_MEMORY else None


@rule(integer, Op.MIN, Op.MAX)
def order_by_range(op: Op, type_: Type, args: Args) -> Expr | None:
    """min(x % 4, 7); max(x % 4, 7); max(y % 3, x % 4 + 2)"""
    for low, high in (args, args[::-1]):
        if range_of(low)[1] <= range_of(high)[0]:
            return low if op is Op.MIN else high
    return None


@rule(integer, Op.EQ, Op.NE, Op.LT, Op.LE)
def compare_by_range(op: Op, type_: Type, args: Args) -> Expr | None:
    """x % 4 < 4; x % 4 <= 3; 5 < x % 4; 4 <= x % 4; x % 4 == 9; x % 4 != 9; x <= x; x != x"""
    (a, b), (c, d) = range_of(args[0]), range_of(args[1])
    if args[0] is args[1]:
        return TRUE if op in (Op.EQ, Op.LE) else FALSE
    if op in (Op.EQ, Op.NE):
        return (FALSE if op is Op.EQ else TRUE) if b < c or d < a else None
    strict = op is Op.LT
    return TRUE if b + strict <= c else FALSE if d < a + strict else None


@rule(integer, Op.DIV, Op.MOD)
def divide_small_value(op: Op, type_: Type, args: Args) -> Expr | None:
    """(x % 4) / 5; (x % 4) % 5"""
    low, high = range_of(args[0])
    if 0 <= low <= high < range_of(args[1])[0]:
        return args[0] if op is Op.MOD else const(type_, 0)
    return None


_NEGATED = {Op.LT: Op.LE, Op.LE: Op.LT, Op.EQ: Op.NE, Op.NE: Op.EQ}


@rule(integer, Op.NOT)
def push_negation(op: Op, type_: Type, args: Args) -> Expr | None:
    """~~x; ~(x < y); ~(x <= y); ~(x == y); ~(x != y)"""
    (a,) = args
    if type(a) is not Apply:
        return None
    if a.op is Op.NOT:
        return a.args[0]
    if a.op in _NEGATED and a.args[0].type.is_integer:
        return make(_NEGATED[a.op], type_, a.args[::-1])
    return None


@rule(any_type, Op.SELECT)
def choose_by_condition(op: Op, type_: Type, args: Args) -> Expr | None:
    """select(True, x, y); select(False, x, y); select(~p, x, y); select(p, False, True)"""
    condition, a, b = args
    if type(condition) is Const:
        return a if condition.value else b
    if type(condition) is Apply and condition.op is Op.NOT:
        return select(condition.args[0], b, a)
    if {a, b} == {TRUE, FALSE}:
        return condition if a is TRUE else not_(condition)
    return None


@rule(any_type, Op.CAST, Op.REINTERPRET)
def drop_conversion_to_same_type(op: Op, type_: Type, args: Args) -> Expr | None:
    """same(x)"""
    return args[0] if args[0].type is type_ else None


@rule(integer, Op.CAST)
def skip_integer_cast(op: Op, type_: Type, args: Args) -> Expr | None:
    """i16(i64(x)); i64(i16(n)); f32(i32(n)); u8(u16(x))"""
    (a,) = args
    if type(a) is not Apply or a.op is not Op.CAST or a.type.is_bool:
        return None
    source = a.args[0]
    if not source.type.is_integer:
        return None
    is_lossless = a.type.lowest <= source.type.lowest and source.type.highest <= a.type.highest
    is_cut_anyway = type_.is_integer and 1 < type_.bits <= a.type.bits
    return cast(type_, source) if is_lossless or is_cut_anyway else None


@rule(any_type, Op.LIKELY)
def drop_empty_hint(op: Op, type_: Type, args: Args) -> Expr | None:
    """likely(True); likely(likely(x))"""
    (a,) = args
    return a if type(a) is Const or (type(a) is Apply and a.op is Op.LIKELY) else None
