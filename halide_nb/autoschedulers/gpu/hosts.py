"""The stages that stay on the host, although the target has a GPU."""

from __future__ import annotations

import math

from halide_nb.autoschedulers.analysis.graph import Graph, Stage
from halide_nb.autoschedulers.gpu.reductions import parallel_loops
from halide_nb.ir.expr import HAS_EFFECTS
from halide_nb.program.schedule import Trace
from halide_nb.target import Target, TargetFeature

_LONGEST_ON_ONE_THREAD = 1 << 12  # points, beyond which two copies are quicker
_TRACING = (TargetFeature.TraceLoads, TargetFeature.TraceStores, TargetFeature.TraceRealizations)


def keep_on_host(graph: Graph, target: Target) -> set[Stage]:
    """Those that print, check, call C or are traced, and long ones that are wholly serial.

    Their Funcs are marked to be computed at the root.
    """
    is_traced = any(map(target.has_feature, _TRACING))
    traced = {it.func for it in graph.setup.directives if isinstance(it, Trace)}
    # Whatever reads these does what a kernel cannot.
    catching = {node for node in graph.inputs if node.array in traced}
    found = set()
    for node in reversed(graph.funcs):
        for stage in node.stages:
            has_effects = any(it.traits & HAS_EFFECTS for it in stage.definition.exprs())
            has_effects |= is_traced or node.array in traced or not catching.isdisjoint(stage.reads)
            if node.must_be_inline:
                catching |= {node} if has_effects else set()
            elif has_effects or _is_long_and_serial(stage):
                found.add(stage)
                node.must_be_root = True
        catching |= {node} if node.array in traced else set()
    return found


def _is_long_and_serial(stage: Stage) -> bool:
    return not parallel_loops(stage) and math.prod(map(len, stage.spans)) > _LONGEST_ON_ONE_THREAD
