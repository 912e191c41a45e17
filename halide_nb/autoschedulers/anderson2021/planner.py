"""Where a Func may go on a GPU, and which of its many tilings are costed."""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from halide_nb import autoschedulers as auto

SHAPE = len(auto.GPU_TERMS), len(auto.GPU_FACTS)


def load_weights(path: Path | None = None) -> auto.Weights:
    return auto.Weights.load(path or Path(__file__).with_name("weights.npz"), *SHAPE)


class SampledOptions(auto.GpuOptions):
    """Hierarchical sampling: tilings of one structure cost much the same, so a few will do."""

    def starts(self) -> list[auto.Loops]:
        alike: dict[object, list[auto.Tiling]] = defaultdict(list)
        for tiling in self.tilings():
            points = math.prod(size for _, size in tiling.tile)
            alike[tuple(loop for loop, _ in tiling.threads), points > 4].append(tiling)
        rng = random.Random(0)
        drawn = (
            rng.sample(group, max(len(group).bit_length() // 2, 1)) for group in alike.values()
        )
        return [self.usual(), *self.fitted(it for group in drawn for it in group)]


class GpuPlanner(auto.BasePlanner):
    """`frozen` Funcs keep the choice that they are given. `unfit` ones stay out of kernels."""

    model: auto.GpuModel

    def __init__(
        self, graph: auto.Graph, device: auto.Device, cores: int, weights: auto.Weights
    ) -> None:
        on_host, start = auto.keep_on_host(graph, device.target), auto.Arrangement(graph)
        processor = auto.Processor.of(device.target, cores)

        def options(work: auto.Work, placement: auto.Placement) -> auto.Options:
            if work.stage in on_host:
                return auto.LoopOptions(work, placement, processor)
            return SampledOptions(work, placement)

        super().__init__(start, auto.GpuModel(start.tiles, device, on_host, weights), options)
        self.frozen: dict[auto.Node, auto.Choice | None] = {}
        self.unfit: set[auto.Node] = set()

    def nest_seconds(self, state: auto.Arrangement, nest: auto.Nest) -> float:
        """Of its whole kernel, since it sets the block's shape and memory for the other stages."""
        return self.model.kernel_seconds(auto.kernel_with(state, nest))

    def _surroundings(self, state: auto.Arrangement, nest: auto.Nest) -> object:
        level = nest.placement.level
        root = level and state.nests[level.chain()[-1].site.stage]
        return root and (auto.is_in_block(level), auto.thread_counts(root))

    def successors(
        self, state: auto.Arrangement, *, is_greedy: bool = False
    ) -> list[auto.Arrangement]:
        if state.next in self.frozen and (after := state.deciding(self.frozen[state.next])):
            return [after]
        found = super().successors(state, is_greedy=is_greedy)
        return [it for it in found if self.seconds(it) < math.inf] or found

    def _placements(self, state: auto.Arrangement, node: auto.Node) -> Iterator[auto.Choice]:
        for level in (*(() if node in self.unfit else state.sites(node)), None):
            placement = state.placement(node, level)
            if level and not self.model.has_room(node, placement):
                continue
            works = map(state.work_of, node.stages)
            nests = (state.nest(it.stage, auto.Loops.plain(it.stage), placement) for it in works)
            loops = tuple(self._best_loops(state, nest, nest.work) for nest in nests)
            yield auto.Choice(loops, level.site if level else None)
