"""Regions, sliding and folding, seen in how many points are computed and how much is allocated."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from tests.compiling import compiled, run, stmt

x, y, yo, yi = (hl.Var(name) for name in ("x", "y", "yo", "yi"))
WIDTH, HEIGHT = 8, 12


def stencil(row=lambda y: y):
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = x * 100 + y * y
    g[x, y] = f[x, row(y) - 1] + f[x, row(y) + 1]
    j, i = np.indices((HEIGHT, WIDTH))
    return f, g, i * 200 + (row(j) - 1) ** 2 + (row(j) + 1) ** 2


def points_computed(f, g, expected, capsys):
    f.trace_stores()
    assert_array_equal(run(g, WIDTH, HEIGHT), expected)
    return capsys.readouterr().out.count("Store f")


@pytest.mark.parametrize(
    ("schedule", "rows"),
    [
        (lambda f, g: f.compute_root(), HEIGHT + 2),
        (lambda f, g: f.compute_at(g, y), HEIGHT * 3),
        (lambda f, g: f.store_root().compute_at(g, y), HEIGHT + 2),
        (lambda f, g: f.store_root().compute_at(g, x), HEIGHT + 2),
        (lambda f, g: f.hoist_storage_root().compute_at(g, y), HEIGHT * 3),
        (lambda f, g: f.store_at(g.split(y, yo, yi, 4), yo).compute_at(g, yi), 3 * 6),
    ],
)
def test_each_placement_computes_what_it_must_and_no_more(schedule, rows, capsys):
    f, g, expected = stencil()
    schedule(f, g)
    assert points_computed(f, g, expected, capsys) == rows * WIDTH


@pytest.mark.parametrize(
    ("row", "rows"),
    [(lambda y: 20 - y, HEIGHT + 2), (lambda y: y // 2, HEIGHT // 2 + 2), (lambda y: y % 4, 3 * 6)],
)
def test_a_window_slides_backwards_slowly_or_in_bursts(row, rows, capsys):
    f, g, expected = stencil(row)
    f.store_root().compute_at(g, y)
    assert points_computed(f, g, expected, capsys) == rows * WIDTH


def test_sliding_storage_is_folded_to_the_height_of_the_window():
    f, g, _ = stencil()
    f.store_root().compute_at(g, y)
    assert ", 3] of int32" in stmt(g)


def test_a_fold_that_is_too_small_is_an_error():
    f, g, _ = stencil()
    f.store_root().compute_at(g, y).fold_storage(y, 2)
    with pytest.raises(
        hl.HalideError, match="fold factor of f in y is 2, but one iteration needs 3"
    ):
        run(g, WIDTH, HEIGHT)


def test_hoisted_storage_is_allocated_outside_the_loop():
    f, g, _ = stencil()
    f.compute_at(g, y).hoist_storage_root()
    text = str(compiled(g).conceptual_stmt)
    assert text.index("allocate f") < text.index("for g.y")


def test_storage_outlives_its_consumer_and_has_room_for_its_tail():
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = x + y
    g[x, y] = f[x, y] * 2
    g.compute_root().vectorize(x, 8, hl.TailStrategy.RoundUp)
    f.compute_at(g, y)
    out = hl.Func("out")
    out[x, y] = g[x, y]
    result = np.zeros((2, 3), np.int32)
    pipeline = compiled(out, checking=True)
    pipeline.function(result)
    assert_array_equal(result, [[0, 2, 4], [2, 4, 6]])
    assert str(pipeline.stmt).index("g[ramp(") < str(pipeline.stmt).index("free f")


@pytest.mark.parametrize(
    "schedule",
    [
        lambda f, g: f.store_root().compute_at(g, y).async_(),
        lambda f, g: f.store_root().compute_at(g, y).fold_storage(y, 8).async_(),
        lambda f, g: f.compute_at(g, y).hoist_storage_root().ring_buffer(3).async_(),
    ],
)
def test_an_async_producer_runs_ahead_of_its_consumer(schedule):
    f, g, expected = stencil()
    schedule(f, g)
    assert "semaphore_acquire" in stmt(g)
    for _ in range(20):
        assert_array_equal(run(g, WIDTH, HEIGHT), expected)


@pytest.mark.parametrize("failing", ["producer", "consumer"])
def test_a_failure_on_one_side_of_a_fork_stops_the_other(failing):
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = hl.require((y < 5) | (failing != "producer"), x + y, "stop")
    g[x, y] = hl.require((y < 5) | (failing != "consumer"), f[x, y] + f[x, y + 1], "stop")
    f.store_root().compute_at(g, y).async_()
    with pytest.raises(hl.HalideError, match="stop"):
        run(g, 4, 100)


def test_a_memoized_func_is_computed_once_for_each_value_of_its_parameters(capsys):
    scale, other = hl.Param(hl.Int(32), "scale", 2), hl.Param(hl.Int(32), "other", 0)
    f, g = hl.Func("f"), hl.Func("g")
    f[x] = x * scale
    g[x] = f[x] + other
    f.compute_root().memoize().trace_stores()
    computed = []
    for a, b in ((2, 0), (2, 5), (3, 5), (2, 1)):
        scale.set(a)
        other.set(b)
        assert_array_equal(run(g, 4), np.arange(4) * a + b)
        computed.append(capsys.readouterr().out.count("Store f"))
    assert computed == [4, 0, 4, 0]


def test_fused_stages_share_one_loop_over_both_of_their_ranges():
    f, g, out = hl.Func("f"), hl.Func("g"), hl.Func("out")
    f[x, y], g[x, y] = x + y, x * y
    out[x, y] = f[x, y] + g[x, y + 3]
    f.compute_root()
    g.compute_root().compute_with(f, y)
    j, i = np.indices((5, 4))
    assert_array_equal(run(out, 4, 5), i + j + i * (j + 3))
    assert "for g.y" not in stmt(out)


@pytest.mark.parametrize("rows", [0, 3])
def test_a_loop_asks_once_for_storage_whose_size_stays_the_same(rows):
    row, out = hl.Func("row"), hl.Func("out")
    row[x, y] = x + 10 * y
    out[x, y] = row[x, y] + row[x + 1, y]
    row.compute_at(out, y)
    text = stmt(out)
    assert text.index("allocate row") < text.index("for out.y") < text.index("free row")
    assert_array_equal(run(out, 5, rows), 2 * (np.arange(5) + 10 * np.arange(rows)[:, None]) + 1)
