"""Runs a Func's definitions, in as few steps as keep their meaning.

An update visits its domain in order. It is vectorised in four ways that cannot change its result:
over variables whose points never meet, over steps that only accumulate into or overwrite the Func,
over the diagonals of a recurrence in two dimensions, and over runs of steps that turn out to change
nothing, as in a search for a maximum.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from halide_nb.ir.expr import Apply, Call, Const, Expr, Var, call
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder
from halide_nb.program.algorithm import Definition, Function
from halide_nb.program.lanes import lanes
from halide_nb.program.reference.expressions import Interpreter, Task
from halide_nb.program.reference.operators import Values
from halide_nb.program.reference.storage import Box, Storage, Value, grid, tiles, volume, worst

_TILE = (
    1 << 17
)  # points evaluated at once: enough to hide Python's cost, few enough to stay in cache
_WIDE = 1 << 12  # points of a step that is worth running by itself
_LONG = 1 << 10  # steps that are worth searching for idle runs
_PATIENCE = 8  # steps run one by one between two such searches

_SUMS = (Op.ADD, Op.SUB)
_ACCUMULATORS: dict[Op, np.ufunc] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
}


_Store = tuple[tuple[Expr, ...], tuple[Expr, ...]]  # (args, values)


class _Write(NamedTuple):
    """What a store does in some steps. With no mask, it happens in all of them."""

    offsets: list[Values]
    mask: Values | None
    values: list[Value]


def initialise(
    interpreter: Interpreter, function: Function, box: Box, stores: Sequence[Storage]
) -> Task[None]:
    """Run the pure definition over a box."""
    for tile in tiles(box, _TILE):
        scope = dict(zip(function.vars, grid(tile, len(tile)), strict=True))
        results = yield from interpreter.evaluate(function.definitions[0].values, scope)
        for store, result in zip(stores, results, strict=True):
            store.fill(tile, result)


class Update:
    """One update of a Func, whose values so far are in `storage`."""

    def __init__(
        self,
        interpreter: Interpreter,
        function: Function,
        definition: Definition,
        storage: Sequence[Storage],
    ) -> None:
        self._interpreter = interpreter
        self._function = function
        self._definition = definition
        self._storage = storage

    def run(self, box: Box, domain: Box) -> Task[None]:
        """Apply it where its pure variables are in `box`."""
        definition = self._definition
        spans = dict(zip([dim.var for dim in definition.domain], domain, strict=True))
        own_reads = self._own_reads(*definition.exprs())
        independent: dict[Var, range] = {}
        for i, (arg, var) in enumerate(zip(definition.args, self._function.vars, strict=True)):
            if arg is var:
                independent[var] = box[i]
            elif isinstance(arg, Var) and arg in spans and all(c.args[i] is arg for c in own_reads):
                independent[arg] = spans.pop(arg)
        stores = lanes(definition)
        accumulation = self._accumulation() if len(stores) == 1 else None
        slope = self._slope(list(spans), own_reads)
        plain = [None] * len(self._storage)
        for tile in tiles(tuple(independent.values()), _TILE):
            steps = _Steps(dict(zip(independent, tile, strict=True)), spans)
            is_narrow = volume(tile) < _WIDE
            if accumulation is not None and steps.count > 1 and is_narrow:
                terms, combiners = accumulation
                for start in range(0, steps.count, steps.most):
                    batch = np.arange(start, min(start + steps.most, steps.count))
                    yield from self._run(steps, batch, [(definition.args, terms)], combiners)
                continue
            if slope is not None and steps.count and is_narrow:
                for batch in steps.diagonals(slope):
                    yield from self._run(steps, batch, stores, plain)
                continue
            done = 0
            while done < steps.count:
                yield from self._run(steps, np.array([done]), stores, plain)
                done += 1
                if steps.count > _LONG and is_narrow and done % _PATIENCE == 0:
                    done = yield from self._skip_idle(steps, done, stores)

    def _own_reads(self, *roots: Expr) -> list[Call]:
        array = self._function.array
        return [node for node in postorder(roots) if isinstance(node, Call) and node.array is array]

    def _slope(self, ordered: list[Var], own_reads: list[Call]) -> int | None:
        """For `f[r.x, r.y]` from fixed neighbours: a k for which equal r.x + k * r.y never meet.

        Any neighbour is then on an earlier diagonal just if it is at an earlier step.
        """
        args = self._definition.args
        if len(ordered) != 2 or not all(var in args for var in ordered):
            return None
        inner, outer = (
            [_distance(read.args[args.index(var)], var) for read in own_reads] for var in ordered
        )
        return None if math.inf in inner + outer else int(max(inner, default=0)) + 1

    def _accumulation(self) -> tuple[tuple[Expr, ...], list[np.ufunc | None]] | None:
        """What is combined into each component and how, if nothing else reads the Func."""
        definition = self._definition
        terms, combiners = [], []
        for i, value in enumerate(definition.values):
            term, combiner = value, None
            old = call(self._function.array, i, value.type, definition.args)
            # NumPy's sums of bools do not wrap.
            if isinstance(value, Apply) and not (value.type.is_bool and value.op in _SUMS):
                if value.op in _ACCUMULATORS and value.args[0] is old:
                    term, combiner = value.args[1], _ACCUMULATORS[value.op]
                elif value.op in _ACCUMULATORS and value.op is not Op.SUB and value.args[1] is old:
                    term, combiner = value.args[0], _ACCUMULATORS[value.op]
            terms.append(term)
            combiners.append(combiner)
        if self._own_reads(*terms, *definition.args, definition.predicate):
            return None
        return tuple(terms), combiners

    def _evaluate(self, scope: dict[Var, Values], store: _Store) -> Task[_Write]:
        args, values = store
        predicate, *results = yield from self._interpreter.evaluate(
            (self._definition.predicate, *args, *values), scope
        )
        site = results[: len(args)]
        offsets, outside = self._storage[0].locate([coordinate.values for coordinate in site])
        mask = predicate.values if outside is None else predicate.values & ~outside
        # A fault in where a store goes belongs to no one point of the Func, so it cannot wait.
        self._interpreter.check(predicate.faults)
        if (faults := worst([coordinate.faults for coordinate in site])) is not None:
            self._interpreter.check(faults * predicate.values)
            mask = mask & (faults == 0)
        results = results[len(args) :]
        if len(results) > 1 or args != self._definition.args:
            # These may be views of storage that another component or lane is about to change.
            mask = mask.copy()
            results = [Value(v.copy(), None if f is None else f.copy()) for v, f in results]
        return _Write(offsets, None if mask.all() else mask, results)

    def _run(
        self,
        steps: "_Steps",
        batch: Values,
        stores: Sequence[_Store],
        combiners: Sequence[np.ufunc | None],
    ) -> Task[None]:
        writes = []
        for store in stores:
            writes.append((yield from self._evaluate(steps.scope(batch), store)))
        for offsets, mask, values in writes:
            for storage, value, combiner in zip(self._storage, values, combiners, strict=True):
                storage.write(offsets, value, mask, (len(batch), *steps.shape), combiner)

    def _skip_idle(self, steps: "_Steps", start: int, stores: Sequence[_Store]) -> Task[int]:
        """The first step from `start` on that may change the Func."""
        window = _PATIENCE
        while start < steps.count:
            stop = min(start + min(window, steps.most), steps.count)
            changes = np.zeros((stop - start, *steps.shape), np.bool_)
            scope = steps.scope(np.arange(start, stop))
            for store in stores:
                offsets, mask, values = yield from self._evaluate(scope, store)
                for storage, new in zip(self._storage, values, strict=True):
                    old = storage.read(offsets)
                    if old.faults is not None or new.faults is not None:
                        return start
                    bits = f"u{old.values.itemsize}"
                    differs = old.values.view(bits) != new.values.view(bits)
                    changes |= differs if mask is None else differs & mask
            if changes.any():
                return start + int(changes.argmax()) // math.prod(steps.shape)
            start, window = stop, 4 * window
        return start


def _distance(coordinate: Expr, var: Var) -> float:
    """How far it is from the variable, if that is a constant, and otherwise infinity."""
    if isinstance(coordinate, Apply) and coordinate.op in _SUMS:
        base, offset = coordinate.args
        return abs(offset.value) if base is var and isinstance(offset, Const) else math.inf
    return 0 if coordinate is var else math.inf


class _Steps:
    """The ordered steps of an update, each of which covers a box of independent variables."""

    def __init__(self, independent: dict[Var, range], ordered: dict[Var, range]) -> None:
        box = tuple(independent.values())
        self._ordered = ordered
        self._scope = dict(zip(independent, grid(box, len(box) + 1), strict=True))
        self.shape = tuple(map(len, box[::-1]))
        self.count = volume(tuple(ordered.values()))
        self.most = max(1, _TILE // volume(box))

    def diagonals(self, slope: int) -> Iterator[Values]:
        """For two ordered variables, the steps of each `inner + slope * outer` in turn."""
        width, height = map(len, self._ordered.values())
        rows = np.arange(height)
        for diagonal in range(width + slope * (height - 1)):
            columns = diagonal - slope * rows
            if (batch := (columns + width * rows)[(columns >= 0) & (columns < width)]).size:
                yield batch

    def scope(self, batch: Values) -> dict[Var, Values]:
        """The variables' values, with a batch of steps along the first axis."""
        scope = dict(self._scope)
        rest = batch.reshape((-1,) + (1,) * len(self.shape))
        for var, span in self._ordered.items():
            rest, offset = np.divmod(rest, len(span))
            scope[var] = (offset + span.start).astype(np.int32)
        return scope
