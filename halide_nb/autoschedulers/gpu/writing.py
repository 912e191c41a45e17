"""Loops over blocks and threads as directives.

out.gpu_tile(x, y, xt, yt, 32, 8, GuardWithIf)                      a point for each thread
out.tile(x, y, xt, yt, 64, 16, GuardWithIf).tile(xt, yt, xi, yi, 4, 2)
out.vectorize(xi).unroll(yi).gpu(x, y, xt, yt)                      a tile for each thread
"""

from __future__ import annotations

from collections.abc import Container

from halide_nb.autoschedulers.analysis.graph import Stage
from halide_nb.autoschedulers.space.arrangement import Arrangement, Nest
from halide_nb.autoschedulers.space.choices import TASK, THREAD
from halide_nb.autoschedulers.space.writing import LoopNames, StageWriter, schedule_of
from halide_nb.ir.expr import ReductionVar, Var, const
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.types import I32
from halide_nb.program import schedule as d
from halide_nb.program.resolve.kernels import MOST_AXES

_MANY_BLOCKS = 1 << 12  # CUDA allows only sixteen times as many along y and z


def gpu_schedule_of(arrangement: Arrangement, on_host: Container[Stage]) -> d.Schedule:
    def writer(nest: Nest, names: LoopNames) -> StageWriter:
        return (StageWriter if nest.work.stage in on_host else _KernelWriter)(nest, names)

    return schedule_of(arrangement, writer)


class _KernelWriter(StageWriter):
    def __init__(self, nest: Nest, names: LoopNames) -> None:
        self._is_root, self._divides = nest.placement.level is None, False
        super().__init__(nest, names)

    def _tail(self, loop: int) -> d.TailStrategy:
        return d.TailStrategy.Auto if self._divides else d.TailStrategy.GuardWithIf

    def _write(self) -> None:
        loops = self._loops
        if not loops.threads:
            super()._write()
            if self._is_root:
                self._add(d.GpuSingleThread)
            return
        if any(loop in self._stage.ordered for loop, _ in loops.tasks):
            self._add(d.Atomic)
        if self._is_gpu_tile():
            self._write_gpu_tile()
            return
        blocks = self._cut_blocks()
        threads, inner = self._cut_threads()
        serial = [self.serial[it] for it in loops.order if it in self.serial]
        serial = [it for it in serial if it not in inner.values()]
        self._reorder([*inner.values(), *serial, *threads, *blocks])
        for loop, var in inner.items():
            is_vector = loop in dict(loops.vectors)
            self._add(d.SetLoopKind, var, LoopKind.Vectorized if is_vector else LoopKind.Unrolled)
        blocks = self._grid(blocks)
        if len(blocks) not in (0, len(threads)):
            self._add(d.GpuLoops, tuple(blocks), ())
        self._add(d.GpuLoops, tuple(blocks) * (len(blocks) == len(threads)), tuple(threads))
        self.serial |= {THREAD: threads[0]} | ({TASK: blocks[0]} if blocks else {})

    def _block_loops(self) -> list[int]:
        """The grid's axes, x first, which alone may be very long."""
        sizes, axes = dict(self._loops.tasks), dict(self._loops.threads)
        counts = {loop: -(-self._extents[loop] // size) for loop, size in sizes.items()}
        order = [*axes, *(it for it in sizes if it not in axes)] if sizes else []
        order.sort(key=lambda loop: -counts[loop] * (counts[loop] > _MANY_BLOCKS))
        needed = [it for it in order if counts[it] > 1 or not self._stage.is_constant(it)]
        return needed or order[:1]

    def _is_gpu_tile(self) -> bool:
        loops, blocks = self._loops, self._block_loops()
        is_fine = all(size == 1 for _, size in (dict(loops.tasks) | dict(loops.threads)).items())
        is_aligned = blocks[: len(loops.threads)] == [loop for loop, _ in loops.threads]
        is_small = len(loops.tasks) == len(blocks) <= MOST_AXES
        return is_fine and is_aligned and is_small and not loops.unrolled

    def _write_gpu_tile(self) -> None:
        loops, sizes, count = self._loops, dict(self._loops.tasks), len(self._loops.threads)
        blocks = tuple(self.serial[loop] for loop in self._block_loops())
        self._reorder([*(it for it in self._order if it not in blocks), *blocks])
        tiled = blocks[:count]
        threads = tuple(self._names.part(var, "t") for var in tiled)
        factors = tuple(const(I32, sizes[loop]) for loop, _ in loops.threads)
        self._add(d.GpuTile, tiled, tiled, threads, factors, (d.TailStrategy.GuardWithIf,) * count)
        if blocks[count:]:
            self._add(d.GpuLoops, blocks[count:], ())
        self.serial |= {THREAD: threads[0], TASK: blocks[0]}

    def _cut_blocks(self) -> list[Var]:
        """Afterwards `serial` has what is left of each loop in a block, if anything is."""
        sizes, loops, axes = dict(self._loops.tasks), self._block_loops(), dict(self._loops.threads)
        inner = self._cut({it: sizes[it] for it in loops if it in axes}, "t", keeps_outer=True)
        others = {it: sizes[it] for it in loops if it not in axes and sizes[it] > 1}
        inner |= self._cut(others, "i", keeps_outer=True)
        blocks = [self.serial.pop(loop) for loop in loops]
        self.serial |= inner
        return blocks

    def _cut_threads(self) -> tuple[list[Var], dict[int, Var]]:
        """The loops over threads, and those to vectorize and unroll."""
        loops, tasks = self._loops, dict(self._loops.tasks)
        factors = dict((*loops.vectors, *loops.unrolled))
        sizes = {loop: size for loop, size in loops.threads if size > 1}
        # A loop that is one tile by a constant bound may still end in the middle of a thread's.
        whole = {it for it in tasks if it not in self._block_loops()}
        self._divides = self._is_root and not any(
            self._extents[it] % size for it, size in sizes.items() if it in whole
        )
        inner = self._cut(sizes, "i", keeps_outer=True)
        threads = [self.serial.pop(loop) for loop, _ in loops.threads]
        self.serial |= inner
        self._divides = False
        loose = (it for it in factors if it not in inner and it not in tasks)
        sizes = {it: factors[it] for it in loose if not self._stage.is_constant(it)}
        inner = self._cut(sizes, "i", keeps_outer=True)
        return threads, {loop: inner.get(loop, self.serial[loop]) for loop in factors}

    def _grid(self, blocks: list[Var]) -> list[Var]:
        """At most three. The last of one kind are fused, as Halide fuses no Var with an RVar."""
        for is_reduction in (False, True):
            alike = [it for it in blocks if isinstance(it, ReductionVar) == is_reduction]
            if len(blocks) > MOST_AXES and len(alike) > 1:
                last = alike[-(len(blocks) - MOST_AXES + 1) :]
                fused = self._fused(last)
                blocks = [fused if it is last[0] else it for it in blocks if it not in last[1:]]
        return blocks
