"""Whether an allocation goes on the stack or the heap, and how large it may be."""

import math

from halide_nb.algebra.linear import int_value
from halide_nb.ir.expr import Buffer
from halide_nb.ir.kinds import LARGEST_ON_STACK, MemoryType
from halide_nb.ir.stmt import Allocate
from halide_nb.target import Target, TargetArch

OUT_OF_MEMORY = "Out of memory."
_LARGEST_ASKED_ON_STACK = 1 << 16
_STACK_BUDGET = 1 << 17
# WebAssembly's linker gives a program 64 KiB by default, and nothing catches an overflow.
_WASM_STACK_BUDGET = 1 << 12
_ASKS_FOR_STACK = (MemoryType.Stack, MemoryType.Register)


class StackFrame:
    """That of one function. Sizes are in bytes."""

    def __init__(self, target: Target) -> None:
        is_wasm = target.arch is TargetArch.WebAssembly
        self._budget = _WASM_STACK_BUDGET if is_wasm else _STACK_BUDGET
        self._bytes = 0
        self._blocks: set[tuple[Buffer, int]] = set()

    def fixed_size(self, stmt: Allocate) -> int | None:
        """The size of an allocation that always goes on the stack."""
        size = stmt.buffer.element.bytes
        extents = [int_value(extent) for extent in stmt.extents]
        size *= math.prod(max(extent or 0, 0) for extent in extents)
        limit = _LARGEST_ASKED_ON_STACK if stmt.memory in _ASKS_FOR_STACK else LARGEST_ON_STACK
        fits = size <= min(limit, self._budget) and (self._bytes < self._budget or size <= 256)
        return size if None not in extents and fits and stmt.memory is not MemoryType.Heap else None

    def takes_if_small(self, stmt: Allocate) -> bool:
        """Whether one of another size goes on the stack when it is at most LARGEST_ON_STACK."""
        return stmt.memory in _ASKS_FOR_STACK and self._bytes + LARGEST_ON_STACK <= self._budget

    def reserve(self, buffer: Buffer, size: int) -> int:
        """Count a block against the budget, and give its alignment."""
        if (buffer, size) not in self._blocks:
            self._blocks.add((buffer, size))
            self._bytes += size
        return min(64, 1 << max(size - 1, 7).bit_length())


def size_limit(target: Target) -> tuple[int, str]:
    """The most bytes in one allocation, and what to say of one that has more."""
    limit = min(target.maximum_buffer_size(), 1 << 60)
    if target.has_large_buffers():
        return limit, "A Func needs more storage than can be addressed."
    return limit, (
        "A Func needs more than 2 GiB of storage, which needs the target feature large_buffers."
    )
