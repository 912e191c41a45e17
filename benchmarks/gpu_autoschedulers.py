"""Li2018 and Anderson2021 beside each pipeline's "gpu" schedule, if it has one.

python -m benchmarks.gpu_autoschedulers [--run] [NAME ...]
"""

import argparse
import importlib
import time
from pathlib import Path

import numpy as np

import halide_nb as hl
from halide_nb.autoschedulers.gpu.samples import kernel_seconds
from halide_nb.cost.model import predict
from halide_nb.cost.workload import Workload
from halide_nb.language.snapshot import identity_of, snapshot
from halide_nb.program.algorithm import Data
from halide_nb.runtime.compiler import compile_pipeline

TARGET = hl.Target("host-opencl")


def describe(module, source, runs):
    out, parameters = module.build(hl, "gpu" if source == "gpu" else None)
    start = time.perf_counter()
    if source != "gpu":
        hl.Pipeline(out).apply_autoscheduler(TARGET, source)
    text = f"{source:13} decides in {time.perf_counter() - start:5.2f} s"
    inputs, result = module.inputs(np.random.default_rng(0), 1)
    values = [Data(it.T, (0,) * it.ndim) if np.ndim(it) else it for it in (*inputs, result)]
    identities = [identity_of(it) for it in parameters]
    compiled = compile_pipeline(*snapshot(out, TARGET), TARGET, identities)
    text += f", predicted {predict(Workload(compiled, values)).seconds * 1e6:6.0f} us"
    if runs:
        best = min(kernel_seconds(compiled, values) for _ in range(3))
        text += f", kernels take {best * 1e3:.1f} ms"
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", action="store_true", help="also time the kernels on the device")
    parser.add_argument("names", nargs="*")
    options, folder = parser.parse_args(), Path(__file__).with_name("pipelines")
    for name in options.names or sorted(it.stem for it in folder.glob("*.py")):
        module = importlib.import_module(f"benchmarks.pipelines.{name}")
        has_own = '"gpu"' in Path(module.__file__).read_text()
        for source in ("Li2018", "Anderson2021", "gpu")[: 2 + has_own]:
            print(f"{name:17}", describe(module, source, options.run), flush=True)


if __name__ == "__main__":
    main()
