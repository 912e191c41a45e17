"""Recognises the Funcs that `sum`, `product`, `minimum` and `maximum` made.

    sum[x] = 0
    sum[x] += g[x + r.x]      =>      f[x] = hl.sum(g[x + r.x]) / 3
    f[x] = sum[x] / 3

One that the schedule mentions stays a Func, since the short form gives it no name.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from halide_nb.ir.expr import Apply, Array, Call, Expr, call, const
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder
from halide_nb.program.algorithm import Algorithm, Definition, Function
from halide_nb.program.naming import plain_name

_KINDS = {Op.ADD: "sum", Op.MUL: "product", Op.MIN: "minimum", Op.MAX: "maximum"}


@dataclass(frozen=True)
class Reduction:
    kind: str
    result: Expr  # the one way in which the Func is called
    operand: Expr
    update: Definition

    def roots(self) -> Iterator[Expr]:
        yield self.operand


def recognise_reductions(algorithm: Algorithm, scheduled: set[Array]) -> dict[Array, Reduction]:
    definitions = (it for function in algorithm.functions for it in function.definitions)
    nodes = postorder(expr for definition in definitions for expr in definition.exprs())
    distinct_calls = Counter(node.array for node in nodes if isinstance(node, Call))
    needs_name = {*scheduled, *algorithm.outputs, *algorithm.region_estimates}
    return {
        function.array: reduction
        for function in algorithm.functions
        if distinct_calls[function.array] == 1
        and function.array not in needs_name
        and (reduction := _recognise(function))
    }


def _recognise(function: Function) -> Reduction | None:
    if len(function.definitions) != 2 or len(function.types) != 1:
        return None
    (pure, update), (type_,) = function.definitions, function.types
    result, step = call(function.array, 0, type_, function.vars), update.values[0]
    if not (isinstance(step, Apply) and _KINDS.get(step.op) == plain_name(function.array.name)):
        return None
    so_far, operand = step.args
    start = {Op.ADD: 0, Op.MUL: 1, Op.MIN: type_.highest, Op.MAX: type_.lowest}[step.op]
    is_plain_fold = (
        update.domain
        and update.args == function.vars
        and so_far is result
        and pure.values[0] is const(type_, start)
        and operand.free.issuperset(function.vars)
        and result not in postorder((operand, update.predicate))
    )
    return Reduction(_KINDS[step.op], result, operand, update) if is_plain_fold else None
