"""Two-way exponential smoothing of a planar float RGB image: serial scans and transposes."""

import numpy as np

TOLERANCE = 1e-5
WIDTH, HEIGHT = 1539, 1027
DECAY = 0.875


def inputs(rng, scale):
    shape = (3, int(HEIGHT * scale), int(WIDTH * scale))
    return [rng.random(shape, dtype=np.float32), DECAY], np.zeros(shape, np.float32)


def build(hl, variant):
    src = hl.ImageParam(hl.Float(32), 3, "src")
    decay = hl.Param(hl.Float(32), "decay")
    x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")

    def smooth_and_transpose(f, length, name, turned_name):
        scan, block, turned = map(hl.Func, [name, f"{name}_block", turned_name])
        r = hl.RDom([(1, length - 1)], f"{name}_r")
        scan[x, y, c] = f[x, y, c]
        for at, before in ((r.x, r.x - 1), (length - 1 - r.x, length - r.x)):
            scan[x, at, c] = (1.0 - decay) * scan[x, at, c] + decay * scan[x, before, c]
        block[x, y, c] = scan[x, y, c]
        turned[x, y, c] = block[y, x, c]
        return scan, block, turned

    first = smooth_and_transpose(src, src.height(), "columns", "turned")
    second = smooth_and_transpose(first[-1], src.width(), "rows", "recursive_filter")
    out = second[-1]
    out.bound(c, 0, 3)

    if variant is None:
        for image in (src, out):
            image.set_estimates([(0, WIDTH), (0, HEIGHT), (0, 3)])
        decay.set_estimate(DECAY)
        return out, [src, decay]

    vec = hl.get_host_target().natural_vector_size(hl.Float(32))
    xo, yo, xi, yi, strip = map(hl.Var, ["xo", "yo", "xi", "yi", "strip"])

    # A strip is several vectors wide, so that their scans hide one another's latency.
    for scan, block, turned in (first, second):
        last = turned is out
        vectors = 2 if variant == 1 and last else 4
        side = 4 if variant == 2 and last else 8
        turned.split(y, strip, y, vectors * vec).tile(x, y, xo, yo, xi, yi, side, side)
        turned.vectorize(xi).unroll(yi).parallel(strip)
        if variant == 4 and last:
            turned.reorder(yo, xo)
        if not (variant == 3 and last):
            inner = yo if variant == 4 and last else xo
            block.compute_at(turned, inner).vectorize(x).unroll(y)
        scan.compute_at(turned, strip).vectorize(x, vec).unroll(x)
        for index in range(2):
            update = scan.update(index)
            update.reorder(x, scan.rvars(index)[0]).vectorize(x, vec).unroll(x)
    first[-1].compute_at(out, c)
    return out, [src, decay]


def reference(image, decay):
    smooth = image.astype(np.float64)
    for _ in range(2):
        for rows in (smooth, smooth[:, ::-1]):
            for y in range(1, rows.shape[1]):
                rows[:, y] = (1 - decay) * rows[:, y] + decay * rows[:, y - 1]
        smooth = smooth.swapaxes(1, 2)
    return smooth.astype(np.float32)
