"""Find the arrays of a kernel that can be variables, which every compiler keeps in registers.

    float sum[8];                    float4 sum_0, sum_4;
    vstore4(v, 0, &sum[4]);    =>    sum_4 = v;

It takes rewritten statements.
"""

from collections import defaultdict
from itertools import pairwise

from halide_nb.algebra.linear import int_value
from halide_nb.codegen.c_family.nodes import Builtin
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Expr
from halide_nb.ir.traversal import postorder
from halide_nb.ir.types import Type

_PLAIN_ACCESSES = frozenset({"element", "load", "store_element", "store"})


def find_registers(body: st.Body) -> dict[Expr, dict[int, Type]]:
    """For each such array, the type of what is at each index that is accessed."""
    statements = list(st.walk(body))
    parts: dict[Expr, set[tuple[int, Type]]] = defaultdict(set)
    arrays = {it.buffer for it in statements if isinstance(it, st.Allocate) and it.fill is None}
    for node in postorder([expr for stmt in statements for expr in stmt.exprs()]):
        if type(node) is Builtin and node.args and (array := node.args[0]) in arrays:
            index = int_value(node.args[1])
            if index is None or node.name not in _PLAIN_ACCESSES:
                arrays -= {array}
            else:
                parts[array].add((index, (node.args[-1] if node.acts else node).type))
    return {array: dict(found) for array in arrays if _are_apart(found := _sorted(parts[array]))}


def _sorted(parts: set[tuple[int, Type]]) -> list[tuple[int, Type]]:
    return sorted(parts, key=lambda part: part[0])


def _are_apart(parts: list[tuple[int, Type]]) -> bool:
    return all(first + type_.lanes <= second for (first, type_), (second, _) in pairwise(parts))
