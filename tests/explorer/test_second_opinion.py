"""The second opinion, from the real package and from stand-ins that misbehave."""

import sys
import tomllib
from importlib.machinery import PathFinder

import numpy as np
import pytest

import halide_nb as hl


def test_halide_runs_the_same_inputs_and_its_time_is_saved(tmp_path):
    src, gain = hl.ImageParam(hl.UInt(8), 2, "src"), hl.Param(hl.Float(32), "gain")
    flip, (x, y), out = hl.Param(hl.Bool(), "flip"), hl.vars("x y"), hl.Func("out")
    out[x, y] = (hl.select(flip, src[x - 2, y], 0) * gain, hl.u64(src[x, y]))
    photo = hl.Buffer(np.random.default_rng(0).integers(1, 256, (8, 34), np.uint8))
    photo.set_min([-2, 0])
    ex = hl.explore(out.vectorize(x, 8), {flip: True, gain: 0.5, src: photo}, (32, 8))
    opinion = ex.second_opinion()
    ex.close()

    assert opinion is ex.history[0].second_opinion
    assert opinion.check
    assert opinion.comparison.alternated
    assert opinion.seconds == opinion.comparison.new.best
    assert str(opinion).startswith("Halide 21.")
    assert "produce out" in opinion.stmt
    assert "ramp(" in opinion.stmt
    assert "mul" in opinion.assembly
    assert "halide_do_par_for:" not in opinion.assembly
    (version,) = tomllib.loads(ex.save(tmp_path / "out.toml").read_text())["versions"]
    assert [it["compiler"].split()[0] for it in version["timings"]] == ["halide_nb", "Halide"]


def test_a_refusal_and_a_wrong_output_are_reported():
    x, f, out = hl.Var("x"), hl.Func("f"), hl.Func("out")
    f[x] = x
    f[x] += hl.RDom([(0, 3)]).x + x
    out[x] = f[x]
    ex = hl.explore(out.always_partition_all(), size=[14])
    with pytest.raises(hl.HalideError, match=r"(?s)compiling version 0, Halide 21.*Partition"):
        ex.second_opinion()
    blend = "hl.TailStrategy.ShiftInwardsAndBlend"
    ex.schedule(f"f.compute_root().update().split(x, xo, xi, 4, {blend}).unroll(xo, 3)")
    opinion = ex.second_opinion()
    ex.close()
    assert (opinion.check.state, ex.history[-1].check.state) == ("failed", "passed")
    assert str(opinion).endswith("wrong output")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import os; os.abort()", "crashed: aborted"),
        ("import time; time.sleep(99)", "stopped after 2 s"),
    ],
)
def test_a_halide_that_crashes_or_hangs_costs_only_the_opinion(
    ex, code, message, tmp_path, monkeypatch
):
    (tmp_path / "halide.py").write_text(code)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        patch.setattr(ex, "time_limit", 2 if "stopped" in message else 60)
        with pytest.raises(hl.HalideError, match=message):
            ex.second_opinion()
    assert ex.schedule("out.vectorize(x, 8)").seconds


def test_without_the_package_it_says_how_to_get_it(ex, monkeypatch):
    monkeypatch.setattr(
        sys, "path", [it for it in sys.path if not PathFinder.find_spec("halide", [it])]
    )
    with pytest.raises(hl.HalideError, match="pip install halide"):
        ex.second_opinion()
