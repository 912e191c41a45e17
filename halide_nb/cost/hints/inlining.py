"""How much of a stage's work repeats that of the points beside it, for each Func inlined in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from halide_nb.cost.points import Points
from halide_nb.ir.expr import READS_MEMORY, Array, Call, Expr, Var
from halide_nb.ir.traversal import postorder
from halide_nb.program.algorithm import Definition, Function

_SIDE = 6  # of the patch of the stage's points that is followed through the calls
_MOST_PLACES = 1 << 14  # beyond this many, the Funcs further upstream are not followed

Places = NDArray[np.int64]
"""A row for each evaluation of a Func: the point of the patch that it is for, then coordinates."""


@dataclass(frozen=True)
class Inlined:
    function: Function
    copies: int
    """At how many places one point of the stage evaluates it."""
    waste: float
    """The part of the stage's operations that storing it would save."""


def inlined_work(definition: Definition, inlined: Sequence[Function]) -> list[Inlined]:
    """`inlined` has producers before consumers."""
    variables = dict.fromkeys(arg for arg in definition.args if isinstance(arg, Var))
    variables |= dict.fromkeys(dim.var for dim in definition.domain)
    patch = np.full((_SIDE**2, 1 + max(len(variables), 2)), _SIDE)
    patch[:, 0] = np.arange(_SIDE**2)
    patch[:, 1:3] += np.column_stack(np.divmod(patch[:, 0], _SIDE))
    asked: dict[Array, dict[Array | None, list[Places]]] = defaultdict(lambda: defaultdict(list))
    known = {function.array for function in inlined}

    def follow(caller: Array | None, own: Definition, over: Sequence[Var], at: Places) -> float:
        points = Points()
        for var, column in zip(over, at.T[1:], strict=False):
            points.define(var, column)
        nodes = postorder(own.values, operands=_value_operands)
        for node in nodes if len(at) <= _MOST_PLACES else ():
            if type(node) is Call and node.array in known:
                columns = np.broadcast_arrays(at[:, 0], *(points[arg] for arg in node.args))
                asked[node.array][caller].append(np.column_stack(columns))
        return len(at) * sum(
            bool(node.traits & READS_MEMORY) and not (type(node) is Call and node.array in known)
            for node in nodes
        )

    reached: list[tuple[Function, Places]] = []
    through: dict[Array | None, float] = {None: follow(None, definition, [*variables], patch)}
    for function in reversed(inlined):
        if callers := asked.get(function.array):
            at = _distinct(np.concatenate([it for calls in callers.values() for it in calls]))
            through[function.array] = follow(
                function.array, function.definitions[0], function.vars, at
            )
            reached.append((function, at))
    total, found = sum(through.values()), []
    for function, at in reversed(reached):
        callers, own = asked[function.array], through[function.array]
        for caller, calls in callers.items():
            through[caller] += own * len(calls) / sum(map(len, callers.values()))
        # Once it is stored, each evaluation becomes a load.
        saved = own * (1 - len(_distinct(at[:, 1:])) / len(at)) - len(at)
        found.append(Inlined(function, len(at) // len(patch), saved / max(total, 1)))
    return found


def _value_operands(node: Expr) -> Sequence[Expr]:
    """Coordinates cost little, unless they are themselves read from somewhere."""
    return [arg for arg in node.args if arg.traits & READS_MEMORY]


def _distinct(rows: Places) -> Places:
    """Faster than np.unique along an axis. A rare collision only miscounts by one."""
    _, firsts = np.unique(rows @ 8191 ** np.arange(rows.shape[1]), return_index=True)
    return rows[firsts]
