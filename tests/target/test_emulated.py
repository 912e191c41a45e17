"""Real pipelines, cross-compiled and run under qemu-user and wasmtime."""

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.ir.types import F32, I16, I32, U8, U16
from halide_nb.program.algorithm import Data
from tests.compiling import yardstick
from tests.runtime.machines import Program, compile_object, our_runtime

NAMES = ("demosaic", "harris", "hist_equalize")
TYPES = {"uint8": U8, "int16": I16, "uint16": U16, "int32": I32, "float32": F32}


def argument(value):
    if isinstance(value, np.ndarray):
        return TYPES[value.dtype.name], Data(value.T, (0,) * value.ndim)
    return F32 if isinstance(value, float) else I32, value


@pytest.mark.parametrize(
    "text",
    [
        *("arm-64-linux-armv82a-arm_dot_prod", "arm-32-linux", "riscv-64-linux"),
        *("riscv-64-linux-rvv-vector_bits_256", "wasm-32-wasmrt"),
    ],
)
def test_the_yardstick_gives_the_reference_result(text, tmp_path):
    target = hl.Target(text)
    objects = [compile_object(tmp_path, it, *yardstick(it).build(hl, 0), target) for it in NAMES]
    program = Program(tmp_path, target, objects, our_runtime(tmp_path, target))
    for name in NAMES:
        pipeline = yardstick(name)
        values, output = pipeline.inputs(np.random.default_rng(1), 0.1)
        assert program.call(name, *map(argument, [*values, output])) == (0, "")
        error = np.abs(output.astype(np.float64) - pipeline.reference(*values)).max()
        assert error <= pipeline.TOLERANCE, name
