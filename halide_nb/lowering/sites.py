"""What happens at a site, the root or the inside of a loop: Funcs are allocated and computed.

    for y:                          for y:
        out[x, y] = ...      =>         allocate blur_x[width, 3]
                                        produce blur_x over [0, width) x [y - 1, y + 1]
                                        out[x, y] = ...
                                        free blur_x

Regions are inferred on the way in, and storage is sized on the way out, from what was touched.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Span
from halide_nb.algebra.linear import int_value, offset
from halide_nb.algebra.prover import highest_difference
from halide_nb.ir.expr import ZERO, Array, Expr, Var, const
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import Free, Let, Produce, Stmt, View
from halide_nb.ir.types import I32
from halide_nb.lowering import concurrency, externs, storage
from halide_nb.lowering.concurrency import Production
from halide_nb.lowering.context import Context
from halide_nb.lowering.folding import Fold, check_folds, choose_fold
from halide_nb.lowering.loops import Enclose, LoopBuilder, Member
from halide_nb.lowering.memoization import memoize
from halide_nb.lowering.pieces import Piece, sequence
from halide_nb.lowering.regions import Regions, infer, merge
from halide_nb.lowering.sliding import EnclosingLoop, EnclosingProduction, Path, Window
from halide_nb.lowering.stages import Footprint
from halide_nb.lowering.tracing import Event
from halide_nb.program.plan import FuncPlan, LoopSite


@dataclass
class Site:
    """The statements of a site, before they are put in order."""

    productions: list[Production]
    inner: Piece
    whole: Piece  # all that they touch
    checks: list[Stmt]
    views: dict[Array, list[View]] = field(default_factory=dict)
    before: dict[Array, list[Stmt]] = field(default_factory=lambda: defaultdict(list))
    after: dict[Array, list[Stmt]] = field(default_factory=lambda: defaultdict(list))


def _unnamed(name: str, value: Expr) -> Expr:
    return value


class SiteBuilder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._loops = LoopBuilder(context, self._build)
        self._computed: dict[LoopSite | None, list[FuncPlan]] = defaultdict(list)
        self._stored: dict[LoopSite | None, list[FuncPlan]] = defaultdict(list)
        self._hoisted: dict[LoopSite | None, list[FuncPlan]] = defaultdict(list)
        for func in context.plan.stored:
            self._computed[func.compute_at].append(func)
            self._stored[func.store_at].append(func)
            if func.hoist_at != func.store_at:
                self._hoisted[func.hoist_at].append(func)
        # How long the path was at the site where each Func is stored or allocated.
        self._store_depths: dict[Array, int] = defaultdict(int)
        self._hoist_depths: dict[Array, int] = defaultdict(int)
        self._folds: dict[Array, list[Fold | None]] = defaultdict(list)
        self._hoisted_extents: dict[Array, list[Var]] = {}
        self._root_answers: dict[Array, externs.Answer] = {}

    def root_regions(self, demand: Footprint) -> Regions:
        here: dict[Array, Path] = {func.function.array: () for func in self._computed[None]}
        regions = infer(self._context, demand, lambda func: True, here)
        self._root_answers = regions.answers
        return regions

    def root(self, regions: Regions, bind: storage.Bind) -> Site:
        return self._site([None], regions, (), Piece, bind)

    def _build(
        self,
        members: Sequence[Member],
        depth: int,
        path: Path,
        build_inner: Callable[[], Piece],
        enclose: Enclose,
    ) -> Piece:
        sites: list[LoopSite | None] = [member.site(depth) for member in members]
        tables = (self._computed, self._stored, self._hoisted)
        if not any(site in table for site in sites for table in tables):
            piece = build_inner()
            piece.body = enclose(piece.body)
            return piece
        for depths, table in (
            (self._store_depths, self._stored),
            (self._hoist_depths, self._hoisted),
        ):
            depths.update((func.function.array, len(path)) for func in self._at(table, sites))
        regions = self._regions(members, depth, path, self._at(self._computed, sites))
        site = self._site(sites, regions, path, build_inner, _unnamed)
        prelude = regions.queries + regions.checks
        for array, answer in regions.answers.items():
            name = self._context.symbols.name(array)
            checks, scope = externs.confine(name, answer, self._root_answers[array])
            prelude += checks
            site.whole.relax(scope)
        prelude += [*site.checks, *(view for views in site.views.values() for view in views)]
        # A loop of one iteration is not in the path, and leaves nothing to run ahead of.
        loop = _innermost_serial_loop(path)
        is_own_loop = depth and loop and loop.name is members[0].plan.loops[depth - 1].var
        ahead = self._running_ahead(site) if is_own_loop and not regions.queries else []
        body = self.in_order(site, [p for p in site.productions if p not in ahead])
        if ahead:
            site.whole.body = concurrency.run_ahead(ahead, prelude, body, enclose)
        else:
            site.whole.body = enclose(prelude + body)
        return site.whole

    def _at(
        self, table: dict[LoopSite | None, list[FuncPlan]], sites: list[LoopSite | None]
    ) -> list[FuncPlan]:
        return [func for site in sites for func in table.get(site, ())]

    def _regions(
        self, members: Sequence[Member], depth: int, path: Path, computed: list[FuncPlan]
    ) -> Regions:
        if not computed:
            return Regions()
        funcs = self._context.symbols.funcs
        inner_sites = {
            member.site(at) for member in members for at in range(depth, len(member.plan.loops) + 1)
        }

        def is_inside(func: FuncPlan) -> bool:
            site = func.compute_at
            while site is not None and site not in inner_sites:
                site = funcs[site.func].compute_at
            return site is not None

        demand: Footprint = {}
        for member in members:
            merge(demand, member.demand())
        arrays = [func.function.array for func in computed]
        here = {array: path[self._store_depths[array] :] for array in arrays}
        return infer(self._context, demand, is_inside, here)

    def _site(
        self,
        sites: list[LoopSite | None],
        regions: Regions,
        path: Path,
        build_inner: Callable[[], Piece],
        bind: storage.Bind,
    ) -> Site:
        productions = [
            self._produce(group, regions, path, bind) for group in self._groups(regions.windows)
        ]
        inner = build_inner()
        site = Site(productions, inner, sequence([*(p.piece for p in productions), inner]), [])
        for func in self._at(self._stored, sites):
            if func.function.array in site.whole.touched:
                self._store(func, site, regions, path, bind)
        for func in self._at(self._hoisted, sites):
            if func.function.array in site.whole.hoisted:
                self._hoist(func, site)
        for array, window in regions.windows.items():
            self._trace_production(array, window, site)
        return site

    def _groups(self, windows: dict[Array, Window]) -> list[list[tuple[FuncPlan, Window]]]:
        """Producers first, with the Funcs that share loops together."""
        funcs = self._context.symbols.funcs
        groups: list[list[Array]] = []
        open_links: set[Array] = set()
        partners: dict[Array, set[Array]] = defaultdict(set)
        for array in windows:
            for stage in funcs[array].stages:
                if stage.fusion and stage.fusion.site.func in windows:
                    partners[array].add(stage.fusion.site.func)
                    partners[stage.fusion.site.func].add(array)
        for array in reversed(windows):
            if not open_links:
                groups.append([])
            groups[-1].append(array)
            open_links = (open_links | partners[array]) - set(groups[-1])
        return [[(funcs[array], windows[array]) for array in group] for group in groups]

    def _produce(
        self, group: list[tuple[FuncPlan, Window]], regions: Regions, path: Path, bind: storage.Bind
    ) -> Production:
        context = self._context
        group = [(func, self._named(func, window, bind)) for func, window in group]
        func, window = group[0]
        array = func.function.array
        if func.function.extern:
            inputs = regions.answers[array].inputs
            body = externs.compute(context, func, window.fresh, inputs)
            piece = Piece(body, inputs | {array: window.fresh})
        else:
            piece = self._loops.produce(group, (*path, EnclosingProduction()))
        for func, window in reversed(group):
            array = func.function.array
            merge(piece.touched, {array: window.fresh} if array not in piece.touched else {})
            written, between = piece.touched[array], path[self._store_depths[array] :]
            self._folds[array].append(choose_fold(context, func, window, written, between))
            produce = Produce(Origin(array, source=func.source), tuple(piece.body))
            piece.body = [*check_folds(context, func, window, written), produce]
        arrays = [func.function.array for func, _ in group]
        is_async = any(func.is_async for func, _ in group)
        room = self._room(func, window, path) if is_async and len(group) == 1 else None
        return Production(arrays, piece, is_async, room)

    def _named(self, func: FuncPlan, window: Window, bind: storage.Bind) -> Window:
        array = func.function.array
        if bind is _unnamed or array in self._context.plan.outputs:
            return window
        spans = []
        for var, span in zip(func.function.vars, window.fresh, strict=True):
            stem = f"{self._context.symbols.name(array)}.{var.name}"
            low, extent = bind(f"{stem}.min", span.min), int_value(span.extent)
            high = bind(f"{stem}.max", span.max) if extent is None else offset(low, extent - 1)
            spans.append(Span(low, high))
        return Window(tuple(spans), tuple(spans))

    def _room(self, func: FuncPlan, window: Window, path: Path) -> Expr | None:
        """For how many iterations of the innermost loop an async producer's storage has room."""
        array, loop = func.function.array, _innermost_serial_loop(path)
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

    def _running_ahead(self, site: Site) -> list[Production]:
        """The async productions that need nothing else from this iteration."""
        local = {*site.before, *(array for p in site.productions for array in p.arrays)}
        return [
            production
            for production in site.productions
            if production.room is not None
            and production.arrays[0] not in site.before
            and not any(production.piece.uses(a) for a in local if a not in production.arrays)
        ]

    def _store(
        self, func: FuncPlan, site: Site, regions: Regions, path: Path, bind: storage.Bind
    ) -> None:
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
        extents = [bind(f"{name}.extent.{index}", extent) for index, extent in enumerate(extents)]
        start: Expr = ZERO
        if func.hoist_at == func.store_at:
            self._allocate(func, extents, site)
        else:
            merge(site.whole.hoisted, {array: tuple(Span(ZERO, extent) for extent in extents)})
            if func.ring_buffer:
                # Slots must not overlap, so each is as large as the largest.
                extents = list(self._ring_extents(func))
                if loop := _innermost_serial_loop(path[self._hoist_depths[array] :]):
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

    def _hoist(self, func: FuncPlan, site: Site) -> None:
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

    def _trace_production(self, array: Array, window: Window, site: Site) -> None:
        tracer = self._context.tracer
        begin, end = tracer.bracket(Event.PRODUCE, array, window.fresh)
        if begin:
            opening, closing = tracer.bracket(Event.CONSUME, array, window.needed)
            production = next(p for p in site.productions if array in p.arrays)
            production.opening += begin
            production.closing += end + opening
            production.room = None
            site.after[array][:0] = closing

    def in_order(self, site: Site, productions: list[Production]) -> list[Stmt]:
        """Each allocation comes just before its first use, and is freed after its last."""
        groups = concurrency.concurrent_groups(productions)
        users = [[member.piece for member in group] for group in groups] + [[site.inner]]
        first: dict[Array, int] = {}
        last: dict[Array, int] = {}
        for step, pieces in enumerate(users):
            for array in (a for piece in pieces for a in (*piece.touched, *piece.hoisted)):
                first.setdefault(array, step)
                last[array] = step
        steps = [*map(concurrency.fork_group, groups), list(site.inner.body)]
        for array, statements in site.before.items():
            steps[first[array]][:0] = statements
        for array, statements in site.after.items():
            steps[last[array]] += statements
        return [stmt for step in steps for stmt in step]


def _innermost_serial_loop(path: Path) -> EnclosingLoop | None:
    frames = [frame for frame in path if isinstance(frame, EnclosingLoop | EnclosingProduction)]
    loop = frames[-1] if frames else None
    return loop if isinstance(loop, EnclosingLoop) and loop.kind is LoopKind.Serial else None
