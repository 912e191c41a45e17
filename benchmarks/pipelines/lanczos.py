"""Lanczos-3 reduction of uint8 RGB by a run-time ratio: weight tables, gathers, short sums."""

import numpy as np

TOLERANCE = 1
WIDTH, HEIGHT = 2571, 1543
LOBES = 3
STEP = 1.625  # Input pixels for each output pixel.


def inputs(rng, scale):
    w, h = int(WIDTH * scale), int(HEIGHT * scale)
    image = rng.integers(0, 256, (3, h, w), dtype=np.uint8)
    return [image, STEP], np.zeros((3, int(h / STEP), int(w / STEP)), np.uint8)


def build(hl, variant):
    src = hl.ImageParam(hl.UInt(8), 3, "src")
    step = hl.Param(hl.Float(32), "step")
    x, y, c, k = map(hl.Var, "xyck")
    r = hl.RDom([(0, hl.i32(hl.ceil(2 * LOBES * step)))], "r")

    def centre(at):
        return (at + 0.5) * step - 0.5

    def first_tap(at):
        return hl.i32(hl.ceil(centre(at) - LOBES * step))

    def weights_along(axis):
        window, total, weights = (hl.Func(f"{n}_{axis}") for n in ("window", "total", "weights"))
        angle = (first_tap(x) + k - centre(x)) / step * hl.f32(np.pi)
        lobe = LOBES * hl.sin(angle) * hl.sin(angle / LOBES) / (angle * angle)
        inside = hl.abs(angle) < hl.f32(LOBES * np.pi)
        window[x, k] = hl.select(angle == 0.0, 1.0, hl.select(inside, lobe, 0.0))
        total[x] = 0.0
        total[x] += window[x, r.x]
        weights[x, k] = window[x, k] / total[x]
        return window, total, weights

    tables = [weights_along("x"), weights_along("y")]
    weights_x, weights_y = (table[-1] for table in tables)
    edged = hl.BoundaryConditions.repeat_edge(src)
    down, shorter, across, out = map(hl.Func, ["down", "shorter", "across", "lanczos"])
    down[x, y, c] = 0.0
    down[x, y, c] += weights_y[y, r.x] * hl.f32(edged[x, first_tap(y) + r.x, c])
    shorter[x, y, c] = down[x, y, c]
    across[x, y, c] = 0.0
    across[x, y, c] += weights_x[x, r.x] * shorter[first_tap(x) + r.x, y, c]
    out[x, y, c] = hl.u8(hl.clamp(across[x, y, c] + 0.5, 0.0, 255.0))
    out.bound(c, 0, 3)

    if variant is None:
        src.set_estimates([(0, WIDTH), (0, HEIGHT), (0, 3)])
        step.set_estimate(STEP)
        out.set_estimates([(0, int(WIDTH / STEP)), (0, int(HEIGHT / STEP)), (0, 3)])
        return out, [src, step]

    vec = hl.get_host_target().natural_vector_size(hl.Float(32))
    down_vectors = 2 if variant == 1 else 4
    tail = hl.TailStrategy.GuardWithIf if variant == 4 else hl.TailStrategy.ShiftInwards
    xo, yo, xi, yi = map(hl.Var, ["xo", "yo", "xi", "yi"])

    for window, total, weights in tables:
        weights.compute_root().split(x, xo, xi, vec).reorder(xi, k, xo).vectorize(xi)
        window.compute_at(weights, xo).vectorize(x)
        total.compute_at(weights, xo).vectorize(x).update().vectorize(x)

    # A vector holds one column of a band of rows, so that the second pass loads densely.
    out.split(y, yo, yi, vec, tail).split(x, xo, xi, vec).reorder(xi, yi, xo, c, yo)
    out.vectorize(xi).parallel(yo)
    across.compute_at(out, xo).reorder_storage(y, x, c).vectorize(y, vec)
    across.update().reorder(y, x, r.x).vectorize(y, vec).unroll(x, 2 if variant == 2 else vec)
    down.compute_at(out, yo if variant == 3 else c).vectorize(x, vec)
    down.update().split(x, xo, xi, down_vectors * vec).reorder(xi, r.x, xo)
    down.update().vectorize(xi, vec).unroll(xi)
    shorter.compute_at(out, c).reorder_storage(y, x, c).vectorize(y, vec)
    return out, [src, step]


def reference(image, step):
    resized = image.astype(np.float64)
    for _ in range(2):
        length = resized.shape[1]
        centres = (np.arange(int(length / step))[:, None] + 0.5) * step - 0.5
        taps = np.ceil(centres - LOBES * step) + np.arange(np.ceil(2 * LOBES * step))
        distance = (taps - centres) / step
        weights = np.sinc(distance) * np.sinc(distance / LOBES) * (np.abs(distance) < LOBES)
        weights /= weights.sum(1, keepdims=True)
        rows = resized[:, np.clip(taps.astype(int), 0, length - 1)]
        resized = np.einsum("cykx,yk->cxy", rows, weights)
    return np.clip(resized + 0.5, 0, 255).astype(np.uint8)
