import ctypes
import re

import numpy as np
import pytest

from halide_nb.codegen.machine import (
    Effort,
    compile_module,
    emit_assembly,
    machine_identity,
    module_header,
)
from halide_nb.errors import HalideError, InternalError
from halide_nb.runtime.linker import link
from halide_nb.target import Target, get_host_target

SQUARE = r"""
@label = constant [5 x i8] c"a\22\5C\0A\00"
define void @square(ptr %p) nounwind !dbg !3 {
  %a = load <16 x float>, ptr %p, align 4, !dbg !DILocation(line: 12, scope: !3)
  %b = fmul <16 x float> %a, %a, !dbg !DILocation(line: 34, scope: !3)
  store <16 x float> %b, ptr %p, align 4, !dbg !DILocation(line: 56, scope: !3)
  ret void
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "stmt", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "square", file: !1, type: !DISubroutineType(types: !{}),
                            unit: !0, spFlags: DISPFlagDefinition)
"""


@pytest.mark.parametrize("effort", Effort)
def test_the_assembly_has_lines_and_its_object_runs(effort):
    target = get_host_target()
    code = compile_module(module_header(target) + SQUARE, target, effort)
    assert re.search(r"\.loc\s+1 34 ", code.assembly)
    library = link(code.object, {}, ["square", "label"])
    values = np.arange(16, dtype=np.float32)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.address("square"))(values.ctypes.data)
    assert np.array_equal(values, np.arange(16) ** 2)
    assert ctypes.string_at(library.address("label")) == b'a"\\\n'


@pytest.mark.parametrize(
    ("text", "multiply", "count"),
    [
        ("x86-64-linux", r"\tmulps.*xmm", 4),
        ("x86-64-linux-tune_znver5-sse41", r"\tmulps.*xmm", 4),
        ("x86-64-linux-tune_znver5-avx2", r"vmulps.*ymm", 2),
        ("x86-64-linux-avx512_zen5-no_avx512", r"vmulps.*ymm", 2),
        ("x86-64-linux-avx512_skylake", r"vmulps.*zmm", 1),
        ("x86-64-linux-avx512_sapphirerapids", r"vmulps.*zmm", 1),
        ("x86-64-osx-avx10_1-x86apx", r"vmulps.*zmm", 1),
        ("arm-64-linux-armv82a-arm_dot_prod-arm_fp16", r"fmul.*4s", 4),
        ("arm-64-linux-no_neon", r"fmul\ts", 16),
        ("arm-64-ios-simulator", r"fmul.4s", 4),
        ("arm-32-linux-armv82a-arm_dot_prod-arm_fp16", r"vmul.f32\tq", 4),
        ("arm-32-android-no_neon", r"vmul.f32\ts", 16),
        ("riscv-64-linux", r"fmul.s", 16),
        ("riscv-64-linux-rvv", r"16, e32, m4", 1),
        ("riscv-64-linux-rvv-vector_bits_128-vector_bits_512", r"16, e32, m1", 1),
        ("wasm-32-wasmrt-wasm_mvponly", r"f32.mul", 16),
        ("wasm-32-wasmrt-wasm_simd128", r"f32x4.mul", 4),
    ],
)
def test_exactly_the_targets_instructions_are_used(text, multiply, count, capfd):
    target = Target(text)
    assembly = emit_assembly(module_header(target) + SQUARE, target, Effort.FULL)
    assert len(re.findall(multiply, assembly)) == count
    assert capfd.readouterr().err == ""  # where LLVM would complain of a name that it lacks


@pytest.mark.parametrize("text", ["powerpc-64-linux", "x86-64-linux-asan"])
def test_a_target_that_cannot_be_compiled_for_is_refused(text):
    target = Target(text)
    with pytest.raises(HalideError, match=f"Cannot .* for {target}"):
        compile_module("", target, Effort.QUICK)


def test_the_identity_follows_the_instructions_only():
    plain, avx2, strict = (Target(f"x86-64-linux{s}") for s in ("", "-avx2", "-strict_float"))
    assert machine_identity(plain) == machine_identity(strict) != machine_identity(avx2)


@pytest.mark.parametrize(
    "text", ["nonsense", "define i32 @f() {\n %a = add i32 %a, 1\n ret i32 %a }"]
)
def test_bad_ir_is_an_internal_error(text):
    with pytest.raises(InternalError):
        compile_module(text, get_host_target(), Effort.FULL)
