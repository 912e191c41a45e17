"""Seeded random schedules for any pipeline, from naive to nearly tuned, as the text of a cell.

They vary in loop order, tiling, vector width, unrolling, parallelism, inlining, and where each Func
is computed and stored. Some are illegal, and the caller draws again.
"""

from collections import Counter

from halide_nb.ir.expr import Call
from halide_nb.ir.traversal import postorder
from halide_nb.program.naming import Names

NARROW = 8  # a dimension this short holds channels, and is not tiled


def draw(rng, algorithm, vector_bytes):
    """The text of one schedule. `rng` is a random.Random."""
    return "\n".join(_Draw(rng, algorithm, vector_bytes).lines) + "\n"


class _Draw:
    def __init__(self, rng, algorithm, vector_bytes):
        self.rng, self.names, self.lines = rng, Names(algorithm), []
        *producers, output = algorithm.functions
        self.out = self.names[output.array]
        natural = vector_bytes // output.types[0].bytes
        self.lanes = rng.choice([1, natural // 4, natural // 2, natural, natural, natural])
        self.is_parallel = rng.random() < 0.7
        self.sites = self.schedule_output(output, algorithm.region_estimates[output.array])
        self.style = self.any_site()
        most_copies = rng.choice([0, 1, 1, 4, 12, 40, 250])
        copies = _calls(output)
        for function in reversed(producers):
            count, is_pure = copies[function.array], len(function.definitions) == 1
            if count <= most_copies and rng.random() < 0.85 and (is_pure or rng.random() < 0.2):
                copies.update({callee: n * count for callee, n in _calls(function).items()})
            else:
                self.schedule_producer(function)
                copies.update(_calls(function))

    def vectorized(self, var):
        lanes = self.rng.choice([self.lanes] * 10 + [1, 2 * self.lanes]) if self.lanes > 1 else 1
        return f".vectorize({var}, {lanes})" if lanes > 1 else ""

    def schedule_output(self, function, region):
        """Returns the loops in which producers may be computed, outermost first."""
        rng = self.rng
        extents = {self.names[var]: region[d][1].value for d, var in enumerate(function.vars)}
        x, y, *rest = (var for var, extent in extents.items() if extent > NARROW)
        channels = [var for var, extent in extents.items() if extent <= NARROW]
        width = min(max(self.lanes, 8) * rng.choice([1, 2, 4, 4, 8, 16]), 256, extents[x])
        height = rng.choice([2, 4, 4, 6, 8, 16, 32])
        shape = rng.choices(["rows", "columns", "strips", "tiles"], [2, 1, 3, 5])[0]
        text, loops = {
            "rows": ("", [x, y]),
            "columns": (f".split({x}, xo, xi, {self.lanes})", ["xi", y, "xo"]),
            "strips": (f".split({y}, yo, yi, {height})", [x, "yi", "yo"]),
            "tiles": (
                f".tile({x}, {y}, xo, yo, xi, yi, {width}, {height})",
                ["xi", "yi", *rng.sample(["xo", "yo"], 2)],
            ),
        }[shape]
        inner, outer = (channels, []) if rng.random() < 0.7 else ([], channels)
        text += f".reorder({', '.join([loops[0], *inner, *loops[1:], *rest, *outer])})"
        text += self.vectorized(loops[0]) if shape != "columns" or self.lanes == 1 else ""
        text += ".vectorize(xi)" if shape == "columns" and self.lanes > 1 else ""
        if self.is_parallel:
            text += f".parallel({loops[-1] if rng.random() < 0.9 else loops[-2]})"
        self.lines.append(self.out + text)
        self.unrolls = shape == "tiles" and width <= 4 * self.lanes and height <= 8
        return loops[:0:-1]

    def any_site(self):
        """The loops in which to store and to compute. None is the root."""
        if self.rng.random() < 0.25:
            return None, None
        compute = self.rng.randrange(len(self.sites))
        slides = compute > 0 and self.rng.random() < 0.6
        return self.sites[compute - slides], self.sites[compute]

    def schedule_producer(self, function):
        rng, name = self.rng, self.names[function.array]
        pure = [self.names[var] for var in function.vars]
        store, compute = self.style if rng.random() < 0.7 else self.any_site()
        text = f".compute_at({self.out}, {compute})" if compute else ".compute_root()"
        text += f".store_at({self.out}, {store})" if store != compute else ""
        is_parallel = self.is_parallel and not compute and len(pure) > 1 and rng.random() < 0.85
        parallel = f".parallel({pure[1]})" if is_parallel else ""
        self.lines.append(name + text + self.vectorized(pure[0]) + parallel)
        for index, update in enumerate(function.definitions[1:]):
            free = [n for n, v, a in zip(pure, function.vars, update.args, strict=True) if v is a]
            domain = [self.names[dim.var] for dim in update.domain]
            inside = rng.choice([0, 1, 2, 2]) if free else 0
            order = [*free[:inside], *domain, *free[inside:]]
            text = f".reorder({', '.join(order)})" if len(order) > 1 else ""
            text += self.vectorized(free[0]) if free else ""
            if inside == 2 and self.unrolls and compute == self.sites[-2]:
                text += "".join(f".unroll({var})" for var in free[:2])
            if text:
                self.lines.append(f"{name}.update({index}){text}{parallel * (inside < 2)}")


def _calls(function):
    """How many distinct calls it makes to each other Func."""
    nodes = postorder(e for definition in function.definitions for e in definition.exprs())
    return Counter(n.array for n in nodes if type(n) is Call and n.array is not function.array)
