"""Find the instruction at an address of loaded code.

Its assembly is assembled once more, with a label after each instruction and a table of the labels.
Labels take no room, so the table describes the very bytes that were loaded.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from halide_nb.codegen.machine import assemble
from halide_nb.target import Target

_TABLE = ".instruction_ends"
_CALLS = ("call", "bl", "blr")


class InstructionMap(NamedTuple):
    """A module's instructions, in order. Offsets are from one of its symbols."""

    start: int
    ends: NDArray[np.int64]
    functions: list[str]
    is_call: NDArray[np.bool_]
    is_branch_target: NDArray[np.bool_]

    def running(self, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        """The instruction to charge for an interrupt at each offset, or -1 if it is elsewhere.

        An interrupt waits for the instruction in progress, and so reports the one after it.
        """
        is_inside = (self.start <= offsets) & (offsets < self.ends[-1])
        reported = np.searchsorted(self.ends, np.where(is_inside, offsets, self.start), "right")
        return np.where(is_inside, reported - ~self.is_branch_target[reported], -1)

    def calling(self, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        """The call that would return to each offset, or -1."""
        found = np.minimum(np.searchsorted(self.ends, offsets), len(self.ends) - 1)
        return np.where((self.ends[found] == offsets) & self.is_call[found], found, -1)


def map_instructions(assembly: str, symbol: str, target: Target) -> InstructionMap:
    return _map_instructions(assembly, symbol, str(target))


@lru_cache(maxsize=256)
def _map_instructions(assembly: str, symbol: str, target: str) -> InstructionMap:
    functions: list[str] = []
    lines, is_call, is_branch_target = [], [], []
    function, has_label = "", False
    for line in assembly.splitlines():
        words = line.split(maxsplit=1)
        if words and words[0].endswith(":"):
            function = function if words[0].startswith(".") else words[0][:-1]
            has_label |= not words[0].startswith(".Ltmp")
        elif words and words[0][0].isalpha():
            line = f"{line}\n.Lend{len(functions) + 1}:" if functions else f".Lend0:{line}\n.Lend1:"
            functions.append(function)
            is_call.append(words[0] in _CALLS)
            is_branch_target.append(has_label)
            has_label = False
        lines.append(line)
    lines.append(f'.section {_TABLE},"a"')
    lines += [f".quad .Lend{index} - {symbol}" for index in range(len(functions) + 1)]
    with llvm.ObjectFileRef.from_data(assemble("\n".join(lines), Target(target))) as file:
        table = next(s.data() for s in file.sections() if s.name() == _TABLE.encode())
    ends = np.frombuffer(table, np.int64)
    return InstructionMap(
        int(ends[0]), ends[1:], functions, np.array(is_call), np.array(is_branch_target)
    )
