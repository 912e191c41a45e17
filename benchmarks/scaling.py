"""How compile time and memory grow with the size of a pipeline. See docs/performance.md."""

import gc
import os
import resource
import tempfile
import time

import halide_nb as hl

SIZES = (30, 100, 300)
RECOMPILES = 1000
x, y = hl.Var("x"), hl.Var("y")


def chain(stages, reach, salt=0):
    """Stages that all differ, so that no two nests share their code."""
    src = hl.ImageParam(hl.Float(32), 2, "src")
    funcs = [hl.BoundaryConditions.repeat_edge(src)]
    for n in range(stages):
        f, last = hl.Func(f"f{n}"), funcs[-1]
        f[x, y] = last[x, y] * float(n + salt + 2) + last[x, y + reach]
        funcs.append(f)
    funcs[-1].vectorize(x, 8)
    return src, funcs[1:-1], funcs[-1]


def inlined(stages):
    src, _, out = chain(stages, reach=0)
    return out, [src]


def root(stages):
    src, inner, out = chain(stages, reach=1)
    for f in inner:
        f.compute_root().vectorize(x, 8)
    return out, [src]


def by_row(stages):
    src, inner, out = chain(stages, reach=1)
    for f in inner:
        f.compute_at(out, y).vectorize(x, 8)
    return out, [src]


def sliding(stages):
    src, inner, out = chain(stages, reach=1)
    for f in inner:
        f.store_root().compute_at(out, y).vectorize(x, 8)
    return out, [src]


def shared_dag(depth):
    """Written out as a tree, it would have 3 ** (10 * depth) nodes."""
    src, out = hl.ImageParam(hl.UInt(32), 2, "src"), hl.Func("out")
    value = src[x, y]
    for n in range(10 * depth):
        value = (value ^ (value >> 3)) + value * (n + 2)
    out[x, y] = value
    return out, [src]


def compile_seconds(build, size):
    start = time.process_time()
    out, arguments = build(size)
    out.compile_to_callable(arguments)
    return time.process_time() - start


def peak_mebibytes_after(salts):
    for salt in salts:
        src, _, out = chain(2, reach=1, salt=salt)
        out.compile_to_callable([src])
    gc.collect()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    half = RECOMPILES // 2
    early, late = peak_mebibytes_after(range(half)), peak_mebibytes_after(range(half, RECOMPILES))
    print(f"peak memory: {early:.0f} MiB after {half} recompiles, {late:.0f} after {RECOMPILES}")
    print(f"{'seconds':<12}" + "".join(f"{size:>8}" for size in SIZES))
    for build in (inlined, root, by_row, sliding, shared_dag):
        times = "".join(f"{compile_seconds(build, size):>8.2f}" for size in SIZES)
        print(f"{build.__name__:<12}{times}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["HALIDE_NB_CACHE_DIR"]:
        main()
