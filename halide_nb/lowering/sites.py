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

from halide_nb.algebra.intervals import Span
from halide_nb.algebra.linear import int_value, offset
from halide_nb.ir.expr import Array, Expr
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import Produce
from halide_nb.lowering import concurrency, externs, storage
from halide_nb.lowering.concurrency import Production
from halide_nb.lowering.context import Context
from halide_nb.lowering.folding import check_folds
from halide_nb.lowering.loops import Enclose, LoopBuilder, Member
from halide_nb.lowering.pieces import Piece, sequence
from halide_nb.lowering.realizations import Realizations, Site
from halide_nb.lowering.regions import Regions, infer, merge
from halide_nb.lowering.skipping import conditions_of_use
from halide_nb.lowering.sliding import EnclosingProduction, Path, Window, innermost_serial_loop
from halide_nb.lowering.stages import Footprint
from halide_nb.lowering.stores import guarded
from halide_nb.lowering.tracing import Event
from halide_nb.program.plan import FuncPlan, LoopSite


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
        self._realizations = Realizations(context)
        self._is_used = conditions_of_use(context)
        self._root_answers: dict[Array, externs.Answer] = {}

    def root_regions(self, demand: Footprint) -> Regions:
        here: dict[Array, Path] = {func.function.array: () for func in self._computed[None]}
        regions = infer(self._context, demand, lambda func: True, here)
        self._root_answers = regions.answers
        return regions

    def root(self, regions: Regions, bind: storage.Bind) -> Site:
        return self._site([None], (), regions, (), Piece, bind)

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
        self._realizations.enter(
            self._at(self._stored, sites), self._at(self._hoisted, sites), path
        )
        regions = self._regions(members, depth, path, self._at(self._computed, sites))
        site = self._site(sites, members, regions, path, build_inner, _unnamed)
        prelude = regions.queries + regions.checks
        for array, answer in regions.answers.items():
            name = self._context.symbols.name(array)
            checks, scope = externs.confine(name, answer, self._root_answers[array])
            prelude += checks
            site.whole.relax(scope)
        prelude += [*site.checks, *(view for views in site.views.values() for view in views)]
        # A loop of one iteration is not in the path, and leaves nothing to run ahead of.
        loop = innermost_serial_loop(path)
        is_own_loop = depth and loop and loop.name is members[0].plan.loops[depth - 1].var
        ahead = site.running_ahead() if is_own_loop and not regions.queries else []
        body = site.in_order([p for p in site.productions if p not in ahead])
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
        here = {f.function.array: self._realizations.since_stored(f, path) for f in computed}
        return infer(self._context, demand, is_inside, here)

    def _site(
        self,
        sites: list[LoopSite | None],
        members: Sequence[Member],
        regions: Regions,
        path: Path,
        build_inner: Callable[[], Piece],
        bind: storage.Bind,
    ) -> Site:
        productions = [
            self._produce(group, regions, path, bind) for group in self._groups(regions.windows)
        ]
        inner = build_inner()
        stored = {func.function.array for func in self._at(self._stored, sites)}
        for member in members:
            if not stored.isdisjoint(member.stage.reads):
                merge(inner.touched, {a: box for a, box in member.reads().items() if a in stored})
        whole = sequence([*(production.piece for production in productions), inner])
        site = Site(productions, inner, whole, [a for m in members for a in m.stage.reads])
        for func in self._at(self._stored, sites):
            if func.function.array in site.whole.touched:
                self._realizations.store(func, site, regions, path, bind)
        for func in self._at(self._hoisted, sites):
            if func.function.array in site.whole.hoisted:
                self._realizations.hoist(func, site)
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
            written = piece.touched.setdefault(array, window.fresh)
            self._realizations.note_production(func, window, written, path)
            origin = Origin(array, source=func.source)
            produce = Produce(origin, tuple(piece.body))
            body = [*check_folds(context, func, window, written), produce]
            piece.body = guarded(origin, self._is_used[array], body)
        arrays = [func.function.array for func, _ in group]
        is_async = any(func.is_async for func, _ in group)
        may_run_ahead = is_async and len(group) == 1 and self._context.has_threads
        room = self._realizations.room(func, window, path) if may_run_ahead else None
        return Production(arrays, piece, is_async, room)

    def _named(self, func: FuncPlan, window: Window, bind: storage.Bind) -> Window:
        array = func.function.array
        # A specialisation's condition can say something of a region only in the arguments' terms.
        is_specialized = any(stage.specializations for stage in func.stages)
        if bind is _unnamed or is_specialized or array in self._context.plan.outputs:
            return window
        spans = []
        for var, span in zip(func.function.vars, window.fresh, strict=True):
            stem = f"{self._context.symbols.name(array)}.{self._context.symbols.name(var)}"
            low, extent = bind(f"{stem}.min", span.min), int_value(span.extent)
            high = bind(f"{stem}.max", span.max) if extent is None else offset(low, extent - 1)
            spans.append(Span(low, high))
        return Window(tuple(spans), tuple(spans))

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
