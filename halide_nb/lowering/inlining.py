"""Give each stage its final expressions: inlined, simplified, and in the symbols of this lowering.

    g[x] = src[x] * 2
    f[x] = g[x] + g[x + 1]    =>    f[x] = src[x] * 2 + src[x + 1] * 2

A Func is instantiated once for each distinct set of coordinates, so what the user shared stays
shared, and the work is proportional to the size of the result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from halide_nb.algebra.linear import repeats_a_variable
from halide_nb.algebra.simplify import rebuild
from halide_nb.errors import HalideError
from halide_nb.ir.expr import Apply, Array, Call, Const, Expr, Var, load
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder
from halide_nb.lowering.strictness import make_strict
from halide_nb.lowering.symbols import Symbols
from halide_nb.program.diagnostics import refusal
from halide_nb.program.plan import Plan

MOST_INLINED_OPERATIONS = 60_000
"""For one stage, beyond the operations that the user wrote."""

Read = Callable[[Array, int, tuple[Expr, ...]], Expr]
"""Makes the load of one component of something that is stored."""


@dataclass(frozen=True)
class _Template:
    """Expressions, and their nodes with operands first."""

    roots: tuple[Expr, ...]
    nodes: list[Expr]


_Instance = tuple[Array, tuple[Expr, ...]]


@dataclass
class _Frame:
    template: _Template
    values: dict[Expr, Expr]
    remaining: Iterator[Expr]
    instance: _Instance | None = None
    waiting: Call | None = None  # the call that the frame above this one is expanding


class Inliner:
    def __init__(self, plan: Plan, symbols: Symbols, is_strict: bool) -> None:
        self._functions = {function.array: function for function in plan.inlined}
        self._symbols = symbols
        self._is_strict = is_strict
        self._templates: dict[Array, _Template] = {}

    def argument_expr(self, expr: Expr) -> Expr:
        """An expression of the pipeline's arguments alone, such as a split factor."""
        return expr if type(expr) is Const else self.instantiate((expr,), {}, self._peek)[0]

    def _peek(self, array: Array, component: int, coordinates: tuple[Expr, ...]) -> Expr:
        if array in self._symbols.funcs:
            raise HalideError(
                f"An extern stage's argument reads {self._symbols.name(array)}, "
                "but may use only Params and inputs. Pass the Func itself."
            )
        return self._symbols.peek(load(self._symbols.buffers[array][component], coordinates))

    def instantiate(
        self, exprs: tuple[Expr, ...], variables: dict[Expr, Expr], read: Read
    ) -> tuple[Expr, ...]:
        done: dict[_Instance, tuple[Expr, ...]] = {}
        counts: dict[Array, int] = {}
        budget = MOST_INLINED_OPERATIONS
        template = self._template(exprs)
        frames = [_Frame(template, dict(variables), iter(template.nodes))]
        while True:
            frame = frames[-1]
            if needed := self._advance(frame, done, read):
                array, coordinates = needed
                function = self._functions[array]
                if array not in self._templates:
                    self._templates[array] = self._template(function.definitions[0].values)
                template = self._templates[array]
                if array in counts:
                    budget -= len(template.nodes)
                counts[array] = counts.get(array, 0) + 1
                if budget < 0:
                    raise self._too_large(counts)
                values: dict[Expr, Expr] = dict(zip(function.vars, coordinates, strict=True))
                frames.append(_Frame(template, values, iter(template.nodes), needed))
                continue
            results = tuple([frame.values[root] for root in frames.pop().template.roots])
            if frame.instance is None:
                return results
            done[frame.instance] = results
            caller = frames[-1]
            assert caller.waiting is not None
            caller.values[caller.waiting] = results[caller.waiting.component]

    def _advance(
        self, frame: _Frame, done: dict[_Instance, tuple[Expr, ...]], read: Read
    ) -> _Instance | None:
        """Evaluate nodes, up to the first call that has not been expanded yet."""
        values = frame.values
        for node in frame.remaining:
            if isinstance(node, Var):
                if node not in values:
                    values[node] = self._symbol(node)
                continue
            args = tuple([values[arg] for arg in node.args])
            if type(node) is not Call:
                values[node] = _rebuild(node, args) if args else node
            elif node.array not in self._functions:
                values[node] = read(node.array, node.component, args)
            elif results := done.get((node.array, args)):
                values[node] = results[node.component]
            else:
                frame.waiting = node
                return node.array, args
        return None

    def _symbol(self, var: Var) -> Expr:
        if var not in self._symbols.values:
            raise HalideError(f"The pipeline uses {var.name}, which is not among its arguments.")
        return self._symbols.values[var]

    def _template(self, exprs: tuple[Expr, ...]) -> _Template:
        nodes = postorder(exprs)
        if self._is_strict or any(type(n) is Apply and n.op is Op.STRICT_FLOAT for n in nodes):
            exprs = make_strict(exprs, everywhere=self._is_strict)
            nodes = postorder(exprs)
        return _Template(exprs, nodes)

    def _too_large(self, counts: dict[Array, int]) -> HalideError:
        # Storing a Func from the middle of the blow-up cuts it best.
        repeated = sorted((array for array in counts if counts[array] > 1), key=counts.__getitem__)
        array = repeated[len(repeated) // 2]
        name = self._symbols.name(array)
        return refusal(
            f"Inlining makes a stage of more than {MOST_INLINED_OPERATIONS:,} operations: "
            f"{name} is expanded at {counts[array]:,} places so far. Schedule it.",
            self._functions[array].definitions[0].source,
            [f"{name}.compute_root()"],
        )


def _rebuild(node: Expr, args: tuple[Expr, ...]) -> Expr:
    """Simplify, but keep a clamp that changes no value where intervals would be looser without."""
    result = rebuild(node, args)
    is_dropped = type(node) is Apply and node.op in (Op.MIN, Op.MAX) and result in args
    if is_dropped and any(map(repeats_a_variable, (result, *result.args))):
        return node.with_args(args)
    return result
