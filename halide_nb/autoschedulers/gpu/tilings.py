"""The blocks, threads and register tiles worth trying for a stage.

At the root, every parallel loop is cut into blocks, so that a block's size rests on no estimate.
Directly in a block, the region and a thread's tile set the number of threads. In a thread, there is
only unrolling to decide.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import permutations, product
from typing import NamedTuple

from halide_nb.autoschedulers.analysis.tiles import loop_extents
from halide_nb.autoschedulers.analysis.work import Factors, Work
from halide_nb.autoschedulers.gpu.reductions import parallel_loops
from halide_nb.autoschedulers.space.arrangement import Placement
from halide_nb.autoschedulers.space.choices import TASK, Loops
from halide_nb.cost.gpu.devices import WARP
from halide_nb.cost.gpu.warps import WIDEST_ACCESS
from halide_nb.program.resolve.kernels import MOST_AXES

_SHORT = 4  # a loop such as that over colours
_USUAL_THREADS, _MOST_THREADS, _MOST_ALONG_Z = 256, 1024, 64
_LEAST_BLOCKS = 128  # below which blocks shrink, to reach every multiprocessor
_MOST_COPIES, _MOST_CODE = 64, 2000


class Tiling(NamedTuple):
    threads: Factors = ()
    """The loops that are the axes of the block, x first, each with its threads if at the root."""
    tile: Factors = ()
    """What one thread does along some loops."""
    unrolls_terms: bool = False


class GpuOptions:
    def __init__(self, work: Work, placement: Placement) -> None:
        self._work, self._stage = work, (stage := work.stage)
        self._extents = extents = loop_extents(stage, placement.region)
        self._is_root = placement.level is None
        self._parallel = parallel_loops(stage) if self._is_root else stage.free
        self._axes: list[int] = []
        """The loops that threads may take, the best for coalescing first."""
        if placement.level is None:
            self._axes = [it for it in self._parallel if extents[it] > 1] or [*self._parallel[:1]]
        elif placement.level.site.loop == TASK:
            self._axes = [it for it in stage.free if extents[it] > 1 and self._is_bounded(it)]
        self._axes.sort(key=lambda it: (extents[it] <= _SHORT, round(work.strided_share(it), 1)))

    def _is_bounded(self, loop: int) -> bool:
        return self._stage.dimensions[loop] is not None or self._stage.is_constant(loop)

    def usual(self) -> Loops:
        """One point for each thread, and a warp along the densest loop."""
        extents, axes = self._extents, self._axes[:MOST_AXES]
        points = math.prod(extents[loop] for loop in self._parallel)
        room = _USUAL_THREADS if points >= _USUAL_THREADS * _LEAST_BLOCKS else 2 * WARP
        threads = []
        for at, loop in enumerate(axes):
            beyond = math.prod(extents[it] for it in axes[at + 1 :])
            count = min(extents[loop], room, max(WARP, 1 << (room // beyond).bit_length() >> 1))
            threads.append((loop, count))
            room //= count
        wanted = threads if self._is_root else threads[:2]
        return self._loops(Tiling(tuple(wanted))) or self._serial()

    def _serial(self) -> Loops:
        return Loops.plain(self._stage)

    def starts(self) -> list[Loops]:
        return [self.usual()]

    def tilings(self) -> list[Tiling]:
        """All that a search may start from."""
        axes, extents = self._axes, self._extents
        short = tuple((it, extents[it]) for it in axes if extents[it] <= _SHORT)
        pairs = [it for it in permutations(axes[:3], min(len(axes), 2)) if axes[2:3] != [*it[:1]]]
        counts = [
            (x, y) for x in (8, 16, 32, 64, 128) for y in (1, 2, 4, 8, 16) if 64 <= x * y <= 512
        ]
        found = []
        for pair, threads, sizes, whole in product(
            pairs,
            counts if self._is_root else [(1, 1)],
            product((1, 2, 4), (1, 2, 4, 8)),
            {(), short},
        ):
            tile = dict(zip(pair, sizes, strict=False)) | dict(whole)
            found.append(Tiling(tuple(zip(pair, threads, strict=False)), tuple(tile.items())))
        return sorted(set(found))

    def variations(self, loops: Loops) -> list[Loops]:
        return self.fitted(self._variations(self._tiling(loops)))

    def register_tiles(self, loops: Loops) -> list[Loops]:
        """For a stage in whose threads a reduction could keep its sums in registers."""
        found = []
        for other in self._axes[1:3] if self._is_root else ():
            axes = self._axes[0], other
            for counts, sizes in product(((32, 4), (16, 8)), product((1, 2, 4), (1, 2, 4, 8))):
                threads, tile = (tuple(zip(axes, it, strict=True)) for it in (counts, sizes))
                found.append(Tiling(threads, tile))
        return self.fitted(found)

    def _variations(self, tiling: Tiling) -> Iterator[Tiling]:
        threads, tile = dict(tiling.threads), dict(tiling.tile)

        def changed(loop: int, count: int, size: int) -> Tiling:
            counts = threads | {loop: count} if count else threads
            return Tiling(tuple(counts.items()), tuple((tile | {loop: size}).items()), tiling[2])

        yield tiling._replace(unrolls_terms=not tiling.unrolls_terms)
        for loop in self._axes:
            count, size = threads.get(loop, 0), tile.get(loop, 1)
            sizes = {size * 2, max(size // 2, 1)}
            sizes |= {self._extents[loop]} if self._extents[loop] <= 4 * _SHORT else set()
            yield from (changed(loop, count, it) for it in sorted(sizes))
            if self._is_root:
                yield changed(loop, max(count, 1) * 2, size)
                yield changed(loop, max(count // 2, 1), size)
                yield changed(loop, max(count // 2, 1), size * 2)
            elif not count:
                yield changed(loop, 1, 1)

    def fitted(self, tilings: Iterable[Tiling]) -> list[Loops]:
        """Without those that no device could launch, or that come to the same."""
        return list(dict.fromkeys(filter(None, map(self._loops, tilings))))

    def _tiling(self, loops: Loops) -> Tiling:
        tasks = dict(loops.tasks)
        threads = tuple((it, tasks.get(it, size) // size) for it, size in loops.threads)
        tile = tuple((tasks | dict(loops.threads)).items())
        return Tiling(threads, tile, any(it not in self._parallel for it, _ in loops.unrolled))

    def _loops(self, tiling: Tiling) -> Loops | None:
        extents, wanted, given = self._extents, dict(tiling.threads), dict(tiling.tile)
        tile = {
            it: min(given.get(it, 1), extents[it]) if self._is_root or it in wanted else extents[it]
            for it in self._parallel
        }
        most = {it: -(-extents[it] // tile[it]) for it in wanted}
        counts = {it: min(n, most[it]) if self._is_root else most[it] for it, n in wanted.items()}
        # Even a block of one thread needs an axis.
        axes = [it for it in counts if counts[it] > 1] or [*counts][: self._is_root]
        if len(axes) > MOST_AXES or math.prod(counts.values()) > _MOST_THREADS:
            return None
        if axes[2:] and counts[axes[2]] > _MOST_ALONG_Z:
            return None
        tasks = tuple((it, n * counts.get(it, 1)) for it, n in tile.items() if self._is_root)
        vectors, unrolled = self._registers(tile, tiling.unrolls_terms)
        threads = tuple((loop, tile[loop]) for loop in axes)
        return self._serial()._replace(
            vectors=vectors, unrolled=unrolled, tasks=tasks, threads=threads
        )

    def _registers(self, tile: dict[int, int], unrolls_terms: bool) -> tuple[Factors, Factors]:
        """Unroll as much of a thread's work as is little code. Dense neighbours move together."""
        stage, factors = self._stage, dict[int, int]()
        room = min(_MOST_COPIES, _MOST_CODE / (self._work.size + 1))
        for loop, size in tile.items():
            # In a block, one ragged tile would put guards into every thread's.
            is_even = self._is_root or (self._is_bounded(loop) and self._extents[loop] % size == 0)
            if 1 < size <= room and loop in stage.free and is_even:
                factors[loop], room = size, room / size
        for loop in stage.ordered if unrolls_terms else ():
            if loop in tile or not stage.is_constant(loop) or self._extents[loop] > room:
                break
            factors[loop], room = self._extents[loop], room / self._extents[loop]
        widest = max(WIDEST_ACCESS // stage.node.element_bytes, 4)
        vectors = [
            (loop, size)
            for loop, size in factors.items()
            if stage.dimensions[loop] == 0 and size.bit_count() == 1 and size <= widest
        ]
        return tuple(vectors), tuple(it for it in factors.items() if it not in vectors)
