import numpy as np
import pytest

import halide_nb as hl
from halide_nb.language.snapshot import snapshot
from halide_nb.program.algorithm import Data
from halide_nb.program.reference import evaluate
from tests.autoschedulers import gradients

CPU, GPU = hl.Target("host"), hl.Target("host-opencl")
x, y = hl.vars("x y")


def scheduled(out, target, parallelism=16):
    params = hl.AutoschedulerParams("Li2018", {"parallelism": parallelism})
    return hl.Pipeline(out).apply_autoscheduler(target, params).schedule_source


@pytest.mark.parametrize(
    ("build", "target", "wanted", "unwanted"),
    [
        (gradients.loss, CPU, ["rfactor(", "vectorize(rxi)", "parallel(part)"], "vectorize(parti)"),
        (gradients.filter_weights, CPU, ["rfactor(", "parallel(part)"], "vectorize(parti)"),
        (gradients.filter_input, CPU, ["d_src.update().atomic()"], "rfactor("),
        (gradients.tone_curve, CPU, ["rfactor(", "parallel(part)"], "atomic()"),
        (gradients.loss, GPU, ["loss_intm =", "loss_intm_2 ="], "atomic()"),
        (gradients.tone_curve, GPU, ["atomic().gpu_tile(r.x, r.y"], "rfactor("),
        (gradients.warp, GPU, ["atomic().gpu_tile(r.x, r.y"], "rfactor("),
    ],
)
def test_a_gradient_is_parallel_and_right_at_another_size(build, target, wanted, unwanted):
    out, images = gradients.estimated(build, 1536, 1024)
    algorithm, _ = snapshot(out)
    text = scheduled(out, target)
    assert all(part in text for part in wanted), text
    assert unwanted not in text, text

    _, extents, sizes = build(75, 41)
    rng = np.random.default_rng(0)
    arrays = [rng.random(size[::-1], np.float32) for size in sizes.values()]
    by_name = {image.name(): array for image, array in zip(images, arrays, strict=True)}
    for image in images:
        image.set(by_name[image.name()])
    result = out.realize(list(extents), target)
    result.copy_to_host()
    inputs = {it.array: Data(by_name[it.array.name].T, (0, 0)) for it in algorithm.images}
    (output,) = algorithm.outputs
    (expected,) = evaluate(algorithm, inputs, {}, {output: [(0, it) for it in extents]})[output]
    np.testing.assert_allclose(np.asarray(result).T, expected.array, rtol=1e-3, atol=1e-3)


def test_two_cores_do_not_pay_for_atomics():
    assert "atomic" not in scheduled(gradients.estimated(gradients.warp, 1536, 1024)[0], CPU, 2)


def test_no_serial_loop_is_left_around_the_kernel_of_partial_sums():
    out, _ = gradients.estimated(gradients.loss, 1536, 1024)
    assert "loss_intm.update().reorder(ryo, part, part_2)" in scheduled(out, GPU)


def test_only_the_trivial_and_the_pointwise_are_inlined():
    src = hl.ImageParam(hl.Float(32), 2, "src")
    copy, shared, pointwise, out = hl.funcs("copy shared pointwise out")
    copy[x, y] = src[x, y] * 2
    shared[x, y] = hl.sqrt(copy[x, y] + copy[x + 1, y])
    pointwise[x, y] = hl.exp(shared[x, y] + shared[x, y + 1])
    out[x, y] = pointwise[x, y] + 1
    for it in (src, out):
        it.set_estimates([(0, 500), (0, 500)])
    text = scheduled(out, CPU)
    assert "shared.compute_root()" in text
    assert text.count("compute_") == 1
