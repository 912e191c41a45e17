"""The GPU directives make Halide's loops, and those that make no kernel are refused."""

import re

import halide
import pytest

import halide_nb as hl
from halide_nb.ir.kinds import LoopKind
from halide_nb.language.snapshot import snapshot
from halide_nb.program.resolve import legal_sites
from tests.program.schedules.scenes import (
    CHAIN,
    DIAMOND,
    EXTERN,
    HISTOGRAM,
    SCAN,
    SUM,
    build,
    plan_of,
)
from tests.program.schedules.test_refusals import refusal_of

TILES = "out.gpu_tile(x, y, xo, yo, xi, yi, 8, 4)\n"
BLOCK = f"{TILES}b.compute_at(out, xo)\n"
ROOT = "f.compute_root(); s = f.update()\n"
VOLUME = "out[x, y, t] = x + y + t"
GRIDS = "b.compute_root().gpu_blocks(x, y); c.compute_root().gpu_blocks(x, y)\n"

FORMS = [
    (VOLUME, "out.gpu_blocks(x)"),
    (VOLUME, "out.gpu_blocks(x, y, t, hl.DeviceAPI.OpenCL)"),
    (VOLUME, "out.gpu_blocks(block_y=t, block_x=y).gpu_lanes(x, hl.DeviceAPI.CUDA)"),
    (VOLUME, "out.gpu_blocks(t).gpu_threads(x, y, device_api=hl.DeviceAPI.CUDA)"),
    (VOLUME, "out.gpu(y, x)"),
    (VOLUME, "out.tile(x, y, xi, yi, 4, 2).gpu(x, y, xi, yi)"),
    (VOLUME, "out.gpu_tile(y, yi, 8)"),
    (VOLUME, "out.gpu_tile(x, xo, xi, n, T.RoundUp, hl.DeviceAPI.CUDA)"),
    (VOLUME, "out.gpu_tile(y, x, yi, xi, 8, 4, T.GuardWithIf)"),
    (VOLUME, "out.gpu_tile(x, y, bx=xo, by=yo, tx=xi, ty=yi, y_size=4, x_size=8)"),
    (VOLUME, "out.gpu_tile(x, y, t, xi, yi, u, 8, 4, 2)"),
    (VOLUME, "out.gpu_tile(x, y, t, xo, yo, v, xi, yi, u, 8, 4, 2, tail=T.RoundUp)"),
    (VOLUME, "out.gpu_tile(x, xo, xi, 8).split(xi, u, v, 2)"),
    (CHAIN, f"{BLOCK}b.gpu_threads(x, y); a.compute_at(b, x).store_in(hl.MemoryType.GPUShared)"),
    (CHAIN, f"{TILES}b.compute_at(out, yi).gpu_lanes(x)"),
    (CHAIN, "b.compute_at(out, y).gpu_tile(x, xi, 8)"),
    (SUM, f"{ROOT}s.gpu_tile(x, y, xi, yi, 8, 4)"),
    (HISTOGRAM, f"{ROOT}s.atomic().gpu_blocks(r.y).gpu_threads(r.x)"),
]


@pytest.mark.parametrize(("algorithm", "schedule"), FORMS, ids=[it[1] for it in FORMS])
def test_loops_are_those_of_official_halide(algorithm, schedule, capfd):
    nests = []
    for module in (hl, halide):
        build(algorithm, schedule, module).out.print_loop_nest()
        text = re.sub(r"\br\.[xy]", "r", "".join(capfd.readouterr()))
        nests.append(re.findall(r"(for|gpu_\w+) \S*?(\w+)(?: in .*?)?(<\w+>)?:", text))
    assert nests[0] == nests[1]
    assert "gpu_block" in [kind for kind, _, _ in nests[0]]


@pytest.mark.parametrize("algorithm", ["out[()] = 1", VOLUME])
def test_a_single_thread_goes_around_all_loops(algorithm):
    loops = plan_of(algorithm, "out.gpu_single_thread()").stored[0].stages[0].loops
    assert [loop.kind for loop in loops[:2]] == [LoopKind.GPUBlock, LoopKind.GPUThread]
    assert all(loop.kind is LoopKind.Serial for loop in loops[2:])


