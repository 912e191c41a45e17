import re

import numpy as np
import pytest

import halide_nb as hl

DEBUG = hl.Target("host-debug")


def doubled(name):
    src, gain = hl.ImageParam(hl.UInt(8), 2, "src"), hl.Param(hl.Float(32), "gain", 1.5)
    x, y = hl.Var("x"), hl.Var("y")
    whole, row, point, out = map(hl.Func, ("whole", name, "point", "out"))
    whole[x, y] = src[x, y] * gain
    row[x, y] = hl.i16(whole[x, y])
    point[x, y] = row[x, y] * 2
    out[x, y] = point[x, y]
    whole.compute_root()
    row.compute_at(out, y)
    point.compute_at(out, x)
    out.vectorize(x, 4)
    src.set(hl.Buffer(np.full((2, 8), 4, np.uint8)))
    return out


def log(capsys):
    return re.sub("0x[0-9a-f]+", "ADDRESS", capsys.readouterr().out).splitlines()


@pytest.mark.parametrize("name", ["row", "line"])  # The second must not reuse the first's code.
def test_a_call_logs_its_arguments_and_heap_allocations(name, capsys):
    out = doubled(name)
    assert np.array_equal(out.realize([8, 2], DEBUG), np.full((2, 8), 12))
    shape = "ADDRESS, {min 0, extent 8, stride 1}, {min 0, extent 2, stride 8}"
    assert log(capsys) == [
        f"Entering pipeline out for {DEBUG}",
        "  gain: float32 = 1.500000",
        f"  src: input of uint8 at {shape}",
        f"  out: output of int16 at {shape}",
        "Allocating 64 bytes for whole",
        *[f"Allocating 16 bytes for {name}", f"Freeing {name}"] * 2,
        "Freeing whole",
        "Leaving pipeline out",
    ]


def test_a_call_that_fails_has_logged_its_arguments(capsys):
    with pytest.raises(hl.HalideError, match="src"):
        doubled("row").realize([12, 2], DEBUG)
    assert "extent 12" in log(capsys)[3]


def test_an_extern_stage_is_logged(capsys):
    def blank(out):
        return 0

    f = hl.Func("f")
    f.define_extern(blank, [], hl.Int(32), 1)
    f.realize([2], DEBUG)
    assert re.fullmatch(r"Calling the extern stage \w*blank", log(capsys)[-2])
