"""Choices as directives, in the short forms that a person would use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from halide_nb.autoschedulers.analysis.graph import Graph, Node
from halide_nb.autoschedulers.analysis.tiles import loop_extents
from halide_nb.autoschedulers.space.arrangement import Arrangement, Level, Nest
from halide_nb.autoschedulers.space.choices import TASK, Choice
from halide_nb.ir.expr import ReductionVar, Var, const, named_var
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.types import I32
from halide_nb.program import schedule as d
from halide_nb.program.naming import Names


def schedule_of(
    arrangement: Arrangement, writer: Callable[[Nest, LoopNames], StageWriter] | None = None
) -> d.Schedule:
    """Of an arrangement in which every Func is decided. `writer` may replace the CPU's."""
    writer = writer or StageWriter
    graph, names = arrangement.graph, LoopNames(arrangement.graph)
    writers = {stage: writer(nest, names) for stage, nest in arrangement.nests.items()}

    def site(level: Level | None) -> d.Level:
        if level is None:
            return d.Place.ROOT
        stage, loop = level.site
        return d.Site(stage.node.array, writers[stage].serial[loop])

    directives = list(needed_setup(graph, set(arrangement.choices)))
    for node, choice in arrangement.choices.items():
        level = arrangement.nests[node.stages[0]].placement.level if node.stages else None
        if choice.slides and level:
            directives.append(d.StoreAt(site(level.parent), func=node.array))
        if not node.is_external:
            directives.append(d.ComputeAt(site(level), func=node.array))
        directives += _storage_order(node, choice)
        directives += (it for stage in node.stages for it in writers[stage].directives)
    return d.Schedule(tuple(directives))


def needed_setup(graph: Graph, stored: set[Node]) -> Iterator[d.Directive]:
    """The graph's setup, without the wrappers and bounds that inlining makes pointless."""
    arrays = {node.array for node in stored}
    for it in graph.setup.directives:
        subject = it.wrapper if isinstance(it, d.Wrap) else it.func if type(it) is d.Bound else None
        if subject is None or subject in arrays:
            yield it


def _storage_order(node: Node, choice: Choice) -> list[d.Directive]:
    if not (choice.innermost and node.function):
        return []
    variables = list(node.function.vars[: choice.innermost + 1])
    return [d.ReorderStorage((variables.pop(), *variables), func=node.array)]


class LoopNames:
    """New loops, named after the ones that they come from, and alike in every stage."""

    def __init__(self, graph: Graph) -> None:
        self._names = Names(graph.algorithm, graph.setup)
        for node in graph.funcs:
            for var in (var for stage in node.stages for var in stage.variables):
                self._names.add(var, var.name)
        self._loop = cache(self._fresh)
        self._stems: dict[Var, str] = {}

    def part(self, var: Var, ending: str) -> Var:
        stem = "".join(filter(str.isalnum, self._stems.get(var) or self._names[var]))
        return self._loop(f"{'d' * stem.isdigit()}{stem}{ending}", isinstance(var, ReductionVar))

    def fused(self, like: Var) -> Var:
        is_reduction = isinstance(like, ReductionVar)
        return self._loop("rtile" if is_reduction else "tile", is_reduction)

    def _fresh(self, wanted: str, is_reduction: bool) -> Var:
        name = self._names.fresh(wanted)
        var = ReductionVar(name) if is_reduction else named_var(name)
        self._stems[var] = name
        return var


