"""Autotune's search. What it shares with other autoschedulers is in test_every_autoscheduler."""

import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil
import pytest

import halide_nb as hl
from halide_nb import autoschedulers as auto
from halide_nb.autoschedulers.autotune import AUTOSCHEDULER, loop_edits, moves, place_edits
from halide_nb.autoschedulers.autotune.draft import Draft, NoMoveError, Subject
from halide_nb.autoschedulers.autotune.pins import Pins
from halide_nb.autoschedulers.autotune.proposals import Proposer
from halide_nb.autoschedulers.autotune.sheet import Sheet
from halide_nb.autoschedulers.autotune.tuner import Parameters
from halide_nb.language.snapshot import snapshot
from halide_nb.language.source import schedule_text
from tests.compiling import stmt_of

TARGET = hl.get_host_target()
x, y, c = hl.vars("x y c")


class Mixed:
    """Interleaved colours, twin stencils, an upsampling and a sum: something for every edit."""

    def __init__(self):
        self.src = src = hl.ImageParam(hl.Int(32), 3, "src")
        self.gray, self.dx, self.dy, self.up, self.total, self.out = hl.funcs(
            "gray dx dy up total out"
        )
        r = hl.RDom([(0, src.dim(1).extent())], "r")
        self.gray[x, y] = src[0, x, y] + src[1, x, y] * 2
        self.dx[x, y] = self.gray[x + 1, y] - self.gray[x, y]
        self.dy[x, y] = self.gray[x, y + 1] - self.gray[x, y]
        self.up[x, y] = self.dx[x / 2, y / 2] * (x % 2) + self.dy[x / 2, y / 2]
        self.total[y] = 0
        self.total[y] += src[2, r, y / 2]
        self.out[x, y] = self.up[x, y] + self.total[y]
        src.set_estimates([(0, 3), (0, 129), (0, 65)])
        self.out.set_estimates([(0, 256), (0, 128)])
        self.pipeline = hl.Pipeline(self.out)

    def request(self, **fields):
        return auto.Request(*snapshot(self.pipeline, TARGET), TARGET, **fields)

    def check(self, width, height):
        """The input is no larger than the algorithm needs."""
        shape = (height + 1) // 2 + 1, (width + 1) // 2 + 1, 3
        image = np.random.default_rng(0).integers(0, 99, shape, np.int32)
        self.src.set(image)
        gray = image[..., 0] + image[..., 1] * 2
        ys, xs = np.indices((height, width))
        dx, dy = (np.diff(gray, axis=axis)[ys // 2, xs // 2] for axis in (1, 0))
        expected = dx * (xs % 2) + dy + image[..., 2].sum(1)[ys // 2]
        np.testing.assert_array_equal(self.out.realize([width, height]), expected)


def plain_draft(mixed):
    for func in (mixed.gray, mixed.dx, mixed.dy):
        func.compute_at(mixed.out, y).vectorize(x, 4, hl.TailStrategy.GuardWithIf)
    mixed.total.compute_root()
    mixed.out.vectorize(x, 4, hl.TailStrategy.GuardWithIf).unroll(y, 2, hl.TailStrategy.GuardWithIf)
    request = mixed.request()
    subject = Subject(request.algorithm, auto.Processor.of(TARGET, 2))
    return Draft(subject, Sheet.of(request.schedule))


@pytest.mark.parametrize("edit", moves.EDITS, ids=lambda edit: edit.__name__)
def test_each_edit_gives_text_that_works_on_any_size(edit):
    mixed = Mixed()
    if edit is loop_edits.guard:
        mixed.gray.unroll(y, 2)
    start, rng, edited = plain_draft(mixed), random.Random(0), None
    for _ in range(200):
        with suppress(NoMoveError, hl.HalideError):
            edited = edit(start, rng.choice(start.graph.funcs), rng).repaired()
            if edited.is_legal() and edited.key != start.key:
                break
    assert edited.key != start.key
    algorithm, pasted = start.subject.algorithm, Mixed()
    pasted.pipeline.apply_schedule(schedule_text(algorithm, edited.written()), TARGET)
    assert stmt_of(*snapshot(pasted.pipeline, TARGET), TARGET) == stmt_of(
        algorithm, edited.written(), TARGET
    )
    pasted.check(37, 21)
    if edit is not loop_edits.shift:
        pasted.check(3, 1)


def test_changes_to_different_funcs_combine():
    start = plain_draft(Mixed())
    gray, dx = (next(it for it in start.graph.funcs if it.name == n) for n in ("gray", "dx"))
    ours, theirs = (place_edits.inline(start, it, None).sheet for it in (gray, dx))
    both = start.becoming(ours.merging(start.sheet, theirs))
    assert [it.name for it in start.graph.funcs if both.is_stored(it)] == ["out", "total", "dy"]


def test_a_resize_is_turned_so_that_its_loads_are_dense():
    src = hl.ImageParam(hl.Float(32), 2, "src")
    wide, narrow, out = hl.funcs("wide narrow out")
    r = hl.RDom([(0, 6)], "r")
    wide[x, y] = src[x, y] + src[x, y + 1]
    narrow[x, y] = 0.0
    narrow[x, y] += wide[x * 3 + r, y]
    out[x, y] = narrow[x, y] / 6
    src.set_estimates([(0, 1600), (0, 513)])
    out.set_estimates([(0, 512), (0, 512)])
    request = auto.Request(*snapshot(out, TARGET), TARGET)
    subject = Subject(request.algorithm, auto.Processor.of(TARGET, 2))
    seeds = Proposer(request, subject, random.Random(0), lambda: None).seeds(200)
    texts = (schedule_text(request.algorithm, it.draft.written()) for it in seeds)
    assert any(text.count("reorder_storage(y, x)") == 2 for text in texts)


def tuned(request, enough, **parameters):
    """Interrupted once `enough` holds of the measured times, so no test depends on speed."""
    times = []

    def report(progress):
        if progress.is_measured:
            times.append(progress.best_seconds)
            if enough(times):
                raise KeyboardInterrupt

    parameters = Parameters(**{"seconds": 300, "parallelism": 1, "workers": 1, **parameters})
    before = set(psutil.Process().children())
    schedule = AUTOSCHEDULER.run(replace(request, report=report), parameters).schedule
    assert set(psutil.Process().children()) <= before
    return schedule_text(request.algorithm, schedule), times


def test_it_mends_a_bad_schedule_around_its_pins_and_an_interrupt_keeps_the_best():
    mixed = Mixed()
    mixed.out.split(y, y, hl.Var("row"), 7).parallel(y)
    mixed.dx.compute_at(mixed.out, y).unroll(x, 3)
    text, times = tuned(
        mixed.request(), lambda times: times[-1] * 2 < times[0], pin="dx, out.split"
    )
    assert "out.split(y, y, row, 7)" in text
    assert "\ndx.compute_at(out, y).unroll(x, 3)\n" in text
    assert times == sorted(times, reverse=True)
    assert "total.compute_" in text  # it was summed again for every pixel
    pasted = Mixed()
    pasted.pipeline.apply_schedule(text, TARGET)
    pasted.check(256, 128)


@pytest.mark.parametrize(
    ("pin", "message"),
    [
        ("grey", "cannot pin grey: there is no Func grey. There are: gray, dx"),
        ("dx.parallel", "dx has no such directive. It has: compute_root, vectorize."),
    ],
)
def test_a_wrong_pin_lists_what_there_is(pin, message):
    mixed = Mixed()
    mixed.dx.compute_root().vectorize(x, 4)
    with pytest.raises(hl.HalideError, match=message):
        Pins(pin, *snapshot(mixed.pipeline, TARGET))


def test_an_input_whose_estimate_lacks_a_margin_is_grown():
    mixed = Mixed()
    mixed.src.set_estimates([(0, 3), (0, 128), (0, 64)])
    assert tuned(mixed.request(), bool)[1]


def test_a_pipeline_that_cannot_run_gets_the_models_schedule_and_a_warning():
    out, size = hl.Func("out"), hl.Param(hl.Int(32), "size")
    out[x] = hl.require(size > 5, x, "too small:", size)
    out.set_estimates([(0, 4096)])
    with pytest.warns(RuntimeWarning, match="(?s)measured nothing.*too small: 1"):
        _, times = tuned(auto.Request(*snapshot(out, TARGET), TARGET), bool)
    assert not times


def test_with_no_time_to_measure_it_still_gives_a_schedule():
    mixed = Mixed()
    text, times = tuned(mixed.request(), lambda _: False, seconds=0.001)
    assert "vectorize" in text
    assert not times
