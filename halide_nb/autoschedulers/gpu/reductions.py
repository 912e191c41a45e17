"""Give enough threads to reductions whose free loops are short.

A scatter runs all its loops on threads, and updates atomically. Any other reduction is folded into
partial results, again and again until few remain:

    total += src[r.x, r.y]      =>      4,000,000 terms, 65,536 sums, 1,024 sums, 16 sums, total

Neighbouring threads take neighbouring terms, so that their loads coalesce.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from halide_nb.autoschedulers.analysis.graph import Graph, Stage
from halide_nb.autoschedulers.space.rewrites import extended, split_in_two
from halide_nb.ir.expr import Array, named_var
from halide_nb.program import schedule as d
from halide_nb.program.naming import Names

_WANTED_THREADS = 1 << 16
_ENOUGH_THREADS = 1 << 13
_TERMS_PER_THREAD = 64
_FEWEST_PARTS = 8  # that pay for two more launches


def parallel_loops(stage: Stage) -> tuple[int, ...]:
    """Those that a kernel of its own can run on blocks and threads."""
    is_atomic = stage.scatters and stage.has_atomic_instruction and _is_narrow(stage)
    return tuple(range(len(stage.spans))) if is_atomic else stage.free


def _is_narrow(stage: Stage) -> bool:
    return math.prod(len(stage.spans[loop]) for loop in stage.free) < _ENOUGH_THREADS


def with_thread_sums(graph: Graph) -> Graph:
    """With an rfactor, or several in turn, for each reduction that needs one."""
    original = {node.array for node in graph.funcs}
    while True:
        names = Names(graph.algorithm, graph.setup)
        nodes = (it for it in graph.funcs if it.array in original and not it.must_be_inline)
        added = [it for node in nodes for stage in node.stages for it in _rfactor(stage, names)]
        if not added:
            return graph
        graph = extended(graph, added)


def _rfactor(stage: Stage, names: Names) -> Iterator[d.Directive]:
    if not (stage.commutes and _is_narrow(stage) and parallel_loops(stage) == stage.free):
        return
    sizes = [len(span) for span in stage.spans]
    threads = math.prod(sizes[loop] for loop in stage.free)
    # Each part is as large as the Func, and must be cheap beside its share of the terms.
    parts = math.prod(sizes) // (_TERMS_PER_THREAD * math.prod(stage.node.extents))
    parts = min(parts, _WANTED_THREADS // threads)
    if parts < _FEWEST_PARTS:
        return
    preserved = []
    for loop in (it for it in stage.ordered if sizes[it] > 1):
        var = stage.variables[loop]
        if sizes[loop] > parts:
            yield (split := split_in_two(stage, loop, parts, names))
            var = split.inner
        preserved.append((var, named_var(names.fresh("part"))))
        if (parts := parts // sizes[loop]) < 2:
            break
    func = stage.node.array
    yield d.RFactor(tuple(preserved), Array(f"{func.name}_intm"), func=func, stage=stage.index)
