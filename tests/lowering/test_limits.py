"""Bad arguments and oversized programs are refused, and large ones grow linearly."""

import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from benchmarks import scaling
from tests.compiling import compiled, run

x, y = hl.Var("x"), hl.Var("y")


def test_an_input_that_is_too_small_is_named_with_both_ranges():
    src, f = hl.ImageParam(hl.UInt(8), 1, "src"), hl.Func("f")
    f[x] = src[x + 2]
    message = "input buffer src is accessed from 2 to 11 in dimension 0, but holds only 0 to 9"
    with pytest.raises(hl.HalideError, match=message):
        f.compile_to_callable([src])(np.zeros(10, np.uint8), np.zeros(10, np.uint8))


def test_an_unbounded_access_is_refused_with_the_remedy():
    table, index, f = hl.Func("table"), hl.Buffer(np.zeros(4, np.int32)), hl.Func("f")
    table[x] = x
    f[x] = table[index[x]]
    table.compute_root()
    with pytest.raises(hl.HalideError, match=r"(?s)f accesses table .* no bounds.*hl\.clamp"):
        run(f, 4)


def test_a_nan_never_moves_an_access_out_of_bounds():
    data = np.array([np.nan, np.inf, -np.inf, 2.5] * 4, np.float32)
    src, table = hl.ImageParam(hl.Float(32), 1), hl.ImageParam(hl.Int(32), 1)
    f = hl.Func("f")
    f[x] = table[hl.i32(hl.lerp(0.0, 9.0, hl.max(0.0, hl.min(1.0, src[x]))))]
    f.vectorize(x, 8)
    result = np.zeros(16, np.int32)
    compiled(f, [src, table], checking=True).function(
        data, np.arange(10, 20, dtype=np.int32), result
    )
    assert_array_equal(result.reshape(4, 4)[:, 1:], [[19, 10, 19]] * 4)


@pytest.mark.parametrize("bad", [0.0, np.nan])
def test_a_parameter_that_makes_a_coordinate_a_nan_is_an_error(bad):
    step, src, f = hl.Param(hl.Float(32), "step"), hl.ImageParam(hl.Int(32), 1), hl.Func("f")
    f[x] = src[hl.i32(hl.clamp(x / step, 0.0, 1e6))]
    resample, output = f.compile_to_callable([step, src]), np.zeros(6, np.int32)
    resample(2.0, np.arange(3, dtype=np.int32), output)
    assert_array_equal(output, [0, 0, 1, 1, 2, 2])
    with pytest.raises(hl.HalideError, match="comes from a NaN or an infinity"):
        resample(bad, np.arange(3, dtype=np.int32), output)


def test_an_alignment_holds_for_its_own_component_of_a_tuple():
    f = hl.Func("f")
    f[x] = (hl.u8(x), hl.u8(x))
    f.output_buffers()[1].set_host_alignment(4)
    fill, memory = f.compile_to_callable([]), np.zeros(4, np.uint32).view(np.uint8)
    fill(memory[1:5], memory[8:12])
    assert_array_equal(memory[1:5], memory[8:12])
    with pytest.raises(hl.HalideError, match=r"f\.1 is not aligned to 4 bytes"):
        fill(memory[8:12], memory[1:5])


def test_a_split_of_an_empty_output_touches_nothing_of_it():
    full, empty = hl.Func("full"), hl.Func("empty")
    full[x], empty[x] = x, x
    empty.bound_extent(x, 0).split(x, x, y, 2)
    outputs = np.zeros(3, np.int32), np.zeros(0, np.int32)
    hl.Pipeline([full, empty]).compile_to_callable([])(*outputs)
    assert_array_equal(outputs[0], [0, 1, 2])


def test_a_split_factor_must_be_positive():
    factor, f = hl.Param(hl.Int(32), "factor", 0), hl.Func("f")
    f[x] = x
    f.split(x, x, y, factor)
    with pytest.raises(hl.HalideError, match="factor that splits f's x is 0"):
        run(f, 8)


def test_vectorizing_an_unknown_extent_is_refused_with_alternatives():
    f = hl.Func("f")
    f[x] = x
    f.vectorize(x)
    with pytest.raises(hl.HalideError, match=r"(?s)not a constant.*f\.vectorize\(x\).*f\.bound"):
        run(f, 8)


def test_runaway_inlining_names_a_func_to_schedule():
    chain = [hl.Func("f0")]
    chain[0][x] = x * x
    for n in range(1, 40):
        chain.append(hl.Func(f"f{n}"))
        chain[n][x] = chain[n - 1][2 * x] ^ chain[n - 1][2 * x + 1]
    with pytest.raises(hl.HalideError, match=r"(?s)Inlining makes.*f\d+\.compute_root\(\)"):
        run(chain[-1], 1)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (lambda f: f.unroll(x, 1000).unroll(y, 1000), "iterations of f.y"),
        (lambda f: f.vectorize(x, 1 << 16), "f.x_lane has 65,536 lanes"),
    ],
)
def test_runaway_unrolling_names_the_loop(schedule, message):
    f = hl.Func("f")
    f[x, y] = x * y
    schedule(f)
    with pytest.raises(hl.HalideError, match=message):
        compiled(f)


def test_a_buffer_over_2_gib_needs_large_buffers():
    # Pages that are never touched take no memory.
    rows, width = 3, 1 << 30
    data = np.frombuffer(mmap.mmap(-1, rows * width), np.uint8).reshape(rows, width)
    data[:, -16:] = np.arange(rows * 16).reshape(rows, 16)
    src, f = hl.ImageParam(hl.UInt(8), 2, "src"), hl.Func("f")
    f[x, y] = src[src.width() - 16 + x, y] + src[src.width() - 1, hl.clamp(x, 0, 2)]
    f.vectorize(x, 8)
    output = np.zeros((rows, 16), np.uint8)
    with pytest.raises(hl.HalideError, match=r"src spans more than 2 GiB.*large_buffers"):
        f.compile_to_callable([src])(data, output)
    f.compile_to_callable([src], hl.Target("host-large_buffers"))(data, output)
    assert_array_equal(output, data[:, -16:] + data[np.minimum(np.arange(16), 2), -1])


def test_storage_over_2_gib_is_refused_before_it_is_allocated():
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = x + y
    g[x] = f[x * 1_000_000, x * 1_000_000]
    f.compute_root()
    with pytest.raises(hl.HalideError, match="more than 2 GiB"):
        run(g, 1000)


@pytest.mark.parametrize(
    "build", [scaling.inlined, scaling.root, scaling.sliding, scaling.shared_dag]
)
def test_the_code_for_a_long_chain_is_proportional_to_its_length(build):
    short, long = (len(compiled(*build(size)).llvm_ir.lines) for size in (15, 150))
    assert long < 11 * short
