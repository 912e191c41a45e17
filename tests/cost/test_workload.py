from collections import Counter

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.cost.workload import Workload
from halide_nb.ir import stmt as st
from tests.cost import scenes
from tests.cost.scenes import x

WIDTH, HEIGHT = 1001, 703


def points(workload):
    computed = Counter()
    for stmt, runs in workload.conceptual.runs.items():
        if isinstance(stmt, st.Store):
            computed[stmt.buffer.name, stmt.origin.stage] += runs
    return computed


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("across.compute_root()", HEIGHT + 4),
        ("across.compute_at(out, y)", HEIGHT * 5),
        ("across.store_root().compute_at(out, y)", HEIGHT + 4),
        ("out.split(y, yo, yi, 32)\nacross.compute_at(out, yo)", 22 * 36),
        ("out.split(y, yo, yi, 32)\nacross.store_at(out, yo).compute_at(out, yi)", 22 * 36),
    ],
)
def test_a_producer_is_counted_with_its_overlap(text, rows):
    workload = scenes.blur(WIDTH, HEIGHT).under(text).workload
    assert points(workload)["across", 0] == pytest.approx(WIDTH * rows)


def test_a_guarded_tail_is_counted_nearly_exactly():
    text = "out.tile(x, y, xo, yo, xi, yi, 128, 128, hl.TailStrategy.GuardWithIf)"
    workload = scenes.blur(WIDTH, HEIGHT).under(text).workload
    assert points(workload)["out", 0] == pytest.approx(WIDTH * HEIGHT, rel=0.02)


def test_lowered_stores_cover_the_output_across_steady_state_and_edges():
    text = "out.vectorize(x, 8, hl.TailStrategy.GuardWithIf).unroll(y, 2)"
    workload = scenes.blur(WIDTH, 700).under(text).workload
    stores = [id_ for id_, stmt in workload.statements.items() if isinstance(stmt, st.Store)]
    assert len(stores) > 1
    assert sum(workload.trips[id_] for id_ in stores) == pytest.approx(-(-WIDTH // 8) * 700)


def test_scalars_choose_specialisations_and_bound_reductions():
    n, out = hl.Param(hl.Int(32), "n"), hl.Func("out")
    r = hl.RDom([(0, n)], "r")
    out[x] = 0.0
    out[x] += hl.f32(r.x)
    text = "out.update().specialize(n > 10).vectorize(x, 4)"
    for value, lanes in ((7, 1), (50, 4)):
        workload = scenes.Scene(out, {n: value}, (64,)).under(text).workload
        assert points(workload)["out", 1] == 64 * value
        busiest = workload.statements[max(workload.trips, key=workload.trips.get)]
        assert busiest.value.type.lanes == lanes


def test_a_triangular_domain_is_about_half_of_its_box():
    out, r = hl.Func("out"), hl.RDom([(0, 1000), (0, 1000)], "r")
    r.where(r.x < r.y)
    out[x] = 0.0
    out[r.x] += hl.f32(r.y)
    workload = scenes.Scene(out, {}, (1000,)).under("").workload
    assert points(workload)["out", 1] == pytest.approx(499_500, rel=0.1)


def test_only_shapes_are_read_so_that_any_size_is_quick():
    compiled = scenes.blur().under("across.store_root().compute_at(out, y)").compiled
    side = 1 << 20
    row = np.zeros(side + 5, np.float32)
    src, out = np.broadcast_to(row, (side + 5, side + 5)), np.broadcast_to(row[:side], (side, side))
    assert points(Workload(compiled, [src, out]))["across", 0] == pytest.approx(side * (side + 4))


def test_an_empty_output_runs_no_nest():
    scheduled = scenes.blur(64, 0).under("across.compute_root()")
    assert not any(trips for (unit, _), trips in scheduled.workload.trips.items() if unit)
    assert scheduled.hints == ()


def test_wrong_arguments_are_refused():
    compiled = scenes.blur().under("").compiled
    with pytest.raises(hl.HalideError, match="takes 2 arguments, not 1"):
        Workload(compiled, [np.zeros((9, 9))])
    with pytest.raises(hl.HalideError, match="src needs 2 dimensions"):
        Workload(compiled, [np.zeros(9), np.zeros((4, 4))])
