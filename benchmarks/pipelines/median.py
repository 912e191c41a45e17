"""5x5 median of a uint8 image by sorting networks: Tuples, and a deep graph of min and max."""

import numpy as np

TOLERANCE = 0
WIDTH, HEIGHT = 4111, 3079
SIDE = 5


def inputs(rng, scale):
    shape = (int(HEIGHT * scale), int(WIDTH * scale))
    return [rng.integers(0, 256, shape, dtype=np.uint8)], np.zeros(shape, np.uint8)


def comparators(count):
    """The pairs of Batcher's odd-even merge sort."""
    for run in (1 << n for n in range((count - 1).bit_length())):
        for gap in (run >> n for n in range(run.bit_length())):
            for start in range(gap % run, count - gap, 2 * gap):
                for i in range(start, min(start + gap, count - gap)):
                    if i // (2 * run) == (i + gap) // (2 * run):
                        yield i, i + gap


def build(hl, variant):
    src = hl.ImageParam(hl.UInt(8), 2, "src")
    x, y = hl.Var("x"), hl.Var("y")
    offsets = range(-(SIDE // 2), SIDE // 2 + 1)

    def sort(values):
        for i, j in comparators(len(values)):
            values[i], values[j] = hl.min(values[i], values[j]), hl.max(values[i], values[j])
        return values

    edged = hl.BoundaryConditions.repeat_edge(src)
    padded, columns, out = map(hl.Func, ["padded", "columns", "median"])
    padded[x, y] = edged[x, y]
    columns[x, y] = tuple(sort([padded[x, y + j] for j in offsets]))
    grid = [sort([columns[x + i, y][rank] for i in offsets]) for rank in range(SIDE)]
    # With rows and columns in order, the values near two of the corners cannot be the median.
    half = SIDE * SIDE // 2 + 1
    candidates = [
        grid[j][i]
        for j, i in np.ndindex(SIDE, SIDE)
        if (j + 1) * (i + 1) <= half and (SIDE - j) * (SIDE - i) <= half
    ]
    out[x, y] = sort(candidates)[len(candidates) // 2]

    if variant is None:
        for image in (src, out):
            image.set_estimates([(0, WIDTH), (0, HEIGHT)])
        return out, [src]

    vec = hl.get_host_target().natural_vector_size(hl.UInt(8))
    strip = 64 if variant == 1 else 32
    columns_vec = 2 * vec if variant == 2 else vec
    tail = hl.TailStrategy.GuardWithIf if variant == 4 else hl.TailStrategy.ShiftInwards
    yo, yi = hl.Var("yo"), hl.Var("yi")

    out.split(y, yo, yi, strip, tail).parallel(yo).vectorize(x, vec)
    columns.compute_at(out, yi).vectorize(x, columns_vec)
    padded.store_at(out, yo).compute_at(out, yi if variant == 3 else yo).vectorize(x, vec)
    return out, [src]


def reference(image):
    from scipy.ndimage import median_filter

    return median_filter(image, SIDE, mode="nearest")
