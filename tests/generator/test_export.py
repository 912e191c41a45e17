"""Exported files compute what the originals do, here and on Halide 21."""

import copy
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import halide_nb as hl
from halide_nb.generator.export import export
from halide_nb.generator.loading import load_generator
from halide_nb.language.snapshot import identity_of, snapshot
from tests.generator.official import run_on_official

YARDSTICK = sorted((Path(__file__).parents[2] / "benchmarks/pipelines").glob("[a-z]*.py"))
x, y = hl.vars("x y")
IMAGE = np.random.default_rng(0).integers(0, 100, (12, 16), dtype=np.int32)


def exported(outputs, inputs, path):
    arguments = list(map(identity_of, inputs))
    return export(*snapshot(outputs, arguments=inputs, as_written=True), path, arguments=arguments)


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


def awkward_names(src):
    keyword, first, second = hl.Var("lambda"), hl.Func('a "b"\n'), hl.Func('a "b"\n')
    names = ["target", "__private", "self", "hl", "größe", "1st", "float"]
    params = [hl.Param(hl.Int(32), name) for name in names]
    r = hl.RDom([(0, 2)], "class")
    first[keyword, y] = src[keyword, y] + sum(k * param for k, param in enumerate(params))
    second[keyword, y] = first[keyword, y] * 2
    second[r.x, y] += hl.i32(hl.min(hl.f32(r.x), float("inf")))
    out = hl.Func("generate")
    out[x, y] = hl.select(x < y, first[x, y], second[x, y]) + 1
    for i in range(4):
        out.split(x, x, hl.Var(f"v{i}"), 2).unroll(x, 1)
    first.compute_root().split(keyword, hl.Var("a.b"), hl.Var("a b"), 4)
    return [out], params


def tables(src):
    rng = np.random.default_rng(1)
    dtypes = [bool, np.int8, np.uint16, np.int64, np.uint64, np.float16, np.float32, np.float64]
    arrays = [(rng.random((3, 4)) * 100).astype(dtype) for dtype in [*dtypes, ml_dtypes.bfloat16]]
    arrays[4][0, 0] = 2**64 - 1
    arrays[6][0, :3] = np.inf, np.nan, 0.1
    moved = hl.Buffer(np.arange(12, dtype=np.int32).reshape(3, 4)[:, ::-1].copy(), "np")
    moved.set_min([-2, 5])
    large = hl.Buffer(rng.integers(0, 9, (100, 100), dtype=np.uint8), "large")
    out = hl.Func("out")
    out[x, y] = (
        *(hl.f64(hl.Buffer(array)[x % 4, y % 3]) for array in arrays),
        hl.BoundaryConditions.repeat_edge(moved)[x - 4, y] + moved[hl.i32(0), 6],
        large[hl.clamp(src[x, y], 0, 99), y],
        hl.Func(hl.Buffer(np.array(2.5, np.float32)))[()],
    )
    return [out], []


def reductions(src):
    r, k = hl.RDom([(0, 5), (0, 5)], "r"), hl.RDom([(-1, 3)])
    r.where(r.x + r.y < 6)
    r.where(src[r.x, r.y] > 10)
    five = hl.RDom([(0, 2)] * 5, "five")
    edged = hl.BoundaryConditions.mirror_interior(src)
    best, total, out = hl.funcs("best total out")
    best[()] = (0, -1.0)
    value = hl.f32(src[r.x, r.y])
    best[()] = hl.select(value > best[()][1], (r.x, value), best[()])
    total[x] = 1
    total[x] *= 1 + five[4] + five.x * (x % 2)
    total[hl.scatter([0, 1])] = hl.gather([total[1], total[0]])
    nested = hl.sum(r, hl.maximum(k, edged[x + k, r.x]))
    out[x, y] = nested + hl.sum(k, hl.i32(2)) + hl.argmin(edged[x, y + k])[0] + best[()][0]
    total.compute_root()
    return [out, total, best], []


