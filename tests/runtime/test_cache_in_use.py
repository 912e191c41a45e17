"""The disk cache under real compiles, and real processes that race and die."""

import signal
import subprocess
import sys
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import pytest

import halide_nb as hl
from halide_nb.runtime import units
from tests.compiling import compiled
from tests.runtime.building import run_python

SCRIPT = """
import halide_nb as hl
x, f = hl.Var("x"), hl.Func("f")
f[x] = x * 3
print(f.realize([4])[3])
"""
NOTEBOOK = """
import numpy as np, halide_nb as hl
src, x, y = hl.ImageParam(hl.Float(32), 2), hl.Var("x"), hl.Var("y")
rows, out = hl.Func("rows"), hl.Func("out")
rows[x, y] = hl.BoundaryConditions.repeat_edge(src)[x + 1, y]
out[x, y] = rows[x, y] + rows[x, y + 1]
ex = hl.explore(out, {src: np.ones((16, 16), np.float32)}, (16, 16))
version = ex.schedule("rows.compute_at(out, y).vectorize(x, 4)")
print(version.check.state, version.predicted_seconds > 0, version.stmt, version.assembly)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HALIDE_NB_CACHE_DIR", str(tmp_path))
    return tmp_path


def entries(folder):
    """Each with its inode, which a new store changes."""
    return {path: path.stat().st_ino for path in folder.rglob("*") if path.is_file()}


def test_reopening_a_notebook_compiles_nothing(folder):
    shown = run_python(NOTEBOOK)
    stored = entries(folder)
    assert shown.startswith("passed True")
    assert run_python(NOTEBOOK) == shown
    assert entries(folder) == stored


def test_processes_race_to_fill_it_and_then_to_repair_it(folder):
    def race():
        with ThreadPoolExecutor() as threads:
            assert set(threads.map(run_python, [SCRIPT] * 2)) == {"9"}
        return {path: path.read_bytes() for path in entries(folder)}

    intact = race()
    for path, contents in intact.items():
        path.write_bytes(contents[: len(contents) // 2])
    assert len(intact) >= 3  # the runtime, an entry point and a nest
    assert race() == intact


def test_a_kill_in_the_middle_of_a_write_leaves_no_entry(folder):
    # The system kills a process whose file outgrows its limit.
    limit = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""
    killed = subprocess.run([sys.executable, "-B", "-c", limit + SCRIPT], check=False)
    assert killed.returncode == -signal.SIGXFSZ
    assert [(path.suffix, path.stat().st_size) for path in entries(folder)] == [(".part", 100)]
    assert run_python(SCRIPT) == "9"


def test_no_target_is_given_the_code_of_another(folder, monkeypatch):
    src, x, f = hl.ImageParam(hl.Float(32), 1), hl.Var("x"), hl.Func("f")
    g = hl.Func("g")
    g[x] = src[hl.unsafe_promise_clamped(x, 0, 99)] * 3 + 1
    f[x] = hl.u8(g[x] + g[x + 1])
    g.compute_root().vectorize(x, 16)
    features = ("avx2", "fma-avx2", "avx512_skylake", "tune_znver3", "strict_float", "no_asserts")
    features += ("no_bounds_query", "large_buffers", "check_unsafe_promises", "user_context")
    targets = [f"x86-64-linux-{feature}" for feature in ("sse41", *features)]
    targets += ["x86-64-windows-sse41", "arm-64-linux"]

    def code(target, cache):
        monkeypatch.setattr(units, "_recent", OrderedDict())
        monkeypatch.setenv("HALIDE_NB_CACHE_DIR", str(folder / cache))
        return [unit.code for unit in compiled(f, [src], target).units]

    for target in targets:
        assert code(target, "shared") == code(target, target), target
