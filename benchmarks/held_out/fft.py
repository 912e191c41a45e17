"""256-point complex FFTs down the columns of float planes: radix-4 butterflies on Tuples."""

import numpy as np

TOLERANCE = 5e-5
WIDTH, BATCH = 1031, 10
PASSES = 4
POINTS = 4**PASSES


def inputs(rng, scale):
    shape = (max(1, int(BATCH * scale)), 2, POINTS, int(WIDTH * scale))
    return [rng.standard_normal(shape, dtype=np.float32)], np.zeros(shape, np.float32)


def times(a, b):
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def sum_and_difference(a, b):
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


def build(hl, variant):
    src = hl.ImageParam(hl.Float(32), 4, "src")
    x, y, q, k, s, part, n = map(hl.Var, ["x", "y", "q", "k", "s", "part", "n"])

    twiddle, out = hl.Func("twiddle"), hl.Func("fft")
    angle = hl.f32(-2 * np.pi / POINTS) * k
    twiddle[k] = (hl.cos(angle), hl.sin(angle))
    passes = []

    def term(frequency, start):
        """Of the transforms made so far, that of the samples which begin at `start`."""
        if not passes:
            return src[x, start, 0, n], src[x, start, 1, n]
        quarter = 4 ** (len(passes) - 1)
        value = passes[-1][x, frequency / quarter, frequency % quarter, start, n]
        return value[0], value[1]

    for index in range(PASSES):
        gap = POINTS // 4 ** (index + 1)
        terms = [term(k, s + r * gap) for r in range(4)]
        if passes:
            terms[1:] = [times(terms[r], twiddle[r * gap * k]) for r in range(1, 4)]
        even_sum, even_difference = sum_and_difference(terms[0], terms[2])
        odd_sum, (real, imaginary) = sum_and_difference(terms[1], terms[3])
        first, third = sum_and_difference(even_sum, odd_sum)
        second, fourth = sum_and_difference(even_difference, (imaginary, -real))
        f = hl.Func(f"pass_{index}")
        quarters = zip(first, second, third, fourth, strict=True)
        f[x, q, k, s, n] = tuple(hl.mux(q, list(values)) for values in quarters)
        passes.append(f)
    out[x, y, part, n] = hl.mux(part, list(term(y, 0)))
    out.bound(y, 0, POINTS).bound(part, 0, 2)

    if variant is None:
        for planes in (src, out):
            planes.set_estimates([(0, WIDTH), (0, POINTS), (0, 2), (0, BATCH)])
        return out, [src]

    vec = hl.get_host_target().natural_vector_size(hl.Float(32))
    strip = (2 if variant == 1 else 4) * vec
    xo, xi, task = hl.Var("xo"), hl.Var("xi"), hl.Var("task")

    out.split(x, xo, xi, strip).reorder(xi, part, y, xo, n).fuse(xo, n, task).parallel(task)
    out.vectorize(xi, vec).unroll(xi).unroll(part)
    if variant == 4:
        out.reorder(y, part)
    twiddle.compute_root()
    for f in passes:
        f.compute_at(out, task).bound(q, 0, 4).reorder(q, x, k, s).unroll(q).vectorize(x, vec)
    if variant == 2:
        passes[1].unroll(k)
    if variant == 3:
        passes[0].compute_at(passes[1], s)
    return out, [src]


def reference(planes):
    spectrum = np.fft.fft(planes[:, 0] + 1j * planes[:, 1].astype(np.float64), axis=1)
    return np.stack([spectrum.real, spectrum.imag], 1).astype(np.float32)
