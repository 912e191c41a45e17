"""Time the yardstick pipelines as C++ source, beside the JIT and beside Halide's C++ source.

python -m benchmarks.c_source build FOLDER [--compiler clang++] [PIPELINE ...]
python -m benchmarks.c_source time FOLDER [PIPELINE ...]
"""

import argparse
import importlib
import math
import subprocess
import time
from functools import partial
from pathlib import Path

import halide
import numpy as np

import halide_nb
from benchmarks.ahead_of_time import bound
from benchmarks.sides import BURST_SECONDS, ROOT, SETTLE_SECONDS
from benchmarks.worker import check, fastest

OPTIONS = ("-std=c++17", "-O2", "-march=native", "-shared", "-fPIC", "-Wl,-Bsymbolic")
_QUIET = ("-w", "-Wno-psabi")  # for Halide's source
PIPELINES = sorted(path.stem for path in (ROOT / "benchmarks/pipelines").glob("*.py"))
ROUNDS = 3


def build(folder, name, compiler):
    pipeline = importlib.import_module(f"benchmarks.pipelines.{name}")
    for hl in (halide_nb, halide):
        runtime, stem = folder / f"{hl.__name__}.o", folder / f"{name}.{hl.__name__}"
        if not runtime.exists():
            hl.compile_standalone_runtime(str(runtime), hl.get_host_target())
        output, params = pipeline.build(hl, 0)
        output.compile_to_c(f"{stem}.cpp", params, "pipeline", hl.get_host_target())
        subprocess.run(
            [compiler, *OPTIONS, *_QUIET, f"{stem}.cpp", runtime, "-o", f"{stem}.so"], check=True
        )


def race(folder, name):
    """Seconds for the JIT, for our source and for Halide's."""
    pipeline = importlib.import_module(f"benchmarks.pipelines.{name}")
    args, result = pipeline.inputs(np.random.default_rng(2), 1.0)
    output, params = pipeline.build(halide_nb, 0)
    calls = [partial(output.compile_to_callable(params), *args, result)]
    calls[0]()
    expected = result.copy()
    for hl in (halide_nb, halide):
        library = folder / f"{name}.{hl.__name__}.so"
        calls.append(bound(str(library), "pipeline", params, [*args, result]))
        result[...] = 0
        calls[-1]()
        check(result, expected, 2 * pipeline.TOLERANCE)
    times = np.full(len(calls), math.inf)
    for at, call in list(enumerate(calls)) * ROUNDS:
        time.sleep(SETTLE_SECONDS)  # The last side's workers stop spinning.
        times[at] = min(times[at], fastest(call, BURST_SECONDS))
    return times


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("step", choices=["build", "time"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=PIPELINES)
    parser.add_argument("--compiler", default="g++")
    arguments = parser.parse_intermixed_args()
    folder = arguments.folder.resolve()
    if arguments.step == "build":
        folder.mkdir(exist_ok=True)
        for name in arguments.names:
            build(folder, name, arguments.compiler)
        return
    print("| pipeline | JIT, ms | our C++, ms | Halide's C++, ms |\n|---|--:|--:|--:|")
    rows = []
    for name in arguments.names:
        rows.append(race(folder, name) * 1000)
        print(f"| {name} | {' | '.join(f'{it:.2f}' for it in rows[-1])} |", flush=True)
    means = np.exp(np.log(rows).mean(axis=0))
    print(f"| geometric mean | {' | '.join(f'{it:.2f}' for it in means)} |")


if __name__ == "__main__":
    main()
