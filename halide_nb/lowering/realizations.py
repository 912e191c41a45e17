"""Give each Func its storage, sized by what the statements inside its site touch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Box, Span
from halide_nb.algebra.linear import int_value
from halide_nb.algebra.prover import highest_difference
from halide_nb.ir.expr import ZERO, Array, Expr, Var, const
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import Free, Let, Stmt, View
from halide_nb.ir.types import I32
from halide_nb.lowering import concurrency, storage
from halide_nb.lowering.concurrency import Production
from halide_nb.lowering.context import Context
from halide_nb.lowering.folding import Fold, choose_fold, warm_up_sizes
from halide_nb.lowering.memoization import memoize
from halide_nb.lowering.pieces import Piece
from halide_nb.lowering.regions import Regions, merge
from halide_nb.lowering.sliding import Path, Window, innermost_serial_loop
from halide_nb.lowering.tracing import Event
from halide_nb.program.plan import FuncPlan


@dataclass
class Site:
    """The statements of a site, before they are put in order."""

    productions: list[Production]
    inner: Piece
    whole: Piece  # all that they touch
    read_inside: Collection[Array]  # by the stages whose site it is
    checks: list[Stmt] = field(default_factory=list)
    views: dict[Array, list[View]] = field(default_factory=dict)
    before: dict[Array, list[Stmt]] = field(default_factory=lambda: defaultdict(list))
    after: dict[Array, list[Stmt]] = field(default_factory=lambda: defaultdict(list))

    def running_ahead(self) -> list[Production]:
        """The async productions that need nothing else from this iteration."""
        local = {*self.before, *(array for p in self.productions for array in p.arrays)}
        return [
            production
            for production in self.productions
            if production.room is not None
            and production.arrays[0] not in self.before
            and not any(production.piece.uses(a) for a in local if a not in production.arrays)
        ]

    def in_order(self, productions: list[Production]) -> list[Stmt]:
        """Each allocation comes just before its first use, and is freed after its last."""
        groups = concurrency.concurrent_groups(productions)
        users = [[member.piece for member in group] for group in groups] + [[self.inner]]
        first: dict[Array, int] = {}
        last: dict[Array, int] = {}
        for step, pieces in enumerate(users):
            for array in (a for piece in pieces for a in (*piece.touched, *piece.hoisted)):
                first.setdefault(array, step)
                last[array] = step
        last |= dict.fromkeys(self.read_inside, len(groups))
        steps = [*map(concurrency.fork_group, groups), list(self.inner.body)]
        for array, statements in self.before.items():
            steps[first[array]][:0] = statements
        for array, statements in self.after.items():
            steps[last[array]] += statements
        return [stmt for step in steps for stmt in step]


class Realizations:
    def __init__(self, context: Context) -> None:
        self._context = context
        # How long the path was at the site where each Func is stored, or hoisted to.
        self._store_depths: dict[Array, int] = defaultdict(int)
        self._hoist_depths: dict[Array, int] = defaultdict(int)
        self._folds: dict[Array, list[Fold | None]] = defaultdict(list)
        self._warm_ups: dict[Array, list[tuple[int, int]]] = defaultdict(list)
        self._hoisted_extents: dict[Array, list[Var]] = {}

    def enter(self, stored: list[FuncPlan], hoisted: list[FuncPlan], path: Path) -> None:
        self._store_depths.update((func.function.array, len(path)) for func in stored)
        self._hoist_depths.update((func.function.array, len(path)) for func in hoisted)

    def since_stored(self, func: FuncPlan, path: Path) -> Path:
        return path[self._store_depths[func.function.array] :]

    def note_production(self, func: FuncPlan, window: Window, written: Box, path: Path) -> None:
        fold = choose_fold(self._context, func, window, written, self.since_stored(func, path))
        self._folds[func.function.array].append(fold)
        self._warm_ups[func.function.array] += warm_up_sizes(func, window, written).items()

    def room(self, func: FuncPlan, window: Window, path: Path) -> Expr | None:
        """For how many iterations of the innermost loop an async producer's storage has room."""
        array, loop = func.function.array, innermost_serial_loop(path)
        if loop is None:
            return None
        if func.ring_buffer:
            is_ring_loop = (
                func.store_at == func.compute_at and loop in path[self._hoist_depths[array] :]
            )
            return self._context.expr(func.ring_buffer.extent) if is_ring_loop else None
        slide = next((slide for slide in window.slides if slide.loop is loop.var), None)
        if slide is None or not slide.step or func.hoist_at != func.store_at:
            return None
        asked, chosen = func.dimensions[slide.dimension].fold, self._folds[array][-1]
        if asked:
            size = int_value(self._context.expr(asked.extent)) or 0
        elif chosen and chosen.dimension == slide.dimension:
            size = chosen.size
        else:
            return concurrency.UNLIMITED
        span = window.needed[slide.dimension]
        spare = size - highest_difference(span.max, span.min) - 1
        return const(I32, spare // slide.step + 1) if spare >= slide.step else None

    def store(
        self, func: FuncPlan, site: Site, regions: Regions, path: Path, bind: storage.Bind
    ) -> None:
        """At the site where a Func is stored, once everything inside it is built."""
        context, array = self._context, func.function.array
        name, origin = context.symbols.name(array), Origin(array, source=func.source)
        is_output = array in context.plan.outputs
        box = site.whole.touched[array] if is_output else site.whole.touched.pop(array)
        opening, closing = context.tracer.bracket(Event.REALIZATION, array, box)
        if opening:
            site.before[array] += opening
            site.after[array] += closing
        if is_output:
            return
        extents, folded = storage.storage_extents(
            context, func, box, self._fold(array), site.checks
        )
        for dimension, size in self._warm_ups.pop(array, ()):
            extents[dimension] = s.maximum(extents[dimension], size)
        extents = [bind(f"{name}.extent.{index}", extent) for index, extent in enumerate(extents)]
        start: Expr = ZERO
        if func.hoist_at == func.store_at:
            self._allocate(func, extents, site)
        else:
            merge(site.whole.hoisted, {array: tuple(Span(ZERO, extent) for extent in extents)})
            if func.ring_buffer:
                # Slots must not overlap, so each is as large as the largest.
                extents = list(self._ring_extents(func))
                if loop := innermost_serial_loop(path[self._hoist_depths[array] :]):
                    slot = s.mod(loop.var, context.expr(func.ring_buffer.extent))
                    start = s.mul(slot, storage.element_count(extents))
        dimensions = storage.lay_out(func, name, box, extents, folded, bind)
        views = [
            View(origin, buffer, dimensions, start) for buffer in context.symbols.buffers[array]
        ]
        site.views[array] = views
        if func.memoize:
            piece = next(p.piece for p in site.productions if array in p.arrays)
            region, count = regions.windows[array].fresh, storage.element_count(extents)
            piece.body = memoize(context, func, region, views[0], count, piece.body)

    def _fold(self, array: Array) -> Fold | None:
        """One that suits every production, of which specialisations may have made several."""
        wishes = self._folds.pop(array, [None])
        folds = [fold for fold in wishes if fold]
        if len(folds) < len(wishes) or len({fold.dimension for fold in folds}) > 1:
            return None
        return max(folds, key=lambda fold: fold.size)

    def _ring_extents(self, func: FuncPlan) -> list[Var]:
        array = func.function.array
        if array not in self._hoisted_extents:
            name = self._context.symbols.name(array)
            count = len(func.function.vars)
            self._hoisted_extents[array] = [Var(f"{name}.extent.{d}") for d in range(count)]
        return self._hoisted_extents[array]

    def hoist(self, func: FuncPlan, site: Site) -> None:
        """At the site that a Func's allocation is hoisted to, likewise."""
        array = func.function.array
        extents = [span.max for span in site.whole.hoisted.pop(array)]
        if func.ring_buffer:
            origin = Origin(array, source=func.ring_buffer.source)
            names = self._hoisted_extents.pop(array)
            site.before[array] += [Let(origin, *pair) for pair in zip(names, extents, strict=True)]
            extents.append(self._context.expr(func.ring_buffer.extent))
        self._allocate(func, extents, site)

    def _allocate(self, func: FuncPlan, extents: list[Expr], site: Site) -> None:
        array = func.function.array
        site.before[array] += storage.allocate(self._context, func, extents)
        buffers = self._context.symbols.buffers[array]
        site.after[array] += [Free(Origin(array, source=func.source), b) for b in buffers]
