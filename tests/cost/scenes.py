"""Small pipelines, run under the text of a schedule and costed on a machine that never changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import halide_nb as hl
from halide_nb.cost.hints import Script, find_hints
from halide_nb.cost.machine import Level, Machine
from halide_nb.cost.model import predict
from halide_nb.cost.workload import Workload
from halide_nb.explorer.cell import Cell
from halide_nb.language.snapshot import identity_of, snapshot
from halide_nb.language.source.reading import FILE
from halide_nb.runtime.compiler import compile_pipeline

FIRST_LINE = 2  # as under %%schedule
TARGET = hl.get_host_target()
LANES = TARGET.natural_vector_size(hl.Float(32))
MACHINE = Machine(
    cores=4,
    vector_bytes=4 * LANES,
    hertz=3e9,
    flops=3e9 * 4 * LANES,
    levels=(
        Level("L1", 32 << 10, 300e9, 1200e9, is_shared=False),
        Level("L2", 512 << 10, 100e9, 400e9, is_shared=False),
        Level("L3", 8 << 20, 50e9, 150e9, is_shared=True),
        Level("memory", float("inf"), 15e9, 30e9, is_shared=True),
    ),
)
x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")


class Scene:
    def __init__(self, out, inputs, shape):
        self.algorithm, _ = snapshot(out, TARGET, list(inputs))
        self.parameters = [identity_of(parameter) for parameter in inputs]
        self.inputs, self.shape = list(inputs.values()), shape

    def under(self, text, target=TARGET):
        return Scheduled(self, text, hl.Target(target))


@dataclass
class Scheduled:
    scene: Scene
    text: str
    target: hl.Target

    def __post_init__(self):
        scene, target = self.scene, self.target
        self.schedule, _ = Cell(self.text, FIRST_LINE).run(scene.algorithm, target)
        self.compiled = compile_pipeline(scene.algorithm, self.schedule, target, scene.parameters)
        self.arguments = [*scene.inputs, np.zeros(scene.shape, np.float32)]
        self.workload = Workload(self.compiled, self.arguments)
        self.prediction = predict(self.workload, MACHINE)
        script = Script(self.text, FILE, FIRST_LINE)
        self.hints = find_hints(self.prediction, scene.algorithm, self.schedule, script)

    @cached_property
    def result(self):
        self.compiled.function(*self.arguments)
        return self.arguments[-1]


def noise(*shape):
    return np.random.default_rng(0).random(shape, dtype=np.float32)


def image(name="src", dimensions=2):
    return hl.ImageParam(hl.Float(32), dimensions, name)


def blur(width=1024, height=512, taps=5):
    src, across, out = image(), hl.Func("across"), hl.Func("out")
    across[x, y] = sum(src[x + i, y] for i in range(taps))
    out[x, y] = sum(across[x, y + i] for i in range(taps))
    return Scene(out, {src: noise(height + taps, width + taps)}, (height, width))


def variable_blur():
    """Its window is as tall as a Param says."""
    src, reach = image(), hl.Param(hl.Int(32), "reach")
    doubled, out = hl.Func("doubled"), hl.Func("out")
    doubled[x, y] = src[x, y] * 2
    out[x, y] = doubled[x, y] + doubled[x, y + reach]
    return Scene(out, {src: noise(1030, 1024), reach: 3}, (1024, 1024))


def transpose(is_staged=False, side=500):
    src, doubled, out = image(), hl.Func("doubled"), hl.Func("out")
    doubled[x, y] = src[x, y] * 2
    out[x, y] = (doubled if is_staged else src)[y, x]
    return Scene(out, {src: noise(side, side)}, (side, side))


def product(size=256, depth=256):
    a, b, dot, out = image("a"), image("b"), hl.Func("dot"), hl.Func("out")
    k = hl.RDom([(0, a.width())], "k")
    dot[x, y] = 0.0
    dot[x, y] += a[k.x, y] * b[x, k.x]
    out[x, y] = dot[x, y]
    return Scene(out, {a: noise(size, depth), b: noise(depth, size)}, (size, size))


def total():
    src, out = image(dimensions=1), hl.Func("out")
    r = hl.RDom([(0, src.width())], "r")
    out[()] = 0.0
    out[()] += src[r.x]
    return Scene(out, {src: noise(100_003)}, ())


def brighten(pixels):
    src, out = image(dimensions=3), hl.Func("out")
    out[x, y, c] = src[x, y, c] * hl.sqrt(src[x, y, 0])
    return Scene(out, {src: pixels}, pixels.shape)


def look_up():
    src, table, out = image(), image("table", 1), hl.Func("out")
    out[x, y] = table[hl.clamp(hl.i32(src[x, y] * 4096), 0, 4095)]
    return Scene(out, {src: noise(256, 256), table: noise(4096)}, (256, 256))