class StageWriter:
    """`serial` has the final name of each loop, and `directives` what makes them."""

    def __init__(self, nest: Nest, names: LoopNames) -> None:
        self._stage, self._loops, self._names = nest.work.stage, nest.loops, names
        self._extents = loop_extents(self._stage, nest.placement.region)
        self._slides = nest.placement.slides  # and so its first region is larger
        self._running = [level.site.loop for level in reversed(nest.levels)]
        self._order = list(self._stage.given_order)
        self._idle: set[Var] = set()  # loops of one iteration, whose place does not matter
        self.serial = dict(enumerate(self._stage.variables))
        self.directives: list[d.Directive] = []
        self._write()

    def _write(self) -> None:
        stage, loops = self._stage, self._loops
        kinds = {loop: LoopKind.Vectorized for loop, _ in loops.vectors}
        kinds |= {loop: LoopKind.Unrolled for loop, _ in loops.unrolled}
        factors = dict((*loops.vectors, *loops.unrolled))
        if any(loop in stage.ordered for loop, _ in (*loops.vectors, *loops.tasks)):
            self._add(d.Atomic)
        outer = self._cut_tasks(factors) if TASK in self._running else {}
        whole = {
            loop
            for loop, factor in factors.items()
            if stage.is_constant(loop) and self._extents[loop] <= factor
        }
        short = [it for it in factors if it not in self._running and it not in outer]
        # A split in place needs no name, but leaves its inner loop beside its outer one.
        is_in_place = len(loops.vectors) < 2 and {*factors} <= {*short, *self._running[:1]}
        is_in_place &= self._running[:1] != [TASK] and not (self._slides and loops.unrolled)
        named = {} if is_in_place else {it: n for it, n in factors.items() if it not in whole}
        inner = self._cut(named, "i", keeps_outer=True)
        first = [inner.get(it, self.serial[it]) for it in (short if is_in_place else factors)]
        serial = [self.serial[loop] for loop in loops.order if loop in self.serial]
        self._idle = {self.serial[it] for it in loops.order if it not in self._running} - {*first}
        self._idle -= {*outer.values()}
        last = list(outer.values())
        self._reorder([*first, *(it for it in serial if it not in first and it not in last), *last])
        for loop, factor in factors.items():
            if loop in inner or loop in whole:
                self._add(d.SetLoopKind, inner.get(loop, self.serial[loop]), kinds[loop])
            else:
                size, tail = const(I32, factor), self._tail(loop)
                self._add(d.SetLoopKind, self.serial[loop], kinds[loop], size, tail)
        if last:
            self._run_in_parallel(last)

    def _cut_tasks(self, factors: dict[int, int]) -> dict[int, Var]:
        """The loops over tiles. One that has a single step in each tile is not split."""
        sizes = {loop: size for loop, size in self._loops.tasks if size < self._extents[loop]}
        split = {loop: size for loop, size in sizes.items() if size > factors.get(loop, 1)}
        outer = self._cut(split, "o", keeps_outer=False)
        return {loop: outer.get(loop, self.serial[loop]) for loop in sizes}

    def _cut(self, sizes: dict[int, int], ending: str, keeps_outer: bool) -> dict[int, Var]:
        """Split some loops, and give the part of each that is not its serial loop."""
        splits = []
        for loop, size in sizes.items():
            old = self.serial[loop]
            new = self._names.part(old, ending)
            outer, inner = (old, new) if keeps_outer else (new, self._names.part(old, "i"))
            self.serial[loop] = outer if keeps_outer else inner
            splits.append((old, outer, inner, const(I32, size), self._tail(loop)))
            at = self._order.index(old)
            self._order[at : at + 1] = inner, outer
        is_pure = not any(loop in self._stage.ordered for loop in sizes)
        if len(splits) == 2 and splits[0][-1] is splits[1][-1] and is_pure:
            old_loops, outers, inners, *rest = zip(*splits, strict=True)
            self._add(d.Tile, old_loops, outers, inners, *rest)
            moved = iter((*inners, *outers))
            self._order = [next(moved) if it in (*inners, *outers) else it for it in self._order]
        else:
            for split in splits:
                self._add(d.Split, *split)
        return {
            loop: it[2] if keeps_outer else it[1] for loop, it in zip(sizes, splits, strict=True)
        }

    def _tail(self, loop: int) -> d.TailStrategy:
        stage = self._stage
        is_default = stage.dimensions[loop] is None or (self._loops.shifts and not stage.index)
        return d.TailStrategy.Auto if is_default else d.TailStrategy.GuardWithIf

    def _reorder(self, wanted: list[Var]) -> None:
        now, then = (
            [it for it in order if it not in self._idle] for order in (self._order, wanted)
        )
        if now != then or len(self._loops.tasks) > 1:
            count = max(
                (at + 1 for at, it in enumerate(wanted) if it is not self._order[at]), default=0
            )
            if count:
                self._add(d.Reorder, tuple(wanted[:count]))

    def _run_in_parallel(self, loops: list[Var]) -> None:
        task = self.serial[TASK] = self._fused(loops)
        self._add(d.SetLoopKind, task, LoopKind.Parallel)

    def _fused(self, loops: list[Var]) -> Var:
        task = loops[0]
        for loop in loops[1:]:
            is_reduction = isinstance(task, ReductionVar)
            self._add(d.Fuse, task, loop, task := self._names.fused(task if is_reduction else loop))
        return task

    def _add(self, kind: type[d.StageDirective], *arguments: Any) -> None:
        self.directives.append(
            kind(*arguments, func=self._stage.node.array, stage=self._stage.index)
        )
