"""What is done around any autoscheduler, shown with small ones that a file defines."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.language.plugins import finding
from halide_nb.language.snapshot import snapshot
from halide_nb.language.source import schedule_text

PLUGIN = """\
from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from halide_nb import autoschedulers as auto
from halide_nb.language.source.reading import read_schedule

@dataclass
class Parameters:
    text: str = ""
    parallelism: int = 16
    seed: int = 0
    seconds: float = 1
    offset: int = field(default=1, metadata={"lowest": -4})
    stops: bool = False
    mode: Literal["quick", "slow"] = "quick"

def run(request, parameters):
    if parameters.stops:
        raise KeyboardInterrupt
    schedule, _ = read_schedule(parameters.text, request.algorithm, request.target)
    return auto.Result(schedule, f"{parameters} {len(request.inputs)} {request.target}".encode())

Echo = auto.Autoscheduler(run, Parameters)
"""
HOST, AVX2 = hl.get_host_target(), hl.Target("x86-64-linux-avx2")
x, y = hl.vars("x y")


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    (path := tmp_path_factory.mktemp("plugin") / "echo.py").write_text(PLUGIN)
    return path


@pytest.fixture(autouse=True)
def _loaded(plugin, monkeypatch):
    monkeypatch.setattr(finding, "_loaded", {})
    monkeypatch.setattr(finding, "files", {})
    hl.load_plugin(plugin)


class Sums:
    def __init__(self, src=None, out=None):
        self.src = hl.ImageParam(hl.Float(32), 2, "src") if src is None else src
        self.total, self.out = hl.Func("total"), hl.Func("out") if out is None else out
        r = hl.RDom([(0, 8)], "r")
        self.total[x, y] = 0.0
        self.total[x, y] += self.src[x + r, y]
        self.out[x, y] = self.total[x, y] + 1
        self.pipeline = hl.Pipeline(self.out)

    def echo(self, text="", target=HOST, **parameters):
        params = hl.AutoschedulerParams("Echo", {"text": text, **parameters})
        return self.pipeline.apply_autoscheduler(target, params)

    def text(self):
        return schedule_text(*snapshot(self.pipeline))


@hl.generator(name="window_sums")
class WindowSums:
    src = hl.InputBuffer(hl.Float(32), 2)
    out = hl.OutputBuffer(hl.Float(32), 2)

    def generate(self):
        Sums(self.src, self.out)
        if not self.using_autoscheduler():
            self.out.parallel(y)


FACTORED = """\
total_intm = total.update().rfactor(r.x, u)
src_in_total_intm = src.in_(total_intm)
total_intm.compute_at(out, y)
src_in_total_intm.compute_at(out, y)
"""


def test_the_schedule_goes_on_the_users_funcs_where_it_can_be_tuned_further():
    sums = Sums()
    sums.src.set(np.ones((4, 16), np.float32))
    for text in (FACTORED, FACTORED, "total_wrapper = total.in_()\n"):
        sums.echo(text)
        assert sums.text() == text
        np.testing.assert_array_equal(sums.out.realize([9, 4]), np.full((4, 9), 9))
    sums.total.in_().compute_root()
    assert sums.text() == f"{text}total_wrapper.compute_root()\n"


def test_it_replaces_directives_with_a_warning_and_keeps_promises():
    sums = Sums()
    sums.src.dim(0).set_min(0)
    sums.out.bound(y, 0, 4).parallel(y).vectorize(x, 4)
    sums.total.in_().compute_root()
    with pytest.warns(hl.ScheduleWarning, match="Echo's .* this line, and of 2 more") as caught:
        sums.echo("out.parallel(y)")
    assert caught[0].filename == __file__
    assert sums.text() == "src.dim(0).set_min(0)\nout.bound(y, 0, 4).parallel(y)\n"


def test_a_text_can_be_applied_again_and_again():
    sums = Sums()
    with warnings.catch_warnings(action="error"):
        sums.pipeline.apply_schedule(FACTORED)
        sums.pipeline.apply_schedule("out.split(y, yo, yi, 2)")
    assert sums.text() == "out.split(y, yo, yi, 2)\n"


def test_a_failure_leaves_the_schedule_as_it_was():
    sums = Sums()
    sums.out.parallel(y)
    with pytest.raises(hl.HalideError, match="Echo wrote an illegal schedule"):
        sums.echo("total.compute_at(out, z)")
    with pytest.raises(KeyboardInterrupt):
        sums.echo(stops=True)
    with pytest.raises(hl.ScheduleError):
        sums.pipeline.apply_schedule("total.compute_at(out, z)")
    assert sums.text() == "out.parallel(y)\n"


def test_the_text_names_its_vector_widths_and_a_repeated_tail_and_is_plain_python():
    sums, tail = Sums(), "hl.TailStrategy.GuardWithIf"
    written = f"""\
out.tile(x, y, xi, yi, 32, 8, {tail}).vectorize(xi)
total.compute_at(out, x).vectorize(x, 8, {tail})
total.update().vectorize(x, 12, {tail})
"""
    text = sums.echo(written, AVX2).schedule_source
    assert (
        text
        == """\
xi, yi = hl.vars("xi yi")
vec = target.natural_vector_size(hl.Float(32))
guard = hl.TailStrategy.GuardWithIf

