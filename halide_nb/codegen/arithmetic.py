"""LLVM instructions for the primitive operators, with Halide's meaning. None of them can trap."""

from __future__ import annotations

from halide_nb.algebra.ranges import range_of
from halide_nb.codegen.builder import Builder, Value
from halide_nb.codegen.fusion import Fusion
from halide_nb.codegen.llvm_types import literal, splat, suffix, type_name
from halide_nb.codegen.total import TotalArithmetic, truncated_type
from halide_nb.ir.expr import READS_MEMORY, Apply, const
from halide_nb.ir.ops import Op
from halide_nb.ir.types import BOOL, F32, F64, HANDLE, Type
from halide_nb.lowering.vector_unit import VectorUnit
from halide_nb.lowering.vectors import uniform_value

_INTEGER = {
    Op.ADD: "add",
    Op.SUB: "sub",
    Op.MUL: "mul",
    Op.AND: "and",
    Op.OR: "or",
    Op.XOR: "xor",
}
_FUSABLE = {Op.ADD: "fadd", Op.SUB: "fsub", Op.MUL: "fmul", Op.DIV: "fdiv"}
_STRICT = {
    Op.STRICT_ADD: "fadd",
    Op.STRICT_SUB: "fsub",
    Op.STRICT_MUL: "fmul",
    Op.STRICT_DIV: "fdiv",
}
# The predicates for signed integers, unsigned ones and floats.
_PREDICATES = {
    Op.EQ: ("icmp eq", "icmp eq", "fcmp oeq"),
    Op.NE: ("icmp ne", "icmp ne", "fcmp une"),
    Op.LT: ("icmp slt", "icmp ult", "fcmp olt"),
    Op.LE: ("icmp sle", "icmp ule", "fcmp ole"),
}
# Intrinsics, likewise.
_INTRINSICS = {
    Op.MIN: ("smin", "umin", ""),
    Op.MAX: ("smax", "umax", ""),
    Op.SATURATING_ADD: ("sadd.sat", "uadd.sat", ""),
    Op.SATURATING_SUB: ("ssub.sat", "usub.sat", ""),
    Op.POPCOUNT: ("ctpop", "ctpop", ""),
    Op.ABS: ("", "", "fabs"),
    Op.FMA: ("", "", "fma"),
    Op.SQRT: ("", "", "sqrt"),
    Op.FLOOR: ("", "", "floor"),
    Op.CEIL: ("", "", "ceil"),
    Op.ROUND: ("", "", "roundeven"),
    Op.TRUNC: ("", "", "trunc"),
}
_REDUCTIONS = {
    Op.VECTOR_REDUCE_ADD: ("add", "add", "fadd"),
    Op.VECTOR_REDUCE_MUL: ("mul", "mul", "fmul"),
    Op.VECTOR_REDUCE_MIN: ("smin", "umin", "fmin"),
    Op.VECTOR_REDUCE_MAX: ("smax", "umax", "fmax"),
    Op.VECTOR_REDUCE_AND: ("and", "and", ""),
    Op.VECTOR_REDUCE_OR: ("or", "or", ""),
}
_FLAGGED = {Op.ABS: "abs", Op.COUNT_LEADING_ZEROS: "ctlz", Op.COUNT_TRAILING_ZEROS: "cttz"}


def _family(type_: Type) -> int:
    return 2 if type_.is_float else 0 if type_.is_signed else 1


