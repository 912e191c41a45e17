"""Exported files compute what the originals do, here and on Halide 21."""

import copy
import runpy

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.generator.loading import load_generator
from tests.generator.official import run_on_official
from tests.generator.programs import (
    IMAGE,
    PROGRAMS,
    YARDSTICK,
    boundaries,
    brighten,
    export_and_run,
    exported,
    facts_of_the_target,
    x,
    y,
)


def run_here(path, arguments):
    generated = load_generator(path)
    arguments = copy.deepcopy(arguments)
    generated.pipeline.compile_to_callable(generated.inputs)(*arguments)
    return arguments


@pytest.fixture(scope="module")
def yardstick(tmp_path_factory):
    """For each pipeline: its module, its export, its arguments, and those after Halide 21 ran."""
    folder, cases = tmp_path_factory.mktemp("yardstick"), {}
    for file in YARDSTICK:
        module = runpy.run_path(file)
        output, inputs = module["build"](hl, 0)
        values, blank = module["inputs"](np.random.default_rng(1), 0.1)
        cases[file] = module, exported([output], inputs, folder / file.name), [*values, blank]
    results = run_on_official([(path.read_text(), values) for _, path, values in cases.values()])
    assert len(results) >= 10
    return {file: (*cases[file], result) for file, result in zip(cases, results, strict=True)}


@pytest.mark.parametrize("file", YARDSTICK, ids=lambda file: file.stem)
def test_the_yardstick_is_right_on_both(file, yardstick):
    module, path, arguments, official = yardstick[file]
    expected = module["reference"](*arguments[:-1]).astype(np.float64)
    for result in (official, run_here(path, arguments)):
        np.testing.assert_allclose(result[-1], expected, rtol=0, atol=module["TOLERANCE"])
    assert max(map(len, path.read_text().splitlines())) <= 100


def test_a_gpu_schedule_keeps_its_loops(tmp_path, capsys):
    (matmul,) = (file for file in YARDSTICK if file.stem == "matmul")
    output, inputs = runpy.run_path(matmul)["build"](hl, "gpu")
    output.print_loop_nest()
    original = capsys.readouterr().out
    load_generator(exported([output], inputs, tmp_path / "matmul.py")).pipeline.print_loop_nest()
    assert capsys.readouterr().out == original
    assert "gpu_thread" in original


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """For each program: its export, its arguments, and those after it and Halide 21 ran."""
    folder = tmp_path_factory.mktemp("programs")
    cases = {program: export_and_run(program, folder, ".py") for program in PROGRAMS}
    results = run_on_official([(path.read_text(), values) for path, values, _ in cases.values()])
    return {key: (*cases[key], result) for key, result in zip(cases, results, strict=True)}


@pytest.mark.parametrize("program", PROGRAMS)
def test_programs_survive_on_both(program, programs):
    path, arguments, expected, official = programs[program]
    np.testing.assert_equal(official, expected)
    np.testing.assert_equal(run_here(path, arguments), expected)


def test_boundary_conditions_are_written_as_their_calls(programs):
    text = programs[boundaries][0].read_text()
    assert "hl.BoundaryConditions.repeat_image(src)\n" in text
    assert "hl.BoundaryConditions.constant_exterior(src, 7)\n" in text
    assert "hl.BoundaryConditions.mirror_image(inner, [(0, src.width()), (0, 4)])\n" in text


def test_facts_of_the_target_stay_questions(programs):
    text = programs[facts_of_the_target][0].read_text()
    assert "hl.target_bits() + hl.target_natural_vector_size(hl.Int(16))" in text
    assert "hl.target_has_feature(hl.TargetFeature.AVX2)" in text
    assert "vec_f64 = self.natural_vector_size(hl.Float(64))\n" in text
    assert "vectorize(x, 2 * vec_f64)" in text
    assert "align_storage(x, (vec_u8 >> 2) + vec_f64 // 2)" in text
    assert "specialize(src.width() % vec_f64 == 0)" in text


def test_an_expression_too_deep_for_pythons_parser_is_cut_up(tmp_path):
    value = x
    for i in range(3000):
        value = hl.abs(hl.f32(value)) if i % 2 else 1 - value
    f = hl.Func("f")
    f[x] = value
    (again,) = load_generator(exported([f], [], tmp_path / "f.py")).outputs
    assert again.value()._node is value._node


