"""What is decided about one Func. A stage's loops go by their numbers.

parallel tile:                      Loops.tasks, for a Func at the root; on a GPU, the blocks
    gpu_thread ...:                 Loops.threads, at the root or directly in a block
        for ...: for ...:           Loops.order, where producers may be computed
            unrolled: vectorized:   Loops.unrolled, Loops.vectors
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from halide_nb.autoschedulers.analysis.graph import Node, Stage
from halide_nb.autoschedulers.analysis.work import Factors

TASK = -1
"""The number of the parallel loop over tiles."""
THREAD = -2
"""The number of the loop over the threads of a GPU block."""


class Loops(NamedTuple):
    """How one stage runs. Everything is listed innermost first."""

    order: tuple[int, ...]
    vectors: Factors = ()
    unrolled: Factors = ()
    tasks: Factors = ()
    """The size of a task along some loops. It runs all of the others."""
    shifts: bool = False
    """A last tile moves inwards, so a smaller region is refused. Otherwise it is guarded."""
    threads: Factors = ()
    """The size of a GPU thread's tile along the loops that are the axes of its block."""

    @staticmethod
    def plain(stage: Stage) -> Loops:
        return Loops(tuple(range(len(stage.variables))))


class Site(NamedTuple):
    stage: Stage
    loop: int


class Choice(NamedTuple):
    """How a Func is stored. It is computed at the root if it has no `site`."""

    loops: tuple[Loops, ...]
    site: Site | None = None
    slides: bool = False
    """It is stored one loop further out than it is computed."""
    innermost: int = 0
    """The dimension that is dense in memory."""


Choices = Mapping[Node, Choice]
"""Funcs that are left out are inlined."""