def boundaries(src):
    conditions, inner = hl.BoundaryConditions, hl.Func("inner")
    inner[x, y] = src[x, y] * 2
    bounded = [
        conditions.repeat_edge(src, [(2, 5), (1, 7)]),
        conditions.repeat_image(src),
        conditions.mirror_image(inner, [(0, src.width()), (0, 4)]),
        conditions.constant_exterior(src, 7),
        conditions.constant_exterior(inner, -1, [(1, 3), (hl.Expr(), hl.Expr())]),
        conditions.repeat_edge(src),
    ]
    out = hl.Func("out")
    out[x, y] = [f[3 * x - 20, y] for f in bounded]
    bounded[1].compute_root().vectorize(hl._0, 4)
    src.in_(bounded[-1]).compute_root()
    return [out], []


def deep(src):
    total = nest = doubled = src[x, y]
    for i in range(300):
        total += src[x, (y + i) % 12]
        nest = hl.max(99 - nest, i % 7)
    for _ in range(40):
        doubled = (doubled + doubled) % 97
    out = hl.Func("out")
    out[x, y] = (total, nest, doubled)
    return [out], []


def directives(src):
    gain = hl.Param(hl.Int(32), "gain")
    gain.set_range(0, 10)
    r, ro, ri, u = hl.RDom([(0, 12)], "r"), hl.RVar("ro"), hl.RVar("ri"), hl.Var("u")
    a, b, column, out = hl.funcs("a b column out")
    a[x, y] = src.in_()[x, y] + 1
    b[x, y] = hl.require(src[x, y] >= 0, src[x, y], "negative:", x)
    column[x] += a[x, r]
    out[x, y] = (a[x, y] + b[x, y], hl.print_when(x < 0, column[x], "at", y))
    column.compute_root().update().split(r, ro, ri, 4).rfactor(ro, u).compute_root()
    a.compute_root().bound_extent(y, 12).stream_stores()
    b.compute_root().bound_extent(y, 12).compute_with(a, y)
    b.in_(out).compute_at(out, y).prefetch(b, x, x, 2)
    out.specialize(gain > 2).vectorize(x, 4)
    src.dim(0).set_min(0)
    out.output_buffers()[0].dim(0).set_min(0)
    return [out], [gain]


PROGRAMS = [awkward_names, tables, reductions, boundaries, deep, directives]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """For each program: its export, its arguments, and those after it and Halide 21 ran."""
    folder, cases = tmp_path_factory.mktemp("programs"), {}
    for program in PROGRAMS:
        src = hl.ImageParam(hl.Int(32), 2, "src")
        outputs, params = program(src)
        arguments = [IMAGE, *range(3, 3 + len(params))]
        for output in outputs:
            shape = IMAGE.shape[: output.dimensions()]
            arguments += [np.zeros(shape, str(type_)) for type_ in output.types()]
        expected = copy.deepcopy(arguments)
        hl.Pipeline(outputs).compile_to_callable([src, *params])(*expected)
        path = exported(outputs, [src, *params], folder / f"{program.__name__}.py")
        cases[program] = path, arguments, expected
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


def test_an_expression_too_deep_for_pythons_parser_is_cut_up(tmp_path):
    value = x
    for i in range(3000):
        value = hl.abs(hl.f32(value)) if i % 2 else 1 - value
    f = hl.Func("f")
    f[x] = value
    (again,) = load_generator(exported([f], [], tmp_path / "f.py")).outputs
    assert again.value()._node is value._node


def brighten():
    src, gain = hl.ImageParam(hl.UInt(8), 2, "src"), hl.Param(hl.Float(32), "gain")
    scaled, out = hl.funcs("scaled out")
    scaled[x, y] = src[x, y] * gain
    out[x, y] = hl.u8_sat(scaled[x, y] + 0.5)
    src.set_estimates([(0, 640), (0, 480)])
    gain.set_estimate(1.1)
    out.set_estimate(y, 0, 480).split(y, y, hl.Var("yi"), 8).parallel(y)
    pipeline = hl.Pipeline(out)
    pipeline.add_requirement(gain > 0, "gain is", gain)
    return pipeline, [gain, src]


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


@pytest.mark.parametrize(
    ("build", "name", "message"),
    [
        (extern_stage, "f.py", "f is an extern stage"),
        (prefetched_table, "f.py", "mentions table, a Buffer"),
        (fused, "f.py", "Halide 21 has no fma"),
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