class Arithmetic(TotalArithmetic[Value]):
    """Operations on operands of one type."""

    def __init__(self, builder: Builder, type_: Type, unit: VectorUnit) -> None:
        self._pure, self._type, self._name = builder.pure, type_, type_name(type_)
        self._builder, self._unit = builder, unit

    def constant(self, value: float) -> Value:
        return Value(splat(self._type, literal(const(self._type.with_lanes(1), value))))

    def binary(self, instruction: str, a: Value, b: Value | int) -> Value:
        b = self.constant(b) if isinstance(b, int) else b
        return self._pure(f"{instruction} {self._name} {a.name}, {b.name}", a, b)

    def intrinsic(self, name: str, *args: Value, flag: str = "") -> Value:
        listed = ", ".join([f"{self._name} {arg.name}" for arg in args]) + flag
        return self._pure(f"call {self._name} @llvm.{name}.{suffix(self._type)}({listed})", *args)

    def magnitude(self, a: Value) -> Value:
        return self.intrinsic("abs", a, flag=", i1 false")

    def quotient(self, node: Apply, a: Value, b: Value) -> Value:
        """Most vector units divide only floats. One that holds `a` rounds down rightly."""
        type_ = self._type
        is_direct = self._unit.divides_integers or uniform_value(node.args[1]) is not None
        if is_direct or type_.lanes == 1 or type_.bits > 32:
            return super().quotient(node, a, b)
        low, high = range_of(node.args[0])
        real = (F32 if max(-low, high) < 1 << 24 else F64).with_lanes(type_.lanes)
        math = Arithmetic(self._builder, real, self._unit)
        ratio = math.binary("fdiv", *[self.convert("uitofp", it, real) for it in (a, b)])
        return math.convert("fptosi" if high < 1 << (type_.bits - 1) else "fptoui", ratio, type_)

    def select(self, condition: Value, a: Value, b: Value, *, is_uniform: bool = False) -> Value:
        mask = "i1" if is_uniform else type_name(BOOL.with_lanes(self._type.lanes))
        operands = f"{mask} {condition}, {self._name} {a}, {self._name} {b}"
        return self._pure(f"select {operands}", condition, a, b)

    def convert(self, instruction: str, a: Value, to: Type) -> Value:
        return self._pure(f"{instruction} {self._name} {a.name} to {type_name(to)}", a)

    def apply(self, node: Apply, args: list[Value], fusion: Fusion) -> Value:
        op, type_ = node.op, self._type
        family = _family(type_)
        if type_.is_float and op in _FUSABLE:
            return self.binary(_FUSABLE[op] + " contract" * fusion.allows(node), *args)
        if op in _INTEGER:
            return self.binary(_INTEGER[op], *args)
        if op in _PREDICATES:
            return self.binary(_PREDICATES[op][family], *args)
        if op in _INTRINSICS and (name := _INTRINSICS[op][family]):
            return self.intrinsic(name, *args)
        if op in _STRICT:
            return self.binary(_STRICT[op], *args)
        if op in _REDUCTIONS:
            return self._reduce(_REDUCTIONS[op][family], args[0])
        match op:
            case Op.MIN | Op.MAX:
                # A NaN gives the second operand, so that a clamp's result is within its bounds.
                order = self.binary("fcmp olt" if op is Op.MIN else "fcmp ogt", *args)
                return self.select(order, *args)
            case Op.SELECT:
                return self.select(*args, is_uniform=node.args[0].type.lanes == 1)
            case Op.NOT:
                return self.binary("xor", args[0], -1)
            case Op.ABS if not type_.is_signed:
                return args[0]
            case Op.DIV | Op.MOD:
                return self.divide(node, *args)
            case Op.SHIFT_LEFT | Op.SHIFT_RIGHT:
                return self.shift(node, *args)
            case Op.CAST:
                return self._cast(node, args[0])
            case Op.REINTERPRET:
                ends = (type_ is HANDLE, node.type is HANDLE)
                name = {(True, False): "ptrtoint", (False, True): "inttoptr"}.get(ends, "bitcast")
                return self.convert(name, args[0], node.type)
        return self.intrinsic(_FLAGGED[op], args[0], flag=", i1 false")

    def _reduce(self, name: str, vector: Value) -> Value:
        scalar = type_name(self._type.with_lanes(1))
        start = {"fadd": f"{scalar} -0.0, ", "fmul": f"{scalar} 1.0, "}.get(name, "")
        call = f"@llvm.vector.reduce.{name}.{suffix(self._type)}({start}{self._name} {vector})"
        return self._pure(f"call {'reassoc ' * bool(start)}{scalar} {call}", vector)

    def _cast(self, node: Apply, a: Value) -> Value:
        source, to = self._type, node.type
        if to.is_bool:
            return self.binary(_PREDICATES[Op.NE][_family(source)], a, 0)
        if source.is_float:
            if to.is_float:
                return self.convert("fpext" if to.bits > source.bits else "fptrunc", a, to)
            return self._truncate(node, a)
        if to.is_float:
            fits_signed = source.is_signed or range_of(node.args[0])[1] < 1 << (source.bits - 1)
            return self.convert("sitofp" if fits_signed else "uitofp", a, to)
        if HANDLE in (source, to):
            return self.convert("ptrtoint" if source is HANDLE else "inttoptr", a, to)
        if to.bits == source.bits:
            return a
        widen = "sext" if source.is_signed else "zext"
        return self.convert(widen if to.bits > source.bits else "trunc", a, to)

    def _truncate(self, node: Apply, a: Value) -> Value:
        """Out of range, a value read from memory gives some integer, and a coordinate saturates."""
        to = truncated_type(node.type)
        if not node.traits & READS_MEMORY:
            a = self.saturate(a, to)
        whole = self.convert("fptosi" if to.is_signed else "fptoui", a, to)
        whole = self._pure(f"freeze {type_name(to)} {whole}", whole)
        return (
            whole
            if to is node.type
            else Arithmetic(self._builder, to, self._unit).convert("trunc", whole, node.type)
        )
