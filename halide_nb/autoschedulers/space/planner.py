"""Choices that the cost model favours: for the next Func, and around a whole schedule."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Protocol, cast

from halide_nb.autoschedulers.analysis.graph import Graph, Node
from halide_nb.autoschedulers.analysis.work import Work
from halide_nb.autoschedulers.model.network import Model, Weights
from halide_nb.autoschedulers.model.processor import Processor
from halide_nb.autoschedulers.space.arrangement import Arrangement, Nest, Placement
from halide_nb.autoschedulers.space.choices import TASK, Choice, Choices, Loops
from halide_nb.autoschedulers.space.options import LoopOptions

_HOPELESS = 6.0  # times the cheapest placement of a Func, before its loops are tuned
_TILES_KEPT = 3
_STEPS_PER_QUESTION = 8


class CostModel(Protocol):
    questions: int

    def seconds(self, arrangement: Arrangement) -> float: ...


class Options(Protocol):
    """The loops worth trying for one stage in one place."""

    def starts(self) -> list[Loops]: ...
    def variations(self, loops: Loops) -> list[Loops]: ...
    def register_tiles(self, loops: Loops) -> list[Loops]: ...


class BasePlanner(ABC):
    """What is the same for every kind of machine."""

    def __init__(
        self, start: Arrangement, model: CostModel, options: Callable[[Work, Placement], Options]
    ) -> None:
        self.start, self.model, self._options = start, model, cache(options)
        self._tuned: dict[object, Loops] = {}
        self._steps = 0

    @abstractmethod
    def nest_seconds(self, state: Arrangement, nest: Nest) -> float:
        """The time that depends on a nest, with it in the place of its stage's."""

    @abstractmethod
    def _placements(self, state: Arrangement, node: Node) -> Iterator[Choice]:
        """Where the next Func may be stored, innermost first, with some loops for each place."""

    def _surroundings(self, state: Arrangement, nest: Nest) -> object:
        """What a stage's best loops depend on, besides its work and its region."""
        return nest.placement.level is None, nest.storages[0] and nest.storages[0].innermost

    @property
    def effort(self) -> int:
        """The work done so far. Unlike time, it is the same on every run."""
        return self.model.questions + self._steps // _STEPS_PER_QUESTION

    def seconds(self, arrangement: Arrangement) -> float:
        self._steps += 1 + len(arrangement.nests) // 16
        return self.model.seconds(arrangement)

    def options(self, nest: Nest) -> Options:
        return self._options(nest.work, nest.placement)

    def successors(self, state: Arrangement, *, is_greedy: bool = False) -> list[Arrangement]:
        """With the next Func in each place that has a chance, and its loops tuned for that."""
        node = state.next
        assert node is not None
        inlined = state.deciding(None) if node.may_be_inline else None
        if node.must_be_inline and inlined:
            return [inlined]
        stored = [state.deciding(it) for it in self._placements(state, node)]
        found = [it for it in stored if it]
        least = min(self._own_seconds(it, node) for it in found)
        tuned = [
            self._tuning(it, state)
            for it in found
            if self._own_seconds(it, node) <= least * _HOPELESS
        ]
        if not is_greedy:
            cheapest = sorted(tuned, key=self.seconds)[:2]
            tuned += (it for each in cheapest for it in self._for_reductions(each, state))
        return [inlined, *tuned] if inlined else tuned

    def _own_seconds(self, state: Arrangement, node: Node) -> float:
        return sum(self.nest_seconds(state, state.nests[stage]) for stage in node.stages)

    def _tuning(
        self, after: Arrangement, before: Arrangement, works: Iterable[Work] = ()
    ) -> Arrangement:
        """The same, with the best loops for the last Func. `works` may say what they will hold."""
        node, known = before.next, {work.stage: work for work in works}
        assert node is not None
        nests = (after.nests[stage] for stage in node.stages)
        loops = tuple(
            self._best_loops(after, it, known.get(it.work.stage, it.work)) for it in nests
        )
        return before.deciding(after.choices[node]._replace(loops=loops)) or after

    def _best_loops(self, state: Arrangement, nest: Nest, work: Work) -> Loops:
        """By descent. The answer serves wherever a region of that size is computed."""
        placement: Placement = nest.placement
        key = work, placement.region, self._surroundings(state, nest)
        if key not in self._tuned:
            options = self._options(work, placement)

            def seconds(loops: Loops) -> float:
                return self.nest_seconds(state, state.nest(work.stage, loops, placement, work))

            best, last = min(options.starts(), key=seconds), None
            while best != last:
                best, last = min([best, *options.variations(best)], key=seconds), best
            self._tuned[key] = best
        return self._tuned[key]

    def _for_reductions(self, after: Arrangement, before: Arrangement) -> list[Arrangement]:
        """A tile of registers pays only once a reduction is inside it, so look that far ahead."""
        node = before.next
        assert node is not None
        if len(node.stages) != 1:
            return []
        work = after.nests[node.stages[0]].work
        for producer in before.graph.funcs[after.decided :]:
            is_single = len(work.reads.get(producer, ())) == 1 and producer.may_be_inline
            work = (work.inlining(producer) if is_single else None) or work
        sums = [it for it in work.reads if any(stage.ordered for stage in it.stages)]
        if not sums:
            return []
        choice, placement = after.choices[node], after.nests[node.stages[0]].placement
        tiles = self._options(work, placement).register_tiles(choice.loops[0])
        states = (before.deciding(choice._replace(loops=(it,))) for it in tiles)
        ranked = sorted(filter(None, states), key=lambda it: self._looking_ahead(it, sums))
        return ranked[:_TILES_KEPT]

    def _looking_ahead(self, state: Arrangement, goals: list[Node]) -> float:
        while (node := state.next) and any(
            it not in state.choices and not it.must_be_inline for it in goals
        ):
            is_on_the_way = node.may_be_inline
            state = (is_on_the_way and state.deciding(None)) or self._innermost(state, node)
        return self.seconds(state)

    def _innermost(self, state: Arrangement, node: Node) -> Arrangement:
        placed = state.deciding(next(self._placements(state, node)))
        assert placed is not None
        return self._tuning(placed, state)

    def greedy(self, state: Arrangement) -> Arrangement:
        return min(self.successors(state, is_greedy=True), key=self.seconds)

    def before(self, whole: Arrangement, node: Node) -> Arrangement:
        """A schedule's choices up to a Func."""
        state: Arrangement | None = self.start
        while state and state.next is not node:
            assert state.next is not None
            state = state.deciding(whole.choices.get(state.next))
        assert state is not None
        return state

    def neighbours(self, whole: Arrangement, node: Node, reach: int = 0) -> Iterator[Arrangement]:
        """Whole schedules that differ from one in a Func's place, layout or loops.

        Producers up to `reach` calls away are decided afresh. The others keep their places.
        """
        before, afresh = self.before(whole, node), producers(node, reach)
        states = self.successors(before)
        if choice := whole.choices.get(node):
            for index, stage in enumerate(node.stages):
                for loops in self.options(whole.nests[stage]).variations(choice.loops[index]):
                    varied = (*choice.loops[:index], loops, *choice.loops[index + 1 :])
                    states += filter(None, [before.deciding(choice._replace(loops=varied))])
        for state in states:
            yield self.completed(state, whole, afresh)

    def completed(self, state: Arrangement, like: Arrangement, afresh: set[Node]) -> Arrangement:
        """With the remaining Funcs as in another schedule, and new loops where a region differs."""
        while node := state.next:
            self._steps += 1
            choice = like.choices.get(node)
            after = None if node in afresh else state.deciding(choice)
            if after and choice and node.stages:
                old, new = (it.nests[node.stages[0]].placement for it in (like, after))
                if (old.region, _depth(old)) != (new.region, _depth(new)):
                    after = self._tuning(after, state)
            state = after or self.greedy(state)
        return state

    def arranged(self, choices: Choices) -> Arrangement | None:
        return self.start.following(choices)


