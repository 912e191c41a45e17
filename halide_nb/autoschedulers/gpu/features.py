"""A kernel's time as terms in seconds, and the facts that the network also sees."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from halide_nb.autoschedulers.analysis.coordinates import Point, loops_of
from halide_nb.autoschedulers.analysis.graph import Node
from halide_nb.autoschedulers.analysis.tiles import Tiles
from halide_nb.autoschedulers.gpu.accesses import Motion, active_warps, warp_turns
from halide_nb.autoschedulers.gpu.kernels import Kernel, is_in_block, thread_counts
from halide_nb.autoschedulers.space.arrangement import Nest
from halide_nb.autoschedulers.space.choices import TASK, THREAD
from halide_nb.cost.core import overlapped
from halide_nb.cost.gpu.devices import WARP, Gpu
from halide_nb.cost.gpu.kernels import ATOMIC_CYCLES, LAUNCH_SECONDS, SHARPNESS, Pace, port_cycles
from halide_nb.cost.gpu.warps import SECTOR_BYTES, WIDEST_ACCESS

_ISSUED = ("arithmetic", "addresses", "iterations", "thread_starts", "private_accesses", "edges")
_THROUGH_PORT = (
    "global_loads",
    "global_stores",
    "shared_accesses",
    "uncoalesced",
    "bank_conflicts",
    "atomics",
)
GPU_TERMS = (*_ISSUED, *_THROUGH_PORT, "memory", "launch")
GPU_FACTS = (
    *("occupancy", "latency_hiding", "busy_multiprocessors", "active_lanes", "edge_blocks"),
    *("is_nested_in_shared", "has_update", "has_vectors", "points_per_thread", "registers"),
    *("stages", "element_bytes"),
)

_BASE_REGISTERS, _MOST_REGISTERS = 24, 255
_FAR = 1 << 10  # bytes between rows, beyond which the distance makes no difference


class KernelFeatures:
    def __init__(self, kernel: Kernel, gpu: Gpu, tiles: Tiles) -> None:
        self.kernel, self._gpu = kernel, gpu
        self.counts = dict.fromkeys(GPU_TERMS, 0.0)
        """Instructions and cycles, summed over all warps."""
        self.requested: dict[Node, float] = defaultdict(float)
        """The bytes that are asked of each buffer in global memory."""
        self._stages = [_StageCounter(self, nest, tiles) for nest in kernel.nests]
        sums, root = max(copies_of(nest) for nest in kernel.nests), kernel.nests[0]
        extents = [len(span) for span in root.work.stage.spans]
        self._edges = 1 - math.prod(
            extents[it] // n / -(-extents[it] // n) for it, n in root.loops.tasks
        )
        """The share of blocks that are cut short, and test each point of each tile."""
        self.counts["edges"] = self._edges * 4 * sum(it.points for it in self._stages)
        private = sum(kernel.private.values()) // 4
        self._registers = min(_BASE_REGISTERS + private + sums, _MOST_REGISTERS)
        self._occupancy = gpu.occupancy(kernel.threads, kernel.shared_bytes, self._registers)
        # Warps that wait at a barrier hide no latency.
        warps = sum(it.busy for it in self._stages) / sum(it.busy / it.warps for it in self._stages)
        self._pace = Pace.of(gpu, kernel.blocks, round(warps) * WARP, self._occupancy)

    def terms(self) -> list[float]:
        """Issue, the port and memory work at once, so each pays a share of their overlap."""
        cycle = self._pace.cycle
        issued = [self.counts[it] * cycle * WARP / self._gpu.float_lanes for it in _ISSUED]
        ported = [self.counts[it] * cycle for it in _THROUGH_PORT]
        sizes = (
            min(n, math.prod(it.extents) * it.element_bytes) for it, n in self.requested.items()
        )
        totals = sum(issued), sum(ported), (memory := sum(sizes) / self._pace.bandwidth)
        scale = overlapped(*totals, sharpness=SHARPNESS) / sum(totals)
        return [*(it * scale for it in (*issued, *ported, memory)), LAUNCH_SECONDS]

    def facts(self) -> list[float]:
        kernel, root, stages = self.kernel, self.kernel.nests[0], self._stages
        lanes = sum(it.busy * it.lanes for it in stages) / sum(it.busy for it in stages)
        counts = (copies_of(root), self._registers / _BASE_REGISTERS, len(stages))
        return [
            *(self._occupancy.share, self._pace.hiding),
            *(self._pace.busy / self._gpu.multiprocessors, lanes / WARP, self._edges),
            float(any(it.owner is not it.nest and it.owner is not root for it in stages)),
            float(any(it.work.stage.index for it in kernel.nests)),
            float(any(it.loops.vectors for it in kernel.nests)),
            *(math.log2(it) / 4 for it in (*counts, root.work.stage.node.element_bytes)),
        ]


def copies_of(nest: Nest) -> int:
    return math.prod([n for _, n in (*nest.loops.vectors, *nest.loops.unrolled)])


class _StageCounter:
    """Adds what one stage does to its kernel's counts."""

    def __init__(self, features: KernelFeatures, nest: Nest, tiles: Tiles) -> None:
        self._features, self._kernel, self.nest = features, features.kernel, nest
        self.owner = self._find_owner()
        """The stage on whose threads it runs."""
        self._threads = thread_counts(self.owner)
        self._moves = list(self._find_moves(tiles))
        self._moving = sum({1 << loop for move in self._moves for loop, _ in move})
        self.warps = active_warps(self._kernel.shape, self._threads)
        self.lanes = math.prod(self._threads) / self.warps
        self.busy = self._times(-1) * (nest.work.size + 1)
        """A rough measure of its share of the kernel."""
        self.points = self._times(-1) * self._vector(-1) * (copies_of(nest) > 1)
        self._count_instructions()
        stage, node = nest.work.stage, nest.work.stage.node
        for producer, point, count, size in nest.work.groups:
            share = nest.work.sharing(producer, nest.loops.unrolled)
            self._access(producer, point, count * share, size)
        self._is_atomic = any(loop in stage.ordered for loop, _ in nest.loops.tasks)
        for point in () if self._is_atomic else stage.own_reads:
            self._access(node, point, 1, node.element_bytes)
        self._access(node, stage.store, 1, node.element_bytes, is_store=True)

    def _find_owner(self) -> Nest:
        nest = self.nest
        while (level := nest.placement.level) and not is_in_block(level):
            nest = next(it for it in self._kernel.nests if it.work.stage is level.site.stage)
        return nest

    def _find_moves(self, tiles: Tiles) -> Iterator[list[tuple[int, float]]]:
        """For each axis, how far the stage's loops move from one thread to the next."""
        stage, host = self.nest.work.stage, self.owner.work.stage
        for loop, size in self.owner.loops.threads:
            if stage is host:
                yield [(loop, size)]
                continue
            one = next(it.tile for it in self.owner.levels if it.site.loop == THREAD)
            several = (*one[:loop], min(5 * size, len(host.spans[loop])), *one[loop + 1 :])
            near, far = (tiles.needed(host, it, stage.node) for it in (one, several))
            threads = max(several[loop] / size - 1, 1)
            yield [
                (own, (far[at] - near[at]) / threads)
                for own, at in enumerate(stage.dimensions)
                if at is not None and far[at] > near[at]
            ]

    def _times(self, loops: int) -> float:
        """How often a warp runs something that depends on these loops, as it leaves the others."""
        nest = self.nest
        inside = (
            it
            for it in reversed(nest.levels)
            if it.site.loop in (TASK, THREAD) or loops >> it.site.loop & 1
        )
        level = next(inside, nest.placement.level)
        copies = math.prod([n for loop, n in nest.loops.unrolled if loops >> loop & 1])
        return (level.count if level else 1) * copies / self.lanes

    def _vector(self, loops: int) -> int:
        return math.prod([n for loop, n in self.nest.loops.vectors if loops >> loop & 1])

    def _count_instructions(self) -> None:
        nest, counts = self.nest, self._features.counts
        for loops, (count, _) in nest.work.operations(nest.loops.unrolled).by_loops.items():
            counts["arithmetic"] += self._times(loops) * self._vector(loops) * count
        serial = (it for it in nest.levels if it.site.loop not in (TASK, THREAD))
        counts["iterations"] += 3 * sum(it.count for it in serial) / self.lanes
        # Every warp of the block works out the stage's bounds, and waits at its barrier.
        warps = self._kernel.blocks * -(-self._kernel.threads // WARP)
        counts["thread_starts"] += 6 * self._times(0) + 4 * warps * (self.owner is nest)

    def _access(
        self,
        node: Node,
        point: Point,
        count: float,
        size: int,
        is_store: bool = False,
    ) -> None:
        counts, loops, element = self._features.counts, loops_of(point), node.types[0].bytes
        is_shared = node in self._kernel.shared
        # Of sums that are not a thread's own, only a lone one moves to a register.
        stage = self.nest.work.stage
        copies = (*self.nest.loops.vectors, *self.nest.loops.unrolled)
        has_neighbours = any(loop in stage.free for loop, _ in copies)
        is_repeated = (
            node is stage.node
            and (is_shared or has_neighbours)
            and node not in self._kernel.private
        )
        times = self._times(-1 if is_repeated else loops) * count * max(size // element, 1)
        lanes, width = self._vector(loops), element
        if node in self._kernel.private:
            counts["private_accesses"] += times * lanes * 0.25
            return
        if lanes > 1 and self._is_dense(point):
            width = min(element * lanes, WIDEST_ACCESS)
        times *= lanes * element / width
        motions = tuple(self._motions(node, point, is_shared))
        turns, fewest, lines, collisions = warp_turns(
            self._kernel.shape, self._threads, motions, width, is_shared
        )
        cycles = times * port_cycles(turns, lines, is_shared, is_store)
        kind = "shared_accesses" if is_shared else "global_stores" if is_store else "global_loads"
        counts[kind] += cycles * fewest / turns
        counts["bank_conflicts" if is_shared else "uncoalesced"] += cycles * (1 - fewest / turns)
        counts["addresses"] += times * (1 + len(point))
        if is_store and self._is_atomic:
            counts["atomics"] += times * collisions * ATOMIC_CYCLES
        if not is_shared:
            self._features.requested[node] += times * turns * SECTOR_BYTES

    def _is_dense(self, point: Point) -> bool:
        ((loop, _),) = self.nest.loops.vectors
        return (
            point[0].steps[loop] == 1 and not (point[0].erratic | loops_of(point[1:])) >> loop & 1
        )

    def _motions(self, node: Node, point: Point, is_shared: bool) -> Iterator[Motion]:
        dense = element = node.types[0].bytes
        extents = self._kernel.allocations.get(node, node.extents)
        for dimension, (at, extent) in enumerate(zip(point, extents, strict=True)):
            stride = node.strides[dimension] * element if dimension in node.strides else dense
            dense *= extent
            steps = tuple([sum([at.steps[it] * by for it, by in move]) for move in self._moves])
            spread = int(min(at.high - at.low + 1, extent)) if at.erratic & self._moving else 0
            if spread or any(steps):
                is_far = stride > _FAR and not is_shared
                yield Motion(
                    _FAR ** (dimension % 3 + 1) + 12 * element if is_far else stride, steps, spread
                )
