from dataclasses import replace

import pytest

from halide_nb.cost.model import predict
from halide_nb.ir import stmt as st
from tests.cost import scenes
from tests.cost.scenes import LANES, MACHINE

VECTOR = f"vectorize(x, {LANES})"
ROOT = f"out.{VECTOR}\nacross.compute_root().{VECTOR}"
SLIDING = f"out.{VECTOR}\nacross.store_root().compute_at(out, y).{VECTOR}"
MIB = 1 << 20


def seconds(scene, text):
    return scene.under(text).prediction.seconds


@pytest.mark.parametrize(
    ("slow", "fast", "ratio"),
    [
        ("", f"out.{VECTOR}", 2),
        (f"out.vectorize(y, {LANES})", f"out.{VECTOR}", 2),
        (f"out.{VECTOR}.reorder(y, x)", f"out.{VECTOR}", 1.5),
        (f"out.{VECTOR}.parallel(x)", f"out.{VECTOR}.parallel(y)", 2),
        (SLIDING.replace(".store_root()", ""), SLIDING, 1.2),
        (ROOT, SLIDING, 1.2),
    ],
)
def test_the_well_known_orders_hold(slow, fast, ratio):
    scene = scenes.blur(2000, 1500)
    assert seconds(scene, slow) > ratio * seconds(scene, fast)


def test_time_follows_the_size():
    ratio = seconds(scenes.blur(1024, 512), "") / seconds(scenes.blur(1024, 128), "")
    assert ratio == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize(("tasks", "speedup"), [(2, 2), (4, 4), (5, 2.5), (60, 4)])
def test_the_last_round_of_tasks_leaves_cores_idle(tasks, speedup):
    scene = scenes.blur(1024, 600)
    text = f"out.split(y, yo, yi, {600 // tasks}).parallel(yo)"
    alone = predict(scene.under(text).workload, replace(MACHINE, cores=1)).seconds
    assert alone / seconds(scene, text) == pytest.approx(speedup, rel=0.05)


def test_one_accumulator_waits_for_itself():
    scene, text = scenes.product(64, 256), "dot.compute_root()\ndot.update().reorder(x, k.x)"
    one, many = (f"{text}.split(x, xo, xi, {n}).reorder(xi, k.x, xo).unroll(xi)" for n in (1, 8))
    assert seconds(scene, one) > 1.5 * seconds(scene, many)


def test_traffic_comes_from_the_level_that_the_footprint_needs():
    scene, size = scenes.blur(2048, 2048), 16 * MIB
    # The input is read, and whatever is written is first read too.
    assert scene.under(SLIDING).prediction.traffic["memory"] == pytest.approx(3 * size, rel=0.1)
    assert scene.under(ROOT).prediction.traffic["memory"] == pytest.approx(6 * size, rel=0.1)
    small = scenes.blur(128, 128).under(ROOT).prediction.traffic
    assert small["L2"] > 0
    assert small["L3"] == small["memory"] == 0


def test_a_subtree_is_its_line_and_all_inside_it():
    prediction = scenes.blur().under(ROOT).prediction
    assert sum(cost.own.seconds for cost in prediction.stmt.values()) == pytest.approx(
        prediction.seconds
    )
    for id_, stmt in prediction.workload.statements.items():
        inside = {*st.walk((stmt,))}
        if id_[0] and stmt.bodies():
            ids = [i for i, s in prediction.workload.statements.items() if s in inside]
            total = sum(prediction.stmt[i].own.movement for i in ids)
            assert prediction.stmt[id_].subtree.movement == pytest.approx(total)


def test_a_conceptual_line_sums_its_copies():
    scheduled = scenes.blur(1001, 512).under(f"out.{VECTOR}.unroll(y, 4)")
    prediction, lines = scheduled.prediction, scheduled.compiled.conceptual_stmt.lines
    (line,) = [line for line in lines if line.text.strip().startswith("out[")]
    cost = prediction.conceptual_stmt[line.statement]
    assert cost.runs == -(-1001 // LANES) * 512
    assert cost.own.seconds > 0.9 * prediction.seconds
    assert prediction.stmt[line.statement].runs <= cost.runs / 4
    assert any(f"for {LANES} lanes" in note for note in cost.notes)


def test_hoisted_instructions_are_not_charged_to_every_iteration():
    def instructions_a_store(width):
        statements = scenes.blur(width, 64).under(SLIDING).prediction.statements.values()
        store = max(statements, key=lambda it: (isinstance(it.stmt, st.Store), it.runs))
        return store.demand.instructions / store.runs

    assert instructions_a_store(2 * LANES) > 1.2 * instructions_a_store(256 * LANES)