class Planner(BasePlanner):
    """For CPUs."""

    model: Model

    def __init__(self, graph: Graph, processor: Processor, weights: Weights) -> None:
        start = Arrangement(graph)
        model = Model(start.tiles, processor, weights)
        super().__init__(start, model, lambda work, at: LoopOptions(work, at, processor))

    def options(self, nest: Nest) -> LoopOptions:
        return cast("LoopOptions", self._options(nest.work, nest.placement))

    def nest_seconds(self, state: Arrangement, nest: Nest) -> float:
        return self.model.nest_seconds(nest)

    def _placements(self, state: Arrangement, node: Node) -> Iterator[Choice]:
        layouts = [0]
        for nest in () if node.is_external else state.readers(node):
            for loop, _ in nest.loops.vectors[-1:]:
                point = nest.work.envelopes[node][0]
                layouts += [at for at, it in enumerate(point) if it.steps[loop] == 1][:1]
        for level in (*state.sites(node), None):
            for placement in dict.fromkeys(
                state.placement(node, level, it) for it in (False, True)
            ):
                for innermost in dict.fromkeys([0] if placement.slides else layouts):
                    works = map(state.work_of, node.stages)
                    loops = tuple(self._options(work, placement).starts()[0] for work in works)
                    yield Choice(loops, level.site if level else None, placement.slides, innermost)


def _depth(placement: Placement) -> int:
    """0 at the root, 1 directly in a task or a GPU block, and 2 further in."""
    return 0 if placement.level is None else 1 if placement.level.site.loop == TASK else 2


def producers(node: Node, reach: int) -> set[Node]:
    found = frontier = {node}
    for _ in range(reach):
        frontier = {it for each in frontier for stage in each.stages for it in stage.reads}
        found = found | frontier
    return found
