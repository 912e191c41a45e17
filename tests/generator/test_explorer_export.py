"""From a Generator into the explorer, and out again."""

import runpy

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.generator.export import SUFFIXES

SOURCE = """\
import halide_nb as hl

@hl.alias(steep={"slope": 9})
@hl.generator(name="ramp")
class Ramp:
    slope = hl.GeneratorParam(1)
    offset = hl.InputScalar(int)
    out = hl.OutputBuffer(int, 1)

    def generate(g):
        x = hl.Var("x")
        g.out[x] = x * g.slope + g.offset + hl.target_bits()
        g.offset.set_estimate(100)
        g.out.set_estimates([(0, 64)])
        g.out.vectorize(x, 2 * g.natural_vector_size(hl.Int(32)))

@hl.generator(name="flat")
class Flat:
    out = hl.OutputBuffer(int, 1)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("explored") / "ramp.py"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def ex(source):
    explorer = hl.explore(source, generator="steep")
    yield explorer
    explorer.close()


def test_an_alias_is_explored_at_its_estimates(ex):
    np.testing.assert_array_equal(ex.output, 9 * np.arange(64) + 100 + 64)


def test_a_generators_vector_size_stays_a_call(ex, tmp_path):
    assert ex.history[0].schedule == (
        "vec = target.natural_vector_size(hl.Int(32))\nout.vectorize(x, 2 * vec)\n"
    )
    python, cpp, schedule = (ex.export(tmp_path / f"a{it}", 0) for it in SUFFIXES.values())
    assert "vec = self.natural_vector_size(hl.Int(32))" in python.read_text()
    assert "out(x) = x * 9 + offset + target_bits();" in cpp.read_text()
    assert schedule.read_text().endswith(
        "const int vec = natural_vector_size(Int(32));\n\nout.vectorize(x, 2 * vec);\n"
    )


def test_a_cell_exports_only_the_vector_sizes_that_it_wrote(ex, tmp_path):
    lanes = hl.get_jit_target_from_environment().natural_vector_size(hl.Float(32))
    ex.schedule(f"""
        lanes = target.natural_vector_size(hl.Float(32))
        other = hl.Target("wasm-32-wasmrt").natural_vector_size(hl.Float(32))
        out.split(x, xo, xi, {lanes}).vectorize(xi, lanes // 2).unroll(xo, other)
    """)
    text = ex.export(tmp_path / "a.schedule.h").read_text()
    assert f"out.split(x, xo, xi, {lanes}).vectorize(xi, vec / 2).unroll(xo, 1);" in text


def test_the_source_is_replaced_only_on_request(ex, source, tmp_path):
    (tmp_path / "link.py").symlink_to(source)
    for path in (source, tmp_path / "link.py", source.parent / "." / "ramp.py"):
        with pytest.raises(hl.HalideError, match=r"came from .*replace_source=True"):
            ex.export(path)
    assert source.read_text() == SOURCE
    ex.export(source, replace_source=True)
    assert "class Ramp:\n    offset" in source.read_text()


def test_a_script_that_defined_the_funcs_is_a_source_too(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import halide_nb as hl\nx, f = hl.Var(), hl.Func()\nf[x] = x\n")
    f = runpy.run_path(str(script))["f"]
    explorer = hl.explore(f, size=[4])
    explorer.close()
    with pytest.raises(hl.HalideError, match="came from"):
        explorer.export(script)
    with pytest.raises(hl.HalideError, match="are for a Generator"):
        hl.explore(f, size=[4], generator_params={"a": 1})
