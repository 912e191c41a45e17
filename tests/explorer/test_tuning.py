"""Costs, comparisons, sweeps, controls and live edits, without a browser."""

import json
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

import halide_nb as hl
from halide_nb.explorer import editing, panes
from halide_nb.explorer.controls import find_controls, rewritten

STRIPS = """\
out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 16)
rows.store_at(out, yo).compute_at(out, yi).vectorize(x, 16)
"""


def test_a_hint_fixes_what_it_names(ex):
    naive = ex.history[0]
    fix = next(hint.fix for hint in naive.hints if hint.fix and hint.kind == "scalar")
    fixed = ex.schedule(fix.apply(naive.schedule))

    assert fixed.check
    assert 0 < fixed.predicted_seconds < naive.predicted_seconds


def test_a_version_answers_after_the_worker_has_forgotten_it(ex):
    version = ex.schedule(STRIPS)
    with pytest.raises(hl.HalideError, match="died"):
        ex.schedule("import os; os.abort()")

    assert "x i16>" in version.llvm_ir
    assert {func.name for func in version.profile.funcs} == {"rows", "out"}


def test_versions_are_compared_by_name_in_alternating_runs(ex):
    ex.schedule(STRIPS).name = "strips"
    comparison = ex.compare(0, "strips")

    assert comparison.alternated
    assert comparison.old.runs == comparison.new.runs
    assert ex.diff(0, "strips").new is ex.history[1]
    with pytest.raises(hl.HalideError, match=r"no version 'tiles'\. There are: 0 to 1, 'strips'"):
        ex.compare(0, "tiles")


def test_a_diff_ignores_renumbering(ex):
    ex.schedule(STRIPS)
    ex.schedule(STRIPS.replace(".parallel(yo)", ""))
    changed = [line for line in ex.diff().conceptual_stmt.splitlines() if line[0] in "+-"]

    assert [line.split()[:2] for line in changed] == [["-", "parallel"], ["+", "for"]]


def test_a_sweep_tries_every_combination_and_survives_failures(ex):
    sweep = ex.sweep("out.split(y, yo, yi, n).vectorize(x, lanes)", n=[0, 4], lanes=(8, 16))

    assert [trial.values for trial in sweep.trials] == [(0, 8), (0, 16), (4, 8), (4, 16)]
    assert [bool(trial.error) for trial in sweep.trials] == [True, True, False, False]
    assert len(ex.history) == 1
    assert ex.schedule(sweep.best.schedule).check
    with pytest.raises(hl.HalideError, match="one or two factors"):
        ex.sweep("", a=[1], b=[1], c=[1])


def test_controls_are_spans_of_the_text():
    text = "n = 16  # \N{HOT BEVERAGE}\nf.tile(x, y, xi, yi, 64, 3).unroll(xi, n)\ng.compute_root()"
    controls = find_controls(text)

    assert [(it.label, text[it.start : it.end]) for it in controls] == [
        ("n", "16"),
        ("f.tile(x)", "64"),
        ("f.tile(y)", "3"),
        ("g.compute", "compute_root()"),
    ]
    assert "yi, 128, 2)" in rewritten(text, {controls[1]: 128, controls[2]: 2})
    assert find_controls("f.split(") == []


def test_menus_offer_the_legal_sites_only(ex):
    labels = [control.label for control in find_controls(STRIPS)]
    compute = ex.bench.ask("legal_sites", STRIPS, labels.index("rows.compute"))
    store = ex.bench.ask("legal_sites", STRIPS, labels.index("rows.store"))

    # Neither may go outside the other, and storage cannot be shared by the parallel strips.
    assert compute == ["compute_at(out, x)", "compute_at(out, yi)", "compute_at(out, yo)"]
    assert store == ["store_at(out, yi)", "store_at(out, yo)"]


def test_a_new_edit_cancels_the_one_in_flight_and_keeps_the_worker(ex, tmp_path):
    def worker():
        with ex.bench.session() as session:
            return session.process

    before, started = worker(), tmp_path / "started"
    hang = f"open({str(started)!r}, 'w').close()\nwhile True: pass"
    with ThreadPoolExecutor() as pool:
        first = pool.submit(editing.edit, ex, hang, editing.supersede(ex))
        while not started.exists() and not first.done():
            threading.Event().wait(0.01)
        editing.edit(ex, STRIPS, editing.supersede(ex))

    assert isinstance(first.exception(), CancelledError)
    assert [version.schedule for version in ex.history[1:]] == [STRIPS]
    assert worker() is before


def test_typed_text_is_checked_without_making_a_version(ex):
    answer = editing.validate(ex, "\nrows.compute_at(out, z)", editing.supersede(ex))

    assert answer["problem"]["line"] == 1
    assert (len(ex.history), ex.error) == (1, "")


def test_running_out_of_memory_costs_only_that_version(ex):
    with pytest.raises(hl.HalideError, match=r"(?i)memory"):
        ex.schedule("bytearray(1 << 60)")

    assert ex.schedule(STRIPS).check


def test_stores_and_instructions_in_loops_are_linked(ex):
    version = ex.schedule(STRIPS)
    stmt, assembly = (json.loads(panes.contents(ex, version, it)) for it in ("stmt", "assembly"))
    in_loops = {i for first, last in assembly["loops"] for i in range(first, last + 1)}
    instructions = [it for i in in_loops if (it := assembly["lines"][i])["text"].startswith(" ")]
    stores = [it for it in stmt["lines"] if it["text"].lstrip().startswith(("rows[", "out["))]

    assert sum("links" in line for line in instructions) >= 0.95 * len(instructions) > 0
    assert stores
    assert all(line.get("count") for line in stores)


def test_a_slider_beside_a_vector_width_is_named_after_its_own_loop():
    text = "vec = target.natural_vector_size(t)\n"
    text += "f.tile(x, y, a, b, vec, 4).tile(a, b, c, d, 2 * vec, 2)"
    assert [control.label for control in find_controls(text)] == ["f.tile(y)", "f.tile(b)"]
