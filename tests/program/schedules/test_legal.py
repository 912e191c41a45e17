"""Legal schedules keep the result. Official Halide is the judge of which must be legal."""

import halide
import pytest
from numpy.testing import assert_array_equal

from tests.program.schedules.scenes import (
    ARGMIN,
    CHAIN,
    CHOICE,
    DIAMOND,
    DIGITS,
    HISTOGRAM,
    NESTED_SUM,
    SCAN,
    SIBLINGS,
    SUM,
    TWO_STAGES,
    contest,
    expected,
    run,
    update,
)

ROOT = "f.compute_root(); s = f.update(); "
BOTH = "a.compute_root(); b.compute_root(); "
BOTH_SIDES = "b.compute_root(); c.compute_root(); "
LAST_MAXIMUM = contest(
    "f[x, y] = (hl.select(new < best, old[0], r.x), hl.select(new < best, old[1], r.y), "
    "hl.max(best, new))",
    "(-1, -1, 0)",
)
COMPLEX = """
f[x, y] = (x + 1, y)
re, im = noise % 2, 1 - noise % 2
f[x, y] = (f[x, y][0] * re - f[x, y][1] * im, f[x, y][0] * im + f[x, y][1] * re)
out[x, y] = f[x, y][0] * 100 + f[x, y][1]
"""
PAIR = """
f[x, y] = (x, 5)
f[x, y] = (f[x, y][0] + noise, hl.min(f[x, y][1], noise + y))
out[x, y] = f[x, y][0] * 100 + f[x, y][1]
"""

LIKE_HALIDE = [
    (CHAIN, "out.tile(x, y, xo, yo, xi, yi, 4, 3).fuse(xo, yo, t).parallel(t).vectorize(xi)"),
    (CHAIN, "out.split(x, x, xi, n).rename(xi, u).reorder(y, u); b.compute_at(out, u)"),
    (CHAIN, "out.split(y, yo, yi, 4).parallel(yo); a.store_at(out, yo).compute_at(out, yi)"),
    (CHAIN, "b.compute_at(out, y); a.compute_at(b, x).store_at(out, y).hoist_storage_root()"),
    (CHAIN, "a.compute_at(out, outermost).reorder_storage(y, x)"),
    (CHAIN, "out.split(x, xo, xi, 4).vectorize(xi); a.compute_at(out, xi)"),
    (CHAIN, "out.split(y, yo, yi, 4, T.ShiftInwardsAndBlend).parallel(x)"),
    (CHAIN, "a.compute_at(out, y).hoist_storage_root().ring_buffer(2)"),
    (CHAIN, "a.compute_root(); out.prefetch(a, x, y, 2)"),
    (CHAIN, "f[x] = x; f.vectorize(x, 4).compute_at(a, y); c[x] = f[x]; f.in_(c).store_root()"),
    (TWO_STAGES, "a.compute_at(out, x)"),
    (NESTED_SUM, "b.compute_root(); c.compute_at(out, y).vectorize(x, 4)"),
    (NESTED_SUM, "out.specialize(p).reorder(y, x); out.specialize(n > 5).vectorize(x, 4)"),
    # Wrappers and clones.
    (DIAMOND, "a.in_(b).compute_at(out, y); a.in_().compute_root(); a.compute_root()"),
    (DIAMOND, "a.in_([b, c]).compute_root(); a.compute_at(a.in_([b, c]), x)"),
    (DIAMOND, "a.in_(b).in_(b).compute_at(out, x); a.in_(b).compute_at(out, y)"),
    (DIAMOND, "a.in_().in_().compute_at(out, x); a.in_().compute_root()"),
    (DIAMOND, "src.in_().compute_at(out, y).vectorize(hl._0, 4)"),
    (DIAMOND, "a.compute_root().vectorize(x, 4); a.clone_in(c).compute_at(out, y)"),
    (SUM, "f.in_().compute_root().vectorize(x, 4)"),
    (SIBLINGS, "a.clone_in(out).compute_root().update(1).unroll(x, 2)"),
    # Specialisations.
    (CHAIN, "out.specialize(p).split(y, yo, yi, 4); out.vectorize(x, 4); a.compute_at(out, x)"),
    (CHAIN, "out.specialize(p).specialize(n == 3).unroll(x, 2); a.compute_at(out, y)"),
    (CHOICE, "out.specialize(p).split(y, yo, yi, 4); a.compute_at(out, yo); b.compute_at(out, y)"),
    # compute_with.
    (DIAMOND, BOTH_SIDES + "c.compute_with(b, y); a.compute_at(b, y)"),
    (DIAMOND, BOTH_SIDES + "b.compute_with(c, x, hl.LoopAlignStrategy.AlignStart)"),
    (SIBLINGS, BOTH + "b.compute_with(a, y); b.update().compute_with(a.update(1), x)"),
    (SIBLINGS, BOTH + "a.compute_with(b, y); a.update().compute_with(b, y)"),
    # Orders and races.
    (SUM, ROOT + "s.reorder(r.y, x, r.x).vectorize(x, 4).parallel(y)"),
    (SUM, ROOT + "s.split(x, xo, xi, 8).split(xi, xi, u, 3)"),
    (SUM, ROOT + "s.vectorize(x, 4, T.RoundUpAndBlend).parallel(y)"),
    (SUM, ROOT + "s.atomic().vectorize(r.x)"),
    (DIGITS, ROOT + "s.reorder(x, r.x, y, r.y)"),
    (DIGITS, ROOT + "s.fuse(r.x, r.y, rt).split(rt, ro, ri, 4).reorder(ri, x, ro)"),
    (SCAN, ROOT + "s.reorder(r.y, r.x).vectorize(r.y)"),
    (HISTOGRAM, ROOT + "s.atomic().parallel(r.y)"),
    (update("f[r.x, r.y] = f[r.x, r.y] * 3 + noise"), ROOT + "s.reorder(r.y, r.x).parallel(r.x)"),
    (update("f[2 * r.x, r.y] *= f[2 * r.x + 7, r.y]"), ROOT + "s.parallel(r.x)"),
    (update("f[r.x + 7, r.y] *= f[r.x, r.y]"), ROOT + "s.vectorize(r.x)"),
    (update("f[r.x, 0] = f[r.x, 0] * 2 + f[r.x - 1, 1]"), ROOT + "s.parallel(r.x)"),
    # rfactor.
    (SUM, ROOT + "s.rfactor(r.y, u).compute_root().update().parallel(u)"),
    (SUM, ROOT + "s.rfactor(r.x, u).compute_at(f, y).update().vectorize(x, 4)"),
    (SUM, ROOT + "s.rfactor([(r.y, u), (r.x, v)])"),
    (SUM, ROOT + "s.split(r.x, ro, ri, 3).vectorize(x, 4).rfactor(ro, u).compute_root()"),
    (SUM, ROOT + "s.split(r.x, ro, ri, n).rfactor(ri, u).compute_at(f, x)"),
    (SUM, ROOT + "s.fuse(r.x, r.y, rt).split(rt, ro, ri, 8).rfactor(ri, u).compute_root()"),
    (SUM, ROOT + "s.rfactor(r.y, u).compute_root().update().rfactor(r.x, v).compute_root()"),
    (HISTOGRAM, ROOT + "s.split(r.y, ro, ri, 2).rfactor(ro, u).compute_root()"),
    (update("f[x, y] = hl.max(noise - x, f[x, y])", "-20"), ROOT + "s.rfactor(r.x, u)"),
    (update("f[x, y] *= noise % 2 * 2 - 1"), ROOT + "s.rfactor(r.x, u)"),
    (PAIR, ROOT + "s.rfactor(r.x, u).compute_root()"),
]

