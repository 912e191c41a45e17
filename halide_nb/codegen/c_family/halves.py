"""Casts of float16, in integer operations. Compilers disagree on that type, where they have it."""

from halide_nb.ir.expr import Apply, Expr, Var, apply
from halide_nb.ir.traversal import rewrite
from halide_nb.ir.types import F16, F32, F64, I32, U16, U32, Type
from halide_nb.lowering.composites.term import Term
from halide_nb.lowering.narrow_floats import round_to_odd
from halide_nb.lowering.vectors import broadcast

_EXTRA_BITS = 13  # of a float32's fraction
_EXTRA_BIAS = 112 << 23
_SIGN, _INFINITY, _NAN, _LEAST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x400


def cast_half(to: Type, value: Expr) -> Expr:
    """From float16 to float32, or from a wider float to float16."""
    lanes, scalar = to.lanes, Var("scalar", value.type.with_lanes(1))
    if scalar.type is F16:
        formula = _widen(Term(scalar))
    else:
        formula = _narrow(Term(round_to_odd(scalar) if scalar.type is F64 else scalar))

    def in_every_lane(node: Expr, args: tuple[Expr, ...]) -> Expr:
        if type(node) is Apply:
            return apply(node.op, node.type.with_lanes(lanes), args)
        return broadcast(node, lanes)

    return rewrite(formula.expr, in_every_lane, {scalar: value})


def _widen(half: Term) -> Term:
    bits = half.bits.cast(U32)
    size = bits & _SIGN - 1
    tiny = size.cast(I32).cast(F32).strict_mul(2.0**-24).bits
    result = ((size << _EXTRA_BITS) + _EXTRA_BIAS).replace(size < _LEAST_NORMAL, tiny)
    result = result.replace(size >= _INFINITY, result + _EXTRA_BIAS)
    return (result | (bits & _SIGN) << 16).reinterpret(F32)


def _narrow(single: Term) -> Term:
    size = abs(single)
    is_odd = size.bits >> _EXTRA_BITS & 1
    rounded = size.bits - _EXTRA_BIAS + ((1 << _EXTRA_BITS - 1) - 1) + is_odd >> _EXTRA_BITS
    # Beside one half, the last place of a float32 is worth that of the least float16.
    tiny = size.strict_add(0.5).bits & 2 * _LEAST_NORMAL - 1
    result = rounded.min(_INFINITY).replace(size < 2.0**-14, tiny).replace(size.differs(size), _NAN)
    return (result | single.sign_bit >> 16).cast(U16).reinterpret(F16)
