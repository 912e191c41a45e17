"""Rules that suit gradients and other pipelines full of reductions, after Li et al. (2018).

"Differentiable Programming for Image Processing and Deep Learning in Halide", ACM Transactions on
Graphics. A Func is inlined if that repeats no real work, and is otherwise computed at the root,
where each of its stages is made parallel by itself.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from halide_nb import autoschedulers as auto
from halide_nb.autoschedulers.li2018.cpu import cpu_loops

_TRIVIAL = 4  # operations and loads, which cost about as much as a load from a large buffer
_SLACK = 1.1  # a reader's region may be a little larger


@dataclass(frozen=True)
class Parameters:
    parallelism: int = 16
    """The cores to schedule for. With a GPU, they run the stages that stay on the host."""


def run(request: auto.Request, parameters: Parameters) -> auto.Result:
    algorithm, target = request.algorithm, request.target
    graph = auto.Graph(algorithm, auto.promises(algorithm, request.schedule))
    if target.has_gpu_feature():
        graph = auto.with_thread_sums(graph)
        on_host = auto.keep_on_host(graph, target)
    else:
        graph = auto.with_partial_results(graph, parameters.parallelism)
        on_host = {stage for node in graph.funcs for stage in node.stages}
    placed, choices = _placed(graph), dict[auto.Node, auto.Choice]()
    processor = auto.Processor.of(target, parameters.parallelism)
    for node in placed.choices:
        request.report(auto.Progress(len(choices) / len(placed.choices)))
        loops = (
            cpu_loops(nest, processor)
            if nest.work.stage in on_host
            else auto.GpuOptions(nest.work, nest.placement).usual()
            for nest in map(placed.nests.__getitem__, node.stages)
        )
        choices[node] = auto.Choice(tuple(loops))
    arrangement = auto.Arrangement(graph).following(choices)
    assert arrangement is not None
    return auto.Result(auto.gpu_schedule_of(arrangement, on_host))


def _placed(graph: auto.Graph) -> auto.Arrangement:
    """With each Func inlined or at the root. Loops come later, once it is known what they hold."""
    state = auto.Arrangement(graph)
    while node := state.next:
        inlined = state.deciding(None) if _is_inlined(state, node) else None
        plain = auto.Choice(tuple(map(auto.Loops.plain, node.stages)))
        state = inlined or state.deciding(plain) or state
    return state


def _is_inlined(state: auto.Arrangement, node: auto.Node) -> bool:
    if node.must_be_inline or not node.may_be_inline:
        return node.must_be_inline
    work = state.work_of(node.stages[0])
    if work.size <= _TRIVIAL and sum(map(len, work.reads.values())) <= 1:
        return True
    readers = [nest.work for nest in state.readers(node)]
    uses = sum(len(it.reads[node]) * math.prod(map(len, it.stage.spans)) for it in readers)
    # Inside a stage that is wholly serial, it could use no more cores or lanes than that.
    is_parallel = all(it.stage.free or it.stage.commutes for it in readers)
    return is_parallel and uses <= _SLACK * math.prod(node.extents)


AUTOSCHEDULER = auto.Autoscheduler(run, Parameters, for_gpu=True)
