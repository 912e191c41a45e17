"""A quick pass that only inlines or not, a full one over the Funcs that matter, and a descent."""

from __future__ import annotations

from collections.abc import Callable

from halide_nb import autoschedulers as auto
from halide_nb.autoschedulers.anderson2021.planner import GpuPlanner

_FROZEN_SHARE = 0.05  # of the first pass's time, in its cheapest kernels


def search(
    planner: GpuPlanner, width: int, budget: int, report: Callable[[float | None], None]
) -> auto.Arrangement:
    planner.unfit = set(planner.start.graph.funcs)
    rough = auto.beam_search(planner, max(width // 4, 1), budget // 4, report)
    planner.unfit, planner.frozen = set(), _cheap_choices(planner, rough)
    fine = auto.beam_search(planner, width, budget * 2 // 3, report)
    planner.frozen = {}
    return auto.refined(planner, min(rough, fine, key=planner.seconds), budget, report)


def _cheap_choices(
    planner: GpuPlanner, rough: auto.Arrangement
) -> dict[auto.Node, auto.Choice | None]:
    """Freezing: the Funcs that only the cheapest kernels compute are not searched again."""
    nests = sorted(rough.nests.values(), key=lambda it: planner.nest_seconds(rough, it))
    left, costly = _FROZEN_SHARE * planner.seconds(rough), set[auto.Node]()
    for nest in nests:
        if (left := left - planner.nest_seconds(rough, nest)) < 0:
            costly |= {nest.work.stage.node, *nest.work.inlined}
    return {node: rough.choices.get(node) for node in rough.graph.funcs if node not in costly}


def fitted(planner: GpuPlanner, best: auto.Arrangement) -> auto.Arrangement:
    """Without whatever the compiler finds that a kernel cannot hold at every size."""
    while True:
        schedule = auto.gpu_schedule_of(best, planner.model.on_host)
        if not (misfits := auto.misfits(best, schedule, planner.model.device)):
            return best
        planner.unfit |= misfits
        best = planner.completed(planner.start, best, planner.unfit)
