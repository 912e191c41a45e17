"""`halide-nb target`."""

import subprocess

import pytest

import halide_nb as hl
from halide_nb.cli import main
from tests.compiling import compiled, yardstick
from tests.lab import COMMAND

X86 = "x86-64-linux"


@pytest.mark.parametrize(
    ("line", "status", "printed", "complaint"),
    [
        ("host", 0, str(hl.get_host_target()), ""),
        ("canonical linux-64-x86-debug-sse41-avx2-no_debug", 0, f"{X86}-avx2", ""),
        ("canonicalize host-avx3", 2, "", "Did you mean 'avx"),
        ("validate riscv-64-linux-rvv", 0, "", ""),
        ("validate host-tsan", 0, "", "does not implement tsan"),
        ("validate host-dbug", 1, "", "Did you mean 'debug'"),
        (f"equal {X86}-avx2 {X86}-fma-avx2", 0, "", ""),
        (f"equal {X86}-avx2 {X86}", 1, "", ""),
        ("equal host hots", 2, "", "Did you mean 'host'"),
        (f"subset {X86}-sse41 {X86}-avx2", 0, "", ""),
        (f"subset {X86}-avx2 {X86}-sse41", 1, "", ""),
        (f"subset {X86} x86-64-osx", 1, "", ""),
        (f"keep {X86}-tune_znver4-avx512_zen4-debug-jit avx2,cuda jit", 0, f"{X86}-avx2-jit", ""),
        (f"keep {X86}-avx2", 0, X86, ""),
        ("keep host stict_float", 2, "", "Did you mean 'strict_float'"),
        (f"stmt {X86}-debug-avx", 0, f"{X86}-avx-no_asserts-no_bounds_query-no_runtime", ""),
        ("equal host", 2, "", "required: B"),
        ("equal host host host", 2, "", "unrecognized arguments"),
    ],
)
def test_answers(line, status, printed, complaint, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["target", *line.split()])
    output = capsys.readouterr()

    assert (stop.value.code, output.out.strip()) == (status, printed)
    assert complaint in output.err
    assert bool(complaint) == bool(output.err)


def test_with_no_action_it_prints_the_targets_in_force(monkeypatch):
    monkeypatch.setenv("HL_JIT_TARGET", "host-strict_float")
    monkeypatch.setenv("HL_TARGET", "wasm-32-wasmrt")

    assert subprocess.check_output([COMMAND, "target"], text=True).split() == [
        *("host:", str(hl.get_host_target())),
        *("jit:", str(hl.Target("host-jit-strict_float"))),
        *("aot:", "wasm-32-wasmrt"),
    ]


def test_the_target_without_cruft_gives_a_stmt_without_checks_tracing_or_queries():
    cluttered = hl.Target("host-trace_all")
    full, bare = (
        str(compiled(*yardstick("blur").build(hl, 0), target).stmt)
        for target in (cluttered, cluttered.without_cruft())
    )

    for cruft in ("assert(", "trace(", "= pack("):
        assert cruft in full
        assert cruft not in bare
