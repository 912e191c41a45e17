"""How well predicted time ranks schedules: Spearman's correlation with measured time.

    python -m benchmarks.ranking [PIPELINE ...] [--count 40] [--times FILE]

Each pipeline gets its five tuned variants, and random schedules up to the count.
"""

import argparse
import hashlib
import importlib
import json
import random
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import halide_nb as hl
from benchmarks.varied_schedules import draw
from halide_nb.bench.timing import benchmark
from halide_nb.cost.model import predict
from halide_nb.cost.workload import Workload
from halide_nb.explorer.cell import Cell
from halide_nb.ir.stmt import Store
from halide_nb.language.snapshot import identity_of, snapshot
from halide_nb.language.source import schedule_text
from halide_nb.runtime.compiler import compile_pipeline

# The scale of each one's inputs. The model's constants were chosen on the first group only.
FITTED = {"blur": 1.0, "unsharp": 0.5, "harris": 0.5, "matmul": 0.4, "demosaic": 0.5}
HELD_OUT = {"conv_layer": 0.4, "bilateral_grid": 0.5}
VARIANTS = 5
MOST_WORK = 12  # points computed, as a multiple of the tuned schedule's


@dataclass
class Trial:
    text: str
    workload: Workload
    arguments: list

    @property
    def points(self):
        runs = self.workload.conceptual.runs
        return sum(count for stmt, count in runs.items() if isinstance(stmt, Store))

    @property
    def key(self):
        """The same for the same machine code on the same sizes."""
        code = b"".join(unit.code.object for unit in self.workload.compiled.units)
        return hashlib.sha256(code + repr(self.workload.layouts).encode()).hexdigest()[:16]

    def measure(self):
        run = partial(self.workload.compiled.function, *self.arguments)
        return benchmark(run, []).best


def trials(name, count, scale):
    """Distinct schedules that compile and can run on these inputs."""
    module, target = importlib.import_module(f"benchmarks.pipelines.{name}"), hl.get_host_target()
    inputs, output = module.inputs(np.random.default_rng(0), scale)
    values = [*inputs, output]

    def snapshot_of(variant):
        out, parameters = module.build(hl, variant)
        return *snapshot(out, target, parameters), [identity_of(p) for p in parameters]

    algorithm, bare, arguments = snapshot_of(None)

    def trial(text):
        with warnings.catch_warnings(action="ignore"):
            schedule, _ = Cell(text).run(algorithm, target)
            compiled = compile_pipeline(algorithm, schedule, target, arguments)
        return Trial(text, Workload(compiled, values), values)

    tuned = [trial(schedule_text(*snapshot_of(variant)[:2])) for variant in range(VARIANTS)]
    found = {each.key: each for each in tuned}
    rng = random.Random(name)
    while len(found) < count:
        text = draw(rng, algorithm, target.vector_bytes(True, 32))
        try:
            drawn = trial(schedule_text(algorithm, bare) + text)
            if drawn.points <= MOST_WORK * tuned[0].points:
                drawn.workload.compiled.function(*values)
                found[drawn.key] = drawn
        except hl.HalideError:
            continue
    return list(found.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    scales = FITTED | HELD_OUT
    parser.add_argument("pipelines", nargs="*", metavar="PIPELINE", help=", ".join(scales))
    parser.add_argument("--count", type=int, default=40, help="schedules for each pipeline")
    parser.add_argument("--times", type=Path, help="a JSON file in which to keep measurements")
    options = parser.parse_args()
    if unknown := set(options.pipelines) - set(scales):
        parser.error(f"no pipeline is called {', '.join(sorted(unknown))}")
    times = (
        json.loads(options.times.read_text()) if options.times and options.times.exists() else {}
    )
    print("| pipeline | measured, ms | Spearman | on the faster half | median error |")
    print("|---|---|---|---|---|")
    for name in options.pipelines or scales:
        found = trials(name, options.count, scales[name])
        times |= {each.key: each.measure() for each in found if each.key not in times}
        if options.times:
            options.times.write_text(json.dumps(times))
        pairs = sorted((times[each.key], predict(each.workload).seconds) for each in found)
        measured, predicted = np.array(pairs).T
        half = len(pairs) // 2
        error = np.exp(np.median(np.abs(np.log(predicted / measured)))) - 1
        print(
            f"| {name}{' (held out)' * (name in HELD_OUT)} "
            f"| {measured[0] * 1e3:.2f} to {measured[-1] * 1e3:.1f} "
            f"| {spearmanr(measured, predicted).statistic:.2f} "
            f"| {spearmanr(measured[:half], predicted[:half]).statistic:.2f} | {error:.0%} |"
        )


if __name__ == "__main__":
    main()
