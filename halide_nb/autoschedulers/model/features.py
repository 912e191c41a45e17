"""A stage's time on one core, as terms in cycles, and the facts that the network also sees."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

from halide_nb.autoschedulers.analysis.coordinates import Point, loops_of
from halide_nb.autoschedulers.analysis.graph import Node
from halide_nb.autoschedulers.analysis.tiles import loop_extents
from halide_nb.autoschedulers.model.processor import BYTES_PER_CYCLE, Processor
from halide_nb.autoschedulers.model.traffic import Traffic
from halide_nb.autoschedulers.space.arrangement import Nest, Storage
from halide_nb.autoschedulers.space.choices import TASK
from halide_nb.ir.kinds import LARGEST_ON_STACK

_SMALL_STRIDE = 4  # up to which dense loads and shuffles serve
_SMALL_TABLE = 128  # bytes that can be looked up in registers
_RUN_CYCLES = (1.0, 10.0, 40.0)


@dataclass(slots=True)
class Terms:
    vector_arithmetic: float = 0.0
    scalar_arithmetic: float = 0.0
    vector_loads: float = 0.0
    scalar_loads: float = 0.0
    shuffles: float = 0.0
    gathers: float = 0.0
    vector_stores: float = 0.0
    scalar_stores: float = 0.0
    waits: float = 0.0
    spills: float = 0.0
    iterations: float = 0.0
    loop_starts: float = 0.0
    tails: float = 0.0
    edges: float = 0.0
    borders: float = 0.0
    masked_shuffles: float = 0.0
    pressure: float = 0.0
    dot_products: float = 0.0
    productions: float = 0.0
    l1_misses: float = 0.0
    l2_misses: float = 0.0
    runs: float = 0.0
    unforeseen_l1_misses: float = 0.0
    unforeseen_l2_misses: float = 0.0
    memory: float = 0.0

    def values(self) -> list[float]:
        return [getattr(self, name) for name in TERMS]


TERMS = tuple(field.name for field in fields(Terms))
FACTS = (
    *("registers_per_vector", "unrolling", "innermost_trips", "operations", "loads"),
    *("element_bytes", "is_update", "slides", "is_root", "is_clamped"),
)


class Features:
    def __init__(self, nest: Nest, processor: Processor, traffic: Traffic) -> None:
        self._nest, self._processor, self._stage = nest, processor, nest.work.stage
        loops, level = nest.loops, nest.placement.level
        self._productions = level.count if level else 1.0
        self._vector_loops = sum(1 << loop for loop, _ in loops.vectors)
        self._iterations = nest.levels[-1].count if nest.levels else self._productions
        self.terms = terms = Terms()
        self._count_arithmetic()
        self._count_accesses()
        self.code_size = sum(terms.values()) / self._iterations
        """The cycles of one iteration, which also tell how long it takes to compile."""
        self._count_dependences(sum(terms.values()))
        self._count_loops(sum(terms.values()))
        flows = traffic.of(nest)
        terms.l1_misses, terms.l2_misses, terms.memory = (
            flow.bytes / rate for flow, rate in zip(flows, BYTES_PER_CYCLE, strict=True)
        )
        terms.runs = sum(
            flow.runs * cycles for flow, cycles in zip(flows, _RUN_CYCLES, strict=True)
        )
        terms.unforeseen_l1_misses = flows[0].unforeseen / BYTES_PER_CYCLE[0] / 2
        terms.unforeseen_l2_misses = (flows[1].unforeseen + flows[2].unforeseen * 2) / 12

    def facts(self) -> list[float]:
        nest, stage = self._nest, self._stage
        counts = (
            self._registers(-1, stage.node.element_bytes),
            math.prod(factor for _, factor in nest.loops.unrolled),
            nest.levels[-1].trips if nest.levels else 1,
            nest.work.operations().count + 1,
            sum(map(len, nest.work.reads.values())) + 1,
            stage.node.element_bytes,
        )
        flags = (
            stage.index,
            nest.placement.slides,
            not nest.placement.level,
            nest.work.is_clamped,
        )
        return [*(math.log2(it) / 4 for it in counts), *(float(bool(it)) for it in flags)]

    def _times(self, loops: int) -> float:
        """How often something runs that depends on these loops, as it leaves the others."""
        count = self._productions
        for level in reversed(self._nest.levels):
            if level.site.loop == TASK or loops >> level.site.loop & 1:
                count = level.count
                break
        return count * math.prod([n for loop, n in self._nest.loops.unrolled if loops >> loop & 1])

    def _lanes(self, loops: int) -> int:
        return math.prod([n for loop, n in self._nest.loops.vectors if loops >> loop & 1])

    def _registers(self, loops: int, size: float) -> float:
        return math.ceil(self._lanes(loops) * size / self._processor.vector_bytes - 0.25) or 1

    def _count_arithmetic(self) -> None:
        operations = self._nest.work.operations(self._nest.loops.unrolled)
        for loops, (count, size) in operations.by_loops.items():
            if (loops & self._vector_loops).bit_count() > 1:  # a few products in one instruction
                sums = self._registers(loops_of(self._stage.store), self._stage.node.element_bytes)
                self.terms.dot_products += self._times(loops) * count * sums / 6
            elif count and loops & self._vector_loops:
                each = self._registers(loops, size / count)
                self.terms.vector_arithmetic += self._times(loops) * count * each / 3
            else:
                self.terms.scalar_arithmetic += self._times(loops) * count / 3

    def _count_accesses(self) -> None:
        nest, stage, node = self._nest, self._stage, self._stage.node
        storages = dict(zip(nest.work.envelopes, nest.storages, strict=True))
        for producer, point, count, size in nest.work.groups:
            share = nest.work.sharing(producer, nest.loops.unrolled)
            self._access(producer, storages[producer], point, count * share, size, is_store=False)
        for point in stage.own_reads:
            self._access(node, storages[node], point, 1, node.element_bytes, is_store=False)
        self._access(node, storages[node], stage.store, 1, node.element_bytes, is_store=True)

    def _access(
        self,
        node: Node,
        storage: Storage | None,
        point: Point,
        count: float,
        size: int,
        is_store: bool,
    ) -> None:
        terms, loops = self.terms, loops_of(point)
        times, parts = self._times(loops) * count, max(size // node.types[0].bytes, 1)
        stride = self._stride(node, storage, point) if loops & self._vector_loops else 0
        vectors = times * parts * self._registers(loops, size / parts)
        if stride == 0:
            if is_store:
                terms.scalar_stores += times * parts * 0.7
                terms.shuffles += times * math.log2(self._lanes(-1))
            else:
                terms.scalar_loads += times * parts * 0.4
        elif stride <= _SMALL_STRIDE and not (is_store and stride > 1 and not self._fills(point)):
            terms.shuffles += vectors * max(stride, 1) * 0.7 * (stride != 1)
            # Under a mask or a clamp, each lane is moved by itself.
            terms.masked_shuffles += (
                times * self._lanes(loops) * self._share_masked() * (stride != 1)
            )
            if is_store:
                terms.vector_stores += vectors
            else:
                terms.vector_loads += vectors * 0.7
        elif is_store:
            terms.scalar_stores += times * parts * self._lanes(loops) * 1.5
        elif storage and math.prod(storage.extents) * size <= _SMALL_TABLE:
            terms.shuffles += vectors * 2
        else:
            terms.gathers += times * parts * self._lanes(loops) * 0.8

    def _fills(self, point: Point) -> bool:
        """Whether unrolled stores fill the gaps between a vector's lanes."""
        return any(loops_of(point) >> loop & 1 for loop, _ in self._nest.loops.unrolled)

    def _stride(self, node: Node, storage: Storage | None, point: Point) -> float:
        """From lane to lane, in elements: infinite if the compiler cannot know it."""
        *inner, (loop, _) = [it for it in self._nest.loops.vectors if loops_of(point) >> it[0] & 1]
        if any(coordinate.erratic & self._vector_loops for coordinate in point):
            return math.inf
        stride = 0.0
        for dimension, coordinate in enumerate(point):
            if step := abs(coordinate.steps[loop]):
                is_regular = step.is_integer() or (1 / step).is_integer()
                stride += step * _stride_of(node, storage, dimension) if is_regular else math.inf
        return stride / math.prod(lanes for _, lanes in inner) if stride else math.inf

    def _count_dependences(self, busy: float) -> None:
        nest, stage = self._nest, self._stage
        if not (stage.own_reads and nest.levels) or nest.levels[-1].site.loop not in stage.ordered:
            return
        stored, loop = loops_of(stage.store), nest.levels[-1].site.loop
        latency = 4.0 if stage.node.types[0].is_float else 1.0
        if stored >> loop & 1:
            latency += 1 if any(it.erratic for it in stage.store) else 6  # through memory
        else:
            copies = math.prod(n for at, n in nest.loops.unrolled if stored >> at & 1)
            sums = copies * self._registers(stored, stage.node.element_bytes)
            self.terms.spills = (
                self._iterations * max(sums + 4 - self._processor.registers, 0) * 1.5
            )
        latency *= math.prod(n for at, n in nest.loops.unrolled if at in stage.ordered)
        self.terms.waits = math.hypot(self._iterations * latency, busy) - busy

    def _count_loops(self, busy: float) -> None:
        nest, terms = self._nest, self.terms
        buffers, placement = len(nest.work.envelopes), nest.placement
        terms.iterations = self._iterations * 0.7 * bool(nest.levels)
        for level in nest.levels:
            starts = level.parent.count if level.parent else 1
            terms.loop_starts += starts * (3 + buffers + min(level.trips / 4, 15))
        if nest.levels and nest.loops.vectors and not nest.loops.shifts:
            terms.tails = busy / nest.levels[-1].trips * 0.5
        terms.edges = busy * self._share_at_edges()
        for loop, lanes in nest.loops.vectors[-1:] if nest.work.is_clamped else ():
            width = loop_extents(self._stage, self._stage.node.extents)[loop]
            terms.borders = busy * min(2 * lanes / width, 1) * 2
        # Many values are live at once in a large body, and more so in copies of it.
        copies = math.prod(n for _, n in nest.loops.unrolled) * self._registers(
            -1, nest.work.narrowest_bytes
        )
        live = math.sqrt(nest.work.operations().count * copies) * 1.5
        terms.pressure = busy * max(1 - self._processor.registers / max(live, 1), 0) / 2
        size = math.prod(placement.allocation) * self._stage.node.element_bytes
        is_allocated = not (self._stage.index or placement.slides) and size > LARGEST_ON_STACK
        terms.productions = self._productions * (1 + 20 * placement.slides + 30 * is_allocated)
        terms.productions += 300 * (not placement.level)

    def _share_masked(self) -> float:
        """Of the vectors, which are cut short or cross a boundary."""
        nest, (loop, lanes) = self._nest, self._nest.loops.vectors[-1]
        here = loop_extents(self._stage, nest.placement.region)[loop]
        whole = loop_extents(self._stage, self._stage.node.extents)[loop]
        cut = 1 / math.ceil((here if here % lanes else whole) / lanes)
        return min(cut + nest.work.is_clamped * lanes / whole, 1)

    def _share_at_edges(self) -> float:
        """Of the work, in tiles whose unrolled copies keep their guards."""
        nest, whole = self._nest, 1.0
        here, everywhere = (
            loop_extents(self._stage, it)
            for it in (nest.placement.region, self._stage.node.extents)
        )
        factors = (
            (*nest.loops.unrolled, *nest.loops.vectors)
            if self._stage.ordered
            else nest.loops.unrolled
        )
        for loop, factor in () if nest.loops.shifts else factors:
            for extent in {here[loop], everywhere[loop]}:
                whole *= 1 - bool(extent % factor) / math.ceil(extent / factor)
        return 1 - whole


def _stride_of(node: Node, storage: Storage | None, dimension: int) -> float:
    if storage is None:
        return _SMALL_STRIDE if dimension else 1  # its layout may yet be made to suit
    if node.is_external:
        return node.strides.get(dimension, math.inf)
    if dimension == storage.innermost:
        return 1
    inside = math.prod(storage.extents[it] for it in {storage.innermost, *range(dimension)})
    return inside if inside <= _SMALL_STRIDE else math.inf
