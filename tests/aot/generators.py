"""Generators for either package. Run as `generators.py PACKAGE FLAGS...`."""

import importlib
import sys

import numpy as np

SCALARS = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
SCALARS += ["float32", "float64"]
CURVE = (np.arange(256) ** 2 // 255).astype(np.uint8)


def define(hl):
    x, y = hl.Var("x"), hl.Var("y")

    @hl.generator(name="smooth")
    class Smooth:
        src = hl.InputBuffer(hl.UInt(8), 2)
        gain = hl.InputScalar(hl.Float(32))
        out = hl.OutputBuffer(hl.Float(32), 2)

        def generate(self):
            rows = hl.Func("rows")
            rows[x, y] = hl.f32(self.src[x, y]) + self.src[x + 1, y]
            self.out[x, y] = (rows[x, y] + rows[x, y + 1]) * self.gain
            rows.compute_root().parallel(y)
            self.out.parallel(y).vectorize(x, 4)
            self.gain.set_range(0.0, 4.0)
            self.gain.set_estimate(1.5)
            self.src.set_estimates([(0, 65), (0, 33)])
            self.out.set_estimates([(0, 64), (0, 32)])

    @hl.generator(name="curve")
    class Curve:
        src = hl.InputBuffer(hl.UInt(8), 2)
        out = hl.OutputBuffer([hl.UInt(8), hl.Int(32)], 2)

        def generate(self):
            self.out[x, y] = (hl.Buffer(CURVE)[hl.i32(self.src[x, y])], x - y)
            self.out.parallel(y)

    @hl.generator(name="scalars")
    class Scalars:
        out = hl.OutputBuffer(hl.Float(64), 1)

        def configure(self):
            for name in SCALARS:
                kind, bits = name.rstrip("0123456789"), int(name.lstrip("abfilnotu") or 1)
                type_ = {"int": hl.Int, "float": hl.Float}.get(kind, hl.UInt)(bits)
                self.add_input(f"a_{name}", hl.InputScalar(type_))

        def generate(self):
            values = [hl.f64(getattr(self, f"a_{name}")) for name in SCALARS]
            self.out[x] = hl.mux(x, values)
            self.a_int8.set_range(hl.i8(-100), hl.i8(100))
            self.a_int64.set_estimate(-(1 << 30))
            self.a_float64.set_estimate(0.25)


if __name__ == "__main__":
    package = importlib.import_module(sys.argv.pop(1))
    define(package)
    package.main()
