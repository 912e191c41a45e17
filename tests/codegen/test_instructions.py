"""Idioms select the instructions that they should, and operators agree with the reference."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from halide_nb.language.snapshot import snapshot
from halide_nb.program.reference import evaluate
from tests.compiling import compiled

x = hl.Var("x")
AVX2 = "x86-64-linux-avx2-fma-f16c"


@pytest.mark.parametrize(
    ("type_", "idiom", "instruction"),
    [
        (hl.UInt(16), lambda a, b: a / 3, "vpmulhuw"),
        (hl.UInt(8), hl.saturating_add, "vpaddusb"),
        (hl.UInt(8), hl.rounding_halving_add, "vpavgb"),
        (hl.Int(16), lambda a, b: hl.u8_sat(a + b), "vpackuswb"),
        (hl.Int(16), lambda a, b: hl.i16((hl.i32(a) * b) >> 16), "vpmulhw"),
        (hl.Float(32), lambda a, b: a * b + 1.5, "vfmadd"),
        (hl.Float(32), hl.min, "vminps"),
    ],
)
def test_an_idiom_selects_its_instruction(type_, idiom, instruction):
    a, b, f = hl.ImageParam(type_, 1), hl.ImageParam(type_, 1), hl.Func("f")
    f[x] = idiom(a[x], b[x])
    f.vectorize(x, 32)
    assert instruction in str(compiled(f, [a, b], AVX2).assembly)


def test_strict_float_is_not_fused():
    a, f = hl.ImageParam(hl.Float(32), 1), hl.Func("f")
    f[x] = hl.strict_float(a[x] * a[x] + 1.5)
    assert not re.search("vfn?m(add|sub)", str(compiled(f, [a], AVX2).assembly))


def test_streamed_stores_and_prefetches_reach_the_machine():
    a, f, y = hl.ImageParam(hl.Float(32), 2), hl.Func("f"), hl.Var("y")
    f[x, y] = a[x, y] * 2
    f.vectorize(x, 8).stream_stores().prefetch(a, y, y, 2)
    assembly = str(compiled(f, [a], AVX2).assembly)
    assert "vmovntps" in assembly
    assert "prefetcht0" in assembly
    data, output = np.arange(5 * 43, dtype=np.float32).reshape(5, 43), np.zeros((5, 43), np.float32)
    f.compile_to_callable([a])(data, output)
    assert_array_equal(output, data * 2)


@pytest.mark.parametrize("lanes", [1, 16])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integer_operators_hold_at_the_edges_of_their_types(dtype, lanes):
    limits = np.iinfo(dtype)
    edges = [0, 1, 2, 3, 7, limits.bits, limits.max, limits.max - 1, limits.min + 1]
    edges += [-1, -2, -7] if limits.min else [limits.max // 2 + 1] * 3
    pairs = [
        np.ascontiguousarray(grid.ravel()) for grid in np.meshgrid(*[np.array(edges, dtype)] * 2)
    ]
    first, second = map(hl.Buffer, pairs)
    a, b, f = first[x], second[x], hl.Func("f")
    f[x] = (
        *(a / b, a % b, a / 7, a % 7, a / 8, a % 8, a >> b, a << (b % 3), hl.abs(a), a < b),
        *(hl.popcount(a), hl.count_leading_zeros(a), hl.count_trailing_zeros(a), hl.f64(a)),
    )
    if lanes > 1:
        f.vectorize(x, lanes)
    algorithm, _ = snapshot(f)
    inputs = {image.array: image.data for image in algorithm.images}
    (output,) = algorithm.outputs
    expected = evaluate(algorithm, inputs, {}, {output: [(0, 144)]})[output]
    for index, (actual, wanted) in enumerate(zip(f.realize([144]), expected, strict=True)):
        assert_array_equal(np.array(actual), wanted.array, err_msg=f"component {index}")
