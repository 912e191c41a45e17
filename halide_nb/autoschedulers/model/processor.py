"""The machine that a schedule is for. Nothing here is measured, so every build agrees."""

from __future__ import annotations

from typing import NamedTuple

from halide_nb.target import Target, TargetArch

HERTZ = 3.8e9
LAST_LEVEL_CACHE = 32 << 20


class Processor(NamedTuple):
    cores: int
    vector_bytes: int
    registers: int
    caches: tuple[int, int, int]

    @staticmethod
    def of(target: Target, cores: int, last_level_cache: int = LAST_LEVEL_CACHE) -> Processor:
        width = target.vector_bytes(is_float=True, bits=32)
        has_many = width == 64 or (target.arch is not TargetArch.X86 and target.bits == 64)
        return Processor(
            cores, width, 32 if has_many else 16, (32 << 10, 1 << 20, last_level_cache)
        )

    def speedup(self, tasks: int) -> float:
        """A core waits for half a task on average, once there are none left."""
        return min(tasks, self.cores / (1 + (self.cores - 1) / (2 * tasks)))
