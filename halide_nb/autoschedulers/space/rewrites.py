"""The directives that come before any choice: wrappers and rfactors."""

from __future__ import annotations

import math
from collections.abc import Iterator

from halide_nb.autoschedulers.analysis.coordinates import loops_of
from halide_nb.autoschedulers.analysis.graph import Graph, Stage
from halide_nb.ir.expr import Array, ReductionVar, const, named_var
from halide_nb.ir.types import I32
from halide_nb.program import schedule as d
from halide_nb.program.naming import Names

_LEAST_SHARED = 1 << 16  # points of a reduction that is worth sharing between cores
_TASKS_PER_CORE = 8


def with_partial_results(graph: Graph, cores: int) -> Graph:
    """With an rfactor for each large reduction whose free loops cannot keep the cores busy."""
    names, added = Names(graph.algorithm), list[d.Directive]()
    for node in graph.funcs:
        for stage in () if node.must_be_inline or cores == 1 else node.stages:
            added += _rfactor(stage, cores * _TASKS_PER_CORE, names)
    return extended(graph, added)


def _rfactor(stage: Stage, tasks: int, names: Names) -> Iterator[d.Directive]:
    sizes = [len(span) for span in stage.spans]
    is_wide = math.prod(sizes[loop] for loop in stage.free) >= 4 * tasks
    if is_wide or not stage.commutes or math.prod(sizes) < _LEAST_SHARED:
        return
    # Each partial result is as large as the Func, and must be cheap beside its share of the terms.
    tasks = min(tasks, math.prod(sizes) // (8 * math.prod(stage.node.extents)))
    loop = max(stage.ordered, key=lambda loop: (min(sizes[loop], tasks), loop))
    if min(sizes[loop], tasks) < 2:
        return
    var, func, index = stage.variables[loop], stage.node.array, stage.index
    if (size := sizes[loop] // tasks) > 1:
        yield (split := split_in_two(stage, loop, size, names))
        var = split.outer
    preserved = ((var, named_var(names.fresh("part"))),)
    yield d.RFactor(preserved, Array(f"{func.name}_intm"), func=func, stage=index)


def split_in_two(stage: Stage, loop: int, most: int, names: Names) -> d.Split:
    """Of a reduction loop, by the largest power of two up to `most`."""
    var = stage.variables[loop]
    stem = names[var].replace(".", "")
    outer, inner = (ReductionVar(names.fresh(stem + end)) for end in "oi")
    factor = const(I32, 1 << (most.bit_length() - 1))
    return d.Split(var, outer, inner, factor, func=stage.node.array, stage=stage.index)


def with_wrappers(graph: Graph) -> Graph:
    """With `in_()` for each reduction, and for each input that one reads many times over.

    The first lets a tile of sums start, grow and end in registers. The second can be packed into a
    small dense buffer. A wrapper that is inlined is left out of the schedule.
    """
    added: list[d.Directive] = []
    for node in graph.funcs:
        stages = [it for it in node.stages if it.ordered and it.free and not node.must_be_inline]
        if stages and not node.must_be_root:
            added.append(d.Wrap((), Array(f"{node.name}_wrapper"), func=node.array))
        reused = {
            producer: None
            for stage in stages
            for producer, points in stage.reads.items()
            for loops in map(loops_of, points)
            if producer.function is None
            and any(loops >> loop & 1 for loop in stage.ordered)
            and not all(loops >> loop & 1 for loop in stage.free)
        }
        for image in reused:
            wrapper = Array(f"{image.name}_in_{node.name}")
            added.append(d.Wrap((node.array,), wrapper, func=image.array))
    return extended(graph, added)


def extended(graph: Graph, added: list[d.Directive]) -> Graph:
    setup = d.Schedule((*graph.setup.directives, *added))
    return Graph(graph.algorithm, setup) if added else graph
