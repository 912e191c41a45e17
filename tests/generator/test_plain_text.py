"""Plain text comes back as the values that it was written from, and nothing else is read."""

import runpy
import warnings
from contextlib import suppress

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.language.buffer import buffer_of_data
from halide_nb.language.snapshot import bound_values, snapshot
from halide_nb.language.source import schedule_text
from halide_nb.language.source.plain_algorithms import algorithm_text
from halide_nb.language.source.plain_reading import read_definitions, read_directives
from halide_nb.program.naming import Names
from halide_nb.program.reference import compare
from tests.fuzz import campaign, check
from tests.fuzz.case import render
from tests.generator.programs import YARDSTICK
from tests.generator.test_schedule_text import CELLS, make_pipeline

TARGET = hl.Target("x86-64-linux-avx2")
SIZES = "vec = target.natural_vector_size(hl.Int(32))\nout.vectorize(x, 2 * vec)\n"


def read_back(algorithm):
    names = Names(algorithm)
    tables = {
        names[it.array]: buffer_of_data(it.data, names[it.array])
        for it in algorithm.images
        if it.data
    }
    parts = read_definitions(algorithm_text(algorithm), tables)
    inputs = [it for it in parts.values() if isinstance(it, hl.ImageParam | hl.Param)]
    return snapshot(parts["pipeline"], arguments=inputs)[0]


def assert_same_directives(algorithm, schedule, again):
    text = schedule_text(algorithm, schedule)
    assert schedule_text(again, read_directives(text, again, TARGET)) == text


@pytest.mark.parametrize("text", [*CELLS, SIZES])
def test_every_directive_is_read(text):
    algorithm, _ = snapshot([make_pipeline()])
    assert schedule_text(algorithm, read_directives(text, algorithm, TARGET)) == text


@pytest.mark.parametrize("file", YARDSTICK, ids=lambda file: file.stem)
def test_the_yardstick_comes_back(file):
    algorithm, schedule = snapshot([runpy.run_path(file)["build"](hl, 0)[0]])
    assert_same_directives(algorithm, schedule, read_back(algorithm))


def compare_fuzzed(seed):
    with warnings.catch_warnings(action="ignore"):
        variables = check.declare(render(campaign.draw(seed)))
    algorithm, schedule = snapshot(variables["pipeline"])
    again = read_back(algorithm)
    assert_same_directives(algorithm, schedule, again)

    images, params = bound_values(algorithm)
    for image in algorithm.images:
        if image.data is None and image.array not in images:
            array = check.noise(str(image.type), [9] * image.dimensions)
            images[image.array] = check.Data(array, (0,) * image.dimensions)
    names, new_names = Names(algorithm), Names(again)
    twins = {new_names[it]: it for it in (*(i.array for i in again.images), *again.params)}
    moved = [{twins[names[key]]: it for key, it in values.items()} for values in (images, params)]
    outputs = [check.data_of(buffer) for buffer in variables["buffers"]]
    expected = check.expected_of(algorithm, images, params, outputs)
    for want, got in zip(expected, check.expected_of(again, *moved, outputs), strict=True):
        assert compare(want, check.Data(np.ma.getdata(got.array), got.mins)) is None, seed


def test_fuzzed_programs_keep_their_names_and_results():
    compared = 0
    for seed in range(40):
        with suppress(hl.ScheduleError):  # drawn blindly
            compare_fuzzed(seed)
            compared += 1
    assert compared > 30


@pytest.mark.parametrize(
    "text",
    [
        "import os",
        "open('made', 'w')",
        "__import__('os').mkdir('made')",
        "out.compile_to_c('made', [])",
        "out.debug_to_file('made')",
        "out.realize([1, 1])",
        "hl.load_plugin('made')",
        "hl.explore('made.py')",
        "hl.Var.mro()",
        "hl._importlib.import_module('os')",
        "f = hl._importlib",
        "f = out.__class__",
        "f = out.split",
        "f = lambda: 0",
        "for i in [1]: out.unroll(x)",
        "out.unroll(x, factor=2)",
        "out.unroll(*[x])",
        "out.unroll(x, [0] * 10000000000)",
        "out.unroll(x, 1 << 10000000000)",
        "out.unroll(x, 9 ** 9 ** 9)",
        "out.add_trace_tag(f'{out}')",
        "'a b'.split()",
        "out[x, y] = 0",
        "out.unroll(x, hl.unsafe_promise_clamped(gain, 0, 1))",
        "out.unroll(",
        "out.unroll(x)\0",
        pytest.param("out.unroll(x, " + "-" * 100_000 + "1)", id="deep"),
        pytest.param("out.unroll(x, " + "1 + " * 2000 + "1)", id="long"),
    ],
)
def test_anything_else_is_refused(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    algorithm, _ = snapshot([make_pipeline()])
    with pytest.raises(hl.HalideError, match=r"Only plain|64 bits|cannot be parsed|recursion"):
        read_directives(text, algorithm, TARGET)
    assert list(tmp_path.iterdir()) == []
