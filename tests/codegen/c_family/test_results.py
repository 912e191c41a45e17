"""Compiled C++ against the reference evaluator. A warning fails the build."""

import numpy as np
import pytest

import halide_nb as hl
from tests.codegen.c_family.building import SANITIZED, Batch
from tests.codegen.c_family.fuzzing import add_cases
from tests.codegen.c_family.operators import add_operators
from tests.compiling import yardstick


@pytest.mark.parametrize(
    ("compiler", "options", "lanes"),
    [
        ("g++", SANITIZED, [1]),
        ("g++", ("-fsanitize=undefined", "-fno-sanitize-recover=all"), [8, 3, 4]),
        ("g++", ("-O2", "-march=native"), [1]),  # where products would be fused with sums
        ("clang++", ("-march=native",), [32, 12, 2]),
    ],
    ids=["scalars", "vectors", "optimised", "clang"],
)
def test_every_operator_at_every_type(tmp_path, driver, compiler, options, lanes):
    batch = Batch()
    check = add_operators(batch, lanes)
    batch.run(tmp_path, driver, *options, compiler=compiler)
    check()


@pytest.mark.parametrize(
    ("compiler", "options", "seeds"),
    [("g++", SANITIZED, range(12)), ("clang++", (), range(12, 32))],
    ids=["sanitized", "clang"],
)
def test_fuzzed_pipelines(tmp_path, driver, compiler, options, seeds):
    batch = Batch()
    outcomes = add_cases(batch, seeds)
    batch.run(tmp_path, driver, *options, compiler=compiler)
    assert set(outcomes().values()) == {None}, outcomes()
    assert len(outcomes()) >= len(seeds) - 3


def test_yardstick_pipelines(tmp_path, driver):
    batch, cases = Batch(), []
    for name in ("bilateral_grid", "blur", "demosaic", "hist_equalize", "matmul", "unsharp"):
        pipeline = yardstick(name)
        args, output = pipeline.inputs(np.random.default_rng(1), 0.1)
        func, params = pipeline.build(hl, 0)
        for param, value in zip(params, args, strict=True):
            param.set(hl.Buffer(value) if isinstance(value, np.ndarray) else value)
        cases.append((batch.add(func, output), pipeline.reference(*args), pipeline.TOLERANCE))
    batch.run(tmp_path, driver)
    for call, expected, tolerance in cases:
        assert (call.status, call.leaked) == (0, 0)
        assert np.abs(call.arrays[0].astype(np.float64) - expected).max() <= tolerance
