"""What the autoschedulers work out about an algorithm, and what the searches make of it."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from halide_nb import autoschedulers as auto
from halide_nb import cli
from halide_nb.autoschedulers.model.fitting import Sample, fit, predicted
from halide_nb.language.snapshot import snapshot

x, y = hl.Var("x"), hl.Var("y")
TARGET = hl.Target("x86-64-linux-avx2-fma")


def image(name="src", size=2000):
    return hl.ImageParam(hl.Float(32), 2, name).set_estimates([(0, size)] * 2)


def chain(count=3):
    """Five-by-five stencils, which are too costly to inline."""
    last = hl.BoundaryConditions.repeat_edge(image())
    for n in range(count):
        f = hl.Func(f"f{n}")
        f[x, y] = sum(last[x + i, y + j] * (i + j + 1) for i in range(5) for j in range(5))
        last = f
    return last.set_estimates([(0, 2000)] * 2)


def product():
    a, b, out = image("a", 512), image("b", 512), hl.Func("out")
    k, dot = hl.RDom([(0, 512)], "k"), hl.Func("dot")
    dot[x, y] += a[k.x, y] * b[x, k.x]
    out[x, y] = dot[x, y]
    return out.set_estimates([(0, 512)] * 2)


def schedule(out, name, **parameters):
    params = hl.AutoschedulerParams(name, {"parallelism": 4, **parameters})
    return hl.Pipeline(out).apply_autoscheduler(TARGET, params)


@pytest.mark.parametrize(
    ("coordinate", "extent"),
    [
        (lambda src: x + 3, 32),
        (lambda src: 2 * x, 63),
        (lambda src: x / 4, 8),
        (lambda src: hl.clamp(x - 1, 0, 999), 32),
        (lambda src: hl.i32(hl.floor(x * 1.5)), 48),
        (lambda src: hl.clamp(hl.i32(src[x, y]), 0, 99), 100),
        (lambda src: x % 8, 8),
    ],
)
def test_a_tile_needs_what_its_coordinates_cover(coordinate, extent):
    src, f, out = image(), hl.Func("f"), hl.Func("out")
    f[x, y] = x + y
    out[x, y] = f[coordinate(src), y] + f[coordinate(src), y + 2]
    graph = auto.Graph(*snapshot(out.set_estimates([(0, 1024)] * 2)))
    consumer, producer = graph.funcs
    assert auto.Arrangement(graph).tiles.needed(consumer.stages[0], (32, 4), producer) == (
        extent,
        6,
    )


def test_inlining_counts_each_distinct_point_once():
    out, middle, first = auto.Graph(*snapshot(chain())).funcs[:3]
    work = auto.Work.of(out.stages[0]).inlining(middle)
    assert (len(work.inlined[middle]), len(work.reads[first])) == (25, 81)
    assert work.inlining(first) is None  # too much code


@pytest.mark.parametrize("name", ["Mullapudi2016", "Adams2019"])
def test_stencils_are_computed_in_their_consumers_tiles(name):
    text = schedule(
        chain(), name, **{"beam_size": 2} if name == "Adams2019" else {}
    ).schedule_source
    assert re.search(r"^f1\.(store_at\(.*\)\.)?compute_at\(f2, ", text, re.M), text
    assert ".parallel(" in text
    assert ".vectorize(" in text


def test_a_product_keeps_a_tile_of_sums_in_registers():
    results = schedule(product(), "Adams2019", beam_size=2)
    assert re.search(r"dot\.update\(\).*\.unroll\(yi?", results.schedule_source)
    stages = {it["stage"]: it for it in json.loads(results.featurization)}
    terms = stages["dot.update(0)"]["terms"]
    assert terms["waits"] + terms["spills"] < terms["vector_arithmetic"] / 4


def test_a_search_gives_the_same_schedule_every_time():
    first, second = (schedule(chain(2), "Adams2019", beam_size=2) for _ in range(2))
    assert first.schedule_source == second.schedule_source


def test_fitting_finds_the_price_of_each_term():
    rng, prices = np.random.default_rng(0), np.array([3.0, 0.5, 1.0])
    rows = [(n // 10, rng.random((2, 4)), rng.random((2, 3)) ** 3) for n in range(200)]
    samples = [Sample(*row, (row[2] * prices).sum()) for row in rows]
    weights = fit(samples)
    assert np.median([abs(predicted(weights, it) / it.seconds - 1) for it in samples]) < 0.1


def test_one_command_retrains_the_model(tmp_path, capsys):
    path = tmp_path / "weights.npz"
    with pytest.raises(SystemExit) as ended:
        cli.main(["retrain", str(path), "--pipelines", "1"])
    assert not ended.value.code
    assert "Timed 1 of 1" in capsys.readouterr().out
    out = hl.Func()
    out[x, y] = x + y
    params = hl.AutoschedulerParams("Adams2019", {"weights_path": str(path)})
    pipeline = hl.Pipeline(out.set_estimates([(0, 500)] * 2))
    pipeline.apply_autoscheduler(hl.get_host_target(), params)
    assert_array_equal(out.realize([3, 2]), [[0, 1, 2], [1, 2, 3]])

    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(hl.HalideError, match="does not hold this cost model's weights"):
        pipeline.apply_autoscheduler(hl.get_host_target(), params)
