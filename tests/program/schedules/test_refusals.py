"""Each illegal schedule is refused with its reason, its line, and alternatives that are legal."""

import re

import pytest

import halide_nb as hl
from halide_nb.program.diagnostics import ScheduleWarning
from tests.program.schedules.scenes import (
    ARGMIN,
    CHAIN,
    DIAMOND,
    DIGITS,
    EXTERN,
    HISTOGRAM,
    SCAN,
    SIBLINGS,
    SUM,
    TWO_STAGES,
    plan_of,
    update,
)

ROOT = "f.compute_root(); s = f.update()\n"
BOTH = "a.compute_root(); b.compute_root()\n"
SIDES = "b.compute_root(); c.compute_root()\n"

# The last line of each schedule is the one to blame.
LOOPS = [
    (CHAIN, "out.split(u, xo, xi, 4)", "out has no loop u. Its loops, innermost first, are: x, y"),
    (CHAIN, "out.split(x, xo, xi, 4)\nout.unroll(x)", "out has no loop x"),
    (CHAIN, "out.split(x, xo, y, 4)", "already has a loop called y"),
    (CHAIN, "out.split(x, xi, xi, 4)", "both of its loops xi"),
    (CHAIN, "out.vectorize(x, 0)", "must be positive, not 0"),
    (CHAIN, "out.split(x, xo, xi, y)", "depends on y"),
    (CHAIN, "out.split(x, xo, xi, src[0, 0])", "reads a Func or an image"),
    (CHAIN, "out.fuse(x, x, t)", "fused with itself"),
    (CHAIN, "out.rename(x, y)", "already has a loop called y"),
    (CHAIN, "out.reorder(x, y, x)", "names the loop x twice"),
    (CHAIN, "out.parallel(outermost)", "not a loop"),
    (EXTERN, "b.vectorize(x, 4)", "extern stage"),
    (SUM, ROOT + "s.split(r.x, ro, ri, 2, T.RoundUp)", "exactly once"),
    (SUM, ROOT + "s.split(r.x, ro, ri, 2, T.ShiftInwardsAndBlend)", "exactly once"),
    (SUM, ROOT + "s.fuse(x, r.x, rt).unroll(rt, 2, T.RoundUp)", "exactly once"),
    (SUM, ROOT + "s.vectorize(x, 4, T.ShiftInwards)", "some points twice"),
    (SUM, ROOT + "s.split(x, xo, xi, 8).unroll(xi, 3, T.RoundUp)", "next tile"),
    (SUM, ROOT + "s.split(x, xo, xi, 8).unroll(xi, 2).unroll(xi, 3, T.RoundUp)", "next tile"),
    (SUM, ROOT + "s.split(x, xo, xi, 8).fuse(y, xi, t).unroll(t, 2, T.RoundUp)", "next tile"),
    (SUM, ROOT + "s.parallel(x, 4)\ns.split(x, xo, xi, 2, T.RoundUpAndBlend)", "would race"),
]
ORDER = [
    (DIGITS, ROOT + "s.reorder(r.y, r.x)", "not known to be associative"),
    (DIGITS, ROOT + "s.fuse(r.y, r.x, rt)", "in the order of its definition"),
    (DIGITS, ROOT + "s.split(r.x, ro, ri, 2)\ns.reorder(ro, ri)", "in the order"),
    (DIGITS, ROOT + "s.tile(r.x, r.y, ro, ri, 2, 2)", "in the order"),
    (ARGMIN, ROOT + "s.reorder(r.y, r.x)", "not known to be commutative"),
    (update("f[r.x + r.y, y] = noise"), ROOT + "s.reorder(r.y, r.x)", "commutative"),
    (update("r.where(f[x, y] < 9); f[x, y] += noise"), ROOT + "s.reorder(r.y, r.x)", "associative"),
    (update("f[x, y] = noise - f[x, y]"), ROOT + "s.reorder(r.y, r.x)", "associative"),
    (update("f[x, y] = hl.min(f[x, y] + r.x, noise)"), ROOT + "s.reorder(r.y, r.x)", "associative"),
    (
        update("f[x, y] = hl.saturating_add(f[x, y], noise)"),
        ROOT + "s.reorder(r.y, r.x)",
        "associative",
    ),
    (
        update("f[x, y] = hl.strict_float(f[x, y] + noise)", "0.0"),
        ROOT + "s.reorder(r.y, r.x)",
        "associative",
    ),
    (SUM, ROOT + "s.parallel(r.y)", "r.y cannot be parallel"),
    (SUM, ROOT + "s.fuse(x, r.x, rt)\ns.vectorize(rt, 4)", "cannot be vectorized"),
    (SCAN, ROOT + "s.vectorize(r.x)", "same point"),
    (HISTOGRAM, ROOT + "s.parallel(r.x)", "same point"),
    (update("f[r.x + 6, r.y] *= f[r.x, r.y]"), ROOT + "s.parallel(r.x)", "same point"),
    (update("f[r.x + 6 * r.y, y] += noise"), ROOT + "s.parallel(r.y)", "same point"),
    (update("f[r.x * n, y] += noise"), ROOT + "s.parallel(r.x)", "same point"),
    (update("f[r.x + hl.scatter([0, 1]), r.y] += 1"), ROOT + "s.parallel(r.x)", "same point"),
    (DIGITS, ROOT + "s.parallel(r.y)\ns.atomic()", "even atomically"),
    (update("f[x, y] = noise"), ROOT + "s.parallel(r.y)\ns.atomic()", "even atomically"),
    (DIGITS, ROOT + "s.rfactor(r.y, u)", "not known to be associative"),
    (ARGMIN, ROOT + "s.rfactor(r.x, u)", "only its outermost"),
    (SUM, ROOT + "s.rfactor(r.x, y)", "does not use yet"),
    (SUM, ROOT + "s.rfactor([(r.x, u), (r.x, v)])", "named twice"),
    (SUM, ROOT + "s.fuse(x, r.x, rt).rfactor(r.y, u)", "pure loop is fused"),
    (HISTOGRAM, ROOT + "s.rename(y, x).rfactor(r.y, u)", "the merge needs that name"),
]
SITES = [
    (
        DIAMOND,
        SIDES + "a.compute_at(b, y)",
        "a cannot be computed inside b's loop y, because c also",
    ),
    (DIAMOND, "b.compute_root()\na.compute_at(out, y)", "because b also reads it"),
    (CHAIN, "b.compute_at(out, y)\na.compute_at(out, x)", "b reads it outside that loop"),
    (CHAIN, "a.compute_at(b, x)", "b is inlined"),
    (CHAIN, "a.compute_at(out, u)", "no such loop"),
    (CHAIN, "f[x] = a[x, 0]\na.compute_at(f, x)", "the pipeline does not use f"),
    (CHAIN, "b.compute_root(); a.compute_root()\nb.compute_at(a, x)", "out reads it outside"),
    (CHAIN, "out.specialize(p).split(y, yo, yi, 2)\na.compute_at(out, yo)", "a branch of out"),
    (TWO_STAGES, "out.split(y, yo, yi, 2)\na.compute_at(out, yo)", r"out.update\(0\) reads it"),
    (CHAIN, "a.compute_at(out, y)\na.store_at(out, x)", "not around where it is computed"),
    (CHAIN, "a.compute_root()\na.store_at(out, y)", "not around where it is computed"),
    (CHAIN, "out.parallel(y); a.compute_at(out, x)\na.store_root()", "parallel, would share it"),
    (CHAIN, "out.vectorize(x); a.compute_at(out, x)\na.store_at(out, y)", "vectorized"),
    (CHAIN, "out.specialize(p).parallel(y); a.compute_at(out, x)\na.store_root()", "parallel"),
    (CHAIN, "out.parallel(y); a.compute_at(out, x)\na.hoist_storage_root()", "would share it"),
    (CHAIN, "a.compute_at(out, x).store_root()\na.hoist_storage(out, y)", "where it is stored"),
    (CHAIN, "a.compute_at(out, x)\na.ring_buffer(2)", "hoisted"),
    (CHAIN, "a.vectorize(x, 4)", "because it is inlined"),
    (CHAIN, "a.store_root()", "a is inlined"),
    (CHAIN, "a.memoize()", "a is inlined"),
    (CHAIN, "a.compute_at(out, y).store_root()\na.memoize()", "storage is outside"),
    (CHAIN, "a.compute_at(out, y).hoist_storage_root()\na.memoize()", "storage is outside"),
    (CHAIN, "a.specialize(p)", "a is inlined"),
    (SUM, "f.store_at(out, y)", "f is inlined"),
]
FUSION = [
    (DIAMOND, "b.compute_root()\nc.compute_with(b, y)", "c is inlined"),
    (DIAMOND, "c.compute_root()\nc.compute_with(b, y)", "b is inlined"),
    (DIAMOND, SIDES + "c.compute_at(out, y)\nc.compute_with(b, y)", "same place"),
    (DIAMOND, SIDES + "c.reorder(y, x)\nc.compute_with(b, y)", "loops to be shared differ"),
    (DIAMOND, SIDES + "c.parallel(y)\nc.compute_with(b, y)", "parallel in one and serial"),
    (DIAMOND, SIDES + "c.compute_with(b, u)", "has no loop u"),
    (DIAMOND, SIDES + "b.specialize(p)\nc.compute_with(b, y)", "specialized"),
    (DIAMOND, SIDES + "b.async_()\nc.compute_with(b, y)", "async"),
    (DIAMOND, SIDES + "c.compute_with(b, y); b.compute_with(c, y)", "after the other"),
    (DIAMOND, SIDES + "f[x, y] = 0\nc.compute_with(f, y)", "does not use"),
    (CHAIN, BOTH + "b.compute_with(a, y)", "needs another"),
    (CHAIN, "a.compute_root()\nout.compute_with(a, y)", "needs another"),
    (
        SIBLINGS,
        BOTH + "for s in (b, a, a.update()): s.split(y, yo, yi, 4)\n"
        "a.compute_with(b, yo); a.update().compute_with(b, yo)",
        "one after another",
    ),
    (SIBLINGS, BOTH + "a.update().compute_with(a, y)", "its own Func"),
    (
        SIBLINGS,
        BOTH + "b.compute_with(a.update(1), y)\nb.update().compute_with(a, y)",
        "one after another",
    ),
]
OTHERS = [
    (DIAMOND, "a.in_(out)", "out, which does not call it. out calls: b, c"),
    (DIAMOND, "a.in_(a)", "in itself"),
    (CHAIN, "out.specialize(x > 0)", "depends on x"),
    (CHAIN, "out.specialize(p); out.specialize_fail('')\nout.specialize(n > 0)", "after"),
    (CHAIN, "out.specialize(p); out.specialize_fail('')\nout.specialize_fail('')", "already"),
    (CHAIN, "out.bound(u, 0, 4)", "no dimension u"),
    (CHAIN, "out.bound(x, y, 4)", "depends on y"),
    (CHAIN, "out.bound(x, 0, -4)", "must be positive"),
    (CHAIN, "out.align_bounds(x, 0)", "must be positive"),
    (CHAIN, "a.compute_root().fold_storage(x, 0)", "must be positive"),
    (CHAIN, "a.compute_root().reorder_storage(x, x)", "twice"),
    (CHAIN, "a.compute_root().store_in(hl.MemoryType.GPUTexture)", "not implemented"),
    (CHAIN, "out.memoize()", "it is an output"),
    (CHAIN, "src.dim(0).set_min(x)", "depends on x"),
    (CHAIN, "out.bound(x, 0, a.output_buffer().width())", "neither an input nor an output"),
    (CHAIN, "out.prefetch(src, y, x, 2)", "inside y"),
    (CHAIN, "out.prefetch(src, u, u, 2)", "no loop u"),
    (CHAIN, "out.stream_loads([a])", "it is inlined"),
    (CHAIN, "a.compute_root()\nout.stream_loads([src])", "that the stage reads"),
]