def test_the_file_reads_as_a_person_writes_it(tmp_path):
    path = exported(*brighten(), tmp_path / "brighten image.PY")
    assert path.read_text() == (
        '''\
"""The Halide Generator brighten_image."""

import halide_nb as hl


@hl.generator(name="brighten_image")
class BrightenImage:
    gain = hl.InputScalar(hl.Float(32))
    src = hl.InputBuffer(hl.UInt(8), 2)

    out = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(self):
        gain = self.gain
        src = self.src
        out = self.out

        # Algorithm
        x, y = hl.vars("x y")

        scaled = hl.Func("scaled")
        scaled[x, y] = hl.f32(src[x, y]) * gain

        out[x, y] = hl.u8_sat(scaled[x, y] + 0.5)
        self.add_requirement(gain > 0.0, hl.Expr("gain is"), gain)

        # Estimates
        src.set_estimates([(0, 640), (0, 480)])
        gain.set_estimate(1.1)
        out.set_estimate(y, 0, 480)

        # Schedule
        yi = hl.Var("yi")

        out.split(y, y, yi, 8).parallel(y)


if __name__ == "__main__":
    hl.main()
'''
    )
    image = IMAGE.astype(np.uint8)
    (official,) = run_on_official([(path.read_text(), [2.0, image, np.zeros_like(image)])])
    np.testing.assert_array_equal(official[-1], 2 * image)
    with pytest.raises(hl.HalideError, match="gain is -1"):
        run_here(path, [-1.0, image, image])


def test_a_file_is_replaced_through_its_link_and_keeps_its_mode(tmp_path):
    real, link = tmp_path / "real.py", tmp_path / "link.py"
    real.write_text("old")
    real.chmod(0o750)
    link.symlink_to(real)
    exported(*brighten(), link)
    assert "class Link" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o750
    assert sorted(tmp_path.iterdir()) == [link, real]


def extern_stage():
    f = hl.Func("f")
    f.define_extern("produce", [], hl.Int(32), 1)
    return f


def fused():
    f = hl.Func("f")
    f[x] = hl.fma(hl.f32(x), 2.0, 1.0)
    return f


def prefetched_table():
    table, f = hl.Buffer(IMAGE, "table"), hl.Func("f")
    f[x, y] = table[x, y]
    return f.prefetch(table, y, y)


def wide_product():
    return hl.lambda_func(x, hl.mul_shift_right(hl.i64(x), hl.i64(x), 40))


def bounds_from_an_input():
    r = hl.RDom([(0, hl.ImageParam(hl.Int(32), 1, "counts")[0])], "r")
    return hl.lambda_func(x, hl.sum(x * r.x))


def empty_table():
    return hl.lambda_func(x, hl.Buffer(np.zeros(0), "nothing")[x])


def half_scalar():
    return hl.lambda_func(x, hl.Param(hl.Float(16), "half"))


def computed_range():
    low, high = hl.Param(hl.Int(32), "low"), hl.Param(hl.Int(32), "high")
    high.set_min_value(low)
    return hl.lambda_func(x, high - low)


@pytest.mark.parametrize(
    ("build", "name", "message"),
    [
        (extern_stage, "f.py", "f is an extern stage"),
        (prefetched_table, "f.py", "mentions table, a Buffer"),
        (fused, "f.py", "f uses fma, which Halide 21 lacks"),
        (extern_stage, "f.cpp", "f is an extern stage"),
        (fused, "f.cc", "f uses fma"),
        (wide_product, "f.cpp", "mul_shift_right on 64-bit integers"),
        (bounds_from_an_input, "f.py", "bounds of r read counts"),
        (empty_table, "f.cpp", "Buffer nothing has no elements"),
        (prefetched_table, "f.schedule.h", "mentions table, a Buffer"),
        (half_scalar, "f.cpp", "half is a float16, which a C[+]+ Generator cannot take"),
        (computed_range, "f.cpp", "range of high must be two numbers"),
        (lambda: hl.lambda_func(x, x), "f.h", r"f\.h: the name must end in \.py"),
    ],
)
def test_a_refusal_leaves_the_old_file(build, name, message, tmp_path):
    path = tmp_path / name
    path.write_text("old")
    with pytest.raises(hl.HalideError, match=message):
        exported([build()], [], path)
    assert path.read_text() == "old"


def test_a_missing_folder_is_a_clear_error(tmp_path):
    with pytest.raises(hl.HalideError, match="cannot be written: No such file"):
        exported(*brighten(), tmp_path / "missing" / "f.py")
