"""The two halves of an unsharp mask, as Generators."""

import halide_nb as hl

x, y, yi = hl.vars("x y yi")


@hl.generator(name="box_blur")
class BoxBlur:
    radius = hl.GeneratorParam(1)
    src = hl.InputBuffer(hl.UInt(8), 2)
    blurred = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(self):
        edged, rows = hl.BoundaryConditions.repeat_edge(self.src), hl.Func("rows")
        offsets = range(-self.radius, self.radius + 1)
        rows[x, y] = sum(hl.u16(edged[x + dx, y]) for dx in offsets)
        self.blurred[x, y] = hl.u8(sum(rows[x, y + dy] for dy in offsets) / len(offsets) ** 2)

        lanes = self.natural_vector_size(hl.UInt(16))
        self.blurred.split(y, y, yi, 32).parallel(y).vectorize(x, lanes)
        rows.store_at(self.blurred, y).compute_at(self.blurred, yi).vectorize(x, lanes)


@hl.generator(name="add_detail")
class AddDetail:
    src = hl.InputBuffer(hl.UInt(8), 2)
    blurred = hl.InputBuffer(hl.UInt(8), 2)
    amount = hl.InputScalar(hl.Float(32))
    sharp = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(self):
        value = hl.f32(self.src[x, y])
        self.sharp[x, y] = hl.u8_sat(value + self.amount * (value - self.blurred[x, y]))

        if self.using_autoscheduler():
            for image in (self.src, self.blurred, self.sharp):
                image.set_estimates([(0, 1920), (0, 1080)])
        else:
            self.sharp.parallel(y).vectorize(x, self.natural_vector_size(hl.Float(32)))


if __name__ == "__main__":
    hl.main()
