import halide_nb as hl


def make_blur():
    src = hl.ImageParam(hl.UInt(16), 2, "src")
    x, y = hl.Var("x"), hl.Var("y")
    rows, out = hl.Func("rows"), hl.Func("out")
    rows[x, y] = src[x, y] + src[x + 1, y] + src[x + 2, y]
    out[x, y] = (rows[x, y] + rows[x, y + 1] + rows[x, y + 2]) / 9
    return out, src
