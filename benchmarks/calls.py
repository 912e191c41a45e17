"""The fixed cost of running a compiled pipeline, beside Halide's: python -m benchmarks.calls"""

import importlib
import timeit

import numpy as np

from benchmarks.measures import Result
from benchmarks.sides import PEER

EXTENT = 8
CHAINS = (1, 50)  # Funcs in the pipeline. They are all inlined, so the work stays tiny.
ROUNDS, CALLS = 15, 2000


def ways_to_run(hl, funcs):
    src, gain, x = hl.ImageParam(hl.Float(32), 1, "src"), hl.Param(hl.Float(32), "gain"), hl.Var()
    out = src
    for _ in range(funcs):
        before, out = out, hl.Func()
        out[x] = before[x]
    last = hl.Func()
    last[x] = out[x] * gain
    call = last.compile_to_callable([src, gain])
    a, b = np.ones(EXTENT, np.float32), np.zeros(EXTENT, np.float32)
    buffer_a, buffer_b = hl.Buffer(a), hl.Buffer(b)
    src.set(buffer_a)
    gain.set(2.0)
    ways = {
        "a Callable on arrays": lambda: call(a, 2.0, b),
        "a Callable on Buffers": lambda: call(buffer_a, 2.0, buffer_b),
        "`realize` of a size": lambda: last.realize([EXTENT]),
        "`realize` into a Buffer": lambda: last.realize(buffer_b),
    }
    for way in ways.values():
        b[:] = 0
        made = way()
        assert (np.asarray(b if made is None else made) == 2).all()
    return ways


def measure():
    """A Result for each way to run each pipeline."""
    results = {}
    for funcs in CHAINS:
        sides = [ways_to_run(importlib.import_module(m), funcs - 1) for m in ("halide_nb", PEER)]
        for way in sides[0]:
            rounds = [[timeit.timeit(s[way], number=CALLS) for s in sides] for _ in range(ROUNDS)]
            title = f"{way}, {funcs} Func{'s' * (funcs > 1)}"
            results[title] = Result(*(np.min(rounds, axis=0) / CALLS))
    return results


if __name__ == "__main__":
    for title, result in measure().items():
        times = f"{result.ours * 1e6:8.2f} µs, Halide {result.peer * 1e6:6.2f} µs"
        print(f"{title:<36}{times}{result.ratio:8.2f}x")
