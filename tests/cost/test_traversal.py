import itertools
import json
from dataclasses import asdict

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.cost import traversal as module
from halide_nb.cost.redundancy import peak_bytes, recompute_factors
from halide_nb.cost.roofline import roofline
from halide_nb.cost.traversal import traversal
from halide_nb.cost.workload import Workload
from halide_nb.explorer.cell import Cell
from halide_nb.language.snapshot import bound_values, snapshot
from halide_nb.runtime.compiler import compile_pipeline
from tests.compiling import PIPELINES, compiled, yardstick
from tests.cost import scenes
from tests.fuzz.campaign import draw
from tests.fuzz.case import render
from tests.fuzz.check import execute

pytestmark = pytest.mark.filterwarnings("ignore::halide_nb.program.diagnostics.ScheduleWarning")


def accesses(result):
    """For each step: its action, its task, and the name and the points of each box."""
    for number, task, *ends in result.steps:
        action, ends, boxes = result.actions[number], iter(ends), []
        for index in () if action.frees else (action.grid, *action.reads):
            grid = result.grids[index]
            sides = [range(low + next(ends), low + next(ends) + 1) for low in grid.mins]
            boxes.append((grid.name, set(itertools.product(*sides))))
        assert next(ends, None) is None
        yield action, task, boxes


def traced_stores(scene, text):
    target = scenes.TARGET.with_feature(hl.TargetFeature.TraceStores)
    schedule, _ = Cell(text).run(scene.algorithm, target)
    function = compile_pipeline(scene.algorithm, schedule, target, scene.parameters).function
    events = []
    function(*scene.inputs, np.zeros(scene.shape, np.float32), trace=events.append)
    for event in events:
        if event.event == hl.TraceEventCode.Store:
            lanes = event.type.lanes
            yield from ((event.func, event.coordinates[lane::lanes]) for lane in range(lanes))


def follow(scene, text):
    scheduled = scene.under(text)
    return traversal(scheduled.compiled, scheduled.arguments)


@pytest.mark.parametrize(
    "text",
    [
        "out.reorder(y, x)",
        "across.compute_root().vectorize(x, 4)",
        "across.compute_at(out, x)",
        "out.vectorize(x, 4, hl.TailStrategy.GuardWithIf); across.store_root().compute_at(out, y)",
        "out.tile(x, y, xi, yi, 4, 4).fuse(x, y, t).unroll(xi); across.compute_at(out, t)",
    ],
)
def test_the_steps_are_the_stores_that_the_compiled_code_traces(text):
    scene = scenes.blur(11, 10, taps=3)
    traced = traced_stores(scene, text)
    known = set()
    for _, _, boxes in accesses(follow(scene, text)):
        for name, points in boxes[:1]:
            stored = {(name, point) for point in points}
            assert set(itertools.islice(traced, len(stored))) == stored
            known |= stored
        for name, points in boxes[1:]:
            assert name == "src" or {(name, point) for point in points} <= known

    assert next(traced, None) is None


def test_tasks_vectors_folds_and_frees_on_a_few_tiles():
    text = (
        "out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 16)\n"
        "across.store_at(out, yo).compute_at(out, yi).vectorize(x, 16)"
    )
    result = follow(scenes.blur(1024, 512, taps=3), text)
    steps = list(accesses(result))

    assert result.notes == ("Shown for an output of 48\N{MULTIPLICATION SIGN}24.",)
    assert [(grid.name, grid.extents, grid.folds) for grid in result.grids] == [
        ("src", (50, 26), (0, 0)),
        ("across", (48, 26), (0, 3)),
        ("out", (48, 24), (0, 0)),
    ]
    assert [task for action, task, _ in steps if action.frees] == [1, 2, 3]
    assert {len(boxes[0][1]) for _, _, boxes in steps if boxes} == {16}
    assert steps[0][0].description == "compute across, 16 lanes at once"


def test_an_access_that_depends_on_data_covers_all_that_it_could_reach():
    result = follow(scenes.look_up(), "")

    assert len(dict(next(accesses(result))[2])["table"]) == 4096
    assert "depends on data" in result.notes[-1]


def test_inner_loops_are_merged_before_anything_is_cut(monkeypatch):
    monkeypatch.setattr(module, "MOST_STEPS", 100)
    merged = follow(scenes.blur(), "across.compute_root()")
    cut = follow(scenes.blur(), "across.compute_at(out, x)")

    assert len(merged.steps) == 16 + 12 + 1
    assert "all of loop across.x" in merged.actions[0].description
    assert len(cut.steps) == 100
    assert cut.notes[-1] == "Only the first 100 steps are shown."


@pytest.mark.parametrize("name", PIPELINES)
def test_real_pipelines_stay_small_enough_to_send(name):
    args, output = yardstick(name).inputs(np.random.default_rng(0), 0.3)
    result = traversal(compiled(*yardstick(name).build(hl, 0)), [*args, output])

    assert 0 < len(result.steps) <= module.MOST_STEPS
    assert len(json.dumps(asdict(result), separators=(",", ":"))) < 600_000


def test_whatever_the_fuzzer_draws_can_be_followed_and_counted():
    followed = 0
    for seed in range(24):
        try:
            variables = execute(render(draw(seed)))
            algorithm, schedule = snapshot(variables["pipeline"])
            images, params = bound_values(algorithm)
            given = [image.array for image in algorithm.images if image.data is None]
            pipeline = compile_pipeline(algorithm, schedule, scenes.TARGET, [*given, *params])
        except hl.HalideError:
            continue  # a schedule is drawn blindly, and may be refused
        values = [*map(images.get, given), *params.values()]
        values += [*(i.data for i in algorithm.images if i.data), *variables["buffers"]]
        result, workload = traversal(pipeline, values), Workload(pipeline, values)

        assert all(min(step) >= 0 for step in result.steps), seed
        assert all(extent > 0 for grid in result.grids for extent in grid.extents), seed
        assert roofline(pipeline, values, 1.0).operations >= 0, seed
        assert all(factor > 0 for factor in recompute_factors(workload).values()), seed
        assert all(size >= 0 for size in peak_bytes(workload).values()), seed
        followed += bool(result.steps)
    assert followed > 12
