"""Packed 4:2:2 video to packed BGRA in fixed point: byte shuffles, widening, saturation."""

import numpy as np

TOLERANCE = 0
WIDTH, HEIGHT = 4102, 2161
# BT.709 with studio swing, in 256ths: the gain of luma, and of (U, V) for blue, green and red.
LUMA_GAIN = 298
CHROMA_GAINS = ((541, 0), (-55, -136), (0, 459))


def inputs(rng, scale):
    pairs, h = int(WIDTH * scale / 2), int(HEIGHT * scale)
    # One more pair than the output has, for the chroma to the right of the last pixel.
    video = rng.integers(16, 236, (h, 4 * (pairs + 1)), dtype=np.uint8)
    return [video], np.zeros((h, 2 * pairs, 4), np.uint8)


def build(hl, variant):
    src = hl.ImageParam(hl.UInt(8), 2, "src")
    x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")

    sited, chroma, out = map(hl.Func, ["sited", "chroma", "uyvy_to_bgra"])
    sited[x, y, c] = src[4 * x + 2 * c, y]
    here, right = sited[x / 2, y, c], sited[x / 2 + 1, y, c]
    chroma[x, y, c] = hl.select(x % 2 == 0, here, hl.u8((hl.u16(here) + right + 1) / 2))
    luma = LUMA_GAIN * hl.i32(hl.i16(src[2 * x + 1, y]) - 16)
    u, v = (hl.i32(hl.i16(chroma[x, y, i]) - 128) for i in range(2))
    colours = [hl.u8_sat((luma + a * u + b * v + 128) >> 8) for a, b in CHROMA_GAINS]
    out[c, x, y] = hl.mux(c, [*colours, hl.u8(255)])
    out.bound(c, 0, 4)

    if variant is None:
        src.set_estimates([(0, 2 * WIDTH + 4), (0, HEIGHT)])
        out.set_estimates([(0, 4), (0, WIDTH), (0, HEIGHT)])
        return out, [src]

    vec = hl.get_host_target().natural_vector_size(hl.UInt(8))
    strip = 32 if variant == 1 else 8
    out_vec = vec // 2 if variant == 2 else vec
    yo, yi = hl.Var("yo"), hl.Var("yi")

    out.output_buffer().dim(1).set_stride(4)
    out.split(y, yo, yi, strip).parallel(yo).unroll(c).vectorize(x, out_vec)
    chroma.compute_at(out, yi).align_bounds(x, 2).vectorize(x, vec if variant == 4 else 2 * vec)
    sited.compute_at(out, yi if variant == 3 else yo).reorder(c, x, y).unroll(c).vectorize(x, vec)
    return out, [src]


def reference(video):
    wide = video.astype(np.int64)
    luma = LUMA_GAIN * (wide[:, 1:-4:2] - 16)
    doubled = (wide[:, offset::4].repeat(2, 1) for offset in (0, 2))
    u, v = ((plane[:, :-2] + plane[:, 1:-1] + 1) // 2 - 128 for plane in doubled)
    colours = [np.clip((luma + a * u + b * v + 128) >> 8, 0, 255) for a, b in CHROMA_GAINS]
    return np.stack([*colours, np.full_like(luma, 255)], -1).astype(np.uint8)
