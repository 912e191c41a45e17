"""Softmax along each row of a float matrix: a maximum and a sum of exponentials, by rfactor."""

import numpy as np

TOLERANCE = 1e-5
COLS, ROWS = 2063, 3079
TEMPERATURE = 0.5


def inputs(rng, scale):
    shape = (int(ROWS * scale), int(COLS * scale))
    return [rng.standard_normal(shape, dtype=np.float32), TEMPERATURE], np.zeros(shape, np.float32)


def build(hl, variant):
    logits = hl.ImageParam(hl.Float(32), 2, "logits")
    temperature = hl.Param(hl.Float(32), "temperature")
    x, y = hl.Var("x"), hl.Var("y")
    r = hl.RDom([(0, logits.width())], "r")

    highest, raised, total, share, out = map(
        hl.Func, ["highest", "raised", "total", "share", "softmax"]
    )
    highest[y] = hl.Float(32).min()
    highest[y] = hl.max(highest[y], logits[r.x, y])
    raised[x, y] = hl.exp((logits[x, y] - highest[y]) * (1.0 / temperature))
    total[y] = 0.0
    total[y] += raised[r.x, y]
    share[y] = 1.0 / total[y]
    out[x, y] = raised[x, y] * share[y]

    if variant is None:
        for matrix in (logits, out):
            matrix.set_estimates([(0, COLS), (0, ROWS)])
        temperature.set_estimate(TEMPERATURE)
        return out, [logits, temperature]

    vec = hl.get_host_target().natural_vector_size(hl.Float(32))
    strip = 8 if variant == 1 else 32
    lanes = vec if variant == 2 else 2 * vec
    raised_vec = vec if variant == 4 else 2 * vec
    ro, ri = hl.RVar("ro"), hl.RVar("ri")
    lane, yo, yi = hl.Var("lane"), hl.Var("yo"), hl.Var("yi")

    out.split(y, yo, yi, strip).parallel(yo).vectorize(x, vec)
    for f in (highest, total):
        partial = f.update().split(r.x, ro, ri, lanes).rfactor(ri, lane)
        partial.compute_at(out, yi).vectorize(lane, lanes)
        partial.update().reorder(lane, ro).vectorize(lane, lanes)
        f.compute_at(out, yi).update().atomic().vectorize(ri)
    share.compute_at(out, yi)
    if variant != 3:
        raised.compute_at(out, yi).vectorize(x, raised_vec)
    return out, [logits, temperature]


def reference(logits, temperature):
    raised = np.exp((logits.astype(np.float64) - logits.max(1, keepdims=True)) / temperature)
    return (raised / raised.sum(1, keepdims=True)).astype(np.float32)