def cases(rows):
    return [pytest.param(*row, id=row[1].removeprefix(ROOT)) for row in rows]


def refusal_of(algorithm, schedule):
    with pytest.raises(hl.ScheduleError) as caught:
        plan_of(algorithm, schedule)
    return str(caught.value).splitlines()


@pytest.mark.parametrize(
    ("algorithm", "schedule", "reason"), cases(LOOPS + ORDER + SITES + FUSION + OTHERS)
)
def test_refusal_gives_the_reason_and_the_line(algorithm, schedule, reason):
    first, second, *_ = refusal_of(algorithm, schedule)
    lines = schedule.splitlines()
    assert re.search(reason, first)
    assert second == f"  line {len(lines)}:  {lines[-1]}"


@pytest.mark.parametrize(("algorithm", "schedule", "reason"), cases(SITES))
def test_each_alternative_can_be_pasted_below(algorithm, schedule, reason):
    offered = refusal_of(algorithm, schedule)[2].removeprefix("  Legal here: ")
    for alternative in re.split(r"(?<=\)), ", offered):
        assert plan_of(algorithm, f"{schedule}\n{alternative}").stored


def test_the_whole_message():
    schedule = """out.split(y, yo, yi, 8).vectorize(x, 4)
b.compute_at(out, yi); c.compute_at(out, yi)
a.in_().compute_at(b, y)"""
    assert refusal_of(DIAMOND, schedule) == [
        "a.in_() cannot be computed inside b's loop y, because c also reads it.",
        "  line 3:  a.in_().compute_at(b, y)",
        "  Legal here: a.in_().compute_at(out, yi), a.in_().compute_at(out, yo), "
        "a.in_().compute_root()",
    ]


