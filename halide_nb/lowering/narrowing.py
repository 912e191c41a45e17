"""Do integer vector arithmetic in half as many bits, where the values are known to fit.

    uint8((int32(a) + int32(b) * 2) / 3)    =>    uint8((uint16(a) + uint16(b) * 2) / 3)

Twice as many lanes then share an instruction. Only what was widened is narrowed, so no
truncation is ever added.
"""

import math

from halide_nb.algebra import simplify as s
from halide_nb.algebra.ranges import range_of
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import READS_MEMORY, Apply, Buffer, Expr, Load, MaskedLoad, apply
from halide_nb.ir.ops import COMPARISONS, Op
from halide_nb.ir.traversal import keep, rewrite
from halide_nb.ir.types import Type, TypeCode
from halide_nb.lowering import vectors
from halide_nb.lowering.options import Options
from halide_nb.lowering.substitution import substitute

# The low bits of these depend only on the low bits of their operands.
_MODULAR = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.SELECT})
_EXACT = frozenset({Op.MIN, Op.MAX, Op.DIV, Op.MOD, Op.SHIFT_RIGHT, *COMPARISONS})
_SATURATING = {Op.ADD: Op.SATURATING_ADD, Op.SUB: Op.SATURATING_SUB}


def narrow_arithmetic(body: st.Body, options: Options) -> st.Body:
    narrower, memo = _Narrower(), dict[Expr, Expr]()
    if not reads_integers(body):
        return body
    return substitute(body, lambda expr: rewrite(expr, narrower.rebuild, memo, is_vector_data))


def reads_integers(body: st.Body) -> bool:
    """If not, there is too little integer arithmetic on data to be worth a search."""
    stored = [stmt.value for stmt in st.walk(body) if isinstance(stmt, st.Store | st.Let)]
    used = frozenset[Expr]().union(*[value.free for value in stored])
    return any(isinstance(var, Buffer) and var.element.is_integer for var in used)


def is_vector_data(node: Expr) -> bool:
    return bool(node.traits & READS_MEMORY) and (
        node.type.lanes > 1 or (type(node) is Apply and node.op >= Op.VECTOR_REDUCE_ADD)
    )


def fits(node: Expr, type_: Type) -> bool:
    low, high = range_of(node)
    return type_.lowest <= low and high <= type_.highest


def convert(type_: Type, node: Expr) -> Expr:
    """A cast of an integer vector, without the casts beneath it that this one undoes."""
    while type(node) is Apply and node.op is Op.CAST and node.args[0].type.is_integer:
        if node.type.bits < type_.bits and not fits(node.args[0], node.type):
            break
        node = node.args[0]
    if type(node) is Apply and node.op is Op.BROADCAST:
        return vectors.broadcast(s.cast(type_.with_lanes(1), node.args[0]), type_.lanes)
    return node if node.type is type_ else apply(Op.CAST, type_, (node,))


def _half_for(*nodes: Expr) -> Type | None:
    """A type of half their width that holds all of their values."""
    half = nodes[0].type.with_bits(nodes[0].type.bits // 2)
    for code in (TypeCode.UINT, TypeCode.INT):
        if all(fits(node, half.with_code(code)) for node in nodes):
            return half.with_code(code)
    return None


class _Narrower:
    def __init__(self) -> None:
        self._lows: dict[Expr, Expr] = {}  # for a wide node, one with the low half of its bits

    def rebuild(self, node: Expr, args: tuple[Expr, ...]) -> Expr:
        if isinstance(node, Load | MaskedLoad) or type(node) is not Apply:
            return keep(node, args)
        result = self._make(node.op, node.type, args)
        if result is not node and node.type.is_integer:
            # The value is the same, and wrapped intermediates should not hide its bounds.
            (a, b), (c, d) = range_of(node), range_of(result)
            result.range = (max(a, c), min(b, d))
        return result

    def _low(self, node: Expr) -> Expr | None:
        if type(node) is Apply and node.op is Op.BROADCAST:
            return node
        if type(node) is Apply and node.op is Op.CAST and node.args[0].type.is_integer:
            (source,) = node.args
            return source if source.type.bits < node.type.bits else self._lows.get(source)
        return self._lows.get(node)

    def _make(self, op: Op, type_: Type, args: tuple[Expr, ...]) -> Expr:
        wide, operand_type = apply(op, type_, args), args[-1].type
        if not operand_type.is_integer or operand_type.bits < 16 or operand_type.lanes == 1:
            return wide
        if op is Op.CAST:
            is_cut = type_.is_integer and 1 < type_.bits < operand_type.bits
            low = self._low(args[0]) if is_cut else None
            if is_cut and (saturated := self._saturated(type_, low or args[0])):
                return saturated
            if low is None:
                return wide
            is_last = low.type.bits <= type_.bits or low not in self._lows
            return convert(type_, low) if is_last else self._make(op, type_, (low,))
        kept, operands = (args[:1], args[1:]) if op is Op.SELECT else ((), args)
        lows = [low for operand in operands if (low := self._low(operand))]
        if len(lows) < len(operands) or not (half := self._type_for(wide, operands)):
            return wide
        narrow = (*kept, *[convert(half, low) for low in lows])
        if op in COMPARISONS:
            return self._make(op, type_, narrow)
        result = self._make(op, half.with_code(type_.code) if op is Op.ABS else half, narrow)
        if holder := _half_for(wide):
            return convert(type_, convert(holder, result))
        self._lows[wide] = result
        return wide

    def _saturated(self, type_: Type, value: Expr) -> Expr | None:
        """A sum or difference of widened values that is clamped to their type, as one operation."""
        low, high = type_.lowest, type_.highest
        while type(value) is Apply and value.op in (Op.MIN, Op.MAX):
            limit = high if value.op is Op.MIN else low
            inner = [it for it in value.args if range_of(it) != (limit, limit)]
            if len(inner) != 1:
                return None
            low, high = (low, math.inf) if value.op is Op.MIN else (-math.inf, high)
            (value,) = inner
        if type(value) is not Apply or value.op not in _SATURATING:
            return None
        (a, b), (c, d) = map(range_of, value.args)
        least, most = (a + c, b + d) if value.op is Op.ADD else (a - d, b - c)
        is_exact = value.type.lowest <= least and most <= value.type.highest
        is_clamped = low <= least and most <= high and not fits(value, type_)
        if not (
            is_exact and is_clamped and all(fits(it, type_) and self._low(it) for it in value.args)
        ):
            return None
        return apply(_SATURATING[value.op], type_, tuple(convert(type_, it) for it in value.args))

    @staticmethod
    def _type_for(wide: Expr, operands: tuple[Expr, ...]) -> Type | None:
        """In which the operation gives the low half of its result."""
        assert type(wide) is Apply
        op, bits = wide.op, operands[0].type.bits // 2
        if op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT):
            low, high = range_of(operands[1])
            if low < 0 or high >= bits:
                return None
        if op in _MODULAR or op is Op.SHIFT_LEFT:
            return _half_for(wide) or wide.type.with_bits(bits).with_code(TypeCode.UINT)
        if op is Op.ABS:
            half = operands[0].type.with_bits(bits)
            return half if half.is_signed and fits(operands[0], half) else None
        # The quotient of the lowest value and -1 does not fit.
        is_safe = op is not Op.DIV or range_of(operands[1])[0] >= 0
        return _half_for(*operands) if op in _EXACT and is_safe else None
