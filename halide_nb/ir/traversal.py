"""Walks over expression DAGs. Each visits a shared node once, and none recurses."""

from collections.abc import Callable, Container, Iterable

from halide_nb.ir.expr import Expr

Rebuild = Callable[[Expr, tuple[Expr, ...]], Expr]


def postorder(
    roots: Iterable[Expr],
    done: Container[Expr] = (),
    enter: Callable[[Expr], object] | None = None,
    operands: Callable[[Expr], Iterable[Expr]] | None = None,
) -> list[Expr]:
    """Every node, operands first, leaving out those in `done` or that `enter` turns down."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    parents: list[Expr] = []
    pending = [iter(roots)]
    while True:
        for node in pending[-1]:
            if node in seen or node in done:
                continue
            seen.add(node)
            if enter is not None and not enter(node):
                continue
            if node.args:
                parents.append(node)
                pending.append(iter(operands(node) if operands else node.args))
                break
            order.append(node)
        else:
            if not parents:
                return order
            pending.pop()
            order.append(parents.pop())


def rewrite(
    root: Expr,
    rebuild: Rebuild,
    memo: dict[Expr, Expr],
    enter: Callable[[Expr], object] | None = None,
) -> Expr:
    """Rebuild bottom-up: `rebuild` gets each node and its rewritten operands.

    What `memo` holds already is replaced as it says. Nodes that `enter` turns down are kept.
    """
    get = memo.get
    if root not in memo:
        for node in postorder((root,), memo, enter):
            memo[node] = rebuild(node, tuple([get(arg, arg) for arg in node.args]))
    return get(root, root)


def keep(node: Expr, args: tuple[Expr, ...]) -> Expr:
    """The `Rebuild` that changes nothing but the operands."""
    return node if args == node.args else node.with_args(args)
