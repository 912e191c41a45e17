"""An edit compiles only the nests that it changes, and the listings show what was compiled."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from tests.compiling import compiled, run, yardstick

x, y = hl.Var("x"), hl.Var("y")


def chain(scales, lanes=(8, 8, 8), names="abc"):
    src = hl.ImageParam(hl.Int(32), 2, "src")
    last = src
    for scale, width, name in zip(scales, lanes, names, strict=True):
        f = hl.Func(name)
        f[x, y] = last[x + 1, y] * scale
        last = f.compute_root().vectorize(x, width)
    return last, [src]


def changed_nests(pipeline):
    return [unit.number for unit in pipeline.units[1:] if unit.was_compiled]


def test_an_edit_compiles_only_the_nest_that_it_changes():
    scales = (7001, 7002, 7003)
    assert changed_nests(compiled(*chain(scales))) == [1, 2, 3]
    assert changed_nests(compiled(*chain(scales, lanes=(8, 4, 8)))) == [2]


def test_equal_nests_compile_once_whatever_their_names():
    pipeline = compiled(*chain([7004] * 6, [8] * 6, "abcdef"))
    assert len(changed_nests(pipeline)) <= 3
    renamed = compiled(*chain([7004] * 6, [8] * 6, "pqrstu"))
    assert not changed_nests(renamed)
    assert "for r.y" in str(renamed.stmt)
    assert "for c.y" not in str(renamed.stmt)
    data, output = np.arange(14, dtype=np.int32).reshape(1, 14), np.zeros((1, 8), np.int32)
    renamed.function(data, output)
    assert_array_equal(output, (data[:, 6:].astype(np.uint64) * (7004**6 % 2**32)).astype(np.int32))


def test_another_process_compiles_nothing_and_shows_the_same_text():
    script = (
        "import halide_nb as hl\n"
        "from tests.compiling import compiled, yardstick\n"
        "[hl.Func() for _ in range(5)], hl.Var('c'), hl.Var('y')\n"
        "p = compiled(*yardstick('unsharp').build(hl, 0))\n"
        "print(p.compiled_units, p.stmt, p.conceptual_stmt, p.assembly, sep='', end='')"
    )
    here = compiled(*yardstick("unsharp").build(hl, 0))
    there = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert there.stdout == f"0{here.stmt}{here.conceptual_stmt}{here.assembly}"


def test_stores_link_to_their_instructions_and_loops_to_their_directives():
    f = hl.Func("f")
    f[x, y] = hl.sqrt(hl.f32(x * y))
    f.parallel(y).vectorize(x, 8)
    pipeline = compiled(f)
    (store,) = (line for line in pipeline.stmt.lines if line.text.strip().startswith("f["))
    (root,) = (line for line in pipeline.assembly.lines if "sqrt" in line.text)
    (written,) = (line for line in pipeline.conceptual_stmt.lines if "f[x, y] =" in line.text)
    assert store.statement == root.statement == written.statement
    (loop,) = (line for line in pipeline.stmt.lines if line.text.strip().startswith("parallel"))
    assert loop.origin.source.line == store.origin.source.line + 1
    assert [variable.name for variable in loop.defines] == ["f.y"]


def test_constants_that_compare_or_print_alike_are_told_apart():
    x = hl.Var("x")
    for bits in (0, 0x80000000, 0x7FC00000, 0xFFC00000, 0x7FC00001):
        f = hl.Func("f")
        f[x] = float(np.uint32(bits).view(np.float32))
        assert run(f, 1).view(np.uint32) == bits


def test_hl_debug_codegen_shows_each_pass_even_of_what_is_cached(monkeypatch, capsys):
    f = hl.Func("f")
    f[x] = x * 3
    compiled(f.vectorize(x, 8))
    assert capsys.readouterr().err == ""
    for level in "12":
        monkeypatch.setenv("HL_DEBUG_CODEGEN", level)
        compiled(f)
        log = capsys.readouterr().err
        for step in ("outline", "flatten", "vectorize_loops", "LLVM"):
            assert re.search(rf": {step} took [\d.]+ ms", log)
        assert ("vectorized f.x" in log, "ramp(" in log) == (level == "2",) * 2
        assert set(re.findall(r"produce (\w*) \{", log)) <= {"f"}
    monkeypatch.setenv("HL_DEBUG_CODEGEN", "yes")
    with pytest.raises(hl.HalideError, match="HL_DEBUG_CODEGEN is 'yes'"):
        compiled(f)


def test_a_thread_can_compile_after_the_main_one_has_ended():
    program = """
import threading, halide_nb as hl
def work():
    threading.main_thread().join()
    f, x = hl.Func(), hl.Var()
    f[x] = x + 7654321
    print(f.realize([2])[1])
threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == "7654322", done.stderr
