"""Pointwise layer of a quantised network: uint8 by int8 dot products, fixed-point rescaling."""

import numpy as np

TOLERANCE = 0
WIDTH, HEIGHT = 167, 113
IN_CHANNELS, OUT_CHANNELS = 256, 256
GROUP = 4  # Input channels whose weights are stored together.
SHIFT, ZERO_POINT = 9, 120


def inputs(rng, scale):
    w, h = int(WIDTH * scale), int(HEIGHT * scale)
    features = rng.integers(0, 256, (h, w, IN_CHANNELS), dtype=np.uint8)
    weights = rng.integers(-127, 128, (IN_CHANNELS // GROUP, OUT_CHANNELS, GROUP), dtype=np.int8)
    bias = rng.integers(-5000, 5000, OUT_CHANNELS) - 128 * weights.sum((0, 2))
    multiplier = rng.integers(1 << 28, 1 << 29, OUT_CHANNELS, dtype=np.int32)
    args = [features, weights, bias.astype(np.int32), multiplier, ZERO_POINT]
    return args, np.zeros((h, w, OUT_CHANNELS), np.uint8)


def build(hl, variant):
    features = hl.ImageParam(hl.UInt(8), 3, "features")
    weights = hl.ImageParam(hl.Int(8), 3, "weights")
    bias = hl.ImageParam(hl.Int(32), 1, "bias")
    multiplier = hl.ImageParam(hl.Int(32), 1, "multiplier")
    zero_point = hl.Param(hl.Int(32), "zero_point")
    c, x, y = hl.Var("c"), hl.Var("x"), hl.Var("y")

    r = hl.RDom([(0, GROUP), (0, IN_CHANNELS // GROUP)], "r")
    total, out = hl.Func("total"), hl.Func("quantised_layer")
    total[c, x, y] = bias[c]
    product = hl.i16(features[GROUP * r.y + r.x, x, y]) * hl.i16(weights[r.x, c, r.y])
    total[c, x, y] += hl.i32(product)
    scaled = hl.i32((hl.i64(total[c, x, y]) * hl.i64(multiplier[c]) + (1 << 30)) >> 31)
    out[c, x, y] = hl.u8_sat(((scaled + (1 << SHIFT - 1)) >> SHIFT) + zero_point)
    out.bound(c, 0, OUT_CHANNELS)
    params = [features, weights, bias, multiplier, zero_point]

    if variant is None:
        features.set_estimates([(0, IN_CHANNELS), (0, WIDTH), (0, HEIGHT)])
        weights.set_estimates([(0, GROUP), (0, OUT_CHANNELS), (0, IN_CHANNELS // GROUP)])
        for vector in (bias, multiplier):
            vector.set_estimates([(0, OUT_CHANNELS)])
        zero_point.set_estimate(ZERO_POINT)
        out.set_estimates([(0, OUT_CHANNELS), (0, WIDTH), (0, HEIGHT)])
        return out, params

    vec = hl.get_host_target().natural_vector_size(hl.Int(32))
    tile_c = (4 if vec >= 16 else 2) * vec
    tile_x = 4 if variant == 1 else 5
    co, ci, xo, xi = map(hl.Var, ["co", "ci", "xo", "xi"])

    features.dim(1).set_stride(IN_CHANNELS)
    weights.dim(0).set_bounds(0, GROUP).dim(1).set_stride(GROUP)
    out.tile(c, x, co, xo, ci, xi, tile_c, tile_x).parallel(y)
    out.vectorize(ci, vec if variant == 3 else tile_c).unroll(xi)
    if variant == 4:
        out.reorder(xo, co)
    total.compute_at(out, xo if variant == 4 else co).vectorize(c, vec).unroll(c).unroll(x)
    update = total.update().reorder(r.x, c, x, r.y)
    update.atomic().vectorize(r.x).vectorize(c, vec).unroll(c).unroll(x)
    if variant == 2:
        update.unroll(r.y, 2)
    return out, params


def reference(features, weights, bias, multiplier, zero_point):
    matrix = weights.transpose(0, 2, 1).reshape(IN_CHANNELS, OUT_CHANNELS)
    total = (features.astype(np.float64) @ matrix).astype(np.int64) + bias
    scaled = (total * multiplier + (1 << 30)) >> 31
    return np.clip(((scaled + (1 << SHIFT - 1)) >> SHIFT) + zero_point, 0, 255).astype(np.uint8)
