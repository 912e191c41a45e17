"""What the model of kernels is fitted to: times on a device, or the explorer's predictions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from halide_nb.autoschedulers.gpu.kernels import Kernel
from halide_nb.autoschedulers.gpu.model import GpuModel
from halide_nb.autoschedulers.gpu.writing import gpu_schedule_of
from halide_nb.autoschedulers.model.fitting import Sample
from halide_nb.autoschedulers.model.network import inputs_of
from halide_nb.autoschedulers.model.training import random_arguments
from halide_nb.autoschedulers.space.arrangement import Arrangement
from halide_nb.cost.gpu.kernels import LAUNCH_SECONDS
from halide_nb.cost.model import predict
from halide_nb.cost.workload import Workload
from halide_nb.runtime import devices
from halide_nb.runtime.compiler import CompiledPipeline, compile_pipeline

_RUNS = 3  # of which the first waits for the driver's compiler


def kernel_samples(
    pipeline: int, model: GpuModel, arrangements: Sequence[Arrangement], is_simulated: bool
) -> Iterator[Sample]:
    """A device gives one for each schedule, and the explorer one for each distinct kernel."""
    graph, target, seen = arrangements[0].graph, model.device.target, set[bytes]()
    arguments, inputs = random_arguments(graph), [node.array for node in graph.inputs]

    def sample(kernels: Iterable[Kernel], seconds: float) -> Sample:
        rows = [model.features(kernel) for kernel in kernels]
        terms = np.array([terms for terms, _ in rows])
        return Sample(pipeline, np.array([inputs_of(*row) for row in rows]), terms, seconds)

    for arrangement in arrangements:
        schedule, kernels = gpu_schedule_of(arrangement, model.on_host), model.kernels(arrangement)
        compiled = compile_pipeline(graph.algorithm, schedule, target, inputs)
        if not is_simulated:
            yield sample(
                kernels.values(), min(kernel_seconds(compiled, arguments) for _ in range(_RUNS))
            )
            continue
        by_name = {str(stage): kernel for stage, kernel in kernels.items()}
        for cost in predict(Workload(compiled, arguments)).kernels:
            found = sample([by_name[cost.report.name]], cost.seconds + LAUNCH_SECONDS)
            if (key := found.terms.tobytes()) not in seen:
                seen.add(key)
                yield found


def kernel_seconds(compiled: CompiledPipeline, arguments: Sequence[object]) -> float:
    """The kernels' time, without the copies."""
    with devices.measure(compiled.target) as activity:
        compiled.function(*arguments)
    return activity.kernels.seconds
