"""Decide which float operations may fuse with their neighbours.

All may, but those that a coordinate rests on: they must come out as bounds inference computed them.
"""

from functools import cached_property

from halide_nb.ir import stmt as st
from halide_nb.ir.expr import READS_MEMORY, Apply, Expr
from halide_nb.ir.ops import COMPARISONS, Op
from halide_nb.ir.traversal import postorder


class Fusion:
    def __init__(self, body: st.Body) -> None:
        self._body = body

    def allows(self, node: Expr) -> bool:
        # A coordinate that rests on data is clamped.
        return bool(node.traits & READS_MEMORY) or node not in self._exact

    @cached_property
    def _exact(self) -> set[Expr]:
        statements = list(st.walk(self._body))
        nodes = postorder([expr for stmt in statements for expr in stmt.exprs()])
        # Other units may make coordinates of what is passed to them.
        passed = [
            it for stmt in statements if not isinstance(stmt, st.Store) for it in stmt.exprs()
        ]
        sinks = [*passed, *filter(_is_decision, nodes)]
        return set(postorder([node for node in sinks if not node.traits & READS_MEMORY]))


def _is_decision(node: Expr) -> bool:
    """Whether it turns a float into an integer or a bool."""
    if type(node) is not Apply or node.type.is_float:
        return False
    return (node.op is Op.CAST or node.op in COMPARISONS) and node.args[0].type.is_float
