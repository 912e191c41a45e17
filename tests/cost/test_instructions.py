import pytest

from halide_nb.cost.instructions import demand_of
from halide_nb.cost.machine_loops import machine_loops


@pytest.mark.parametrize(
    ("instruction", "resources"),
    [
        ("lea rax, [rcx + 3]", {"integer"}),
        ("cmp qword ptr [rsp + 8], 0", {"integer", "loads"}),
        ("vaddps zmm0, zmm0, zmmword ptr [rax + 4*rcx]", {"vector", "loads"}),
        ("vmovups ymmword ptr [rdi], ymm1", {"stores"}),
        ("vmovaps zmmword ptr [rsp + 64], zmm3", {"stores", "stacked"}),
        ("vgatherdps zmm12 {k1}, dword ptr [rcx + 4*zmm0]", {"gathered"}),
        ("vdivps ymm0, ymm0, ymm1", {"vector", "blocking"}),
        ("jne .LBB0_6", set()),
        ("fmla v0.4s, v1.4s, v2.4s", {"vector"}),
        ("ldr q0, [x1, x2]", {"loads"}),
        ("str q0, [sp, #16]", {"stores", "stacked"}),
        ("b.ne .LBB0_2", set()),
    ],
)
def test_an_instruction_uses_its_resources(instruction, resources):
    used = {name for name, amount in demand_of(instruction)._asdict().items() if amount}
    assert used == resources | {"instructions"}


def test_loops_are_found_however_the_blocks_are_laid_out():
    lines = ["nest:", ".loc 1 1 0", "jmp\t.LBB0_2"]
    lines += [".LBB0_1:", "dec\trax", "je\t.LBB0_4"]  # the outer latch, before its header
    lines += [".LBB0_2:", ".loc 1 3 0", "imul\trdx, rax"]  # hoisted from the inner loop
    lines += [".LBB0_3:", "vaddps\txmm0, xmm0, xmm1", ".loc 1 2 0", "dec\trcx", "jne\t.LBB0_3"]
    lines += [".loc 1 1 0", "jmp\t.LBB0_1", ".LBB0_4:", "ret"]
    outside, outer, inner = machine_loops("\n".join(lines))
    assert (outer.outer, inner.outer) == (outside, outer)
    assert (outer.demands[3].vector, inner.demands[3].vector) == (0, 1)
    assert (outer.branches - {0}, inner.branches) == ({1}, {2})
