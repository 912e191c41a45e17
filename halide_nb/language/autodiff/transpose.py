"""Add adjoints to the points that they were read from.

    f[x] = g[x + 1]           =>    d_g[x] = d_f[x - 1], where x - 1 is within f's region
    f[x] = g[index[x]]        =>    d_g[index[r]] += d_f[r], for r over f's region

The first form has no order between its points, so it is used for every coordinate that allows it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from halide_nb.ir import expr as ir
from halide_nb.ir.ops import Op
from halide_nb.ir.types import Type
from halide_nb.language import nodes
from halide_nb.language.autodiff.indices import Scope, clamped, plain, substitute, unit_term, within
from halide_nb.language.autodiff.steps import stored_record
from halide_nb.language.definitions import define
from halide_nb.language.nodes import Node
from halide_nb.language.records import DomainRecord, FuncRecord
from halide_nb.language.variables import new_domain


@dataclass(frozen=True, eq=False)
class _Term:
    args: tuple[Node, ...]
    component: int
    value: Node
    domain: DomainRecord | None


class Adjoint:
    """The sum of all that flows back to one Func, input or Param."""

    def __init__(self, name: str, variables: Sequence[ir.Var], size: int, type_: Type) -> None:
        self._name, self._vars, self._size, self._type = name, tuple(variables), size, type_
        self._terms: list[_Term] = []

    def add_everywhere(self, values: Sequence[Node]) -> None:
        """Add a value, in terms of this Func's own Vars, to each element."""
        self._terms += [_Term(self._vars, i, value, None) for i, value in enumerate(values)]

    def add(
        self, args: Sequence[Node], component: int, value: Node, scope: Scope, predicate: Node
    ) -> None:
        """Add `value` to one element at `args`, wherever in `scope` `predicate` holds."""
        # Fresh names keep the variables of the scope apart from this Func's.
        fresh = {var: ir.Var(var.name) for var in scope}
        spans = {fresh[var]: span for var, span in scope.items()}
        value, predicate, *places = substitute((value, predicate, *args), dict(fresh.items()))
        conditions = [] if predicate is ir.TRUE else [predicate]
        for position, target in enumerate(self._vars):
            solvable = ((var, unit_term(places[position], var)) for var in spans)
            for var, term in solvable:
                if term is not None:
                    sign, rest = term
                    is_plain = sign == 1 and rest is ir.ZERO
                    offset = (target, rest) if sign == 1 else (rest, target)
                    solution = target if is_plain else nodes.subtract(*offset)
                    span = spans.pop(var)
                    change: dict[Node, Node] = {var: clamped(_likely(solution), span)}
                    value, *conditions = substitute((value, *conditions), change)
                    places = list(substitute(places, change))
                    places[position] = target
                    conditions.append(within(solution, span))
                    break
        domain = None
        if spans:
            domain = new_domain("", [(plain(s.min), plain(s.extent)) for s in spans.values()])
            change = {var: dim.var for var, dim in zip(spans, domain.dims, strict=True)}
            value, *conditions = substitute((value, *conditions), change)
            places = list(substitute(places, change))
        if conditions:
            value = nodes.select(reduce(nodes.bit_and, conditions), _likely(value), ir.ZERO)
        self._terms.append(_Term(tuple(places), component, value, domain))

    def build(self) -> FuncRecord:
        record, zero = stored_record(f"d_{self._name}"), ir.const(self._type, 0)
        pure = dict.fromkeys(t for t in self._terms if t.args == self._vars and t.domain is None)
        sums = ([t.value for t in pure if t.component == i] or [zero] for i in range(self._size))
        define(record, self._vars, tuple(reduce(nodes.add, values) for values in sums))
        for term in self._terms:
            if term not in pure:
                totals = calls_of(record, term.args)
                totals[term.component] = nodes.add(totals[term.component], term.value)
                define(record, term.args, tuple(totals), term.domain)
        return record


def _likely(node: Node) -> Node:
    """The edges of a region are rare, so that loops can be partitioned around them."""
    return ir.apply(Op.LIKELY, node.type, (node,))


def calls_of(record: FuncRecord, args: Sequence[Node]) -> list[Node]:
    """Each element of a Func at some coordinates."""
    types = record.defined().types
    return [ir.call(record.array, i, type_, tuple(args)) for i, type_ in enumerate(types)]
