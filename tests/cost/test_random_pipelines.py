"""The model and the hints on whatever the fuzzer draws."""

import math

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.cost.hints import Script, find_hints
from halide_nb.cost.model import predict
from halide_nb.cost.workload import Workload
from halide_nb.explorer.cell import Cell
from halide_nb.language.snapshot import bound_values, snapshot
from halide_nb.language.source import schedule_text
from halide_nb.language.source.reading import FILE
from halide_nb.program.reference import compare, tolerance_for
from halide_nb.program.resolve import resolve
from halide_nb.runtime.compiler import compile_pipeline
from tests.cost.scenes import MACHINE, TARGET
from tests.fuzz.campaign import draw
from tests.fuzz.case import render
from tests.fuzz.check import execute

pytestmark = pytest.mark.filterwarnings("ignore::halide_nb.program.diagnostics.ScheduleWarning")


def check(seed):
    """Returns how many edits were tried."""
    try:
        variables = execute(render(draw(seed)))
        algorithm, drawn = snapshot(variables["pipeline"])
        resolve(algorithm, drawn)
    except hl.HalideError:
        return 0  # a schedule is drawn blindly, and may be refused
    images, params = bound_values(algorithm)
    given = [image.array for image in algorithm.images if image.data is None]
    inputs = [*map(images.get, given), *params.values()]
    inputs += [image.data for image in algorithm.images if image.data]

    def run(text):
        schedule, _ = Cell(text).run(algorithm, TARGET)
        compiled = compile_pipeline(algorithm, schedule, TARGET, [*given, *params])
        outputs = [buffer.copy() for buffer in variables["buffers"]]
        compiled.function(*inputs, *outputs)
        prediction = predict(Workload(compiled, [*inputs, *outputs]), MACHINE)
        assert 0 < prediction.seconds < math.inf
        assert all(
            np.isfinite(cost.subtree.seconds) for cost in prediction.conceptual_stmt.values()
        )
        return outputs, find_hints(prediction, algorithm, schedule, Script(text, FILE))

    text = schedule_text(algorithm, drawn)
    expected, hints = run(text)
    edits = [hint.fix for hint in hints if hint.fix]
    for edit in edits:
        for before, after in zip(expected, run(edit.apply(text))[0], strict=True):
            assert compare(before._data, after._data, tolerance_for(algorithm), "output") is None
    return len(edits)


def test_every_prediction_is_finite_and_every_edit_keeps_the_result():
    assert sum(map(check, range(12))) > 0
