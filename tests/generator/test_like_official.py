"""The same uses of the Generator API give the same answers here and on Halide 21."""

import importlib
import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

REFUSED = "refused"
USES = {
    "run(Scale(), ramp, 2)": [0, 2, 4, 6],
    "run(Scale({'bias': '5'}), ramp, 2)": [5, 7, 9, 11],
    "run(Scale({'bias': 5.0}), ramp, 2)": [5, 7, 9, 11],
    "run(Scale(generator_params={'extra': True}), ramp, 2, 7)": [7, 9, 11, 13],
    "run(Scale({'extra': True}), ramp, 2, 0)": REFUSED,  # by a requirement
    "run(Scale({'unknown': 1}), ramp, 2)": REFUSED,
    "run(Scale({'src.type': 'uint8'}), ramp, 2)": REFUSED,
    "run(Scale(3), ramp, 2)": REFUSED,
    "run(Scale(), ramp)": REFUSED,
    "run(Scale(), ramp.astype(np.int8), 2)": REFUSED,
    "realize(Scale.call(hl.Buffer(ramp), 3))": [0, 3, 6, 9],
    "realize(Scale.call(k=3, src=hl.Buffer(ramp), generator_params={'bias': 1}))": [1, 4, 7, 10],
    "Scale.call(hl.Buffer(ramp), 300)": REFUSED,
    "Scale.call(hl.Buffer(ramp), 2, 3)": REFUSED,
    "Scale.call(hl.ImageParam(hl.Int(8), 1), 2)": REFUSED,
    "run(Loose({**shapes, 'out.type': 'uint8'}), np.int32(ramp), 1)": [1, 2, 3, 4],
    "run(Loose(shapes), np.int32(ramp), 1)": REFUSED,
    "setting(1.0, '1e3')": "1000.0",
    "setting(1.0, 2)": "2.0",
    "setting(1, '0x10')": REFUSED,
    "setting(True, 0)": "False",
    "setting('a', 3)": "'3'",
    "setting([1], [2])": REFUSED,
    "inside(lambda g: [g.using_autoscheduler(), g.out.dimensions(), g.out.defined()])": [0, 1, 0],
    "inside(lambda g: g.target() == hl.active_generator_context().target())": True,
    "inside(lambda g: g.target, target=hl.GeneratorParam(1), call=hl.GeneratorParam(2))": 1,
    "inside(lambda g: g.add_input('late', hl.InputScalar(int)))": REFUSED,
    "inside(lambda g: setattr(g, 'out', hl.Func()))": REFUSED,
    "inside(lambda g: 0, _private=hl.GeneratorParam(1))": REFUSED,
    "inside(lambda g: 0, other=hl.OutputBuffer(int, 1))": REFUSED,
}


def answers(hl):
    x, ramp, numbers = hl.Var("x"), np.arange(4, dtype=np.uint8), itertools.count()

    @hl.generator(name="like_scale")
    class Scale:
        bias, extra = hl.GeneratorParam(0), hl.GeneratorParam(False)
        src, k = hl.InputBuffer(hl.UInt(8), 1), hl.InputScalar(hl.UInt(8))
        out = hl.OutputBuffer(hl.UInt(8), 1)

        def configure(self):
            if self.extra:
                self.add_input("offset", hl.InputScalar(hl.UInt(8)))

        def generate(self):
            if self.extra:
                self.add_requirement(self.offset > 0, "offset is", self.offset)
            self.out[x] = self.src[x] * self.k + self.bias + (self.offset if self.extra else 0)

    @hl.generator(name="like_loose")
    class Loose:
        src, k = hl.InputBuffer(None, -1), hl.InputScalar(None)
        out = hl.OutputBuffer(None, None)

        def generate(self):
            self.out[x] = hl.cast(self.out.type(), self.src[x] + self.k)

    def run(generator, *inputs):
        out = np.zeros_like(ramp)
        generator.compile_to_callable()(*inputs, out)
        return out.tolist()

    def inside(look, settings=None, **fields):
        seen = []

        def generate(g):
            seen.append(look(g))
            g.out[x] = 0

        members = {**fields, "out": hl.OutputBuffer(int, 1), "generate": generate}
        name = f"Like{next(numbers)}"
        hl.generator(name=name)(type(name, (), members))(settings or {}).compile_to_callable()
        return seen[0]

    scope = {
        "hl": hl,
        "np": np,
        "ramp": ramp,
        "Scale": Scale,
        "Loose": Loose,
        "run": run,
        "inside": inside,
        "realize": lambda f: np.asarray(f.realize([4])).tolist(),
        "setting": lambda old, new: inside(
            lambda g: repr(g.p), {"p": new}, p=hl.GeneratorParam(old)
        ),
        "shapes": {"src.type": "int32", "src.dim": 1, "k.type": "int32", "out.dim": "1"},
    }

    def answer(use):
        try:
            with hl.GeneratorContext(hl.get_host_target()):
                return eval(use, scope)
        except (hl.HalideError, AssertionError, AttributeError, RuntimeError, ValueError):
            return REFUSED

    return {use: answer(use) for use in USES}


@pytest.mark.parametrize("module", ["halide_nb", "halide"])
def test_the_answers(module):
    process = subprocess.run([sys.executable, __file__, module], capture_output=True, check=False)
    assert process.returncode == 0, process.stderr.decode()
    assert json.loads(process.stdout) == USES


if __name__ == "__main__":
    print(json.dumps(answers(importlib.import_module(sys.argv[1]))))
