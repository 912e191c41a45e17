"""Find the loops in assembly, and what each statement's instructions in each loop demand.

A statement's instructions do not all run as often as it does: those that are hoisted keep their
link to it. The branches tell which loop each one is really in.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from halide_nb.codegen.listing import assembly_lines
from halide_nb.cost.instructions import Demand, demand_of

_JUMPS = ("jmp", "b")
_BRANCHES = ("j", "b.", "cb", "tb")


@dataclass(eq=False)
class MachineLoop:
    """A loop without those inside it, or else the code that is in no loop."""

    outer: MachineLoop | None = None
    branches: set[int] = field(default_factory=set)
    """The numbers of the statements that its branches link to."""
    demands: dict[int, Demand] = field(default_factory=dict)
    """By the number of the statement, for one iteration."""


@dataclass(eq=False)
class _Block:
    loop: MachineLoop
    instructions: list[tuple[str, int]] = field(default_factory=list)
    branch: int = 0
    falls_through: bool = True
    target: str | None = None


@lru_cache(maxsize=256)
def machine_loops(assembly: str) -> tuple[MachineLoop, ...]:
    """The code outside all loops, and then each loop after the one around it."""
    loops = [MachineLoop()]
    blocks, successors = _blocks(assembly, loops[0])
    for header, members in sorted(_natural_loops(successors).items(), key=lambda p: -len(p[1])):
        loops.append(MachineLoop(blocks[header].loop))
        for member in members:
            blocks[member].loop = loops[-1]
    found: dict[tuple[MachineLoop, int], list[Demand]] = defaultdict(list)
    for block in blocks:
        block.loop.branches.add(block.branch)
        # A spill or a copy links to nothing, and goes to the statement beside it.
        number = next((number for _, number in block.instructions if number), 0)
        for text, linked in block.instructions:
            number = linked or number
            found[block.loop, number].append(demand_of(text))
    for (loop, number), demands in found.items():
        loop.demands[number] = Demand(*map(sum, zip(*demands, strict=True)))
    return tuple(loops)


def _blocks(assembly: str, outside: MachineLoop) -> tuple[list[_Block], list[list[int]]]:
    """The basic blocks, and where each one may go next."""
    blocks, labels = [_Block(outside)], {}
    for text, number in assembly_lines(assembly, ""):
        if text.endswith(":"):
            labels[text[:-1]] = len(blocks)
            blocks.append(_Block(outside))
        elif not text.startswith("  ."):
            block, mnemonic = blocks[-1], text.split(None, 1)[0]
            block.instructions.append((text, number))
            ends = mnemonic in _JUMPS or mnemonic == "ret"
            if ends or mnemonic.startswith(_BRANCHES):
                block.branch, block.target, block.falls_through = number, text.split()[-1], not ends
                blocks.append(_Block(outside))
    blocks[-1].falls_through = False
    return blocks, [
        [index + 1] * block.falls_through
        + ([labels[block.target]] if block.target in labels else [])
        for index, block in enumerate(blocks)
    ]


def _natural_loops(successors: list[list[int]]) -> dict[int, set[int]]:
    """For each block that a branch goes back to, those that reach the branch without passing it."""
    predecessors: list[list[int]] = [[] for _ in successors]
    back_edges: list[tuple[int, int]] = []
    seen: set[int] = set()
    for root in range(len(successors)):
        path = {} if root in seen else {root: iter(successors[root])}
        while path:
            block = next(reversed(path))
            seen.add(block)
            if (following := next(path[block], None)) is None:
                del path[block]
                continue
            predecessors[following].append(block)
            if following in path:
                back_edges.append((block, following))
            elif following not in seen:
                path[following] = iter(successors[following])
    loops: dict[int, set[int]] = {}
    for latch, header in back_edges:
        members, pending = loops.setdefault(header, {header}), [latch]
        while pending:
            if (block := pending.pop()) not in members:
                members.add(block)
                pending += predecessors[block]
    return loops
