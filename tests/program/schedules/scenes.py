"""Small algorithms, and schedules for them given as text, for halide_nb and for official Halide."""

import linecache
from types import SimpleNamespace

import numpy as np

import halide_nb
from halide_nb.language.snapshot import bound_values, snapshot
from halide_nb.program.reference import evaluate
from halide_nb.program.resolve import resolve

SIZE = (13, 11)

PRELUDE = """
x, y, xo, xi, yo, yi, t, u, v = map(hl.Var, "x y xo xi yo yi t u v".split())
ro, ri, rt = map(hl.RVar, ["ro", "ri", "rt"])
a, b, c, f, out = map(hl.Func, ["a", "b", "c", "f", "out"])
r = hl.RDom([(1, 7), (-2, 5)], "r")
p, n = hl.Param(hl.Bool(), "p", True), hl.Param(hl.Int(32), "n", 3)
src = hl.ImageParam(hl.Int(32), 2, "src")
pixels = np.random.default_rng(0).integers(0, 9, (40, 40), np.int32)
src.set(hl.Buffer(pixels))
noise = src[r.x, r.y + 2]
T, outermost = hl.TailStrategy, hl.Var.outermost()
"""


def update(statement, start="x + y"):
    """An algorithm whose Func f has one update."""
    return f"f[x, y] = {start}\n{statement}\nout[x, y] = f[x, y] - 2 * f[x + 1, y]"


def contest(statement, start="(-1, -1, 8)"):
    """The same for a Tuple, in which `best` is the last component."""
    return (
        f"f[x, y] = {start}\nold, new = f[x, y], src[r.x + x, r.y + 2 + y]\nbest = old[2]\n"
        f"{statement}\nout[x, y] = f[x, y][0] * 100 + f[x, y][1] * 10 + f[x, y][2]"
    )


CHAIN = """
a[x, y] = src[x, y] * 3 + y
b[x, y] = a[x, y] - a[x + 1, y + 1]
out[x, y] = b[x, y] * 2 + b[x + 1, y + 2]
"""
DIAMOND = """
a[x, y] = src[x, y] * 3 + y
b[x, y] = a[x, y] - a[x + 1, y]
c[x, y] = a[x, y] * a[x, y + 1]
out[x, y] = b[x + 1, y] * 2 + c[x, y + 2]
"""
TWO_STAGES = """
a[x, y] = src[x, y] * 3 + y
b[x, y] = a[x, y] - a[x + 1, y + 1]
out[x, y] = b[x, y]
out[x, y] += b[x + 2, y] * 5
"""
SIBLINGS = """
a[x, y] = x * y
a[x, y] += src[x, y]
a[x, y] *= 3
b[x, y] = x - y
b[x, y] *= src[x, y]
out[x, y] = a[x, y] + b[x + 1, y + 1]
"""
CHOICE = """
a[x, y] = src[x, y] + 1
b[x, y] = x * y
out[x, y] = hl.select(p, a[x, y], b[x, y])
"""
NESTED_SUM = """
a[x, y] = hl.sum(src[x + r.x, y + r.y + 2])
b[x, y] = a[x, y] + 1
c[x, y] = a[x + 1, y] * 2
out[x, y] = b[x, y] + c[x, y] + a[x, y]
"""
EXTERN = """
a[x, y] = src[x, y] + 1
b.define_extern("opaque", [hl.ExternFuncArgument(a)], hl.Int(32), [x, y])
out[x, y] = a[x, y] + b[x, y]
"""
SUM = update("f[x, y] += noise * x")
DIGITS = update("f[x, y] = (f[x, y] * 3 + noise) % 1001")
HISTOGRAM = update("f[hl.clamp(noise, 0, 8), y] += r.x")
SCAN = update("f[r.x, r.y] = f[r.x - 1, r.y] * 2 + noise")
ARGMIN = contest("f[x, y] = hl.select(new < best, (r.x, r.y, new), (old[0], old[1], best))")


def build(algorithm, schedule="", hl=halide_nb):
    """Run both texts. Lines of the schedule can be quoted, as those of a notebook cell can."""
    scope = {"hl": hl, "np": np}
    exec(PRELUDE + algorithm, scope)
    linecache.cache["<cell>"] = (len(schedule), None, schedule.splitlines(True), "<cell>")
    exec(compile(schedule, "<cell>", "exec"), scope)
    return SimpleNamespace(**scope)


def plan_of(algorithm, schedule=""):
    return resolve(*snapshot(build(algorithm, schedule).out))


def run(algorithm, schedule="", hl=halide_nb):
    scene = build(algorithm, schedule, hl)  # official Halide does not keep the pixels alive
    return np.array(scene.out.realize(list(SIZE)))


def expected(algorithm):
    """What the reference evaluator makes of the unscheduled algorithm."""
    scene = build(algorithm)
    program, _ = snapshot(scene.out)
    (output,) = program.outputs
    regions = {output: [(0, extent) for extent in SIZE]}
    return evaluate(program, *bound_values(program), regions)[output][0].array.T
