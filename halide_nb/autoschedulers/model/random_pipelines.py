"""Seeded random pipelines of the kinds that people write, to train cost models on."""

from __future__ import annotations

import operator
import random
from functools import reduce
from typing import Any, NamedTuple

import halide_nb as hl
from halide_nb.language.snapshot import snapshot
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.schedule import Schedule

_SMALLEST, _LARGEST = 50_000, 12_000_000  # points of a Func
_MOST_TERMS = 400_000_000  # of a reduction


class _Value(NamedTuple):
    """A Func that may be read from 0 up to these extents. The last is of its channels."""

    func: Any
    width: int
    height: int
    depth: int

    @property
    def points(self) -> int:
        return self.width * self.height * self.depth


def random_pipeline(seed: int) -> tuple[Algorithm, Schedule]:
    """With estimates, and a schedule that holds only its promises. Any input values will do."""
    return snapshot(_Builder(random.Random(seed)).build())


class _Builder:
    def __init__(self, rng: random.Random) -> None:
        self._rng, self._count = rng, 0
        self._x, self._y, self._c = map(hl.Var, "xyc")
        self._type = rng.choice([hl.Float(32)] * 4 + [hl.UInt(16), hl.Int(32), hl.UInt(8)])

    def build(self) -> Any:
        rng = self._rng
        depth = rng.choice([1, 1, 1, 3, 3, 16, 48])
        side = int(rng.choice([300, 700, 1400, 2000]) / max(depth / 3, 1) ** 0.5)
        width, height = (int(side * rng.uniform(0.6, 1.3)) for _ in "xy")
        values = [self._source(width, height, depth)]
        steps = [
            *(self._stencil,) * 6,
            *(self._pointwise, self._window, self._shrink, self._grow, self._product) * 2,
            *(
                self._scan,
                self._transpose,
                self._look_up,
                self._warp,
                self._normalise,
                self._binned,
            ),
        ]
        for _ in range(rng.randint(2, 6)):
            made = rng.choice(steps)(values[-1])
            if made and min(made[1:3]) >= 24 and _SMALLEST <= made.points <= _LARGEST:
                values.append(self._join(made, rng.choice(values)) if rng.random() < 0.25 else made)
        out = self._pointwise(values[-1])
        out.func.set_estimates([(0, extent) for extent in out[1:]])
        if out.depth <= 3:
            out.func.bound(self._c, 0, out.depth)
        return out.func

    def _image(self, type_: Any, *extents: int) -> Any:
        self._count += 1
        image = hl.ImageParam(type_, len(extents), f"in{self._count}")
        image.set_estimates([(0, extent) for extent in extents])
        return image

    def _func(self, value: Any) -> Any:
        self._count += 1
        func = hl.Func(f"f{self._count}")
        func[self._x, self._y, self._c] = hl.cast(self._type, value)
        return func

    def _source(self, *extents: int) -> _Value:
        image = self._image(self._rng.choice([self._type, self._type, hl.UInt(8)]), *extents)
        if self._rng.random() < 0.5:
            return _Value(self._func(image[self._x, self._y, self._c]), *extents)
        edged = hl.BoundaryConditions.repeat_edge(image)
        return _Value(self._func(edged[self._x - 3, self._y - 3, self._c]), *extents)

    def _weighted(self, taps: list[Any]) -> Any:
        if self._rng.random() < 0.1:
            return reduce(hl.max, taps)
        if self._rng.random() < 0.1:  # some rounds of a sorting network
            for start in range(min(len(taps), 8)):
                for at in range(start % 2, len(taps) - 1, 2):
                    pair = taps[at : at + 2]
                    taps[at : at + 2] = hl.min(*pair), hl.max(*pair)
        total = reduce(operator.add, (tap * self._rng.randint(1, 5) for tap in taps))
        return total / self._rng.choice([7, 16, 16])

    def _pointwise(self, of: _Value) -> _Value:
        rng, x, y, c = self._rng, self._x, self._y, self._c
        value = of.func[x, y, c]
        if of.depth == 3 and rng.random() < 0.4:
            grey = self._func(self._weighted([of.func[x, y, it] for it in range(3)]))
            return _Value(grey, of.width, of.height, 1)
        for _ in range(rng.choice([1, 1, 3, 8])):
            value = rng.choice(
                [value * 3 + 1, hl.min(value, 99) + value, hl.select(value > 9, value, 2)]
            )
        if self._type.is_float() and rng.random() < 0.3:
            value = rng.choice(
                [hl.exp(-value * value), hl.sqrt(hl.abs(value)), 1 / (value * value + 1)]
            )
        return of._replace(func=self._func(value))

    def _stencil(self, of: _Value) -> _Value:
        size = self._rng.choice([2, 3, 3, 5, 7, 9])
        across, down = self._rng.choice([(size, 1), (1, size), (min(size, 5),) * 2])
        taps = [
            of.func[self._x + i, self._y + j, self._c] for j in range(down) for i in range(across)
        ]
        return _Value(
            self._func(self._weighted(taps)), of.width - across, of.height - down, of.depth
        )

    def _window(self, of: _Value) -> _Value | None:
        x, y, c, size = self._x, self._y, self._c, self._rng.choice([3, 5, 9, 15])
        across, down = self._rng.choice([(size, 1), (1, size), (min(size, 7),) * 2])
        if of.points * across * down > _MOST_TERMS:
            return None
        r, total = hl.RDom([(0, across), (0, down)]), self._func(0)
        weights = self._image(self._type, across, down)
        total[x, y, c] += of.func[x + r.x, y + r.y, c] * weights[r.x, r.y]
        return _Value(total, of.width - across, of.height - down, of.depth)

    def _product(self, of: _Value) -> _Value | None:
        """With a matrix, along one dimension."""
        point, extents = [self._x, self._y, self._c], list(of[1:])
        at = self._rng.choice([0, 1, 2] if of.depth > 3 else [0, 1])
        depth = min(extents[at], self._rng.choice([32, 128, 512]))
        extents[at] = min(extents[at], _MOST_TERMS * extents[at] // (of.points * depth))
        if extents[at] < 16:
            return None
        if self._type.bits() < 32 and self._rng.random() < 0.6:
            return self._narrow_product(of, at, depth, extents)
        r, total = hl.RDom([(0, depth)]), self._func(0)
        matrix = self._image(self._type, extents[at], depth)
        read = tuple(r.x if index == at else var for index, var in enumerate(point))
        total[tuple(point)] += of.func[read] * matrix[point[at], r.x]
        return _Value(total, *extents)

    def _narrow_product(self, of: _Value, at: int, depth: int, extents: list[int]) -> _Value:
        """Bytes are summed in 32 bits, four at a time."""
        point, r, total = (self._x, self._y, self._c), hl.RDom([(0, 4), (0, depth // 4)]), hl.Func()
        matrix = self._image(hl.Int(8), 4, extents[at], depth // 4)
        read = tuple(r.y * 4 + r.x if index == at else var for index, var in enumerate(point))
        total[point] = 0
        total[point] += hl.i32(hl.u8(of.func[read])) * hl.i32(matrix[r.x, point[at], r.y])
        return _Value(self._func(total[point] >> 8), *extents)

    def _shrink(self, of: _Value) -> _Value:
        x, y, c, by = self._x, self._y, self._c, self._rng.choice([2, 2, 2, 3, 4, 8])
        if self._rng.random() < 0.5:
            taps = [of.func[by * x + i, y, c] for i in range(by + 1)]
            return of._replace(func=self._func(self._weighted(taps)), width=of.width // by - 1)
        taps = [of.func[x, by * y + i, c] for i in range(by + 1)]
        return of._replace(func=self._func(self._weighted(taps)), height=of.height // by - 1)

    def _grow(self, of: _Value) -> _Value:
        x, y, c, by = self._x, self._y, self._c, self._rng.choice([2, 2, 4, 8])
        if self._rng.random() < 0.5:
            taps = [of.func[x / by + i, y, c] for i in range(2)]
            return of._replace(func=self._func(self._weighted(taps)), width=(of.width - 1) * by)
        taps = [of.func[x, y / by + i, c] for i in range(2)]
        return of._replace(func=self._func(self._weighted(taps)), height=(of.height - 1) * by)

    def _scan(self, of: _Value) -> _Value:
        x, y, c = self._x, self._y, self._c
        scan, is_across = self._func(of.func[x, y, c]), self._rng.random() < 0.4
        r = hl.RDom([(1, (of.width if is_across else of.height) - 1)])
        at, before = ((r.x, y, c), (r.x - 1, y, c)) if is_across else ((x, r.x, c), (x, r.x - 1, c))
        scan[at] += scan[before] / 2
        return of._replace(func=scan)

    def _transpose(self, of: _Value) -> _Value:
        return _Value(self._func(of.func[self._y, self._x, self._c]), of.height, of.width, of.depth)

    def _index(self, of: _Value, count: int, *point: Any) -> Any:
        return hl.clamp(hl.i32(of.func[point or (self._x, self._y, self._c)]), 0, count - 1)

    def _look_up(self, of: _Value) -> _Value:
        count = self._rng.choice([16, 256, 4096])
        return of._replace(func=self._func(self._image(self._type, count)[self._index(of, count)]))

    def _warp(self, of: _Value) -> _Value:
        x, y, c = self._x, self._y, self._c
        if self._rng.random() < 0.5:
            return of._replace(
                func=self._func(of.func[x, y + self._index(of, 8), c]), height=of.height - 8
            )
        taps = [of.func[hl.i32(x * 1.7) + i, y, c] for i in range(2)]
        return of._replace(func=self._func(self._weighted(taps)), width=int(of.width / 1.7) - 3)

    def _normalise(self, of: _Value) -> _Value:
        x, y, c = self._x, self._y, self._c
        r, total = hl.RDom([(0, of.width)]), self._func(0)
        total[x, y, c] += of.func[r.x, y, c]
        return of._replace(func=self._func(of.func[x, y, c] - total[0, y, c]))

    def _binned(self, of: _Value) -> _Value:
        x, y, c = self._x, self._y, self._c
        r, counts = hl.RDom([(0, of.width)]), self._func(0)
        counts[self._index(of, 32, r.x, y, c), y, c] += hl.cast(self._type, 1)
        return of._replace(func=self._func(counts[self._index(of, 32), y, c] + of.func[x, y, c]))

    def _join(self, a: _Value, b: _Value) -> _Value:
        x, y, c = self._x, self._y, self._c
        if min(a.depth, b.depth) not in (1, max(a.depth, b.depth)):
            return a
        left, right = (it.func[x, y, c if it.depth > 1 else 0] for it in (a, b))
        joined = self._func(hl.min(left, 50) * right + left)
        return _Value(joined, min(a.width, b.width), min(a.height, b.height), max(a.depth, b.depth))
