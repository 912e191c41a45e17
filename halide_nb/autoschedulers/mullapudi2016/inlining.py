"""Inline each Func whose repeated arithmetic costs less than storing it and loading it again."""

from __future__ import annotations

import math

from halide_nb import autoschedulers as auto

_STORE, _LOAD = 4.0, 1.0  # in simple operations


def with_inlining(graph: auto.Graph) -> auto.Arrangement:
    """The other Funcs are at the root."""
    state = auto.Arrangement(graph)
    while node := state.next:
        wants_inlining = node.must_be_inline or (node.may_be_inline and _pays(state, node))
        choice = auto.Choice(tuple(map(auto.Loops.plain, node.stages)))
        following = (wants_inlining and state.deciding(None)) or state.deciding(choice)
        assert following is not None
        state = following
    return state


def _pays(state: auto.Arrangement, node: auto.Node) -> bool:
    (stage,) = node.stages
    each = stage.operations.count + _LOAD * sum(map(len, stage.reads.values()))
    uses = sum(
        len(nest.work.reads[node]) * math.prod(map(len, nest.work.stage.spans))
        for nest in state.readers(node)
    )
    return uses * each <= math.prod(node.extents) * (each + _STORE) + uses * _LOAD