out.tile(x, y, xi, yi, 4 * vec, 8, guard).vectorize(xi)
total.compute_at(out, x).vectorize(x, vec, guard)
total.update().vectorize(x, 12, guard)
"""
    )
    pasted = Sums()
    exec(text, {"hl": hl, "target": AVX2, "x": x, "y": y, **vars(pasted)})
    assert pasted.text() == sums.text()


def test_parameters_are_parsed_and_inputs_passed_on():
    sums = Sums()
    sums.src.set(np.ones((4, 16), np.float32))
    given = {"seed": "0", "seconds": "2.5", "offset": -4, "stops": "False", "mode": "slow"}
    seen = sums.echo(**given).featurization.decode()
    assert f"parallelism={hl.get_num_threads()}, seed=0, seconds=2.5, offset=-4, " in seen
    assert "stops=False, mode='slow') 1 " in seen
    assert b"parallelism=16" in sums.echo(target=hl.Target("wasm-32-wasmrt")).featurization


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("seed", "-1", "a whole number of at least 0"),
        ("seed", 1.5, "a whole number of at least 0"),
        ("seconds", "0", "a number above 0"),
        ("seconds", "inf", "a number above 0"),
        ("offset", -5, "a whole number of at least -4"),
        ("stops", "maybe", "true or false"),
        ("mode", "fast", "one of quick, slow"),
    ],
)
def test_a_bad_value_is_refused(key, value, expected):
    with pytest.raises(hl.HalideError, match=f"Echo's {key} must be {expected}, not {value!r}"):
        Sums().echo(**{key: value})


def test_there_is_no_default_and_no_use_for_an_idle_executor():
    for name, problem in ("", "Name the autoscheduler"), ("echo", "No autoscheduler is called"):
        with pytest.raises(hl.HalideError, match=f"{problem}.* There are: .*Echo"):
            Sums().pipeline.apply_autoscheduler(HOST, name)
    with ThreadPoolExecutor() as pool, pytest.raises(hl.HalideError, match="runs no candidates"):
        Sums().pipeline.apply_autoscheduler(HOST, "Echo", executor=pool)


def test_a_broken_package_is_named_and_hides_no_other(tmp_path, monkeypatch):
    (info := tmp_path / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{finding.GROUP}]\nGone = gone:it\nOdd = os:sep\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(hl.HalideError, match="Gone cannot be loaded: No module named 'gone'"):
        hl.load_plugin("Gone")
    with pytest.raises(hl.HalideError, match="os:sep, which is no Autoscheduler"):
        hl.load_plugin("Odd")
    assert {"Echo", "Gone", "Odd"} & set(finding.serving(HOST)) == {"Echo"}


def test_a_generator_takes_an_autoscheduler_from_its_context_or_its_params():
    params = hl.AutoschedulerParams("Echo", {"text": "out.unroll(x, 2)", "seed": 1})
    with hl.GeneratorContext(HOST, params):
        generator = WindowSums({"autoscheduler.seed": 2})
    assert generator.autoscheduler() == hl.AutoschedulerParams("Echo", params.extra | {"seed": 2})
    out = np.zeros((2, 4), np.float32)
    generator.compile_to_callable()(np.ones((2, 11), np.float32), out)
    assert (out == 9).all()
    assert schedule_text(*snapshot(generator.out)) == "out.unroll(x, 2)\n"
    assert WindowSums({"autoscheduler": "Echo"}).using_autoscheduler()
    assert not WindowSums().using_autoscheduler()


def generate(folder, *arguments):
    flags = ["-g", "window_sums", "-n", "f", "-e", "schedule,featurization,conceptual_stmt"]
    hl.main([*flags, "-o", str(folder), *arguments])
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_the_command_line_autoschedules_each_target(tmp_path, plugin, monkeypatch):
    monkeypatch.setattr(finding, "_loaded", {})
    text = "autoscheduler.text=out.vectorize(x, target.natural_vector_size(hl.Float(32)))\n"
    targets = "target=x86-64-linux-avx2,x86-64-linux"
    files = generate(tmp_path, "-p", str(plugin), targets, "autoscheduler=Echo", text)
    for target, lanes in ("x86-64-linux-avx2", 8), ("x86-64-linux", 4):
        assert f"in [0, {lanes - 1}]" in files[f"f-{target}.conceptual.stmt"]
        assert files[f"f-{target}.featurization"].endswith(target)
        assert f"out.vectorize(x, {lanes});" in files["f.schedule.h"]
    assert "if (target.features_all_of({Target::AVX2}))" in files["f.schedule.h"]
    assert "(32)))_\n" in files["f.schedule.h"]  # a value stays inside its comment


def test_with_no_autoscheduler_its_outputs_are_empty(tmp_path):
    files = generate(tmp_path, "target=host")
    assert files["f.featurization"] == ""
    assert files["f.schedule.h"].endswith("// No autoscheduler was used.\n}\n")
    assert "parallel" in files["f.conceptual.stmt"]


def test_the_command_line_reports_without_a_traceback_and_writes_nothing(tmp_path):
    with pytest.raises(SystemExit, match="Echo has no parameter sead"):
        generate(tmp_path, "target=host", "autoscheduler=Echo", "autoscheduler.sead=1")
    assert not any(tmp_path.iterdir())
