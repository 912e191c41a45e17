"""Inline reductions: `sum(src[x + r, y])` as one expression.

Each makes a Func over the expression's free Vars, with one update, and gives a call of it.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from halide_nb.errors import HalideError, user_facing
from halide_nb.ir import expr as ir
from halide_nb.ir.traversal import keep, rewrite
from halide_nb.language import nodes
from halide_nb.language.caller import BadTypeError
from halide_nb.language.definitions import define, domain_of
from halide_nb.language.expr import Expr, node_of, wrap
from halide_nb.language.func import new_record
from halide_nb.language.library import pure_vars_of
from halide_nb.language.nodes import Node
from halide_nb.language.records import DomainRecord, FuncRecord, variables_in
from halide_nb.language.variables import RDom
from halide_nb.program.naming import anonymous_name
from halide_nb.signatures import shown_as


class _Reduction:
    """The arguments of a reduction, `[rdom], expr, [name]`, and the Func that computes it."""

    def __init__(self, kind: str, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        values = [*args, *(named.pop(key) for key in ("rdom", "expr", "name") if key in named)]
        name = values.pop() if len(values) > 1 and isinstance(values[-1], str) else ""
        if named or not (len(values) == 1 or (len(values) == 2 and isinstance(values[0], RDom))):
            raise BadTypeError(f"hl.{kind} takes an optional RDom, an Expr and an optional name.")
        self.value = node_of(values[-1])
        self.type = nodes.number_type(self.value.type)
        if len(values) == 2:
            self.domain: DomainRecord = values[0]._domain
        elif found := domain_of([self.value], f"hl.{kind}"):
            self.domain = found
        else:
            raise HalideError(
                f"hl.{kind} needs an Expr that uses an RDom, but got {nodes.show(self.value)}."
            )
        own = {dim.var for dim in self.domain.dims}
        exprs = self.value, self.domain.predicate
        # The variables of any other RDom are free here, like Vars.
        outer = [v for v in variables_in(exprs) if isinstance(v, ir.ReductionVar) and v not in own]
        self.record: FuncRecord = new_record(name, kind)
        pure = pure_vars_of(exprs)
        stand_ins = {var: ir.named_var(anonymous_name("v")) for var in outer}
        self.call_args: tuple[Node, ...] = (*pure, *outer)
        self.args: tuple[Node, ...] = (*pure, *stand_ins.values())
        if stand_ins:
            memo: dict[Node, Node] = dict(stand_ins.items())
            self.value = rewrite(self.value, keep, memo)
            self.domain.is_frozen, self.domain = True, copy.copy(self.domain)
            self.domain.predicate = rewrite(self.domain.predicate, keep, memo)

    def run(
        self, start: tuple[Node, ...], step: Callable[..., tuple[Node, ...]]
    ) -> tuple[Expr, ...]:
        def calls(args: tuple[Node, ...]) -> list[Node]:
            return [ir.call(self.record.array, i, part.type, args) for i, part in enumerate(start)]

        define(self.record, self.args, start)
        define(self.record, self.args, step(*calls(self.args)), self.domain)
        return tuple(map(wrap, calls(self.call_args)))

    def fold(self, start: float, combine: nodes.Binary) -> Expr:
        first = ir.const(self.type, start)
        return self.run((first,), lambda so_far: (combine(so_far, self.value),))[0]

    def locate(self, start: float, is_better: nodes.Binary) -> tuple[Expr, ...]:
        here = (*(dim.var for dim in self.domain.dims), self.value)

        def step(*best: Node) -> tuple[Node, ...]:
            better = is_better(self.value, best[-1])
            return tuple(nodes.select(better, *pair) for pair in zip(here, best, strict=True))

        origin = [ir.ZERO] * len(self.domain.dims)
        return self.run((*origin, ir.const(self.type, start)), step)


_usual_form = shown_as(lambda expr, name="": ...)


@user_facing
@_usual_form
def sum(*args: Any, **named: Any) -> Expr:
    """`sum(expr)` adds up an Expr, in its own type, over the RDom that it uses.

    `sum(rdom, expr)` names the RDom, and either form may end with a name for the Func it makes.

    >>> k = hl.RDom([(1, 4)])  # 1, 2, 3, 4
    >>> hl.evaluate(hl.sum(k * k))
    30
    """
    return _Reduction("sum", args, named).fold(0, nodes.add)


@user_facing
@_usual_form
def product(*args: Any, **named: Any) -> Expr:
    """The product of an Expr over the RDom that it uses. It takes what `sum` takes.

    >>> k = hl.RDom([(1, 4)])  # 1, 2, 3, 4
    >>> hl.evaluate(hl.product(k))
    24
    """
    return _Reduction("product", args, named).fold(1, nodes.multiply)


@user_facing
@_usual_form
def minimum(*args: Any, **named: Any) -> Expr:
    """The least value of an Expr over the RDom that it uses. It takes what `sum` takes.

    >>> k = hl.RDom([(1, 4)])  # 1, 2, 3, 4
    >>> hl.evaluate(hl.minimum(10 - k))
    6
    """
    reduction = _Reduction("minimum", args, named)
    return reduction.fold(reduction.type.highest, nodes.minimum)


@user_facing
@_usual_form
def maximum(*args: Any, **named: Any) -> Expr:
    """The greatest value of an Expr over the RDom that it uses. It takes what `sum` takes.

    >>> k = hl.RDom([(1, 4)])  # 1, 2, 3, 4
    >>> hl.evaluate(hl.maximum(10 - k))
    9
    """
    reduction = _Reduction("maximum", args, named)
    return reduction.fold(reduction.type.lowest, nodes.maximum)


@user_facing
@_usual_form
def argmin(*args: Any, **named: Any) -> tuple[Expr, ...]:
    """The RDom's coordinates where an Expr is first least, and then that value. See `sum`.

    >>> k = hl.RDom([(1, 4)])  # 1, 2, 3, 4
    >>> hl.evaluate(hl.argmin(10 - k))
    (4, 6)
    """
    reduction = _Reduction("argmin", args, named)
    return reduction.locate(reduction.type.highest, nodes.less)


@user_facing
@_usual_form
def argmax(*args: Any, **named: Any) -> tuple[Expr, ...]:
    """The RDom's coordinates where an Expr is first greatest, and then that value. See `sum`.

    >>> k = hl.RDom([(1, 4)])  # 1, 2, 3, 4
    >>> hl.evaluate(hl.argmax(10 - k))
    (1, 9)
    """
    reduction = _Reduction("argmax", args, named)
    return reduction.locate(reduction.type.lowest, lambda value, best: nodes.less(best, value))
