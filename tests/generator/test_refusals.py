"""Export names what Halide 21 refuses, and Halide 21 is the judge of each case."""

import warnings

import numpy as np
import pytest

from halide_nb.generator.export import PortabilityWarning, export
from halide_nb.language.snapshot import snapshot
from halide_nb.language.source.refusals import refusals
from tests.fuzz.sandbox import Sandbox
from tests.program.schedules import scenes
from tests.program.schedules.scenes import ARGMIN, CHAIN, DIAMOND, SUM, update
from tests.program.schedules.test_legal import BOTH_SIDES, COMPLEX, LIKE_HALIDE, ROOT

WRONG = "wrong values"
TWO_OUTPUTS = "a[x, y] = x + y\nb[x, y] = a[x, y] * 2\nout = hl.Pipeline([a, b])"

# An algorithm, a schedule, a part of the note, and a part of what Halide 21 says.
ROWS = [
    (CHAIN, "out.vectorize(x, 4).stream_stores()", "lacks stream_loads", "stream_stores"),
    (CHAIN, "a.compute_at(hl.LoopLevel(out, y, 0))", "stage's index", "invalid location"),
    (CHAIN, "out.always_partition_all()", "Partition.Always", "no loop partitioning"),
    (
        CHAIN,
        "out.split(x, xo, xi, 4, T.PredicateStores).vectorize(xi, 2)",
        "refuses to split out's loop xi",
        "Cannot split a loop variable",
    ),
    (
        CHAIN,
        "out.split(x, xo, xi, 4).fuse(xi, y, t).split(t, t, u, 2, T.PredicateLoads)",
        "refuses PredicateLoads for out's loop t",
        "Can't use TailStrategy::PredicateLoads",
    ),
    (
        SUM,
        ROOT + "s.split(x, xo, xi, 8).split(xi, xi, u, 4, T.RoundUp)",
        "refuses RoundUp for f.update(0)'s loop xi",
        "Can't use TailStrategy::RoundUp",
    ),
    (SUM, ROOT + "s.split(x, xo, xi, 4, T.ShiftInwardsAndBlend).unroll(xo, 3)", WRONG, WRONG),
    (DIAMOND, "a.in_(b); a.clone_in(c).compute_root()", "fails on clone_in of a", "_in_b"),
    (
        DIAMOND,
        BOTH_SIDES + "c.compute_with(b, y); a.compute_at(c, y)",
        "compute_with gives to b",
        "invalid location",
    ),
    (
        DIAMOND,
        BOTH_SIDES + "b.unroll(y, 2); c.unroll(y, 2).compute_with(b, x)",
        "a shared loop has no name",
        "do not match",
    ),
    (
        CHAIN,
        "w = a.clone_in(b).compute_root(); a.compute_root().compute_with(w, y)",
        "only its clone",
        "not the environment",
    ),
    (
        CHAIN,
        "b.compute_at(out, x).store_root().async_(); a.compute_at(out, y)",
        "its async consumer b",
        "is consumed by async Func",
    ),
    (TWO_OUTPUTS, "b.prefetch(a, y, y, 2)", "refuses to prefetch a", "has not been allocated"),
    (update("f[x, y] = f[x, y] | noise"), ROOT + "s.rfactor(r.x, u)", "bitwise", "associativity"),
    (update("f[x, y] = f[x, y] ^ noise"), ROOT + "s.atomic().parallel(r.x)", "bitwise", "atomic"),
    (update("f[x, y] = r.x + r.y"), ROOT + "s.rfactor(r.y, u)", "last value", "associativity"),
    (ARGMIN, ROOT + "s.rfactor(r.y, u)", "several coordinates", "associativity"),
    (COMPLEX, ROOT + "s.rfactor(r.y, u).compute_root()", "complex numbers", WRONG),
    (update("f[r.x + 7 * r.y, y] += 1"), ROOT + "s.parallel(r.y)", "different points", "race"),
]


def on_official(algorithm, schedule):
    """What it says, in a process that it may crash."""
    import halide

    try:
        if algorithm == TWO_OUTPUTS:
            scenes.build(algorithm, schedule, halide).out.compile_jit()
        result = scenes.run(algorithm, schedule, halide)
    except Exception as error:
        return str(error)
    return "" if np.array_equal(result, scenes.expected(algorithm)) else WRONG


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as made:
        yield made


def program(algorithm, schedule):
    with warnings.catch_warnings(action="ignore"):
        return snapshot(scenes.build(algorithm, schedule).out)


@pytest.mark.parametrize(
    ("algorithm", "schedule", "note", "fault"), ROWS, ids=[it[1] for it in ROWS]
)
def test_a_note_is_true_of_official_halide(algorithm, schedule, note, fault, sandbox):
    (said,) = refusals(*program(algorithm, schedule))
    assert note in said
    assert fault in sandbox.call(on_official, algorithm, schedule)


def test_what_official_halide_takes_gets_no_note():
    assert {pair[1]: notes for pair in LIKE_HALIDE if (notes := refusals(*program(*pair)))} == {}


@pytest.mark.parametrize(("name", "mark"), [("f.py", "#"), ("f.cpp", "//"), ("f.schedule.h", "//")])
def test_an_export_warns_and_opens_with_the_note(name, mark, tmp_path):
    with pytest.warns(PortabilityWarning, match="Halide 21 refuses Partition.Always on out"):
        path = export(*program(CHAIN, "out.always_partition_all()"), tmp_path / name)
    assert path.read_text().startswith(f"{mark} Halide 21 refuses Partition.Always on out")