# Halide 21 refuses these, or gets some of them wrong.
BEYOND_HALIDE = [
    (COMPLEX, ROOT + "s.rfactor(r.y, u).compute_root()"),
    (SUM, ROOT + "s.split(x, xo, xi, 8).split(xi, xi, u, 4, T.RoundUp)"),
    (TWO_STAGES, "b.compute_at(out, y); a.compute_at(b, x).store_root()"),
    (DIAMOND, "a.clone_in(b).compute_root(); a.clone_in(c).compute_at(out, x)"),
    (DIAMOND, BOTH_SIDES + "c.compute_with(b, y); a.compute_at(c, y)"),
    (
        CHAIN,
        "out.specialize(p).split(y, yo, yi, 4); out.specialize_fail('no'); a.compute_at(out, yo)",
    ),
    (SUM, ROOT + "s.specialize(p).rfactor(r.y, u).compute_at(f, y)"),
    (SUM, ROOT + "s.split(x, xo, xi, 4).fuse(xi, y, t).vectorize(t, 3)"),
    (SUM, ROOT + "s.split(x, xo, xi, 4, T.ShiftInwardsAndBlend).unroll(xo, 3)"),
    (SUM, ROOT + "s.split(r.x, ro, ri, 3).rfactor(ro, u).compute_root().update().vectorize(u, 8)"),
    (update("f[r.x + 7 * r.y, y] = f[r.x + 7 * r.y, y] * 3 + 1"), ROOT + "s.parallel(r.x)"),
    (update("f[x, y] = f[x, y] + r.x - noise"), ROOT + "s.rfactor(r.x, u)"),
    (update("f[x, y] = hl.select(noise > x, f[x, y] + 1, f[x, y])"), ROOT + "s.rfactor(r.x, u)"),
    (update("f[x, y] = f[x, y] & ~(1 << noise) ", "-1 - x"), ROOT + "s.rfactor(r.x, u)"),
    (update("r.where(noise > x); f[x, y] = r.x + r.y"), ROOT + "s.rfactor(r.y, u)"),
    (
        update("r.where(src[r.x * 5, y] > 3); f[x, y] += noise"),
        ROOT + "s.split(r.x, ro, ri, 4).rfactor(ri, u).compute_root().update().vectorize(u)",
    ),
    (ARGMIN, ROOT + "s.rfactor(r.y, u).compute_root().update().parallel(u)"),
    (ARGMIN, ROOT + "s.split(r.x, ro, ri, 3).rfactor([(ro, u), (r.y, v)])"),
    (LAST_MAXIMUM, ROOT + "s.rfactor(r.y, u).compute_root()"),
    ("r.where(r.y < 1)\n" + LAST_MAXIMUM, ROOT + "s.rfactor(r.y, u).compute_root()"),
]


def cases(pairs):
    return [pytest.param(*pair, id=pair[1].removeprefix(ROOT)) for pair in pairs]


@pytest.mark.parametrize(("algorithm", "schedule"), cases(LIKE_HALIDE + BEYOND_HALIDE))
def test_a_legal_schedule_keeps_the_result(algorithm, schedule):
    assert_array_equal(run(algorithm, schedule), expected(algorithm))


@pytest.mark.parametrize(("algorithm", "schedule"), cases(LIKE_HALIDE))
def test_official_halide_agrees(algorithm, schedule):
    assert_array_equal(run(algorithm, schedule, halide), expected(algorithm))
