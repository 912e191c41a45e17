"""Non-local means of a float image: patch distances over a search window, a Tuple reduction."""

import numpy as np

TOLERANCE = 2e-5
WIDTH, HEIGHT = 1031, 643
PATCH, SEARCH = 2, 3  # Radii.
FALLOFF = 1.5


def inputs(rng, scale):
    shape = (int(HEIGHT * scale), int(WIDTH * scale))
    return [rng.random(shape, dtype=np.float32), FALLOFF], np.zeros(shape, np.float32)


def build(hl, variant):
    src = hl.ImageParam(hl.Float(32), 2, "src")
    falloff = hl.Param(hl.Float(32), "falloff")
    x, y, dx, dy = map(hl.Var, ["x", "y", "dx", "dy"])
    patch = range(-PATCH, PATCH + 1)
    s = hl.RDom([(-SEARCH, 2 * SEARCH + 1)] * 2, "s")

    padded, squared, columns, sums, out = map(
        hl.Func, ["padded", "squared", "columns", "sums", "nl_means"]
    )
    padded[x, y] = hl.BoundaryConditions.repeat_edge(src)[x, y]
    difference = padded[x, y] - padded[x + dx, y + dy]
    squared[x, y, dx, dy] = difference * difference
    columns[x, y, dx, dy] = sum(squared[x, y + j, dx, dy] for j in patch)
    weight = hl.exp(-falloff * sum(columns[x + i, y, s.x, s.y] for i in patch))
    sums[x, y] = (0.0, 0.0)
    sums[x, y] = (sums[x, y][0] + weight * padded[x + s.x, y + s.y], sums[x, y][1] + weight)
    out[x, y] = sums[x, y][0] / sums[x, y][1]

    if variant is None:
        for image in (src, out):
            image.set_estimates([(0, WIDTH), (0, HEIGHT)])
        falloff.set_estimate(FALLOFF)
        return out, [src, falloff]

    vec = hl.get_host_target().natural_vector_size(hl.Float(32))
    tile_w = (6 if variant == 1 else 4) * vec
    tile_h = 16 if variant == 2 else 8
    xo, yo, xi, yi = map(hl.Var, ["xo", "yo", "xi", "yi"])

    out.tile(x, y, xo, yo, xi, yi, tile_w, tile_h).vectorize(xi, vec).parallel(yo)
    padded.compute_at(out, yo if variant == 3 else xo).vectorize(x, vec)
    sums.compute_at(out, xo).vectorize(x, vec)
    sums.update().reorder(x, y, s.x, s.y).vectorize(x, vec)
    columns.compute_at(sums, s.x).vectorize(x, vec)
    if variant == 4:
        squared.compute_at(sums, s.x).vectorize(x, vec)
    else:
        columns.reorder(y, x).unroll(y)
    return out, [src, falloff]


def reference(image, falloff):
    windows = np.lib.stride_tricks.sliding_window_view
    padded = np.pad(image.astype(np.float64), PATCH + SEARCH, mode="edge")
    shifted = windows(padded, np.add(image.shape, 2 * PATCH))
    total = weights = 0
    for at in np.ndindex(shifted.shape[:2]):
        squared = (shifted[SEARCH, SEARCH] - shifted[at]) ** 2
        weight = np.exp(-falloff * windows(squared, image.shape).sum((0, 1)))
        total = total + weight * shifted[at][PATCH:-PATCH, PATCH:-PATCH]
        weights = weights + weight
    return (total / weights).astype(np.float32)
