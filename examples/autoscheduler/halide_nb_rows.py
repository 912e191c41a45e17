"""An autoscheduler that stores every Func, vectorizes its rows and shares them among the cores."""

from dataclasses import dataclass

import halide_nb as hl
from halide_nb import autoschedulers as auto


@dataclass(frozen=True)
class Parameters:
    parallelism: int = 16
    least_points: int = 10_000
    """A smaller Func stays on one core."""


def run(request: auto.Request, parameters: Parameters) -> auto.Result:
    algorithm, guard = request.algorithm, hl.TailStrategy.GuardWithIf
    graph = auto.Graph(algorithm, auto.promises(algorithm, request.schedule))
    fresh = auto.handles(algorithm)
    for done, node in enumerate(graph.funcs):
        request.report(auto.Progress(done / len(graph.funcs)))
        if node.must_be_inline:
            continue
        func = fresh[node.array].compute_root()
        if node.stages and node.extents:
            lanes = request.target.natural_vector_size(func.types()[0])
            func.vectorize(func.args()[0], lanes, guard)
            is_large = node.extents[0] * node.extents[-1] >= parameters.least_points
            if is_large and func.dimensions() > 1 and parameters.parallelism > 1:
                func.parallel(func.args()[-1])
    return auto.Result(fresh.schedule(request.target))


Rows = auto.Autoscheduler(run, Parameters)
