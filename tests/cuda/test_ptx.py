"""The text of kernels, and what ptxas makes of it. None of this needs a device."""

import re

import pytest

import halide_nb as hl
from halide_nb.codegen.ptx.assembler import assemble
from halide_nb.ir import stmt as st
from tests.compiling import compiled

x, y, xo, xi, lane = map(hl.Var, ["x", "y", "xo", "xi", "lane"])


def kernel(func, arguments, target="host-cuda"):
    """With its nest's statements, by number."""
    unit = compiled(func, arguments, target).units[-1]
    ((_, code),) = unit.kernels("f")
    return code, {n: stmt for stmt, n in st.number_statements(unit.lowered.body).items()}


@pytest.mark.parametrize(
    ("features", "version", "capability"),
    [
        ("", "6.0", 50),
        *((f"-cuda_capability_{n}", "6.0", n) for n in (30, 32, 35, 61, 70)),
        ("-cuda_capability_75", "6.3", 75),
        ("-cuda_capability_86-cuda_capability_80", "7.0", 80),
        ("-cuda_capability_86", "7.1", 86),
    ],
)
def test_each_capability_gets_the_oldest_ptx_that_has_it(features, version, capability):
    src, f, r = hl.ImageParam(hl.Float(16), 1), hl.Func("f"), hl.RDom([(0, 64)])
    f[x] = hl.f64(0)
    f[r % 4] += hl.f64(src[r] * src[r + 1])
    f.update().atomic().gpu_blocks(r.x)
    code, _ = kernel(f, [src], f"host-cuda{features}")
    assert code.source.startswith(f".version {version}\n.target sm_{capability}\n".encode())
    assert (b"atom.cas" in code.source.replace(b".global", b"")) == (capability < 60)
    assert assemble(code.source).registers > 0


def test_instructions_are_linked_to_their_statements():
    src, rows, f = hl.ImageParam(hl.Float(32), 1, "naïve */ name"), hl.Func("rows"), hl.Func("f")
    rows[x] = hl.sqrt(src[x])
    f[x] = rows[x] / rows[x + 1]
    rows.compute_at(f.gpu_tile(x, xo, xi, 64), xo).gpu_threads(x)
    code, statements = kernel(f, [src])

    def owners(opcode):
        found = [statements[n] for text, n in code.lines if text.strip().startswith(opcode)]
        return [it.buffer.name if isinstance(it, st.Store) else type(it).__name__ for it in found]

    assert owners("ld.global.nc") == owners("sqrt.rn") == owners("st.shared") == ["rows"]
    assert set(owners("ld.shared") + owners("div.rn") + owners("st.global")) == {"f"}
    assert owners("bar") == ["Barrier"]
    assert b".reqntid 65" in code.source
    assert assemble(code.source).stack_bytes == 0


def test_aligned_vectors_move_whole_and_coordinates_have_32_bits():
    src, f = hl.ImageParam(hl.Float(32), 2, "src"), hl.Func("f")
    f[x, y] = src[x, y] + hl.BoundaryConditions.repeat_edge(src)[0, y + 1]
    f.split(x, x, lane, 4).vectorize(lane).gpu_tile(x, xo, xi, 32).reorder(lane, xi, y, xo)
    ptx = kernel(f, [src])[0].source.decode()
    assert "ld.global.nc.v4" in ptx or "ld.global.nc.v2.b64" in ptx
    assert re.search(r"st\.global\.(v4|v2\.b64)", ptx)
    assert "st.global.b32" in ptx  # for buffers that turn out not to be aligned
    assert not re.search(r"mul\.lo\.s64|mad\.lo\.s64", ptx)


def test_strict_floats_cannot_be_fused_by_the_assembler():
    src, f = hl.ImageParam(hl.Float(32), 1), hl.Func("f")
    f[x] = hl.strict_float(src[x] * src[x + 1] + src[x + 2])
    ptx = kernel(f.gpu_tile(x, xo, xi, 32), [src])[0].source.decode()
    assert re.findall(r"(?:mul|add|fma)\S*f32", ptx) == ["mul.rn.f32", "add.rn.f32"]


def test_spills_are_reported():
    src, held, f = hl.ImageParam(hl.Float(32), 1), hl.Func("held"), hl.Func("f")
    r = hl.RDom([(0, src.width())])
    held[x] = hl.f32(x)
    held[x] += src[r] * held[x]
    f[x] = held[x]
    f.split(x, x, lane, 80).unroll(lane).gpu_tile(x, xo, xi, 1024)
    held.compute_at(f, xi).unroll(x).update().reorder(x, r.x).unroll(x)
    used = assemble(kernel(f, [src])[0].source)
    assert used.registers <= 64  # or 1,024 threads could not launch
    assert min(used.spill_store_bytes, used.spill_load_bytes) > 0
