"""The text itself."""

import re

import pytest

import halide_nb as hl
from halide_nb.codegen.c_family.source import print_pipelines
from tests.compiling import compiled

x, y = hl.Var("x"), hl.Var("y")


def printed(func, arguments=()):
    pipeline = compiled(func, arguments)
    return print_pipelines({"p": (pipeline.plan, pipeline.outline)}, pipeline.target), pipeline


def sharpened():
    src, rows, out = hl.ImageParam(hl.Float(32), 2, "src"), hl.Func("rows"), hl.Func("out")
    detail = src[x, y] * 2 - src[x + 1, y] - src[x + 2, y]
    rows[x, y] = detail * detail + detail
    out[x, y] = rows[x, y] + rows[x, y + 1]
    rows.compute_at(out, y).vectorize(x, 8)
    return printed(out.parallel(y), [src])


def test_it_has_the_users_names_and_computes_a_shared_value_once():
    text = str(sharpened()[0])
    assert "// produce rows\n" in text
    assert "for (int64_t rows_y = " in text
    assert text.count("load<float32x8>(src, ") == 3
    assert re.search(r"store\(rows, .*, (\w+) \* \1 \+ \1\);", text)


def test_it_has_only_the_helpers_that_it_uses():
    f = hl.Func("f")
    f[x] = x
    assert not re.search("Vec|halide_malloc|halide_do_par_for", str(printed(f)[0]))
    assert not re.search("shuffle|convert|operator/|halide_print", str(sharpened()[0]))


def test_a_line_has_the_number_of_its_statement():
    source, pipeline = sharpened()
    for in_source, in_stmt in (
        ("store(rows, ", "rows[ramp("),
        ("for (int64_t out_x", "for out.x"),
        ("if (const int status = produce_out(", "produce_out("),
    ):
        (own,), (other,) = (
            [line for line in listing.lines if line.text.strip().startswith(start)]
            for listing, start in ((source, in_source), (pipeline.stmt, in_stmt))
        )
        assert own.statement is not None
        assert (own.statement, own.origin) == (other.statement, other.origin)


def test_a_float16_for_an_extern_is_refused(tmp_path):
    f = hl.Func("f")
    f.define_extern("fill", [hl.cast(hl.Float(16), 1.0)], hl.Int(32), 1)
    with pytest.raises(hl.HalideError, match="float16 to or from the extern function fill"):
        f.compile_to_c(tmp_path / "f.cpp", [], "f")
    assert not list(tmp_path.iterdir())


def test_the_profiler_is_refused(tmp_path):
    f = hl.Func("f")
    f[x] = x
    with pytest.raises(hl.HalideError, match="profiler works only in the JIT"):
        f.compile_to_c(tmp_path / "f.cpp", [], "f", hl.Target("host-profile"))
