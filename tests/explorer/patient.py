"""An autoscheduler that searches until it is stopped."""

import dataclasses
import os
import time

from halide_nb import autoschedulers as auto


@dataclasses.dataclass
class Parameters:
    keeps_best: bool = True
    crashes: bool = False


def run(request, parameters):
    if parameters.crashes:
        os.abort()
    fresh = auto.handles(request.algorithm)
    fresh.outputs[0].parallel(fresh.namespace["y"])
    directives = (*request.schedule.directives, *fresh.schedule().directives)
    graph = auto.Graph(request.algorithm, request.schedule)
    print(graph.funcs[0].extents, [int(it.array.sum()) for it in request.inputs.values()])
    try:
        request.report(auto.Progress(0.1, 0.004))
        while True:
            time.sleep(0.05)
            request.report(auto.Progress(0.5, 0.001, is_measured=True))
    except KeyboardInterrupt:
        if not parameters.keeps_best:
            raise
    return auto.Result(dataclasses.replace(request.schedule, directives=directives))


Patient = auto.Autoscheduler(run, Parameters, measures=True)
