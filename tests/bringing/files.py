"""A Generator as it is written for official Halide, with a helper beside it."""

import numpy as np

HELPER = """\
from __future__ import annotations

from dataclasses import dataclass

from halide import BoundaryConditions, u16


@dataclass
class Edges:
    source: object

    def widened(self, x, y):
        return u16(BoundaryConditions.repeat_edge(self.source)[x, y])
"""
GENERATOR = """\
import halide as hl
import halide.imageio
from halide import Func, Var

from edges import Edges

x, y = Var("x"), Var("y")


@hl.alias(wide={"taps": 5})
@hl.generator(name="soften")
class Soften:
    taps = hl.GeneratorParam(3)
    src = hl.InputBuffer(hl.UInt(8), 2)
    bias = hl.InputScalar(hl.UInt(16))
    out = hl.OutputBuffer(hl.UInt(16), 2)

    def generate(self):
        rows, r = Func("rows"), hl.RDom([(0, self.taps)], "r")
        rows[x, y] = hl.sum(Edges(self.src).widened(x + r.x, y))
        self.out[x, y] = rows[x, y] + rows[x, y + 1] + self.bias
        self.src.set_estimates([(0, 96), (0, 64)])
        self.out.set_estimates([(0, 96), (0, 64)])
        self.bias.set_estimate(2)
        self.out.output_buffer().dim(0).set_min(0)
        if not self.using_autoscheduler():
            self.out.vectorize(x, 8)


hl.main()
"""
PHOTO = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)


def write_generator(folder, name="soften.py"):
    folder.mkdir(exist_ok=True)
    (folder / "edges.py").write_text(HELPER)
    (folder / name).write_text(GENERATOR)
    return folder / name


def softened(taps=3, bias=2):
    padded = np.pad(PHOTO, ((0, 1), (0, taps)), "edge").astype(np.uint16)
    rows = sum(padded[:, i : i + 96] for i in range(taps))
    return rows[:-1] + rows[1:] + bias
