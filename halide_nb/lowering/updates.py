"""Recognise a store that combines what was there with something else."""

from halide_nb.algebra.linear import join, split
from halide_nb.ir.expr import Apply, Expr, Linear, load
from halide_nb.ir.ops import Op
from halide_nb.ir.stmt import Store

REDUCTIONS = {
    Op.ADD: Op.VECTOR_REDUCE_ADD,
    Op.SUB: Op.VECTOR_REDUCE_ADD,
    Op.MUL: Op.VECTOR_REDUCE_MUL,
    Op.MIN: Op.VECTOR_REDUCE_MIN,
    Op.MAX: Op.VECTOR_REDUCE_MAX,
    Op.AND: Op.VECTOR_REDUCE_AND,
    Op.OR: Op.VECTOR_REDUCE_OR,
}


def as_update(store: Store) -> tuple[Op, Expr] | None:
    """For `f[i] = f[i] op rest`, where the rest does not read f: the operator and the rest."""
    old, value = load(store.buffer, store.coordinates), store.value
    if type(value) is Linear:
        terms, constant = split(value)
        if terms.pop(old, 0) != 1:
            return None
        op, rest = Op.ADD, join(value.type, terms, constant)
    elif type(value) is Apply and value.op in REDUCTIONS and old in value.args:
        if value.op is Op.SUB and value.args[0] is not old:
            return None
        op, rest = value.op, value.args[value.args[0] is old]
    else:
        return None
    return None if store.buffer in rest.free else (op, rest)