@pytest.mark.parametrize("waiver", ["atomic(True)", "allow_race_conditions()"])
def test_the_user_can_take_charge_of_a_race(waiver):
    stage = plan_of(DIGITS, f"{ROOT}s.parallel(r.y).{waiver}").stored[0].stages[1]
    assert stage.is_atomic or stage.allows_races


def test_only_the_final_order_counts():
    stage = plan_of(DIGITS, ROOT + "s.reorder(r.y, r.x).reorder(r.x, r.y)").stored[0].stages[1]
    assert [loop.var.name for loop in stage.loops] == ["y", "x", "r.y", "r.x"]


@pytest.mark.parametrize(
    ("schedule", "reason"),
    [
        ("a.split(x, xo, xi, 4)", "a is inlined"),
        ("a.bound(x, 0, 4)", "a is inlined"),
        ("a.async_()", "a is inlined"),
        ("a.reorder_storage(y, x)", "a is inlined"),
        ("out.reorder_storage(y, x)", "out is an output"),
        ("out.fold_storage(y, 2)", "out is an output"),
        ("a.compute_at(out, x); out.prefetch(a, y, y, 2)", "not in memory"),
    ],
)
def test_a_directive_with_no_effect_gets_a_warning(schedule, reason):
    with pytest.warns(ScheduleWarning, match=reason) as caught:
        plan_of(CHAIN, f"\n{schedule}")
    assert [(it.filename, it.lineno) for it in caught] == [("<cell>", 2)]
