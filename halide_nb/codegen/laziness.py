"""Find the arms of selects that cost so much that a branch around them pays.

A vector needs an arm if any of its lanes does. Nothing changes but the time, since the
operators are total and what has effects is never skipped.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from halide_nb.ir.expr import READS_MEMORY, Apply, Expr, ExternCall, Var
from halide_nb.ir.ops import Op

Arm = tuple[Expr, int]
"""A select, and which of its operands."""

MOST_NESTED = 4
# In operations. A branch on data may be mispredicted, and one on coordinates seldom is.
_WORTH_A_BRANCH, _WORTH_A_GUESS = 10, 30
_CALL = 20


def costly_arms(
    order: list[Expr], operands: Callable[[Expr], Iterable[Expr]], moving: Collection[Var]
) -> tuple[set[Arm], set[Expr]]:
    """The outermost such arms, and the nodes that only they need.

    `order` has the root last. Only what uses a `moving` variable counts, as the rest is hoisted.
    """
    paths: dict[Expr, tuple[Arm, ...]] = {order[-1]: ()}  # the arms that every use is inside
    costs: Counter[Arm] = Counter()
    for node in reversed(order):
        path = paths[node]
        if not node.free.isdisjoint(moving):
            costs.update(dict.fromkeys(path, _CALL if type(node) is ExternCall else 1))
        opens = is_select(node) and len(path) < MOST_NESTED
        for position, operand in enumerate(operands(node)):
            use = (*path, (node, position)) if opens and position else path
            known = paths.setdefault(operand, use)
            if known != use:
                paths[operand] = known[: _shared_length(known, use)]
    costly = {arm for arm, cost in costs.items() if cost >= _threshold(arm[0].args[0])}
    skipped = {node for node in order if not costly.isdisjoint(paths[node])} if costly else set()
    return {arm for arm in costly if arm[0] not in skipped}, skipped


def is_select(node: Expr) -> bool:
    return type(node) is Apply and node.op is Op.SELECT


def _shared_length(a: tuple[Arm, ...], b: tuple[Arm, ...]) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((at for at, (x, y) in pairs if x != y), min(len(a), len(b)))


def _threshold(condition: Expr) -> int:
    is_guess = condition.traits & READS_MEMORY or condition.type.lanes > 1
    return _WORTH_A_GUESS if is_guess else _WORTH_A_BRANCH
