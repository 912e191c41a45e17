"""Two times that bound a pipeline on this machine: moving its data, and its arithmetic."""

from functools import cache, partial

import numpy as np

LANES = 16  # Of 32 bits: one cache line.
ROW_BYTES = 8192


@cache
def _compiled_copy(hl):
    """Each row of the output is filled with the sum of a row of the input."""
    src = hl.ImageParam(hl.UInt(32), 3, "src")
    lane, x, y = hl.Var("lane"), hl.Var("x"), hl.Var("y")
    total, out = hl.Func("total"), hl.Func("copy")
    r = hl.RDom([(0, src.dim(1).extent())], "r")
    total[lane, y] = hl.u32(0)
    total[lane, y] += src[lane, r.x, y]
    out[lane, x, y] = total[lane, y]
    yo, yi = hl.Var("yo"), hl.Var("yi")
    out.bound(lane, 0, LANES).vectorize(lane)
    out.split(y, yo, yi, 16, hl.TailStrategy.GuardWithIf).parallel(yo)
    total.compute_at(out, yi).vectorize(lane).update().vectorize(lane)
    return out.compile_to_callable([src])


def copier(hl, inputs, output):
    """A call that reads the largest input and writes the output, and does little else."""
    source = max(map(np.asarray, inputs), key=lambda array: array.nbytes)
    rows = max(max(source.nbytes, output.nbytes) // ROW_BYTES, 1)

    def in_rows(array):
        data = array.reshape(-1).view(np.uint8)
        data = data[-data.ctypes.data % (4 * LANES) :]
        lines = len(data) // (rows * 4 * LANES)
        return data[: rows * lines * 4 * LANES].view(np.uint32).reshape(rows, lines, LANES)

    return partial(_compiled_copy(hl), in_rows(source), in_rows(output))


def arithmetic_seconds(output, params, values):
    """The operations that our code does on these values, at the measured peak rate."""
    from halide_nb import get_jit_target_from_environment
    from halide_nb.cost.roofline import roofline
    from halide_nb.language.snapshot import identity_of, snapshot
    from halide_nb.runtime.compiler import compile_pipeline

    target = get_jit_target_from_environment()
    identities = list(map(identity_of, params))
    compiled = compile_pipeline(*snapshot(output, target, params), target, identities)
    roof = roofline(compiled, values, seconds=1)
    return roof.operations / roof.peak_rate