# The last line of each schedule is the one to blame, and each alternative mends it.
MENDABLE = [
    (CHAIN, "out.gpu_threads(x)", "out's loop x .* not inside a GPU block loop"),
    (CHAIN, "out.gpu_lanes(y)", "not inside a GPU block loop"),
    (CHAIN, "out.gpu_blocks(x)\nout.gpu_threads(y)", "not inside a GPU block loop"),
    (CHAIN, f"{TILES}b.compute_root().gpu_threads(x, y)", "b's loop y .* not inside a GPU block"),
    (VOLUME, "out.gpu_blocks(x, t)", "loop y lies between it and the block loop t"),
    (VOLUME, "out.gpu(t, y)\nout.gpu_blocks(x)", "loop y lies between it and the block loop t"),
    (VOLUME, "out.gpu_blocks(x, y, t)\nout.split(x, xo, xi, 2)", "inside 3 block loops"),
    (CHAIN, f"{TILES}b.compute_at(out, xi).gpu_threads(x, y)", "inside 3 thread loops"),
    (VOLUME, "out.gpu_blocks(t).gpu_lanes(y)\nout.gpu_threads(x)", "lanes are the innermost"),
    (CHAIN, f"{BLOCK}b.gpu_tile(x, u, 4)", "already inside the GPU kernel of out"),
    (CHAIN, f"{TILES}b.compute_at(out, xi).gpu_single_thread()", "already inside the GPU kernel"),
    (CHAIN, f"{TILES}b.compute_at(out, yo)", "between two block loops"),
    (CHAIN, f"{BLOCK}b.parallel(y)", "cannot be parallel, .* inside the GPU kernel of out"),
    (CHAIN, f"{BLOCK}b.async_()", "b cannot be async"),
    (CHAIN, f"{BLOCK}b.store_root()", "run on GPU blocks, would share it"),
    (CHAIN, f"{TILES}b.compute_at(out, xi).hoist_storage(out, xo)", "GPU threads, would share it"),
    ("b[x, y] = x\nout[x, y] = b[x, y]", f"{BLOCK}b.memoize()", "b cannot be memoized"),
    (EXTERN, f"a.compute_root(); {TILES}b.compute_at(out, xo)", "b is an extern stage"),
    (VOLUME, "out.bound(t, 0, 2).vectorize(t)\nout.gpu(y, x)", "loop t, which is vectorized"),
    (VOLUME, "out.gpu_blocks(t).vectorize(y)\nout.gpu_threads(x)", "loop y, which is vectorized"),
    (VOLUME, "out.parallel(t)\nout.gpu(y, x)", "loop t, which is parallel"),
    (CHAIN, "out.parallel(y)\nb.compute_at(out, y).gpu(y, x)", "out's loop y, which is parallel"),
    (CHAIN, "b.compute_root().async_()\na.compute_at(b, y).gpu(y, x)", "b is async"),
    (CHAIN, f"{TILES}b.compute_root().store_in(hl.MemoryType.GPUShared)", "not inside a GPU block"),
]
OTHERS = [
    (CHAIN, "b.gpu_tile(x, xi, 4)", "b has no loop to be run on GPU blocks"),
    (CHAIN, "out.gpu(x, x)", "names the loop x twice"),
    (CHAIN, "out.gpu_blocks(x, hl.DeviceAPI.Host)", "cannot run on DeviceAPI.Host"),
    (CHAIN, "out.gpu_tile(x, xi, 8, T.RoundUpAndBlend)", "would race"),
    (SCAN, f"{ROOT}s.gpu_blocks(r.x)", "may touch the same point"),
    (HISTOGRAM, f"{ROOT}s.gpu_blocks(y).gpu_threads(r.x)", "may touch the same point"),
    (EXTERN, "b.compute_root().gpu_tile(x, xi, 4)", "b is an extern stage"),
    (CHAIN, "b.compute_root().async_().gpu(y, x)", "b is async"),
    (CHAIN, f"{TILES}out.prefetch(src, yo, yo)", "cannot prefetch inside the GPU kernel of out"),
    (CHAIN, f"{TILES}out.stream_stores()", "cannot stream"),
    (CHAIN, f"{BLOCK}b.specialize(p)\nb.specialize_fail('no')", "cannot fail inside"),
    (
        CHAIN,
        f"{BLOCK}a.compute_at(b, y).hoist_storage(out, xo)\na.ring_buffer(2)",
        "cannot be given a ring buffer",
    ),
    (DIAMOND, f"{GRIDS}c.compute_with(b, y)", "must share all of their block loops"),
    (
        CHAIN,
        "out.specialize(p); out.gpu_blocks(y)\nb.compute_at(out, y).gpu_threads(x)",
        "b's loop x .* not inside a GPU block loop",
    ),
]


@pytest.mark.parametrize(("algorithm", "schedule", "reason"), MENDABLE + OTHERS)
def test_refusal_gives_the_reason_and_the_line(algorithm, schedule, reason):
    first, second, *_ = refusal_of(algorithm, schedule)
    lines = schedule.splitlines()
    assert re.search(reason, first)
    assert second == f"  line {len(lines)}:  {lines[-1]}"


@pytest.mark.parametrize(("algorithm", "schedule", "reason"), MENDABLE)
def test_each_alternative_can_be_pasted_below(algorithm, schedule, reason):
    offered = refusal_of(algorithm, schedule)[2].removeprefix("  Legal here: ")
    for alternative in re.split(r"(?<=\)), ", offered):
        assert plan_of(algorithm, f"{schedule}\n{alternative}").stored


def test_stages_can_share_a_whole_grid():
    assert plan_of(DIAMOND, f"{GRIDS}c.compute_with(b, x)").stored[1].stages[0].fusion


def test_no_site_is_offered_between_block_loops():
    scene = build(CHAIN, TILES)
    sites = legal_sites(*snapshot(scene.out), scene.b._record.array).compute
    assert [site.var.name for site in sites[:-1]] == ["xi", "yi", "xo", "outermost"]


@pytest.mark.parametrize(
    ("api", "target", "reason"),
    [
        ("Default_GPU", "host", "(?s)has no device API.*line 1.*host-cuda.*host-opencl"),
        ("CUDA", "host-opencl", "CUDA, which is not the target's device API"),
        ("Default_GPU", "host-cuda-opencl", "one device API"),
    ],
)
def test_the_target_must_have_the_one_device_api(api, target, reason):
    scene = build(CHAIN, f"out.gpu(y, x, hl.DeviceAPI.{api})")
    with pytest.raises(hl.HalideError, match=reason):
        scene.out.compile_jit(hl.Target(target))


@pytest.mark.parametrize(
    "call", ["gpu(x, y, t)", "gpu_tile(x, 8)", "gpu_blocks(x, block_x=y)", "gpu_threads()"]
)
def test_wrong_arguments_are_told_the_forms(call):
    with pytest.raises(TypeError, match=r"takes \(.*\) or \(.*device_api"):
        build(VOLUME, f"out.{call}")
