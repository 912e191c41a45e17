"""Adjoints of the kinds that training needs. Each gives its outputs' extents and its inputs'."""

import halide_nb as hl

x, y = hl.Var("x"), hl.Var("y")


def _squares(f, like):
    r, loss = hl.RDom(like, "r"), hl.Func("loss")
    loss[()] = 0.0
    loss[()] += (f[r.x, r.y] - like[r.x, r.y]) ** 2
    return loss


def _images(*names):
    return (hl.ImageParam(hl.Float(32), 2, name) for name in names)


def loss(width, height):
    src, wanted = _images("src", "wanted")
    return _squares(src, wanted), (), {src: (width, height), wanted: (width, height)}


def _filtering(width, height):
    src, weights, wanted = _images("src", "weights", "wanted")
    edged, k, filtered = (
        hl.BoundaryConditions.repeat_edge(src),
        hl.RDom(weights),
        hl.Func("filtered"),
    )
    filtered[x, y] = 0.0
    filtered[x, y] += edged[x + k.x - 2, y + k.y - 2] * weights[k.x, k.y]
    inputs = {src: (width, height), weights: (5, 5), wanted: (width, height)}
    return hl.propagate_adjoints(_squares(filtered, wanted)), src, weights, inputs


def filter_weights(width, height):
    """A large reduction into a few points."""
    d, _, weights, inputs = _filtering(width, height)
    return d[weights], (5, 5), inputs


def filter_input(width, height):
    """A scatter into a large image, through the boundary's clamps."""
    d, src, _, inputs = _filtering(width, height)
    return d[src], (width, height), inputs


def tone_curve(width, height):
    """A scatter into a small table."""
    src, curve, wanted = _images("src", "curve", "wanted")
    toned = hl.Func("toned")
    at = hl.clamp(hl.i32(src[x, y] * 31), 0, 30)
    toned[x, y] = hl.lerp(curve[at, 0], curve[at + 1, 0], src[x, y] * 31 - at)
    d = hl.propagate_adjoints(_squares(toned, wanted))
    return d[curve], (32, 1), {src: (width, height), curve: (32, 1), wanted: (width, height)}


def warp(width, height):
    """A scatter that data steers over a large image."""
    src, flow, wanted = _images("src", "flow", "wanted")
    warped, shift = hl.Func("warped"), hl.i32(flow[x, y] * 8)
    column = hl.clamp(x + shift, 0, src.width() - 1)
    warped[x, y] = src[column, hl.clamp(y - shift, 0, src.height() - 1)]
    d = hl.propagate_adjoints(_squares(warped, wanted))
    return d[src], (width, height), dict.fromkeys((src, flow, wanted), (width, height))


def estimated(build, width, height):
    out, extents, inputs = build(width, height)
    for image, sizes in ((out, extents), *inputs.items()):
        image.set_estimates([(0, size) for size in sizes])
    return out, list(inputs)


ALL = [loss, filter_weights, filter_input, tone_curve, warp]
