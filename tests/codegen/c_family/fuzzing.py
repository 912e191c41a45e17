"""Fuzzer-drawn pipelines, as C++. To run many: python -m tests.codegen.c_family.fuzzing --help"""

import argparse
import tempfile
import warnings
from pathlib import Path

from halide_nb.errors import HalideError
from halide_nb.language.snapshot import bound_values, snapshot
from halide_nb.program.reference import compare
from tests.codegen.c_family.building import Batch, build_driver
from tests.fuzz import check
from tests.fuzz.campaign import draw
from tests.fuzz.case import render

_BATCH = 25


def add_cases(batch, seeds):
    """Returns a function that gives what went wrong by seed, or None for a case that agreed."""
    cases = {}
    for seed in seeds:
        try:
            with warnings.catch_warnings(action="ignore"):
                variables = check.execute(render(draw(seed)))
                algorithm, _ = snapshot(variables["pipeline"])
                outputs = list(map(check.data_of, variables["buffers"]))
                expected = check.expected_of(algorithm, *bound_values(algorithm), outputs)
                cases[seed] = batch.add(variables["pipeline"], *outputs), expected
        except HalideError as error:
            if not check.is_fair_refusal(error):
                raise

    def outcomes():
        return {
            seed: call.messages
            if call.status
            else next(filter(None, map(compare, expected, call.outputs)), None)
            for seed, (call, expected) in cases.items()
            if not (call.status and check.is_fair_refusal(HalideError(call.messages)))
        }

    return outcomes


def main():
    parser = argparse.ArgumentParser(description="Other options go to the compiler.")
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--compiler", default="g++")
    arguments, options = parser.parse_known_args()
    seeds, found = range(arguments.first, arguments.first + arguments.count), {}
    with tempfile.TemporaryDirectory() as folder:
        driver = build_driver(Path(folder))
        for start in range(0, len(seeds), _BATCH):
            batch, own = Batch(), seeds[start : start + _BATCH]
            outcomes = add_cases(batch, own)
            try:
                batch.run(Path(folder), driver, *options, compiler=arguments.compiler)
                found |= outcomes()
            except AssertionError as error:
                found[own] = str(error)
    failures = {seed: fault for seed, fault in found.items() if fault is not None}
    for seed, fault in failures.items():
        print(f"FAILED {seed}: {fault}")
    print(f"{len(found) - len(failures)} agreed, {len(failures)} failed")
    return bool(failures)


if __name__ == "__main__":
    raise SystemExit(main())
