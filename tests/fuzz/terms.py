"""Draws expressions whose values are defined, and the same however they are compiled.

Each Term knows a bound on its magnitude. That keeps int32 and int64 from overflowing, and it keeps
floats to integers so small that their arithmetic is exact in any order.
"""

from dataclasses import dataclass

from tests.fuzz.case import INDEX, Domain, Term, cast_template, halide_type

FLOAT_LIMITS = {"bfloat16": 256, "float16": 2048, "float32": 2**24, "float64": 2**53}
INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
COORDINATE = 2**20  # no coordinate is further out


def bits(type_):
    return 1 if type_ == "bool" else int(type_.lstrip("bfloatuin"))


def unsigned(type_):
    return f"uint{bits(type_)}"


def full(type_):
    """The bound of any value of the type."""
    if type_ in FLOAT_LIMITS:
        return FLOAT_LIMITS[type_]
    return 2 ** (bits(type_) - 1) if type_.startswith("int") else 2 ** bits(type_) - 1


def wraps(type_):
    return type_ not in FLOAT_LIMITS and type_ not in ("int32", "int64")


def term(template, type_, *args, bound=None):
    return Term(template, type_, full(type_) if bound is None or wraps(type_) else bound, args)


def constant(type_, value):
    if type_ == "bool":
        return term(f"hl.cast(hl.Bool(), {value % 2})", type_)
    return term(cast_template(type_).format(value), type_, bound=abs(value))


def index(template, *args):
    return Term(template, INDEX, COORDINATE, args)


def tame(value, limit):
    """A term like `value` within `limit`, if its type does not wrap."""
    if wraps(value.type) or value.bound <= limit:
        return value
    modulus = max(m for m in (1, 3, 7, 13, 43, 101, 1021, 32749) if m <= max(limit, 1))
    if value.type not in FLOAT_LIMITS:
        return term(f"{{}} % {modulus}", value.type, value, bound=modulus)
    template = cast_template(value.type).format(f"hl.i64({{}}) % {modulus}")
    return term(template, value.type, value, bound=modulus)


def cast(type_, value):
    if value.type == type_:
        return value
    if type_ == "bool":
        return term("{} < {}", type_, value, constant(value.type, 9))
    if value.type in FLOAT_LIMITS and type_ not in FLOAT_LIMITS:
        if wraps(type_) or value.bound >= full(type_):
            # It is not defined what a plain cast does with a float that does not fit.
            template = f"hl.saturating_cast({halide_type(type_)}, {{}})"
            return term(template, type_, value, bound=min(value.bound, full(type_)))
    elif type_ in FLOAT_LIMITS and value.bound > full(type_) // 8:
        if wraps(value.type) and value.type != "bool":
            modulus = min(101, full(type_) // 16 - 1)
            value = Term(f"{{}} % {modulus}", value.type, modulus, (value,))
        value = tame(value, full(type_) // 16)
    return term(cast_template(type_), type_, value, bound=min(value.bound, full(type_)))


@dataclass(frozen=True)
class Source:
    """Something to read. One with a region is read only within it."""

    name: str
    dimensions: int
    types: tuple[str, ...]
    bounds: tuple[int, ...]
    region: tuple[tuple[int, int], ...] | None = None

    def read(self, component, coordinates):
        template = f"{self.name}[{', '.join(['{}'] * self.dimensions) or '()'}]"
        if len(self.types) > 1:
            template += f"[{component}]"
        return Term(template, self.types[component], self.bounds[component], tuple(coordinates))


# Templates that are right for any operands of one integer type.
_ANY_INTEGERS = [
    *("{} & {}", "{} | {}", "{} ^ {}", "~{}", "hl.popcount({})"),
    *("hl.count_leading_zeros({})", "hl.count_trailing_zeros({})"),
    *("hl.saturating_add({}, {})", "hl.saturating_sub({}, {})", "hl.halving_add({}, {})"),
    *("hl.halving_sub({}, {})", "hl.rounding_halving_add({}, {})"),
]
_SHIFTS = ["{} >> {}", "{} >> {}", "hl.rounding_shift_right({}, {})"]
_ON_FLOATS = [
    *("hl.floor({} / 4)", "hl.ceil({} / 8)", "hl.round({} / 2)", "hl.trunc({} / 4)"),
    *("hl.abs({})", "hl.strict_float({})"),
]
_COMPARISONS = ["{} < {}", "{} <= {}", "{} > {}", "{} >= {}", "{} == {}", "{} != {}"]


class Terms:
    """Draws the expressions of one definition, over the variables named in `variables`."""

    def __init__(self, rng, types, sources, params, variables, new_domain=None):
        self.rng = rng
        self.types = types
        self.sources = sources
        self.params = params
        self.variables = variables
        self.new_domain = new_domain
        self.inner_domains = []
        self.reads_left = 3
        self.drawn = []

    def chance(self, probability):
        return self.rng.random() < probability

    def value(self, type_, depth):
        known = [t for t in self.drawn if t.type == type_]
        if known and self.chance(0.1):
            return self.rng.choice(known)
        if depth <= 0:
            result = cast(type_, self.leaf(type_))
        elif type_ == "bool":
            result = self.condition(depth)
        else:
            result = self.operation(type_, depth - 1)
        self.drawn.append(result)
        return result

    def leaf(self, type_):
        if self.sources and self.reads_left > 0 and self.chance(0.6):
            return self.read(self.rng.choice(self.sources))
        if self.variables and self.chance(0.6):
            return self.position()
        if self.chance(0.3):
            param = self.rng.choice(self.params)
            return term(f"hl.Expr({param.name})", param.type, bound=abs(param.value))
        return constant(type_, self.rng.choice([0, 1, 2, 3, 5, 8, 17, 100, 127, -1, -3, -128]))

    def position(self):
        """An int32 that differs from point to point."""
        scales = self.rng.sample([1, 3, 7, -5, 11, 13], len(self.variables))
        parts = [f"{var} * {scale}" for var, scale in zip(self.variables, scales, strict=True)]
        return term(" + ".join(parts) or "hl.i32(4)", "int32", bound=50 * COORDINATE)

    def read(self, source, is_plain=False):
        self.reads_left -= 1
        coordinates = [self.coordinate(d, is_plain) for d in range(source.dimensions)]
        for d, (least, extent) in enumerate(source.region or ()):
            template = f"hl.clamp({{}}, {least}, {least + extent - 1})"
            coordinates[d] = Term(template, "clamped", COORDINATE, (coordinates[d],))
        return source.read(self.rng.randrange(len(source.types)), coordinates)

    def coordinate(self, dimension, is_plain=False):
        rng = self.rng
        if not self.variables:
            return index(str(rng.randint(-2, 4)))
        var = index(self.variables[dimension % len(self.variables)])
        other = index(rng.choice(self.variables))
        offset = rng.choice([-3, -2, -1, -1, 0, 0, 0, 1, 1, 2, 3])
        shifted = index(f"{{}} {'+-'[offset < 0]} {abs(offset)}", var) if offset else var
        reductions = [name for name in self.variables if "." in name]
        if reductions and self.chance(0.5):
            r = index(reductions[dimension % len(reductions)])
            return rng.choice([r, index("{} + {}", var, r), index("{} - {}", var, r)])
        if is_plain or self.chance(0.62):
            return shifted
        low = rng.randint(-4, 3)
        high = low + rng.randint(0, 9)
        if self.chance(0.2) and self.reads_left > 0:
            return self.looked_up(low, high, shifted)
        return rng.choice(
            [
                index("{} * 2", shifted),
                index(f"2 * {{}} + {offset}", var),
                index(f"3 * {{}} + {offset}", var),
                index("{} / 2", shifted),
                index(f"{{}} / 2 + {offset}", var),
                index(f"{{}} / {rng.choice([3, 4, -2])}", shifted),
                index(f"{{}} % {rng.choice([2, 3, 4, 8])}", shifted),
                index(f"{high} - {{}}", var),
                index(f"{high} - 2 * {{}}", var),
                index("{} + {}", shifted, other),
                index("{} - {}", shifted, other),
                other,
                index(str(low)),
                index(f"hl.clamp({{}}, {low}, {high})", shifted),
                index(f"hl.clamp(hl.likely({{}}), {low}, {high})", shifted),
                index(f"hl.{rng.choice(['min', 'max'])}({{}}, {{}})", shifted, other),
                index(f"hl.select({{}} < {high}, {{}}, {low} - {{}})", other, shifted, var),
                index(f"{{}} + {self.params[0].name}", var),
                index(f"{{}} * {self.params[0].name} / 3", var),
                index("hl.i32(hl.abs({}))", shifted),
                index("{} >> 1", shifted),
                index("{} & 5", shifted),
                index(f"{{}} / 2 * 2 + {offset}", var),
                index(f"hl.i32(hl.{rng.choice('iu')}8({{}} * 9 + 100)) / 16", var),
                index("hl.i32(hl.floor(hl.f32({}) * 0.75))", shifted),
            ]
        )

    def looked_up(self, low, high, base):
        """A coordinate that depends on data."""
        value = self.value(self.rng.choice(self.types), 1)
        template, type_ = self.rng.choice(
            [
                (f"hl.clamp({{}}, {low}, {high})", "int32"),
                (f"{{}} % {high - low + 1}", "int32"),
                ("hl.i32({} / 32)", "uint8"),
                ("hl.i32({}) >> 5", "int8"),
                ("hl.i32({} & 3)", "uint16"),
                (f"hl.select({{}}, {low}, {high})", "bool"),
            ]
        )
        found = index(template, cast(type_, value))
        return index("{} + {}", base, found) if self.chance(0.3) else found

    def condition(self, depth):
        rng = self.rng
        if depth > 1 and self.chance(0.3):
            template = rng.choice(["{} & {}", "{} | {}", "{} != {}", "~{}"])
            return self.filled(template, "bool", depth - 1)
        if self.variables and self.chance(0.5):
            left, right = self.coordinate(rng.randrange(3)), index(str(rng.randint(-2, 9)))
            if self.chance(0.3):
                right = self.coordinate(rng.randrange(3))
            return term(
                rng.choice(_COMPARISONS).replace("{}", "hl.i32({})", 1), "bool", left, right
            )
        type_ = rng.choice([t for t in self.types if t != "bool"])
        operands = self.value(type_, depth - 1), self.value(type_, depth - 1)
        return term(rng.choice(_COMPARISONS), "bool", *operands)

    def filled(self, template, type_, depth):
        return term(
            template, type_, *[self.value(type_, depth) for _ in range(template.count("{}"))]
        )

    def combine(self, a, b):
        """A value that depends on both."""
        if a.type == "bool":
            return term("{} != {}", "bool", a, b)
        a, b = tame(a, full(a.type) // 4), tame(b, full(a.type) // 4)
        template = self.rng.choice(["{} + {}", "{} - {}", "{} * 2 + {}"])
        return term(template, a.type, a, b, bound=2 * a.bound + b.bound)

    def operation(self, type_, depth):
        rng = self.rng
        kind = rng.choices(
            ["sum", "product", "choice", "cast", "reduction", "hint", "special"],
            [4, 2, 3, 2, 0.4 if self.new_domain else 0, 0.3, 5],
        )[0]
        if kind == "cast":
            return cast(type_, self.value(rng.choice(self.types + INTEGERS), depth))
        if kind == "reduction":
            return self.reduction(type_)
        a = self.value(type_, depth)
        if kind == "special":
            return (self.on_floats if type_ in FLOAT_LIMITS else self.on_integers)(a, depth)
        if kind == "hint":
            template = rng.choice(
                ["hl.likely({})", f"hl.require({self.params[0].name} < 99, {{}})"]
            )
            return term(template, type_, a, bound=a.bound)
        b = self.value(type_, rng.randint(0, depth))
        if kind == "sum":
            return self.combine(a, b)
        if kind == "product":
            a = tame(a, full(type_) // 16)
            b = tame(b, (full(type_) - 1) // max(a.bound, 1))
            return term("{} * {}", type_, a, b, bound=a.bound * b.bound)
        bound = max(a.bound, b.bound)
        if self.chance(0.5):
            # Official Halide takes a choice between two bare calls for one between Tuples.
            template = f"hl.select({{}}, {cast_template(type_)}, {{}})"
            return term(template, type_, self.condition(depth), a, b, bound=bound)
        if self.chance(0.15):
            template = f"hl.mux(hl.i32({{}}) % 2, [{cast_template(type_)}, {{}}])"
            return term(template, type_, self.coordinate(0), a, b, bound=bound)
        return term(rng.choice(["hl.min({}, {})", "hl.max({}, {})"]), type_, a, b, bound=bound)

    def on_floats(self, a, depth):
        type_ = a.type
        if self.chance(0.7):
            # Some of these widen a bfloat16.
            template = cast_template(type_).format(self.rng.choice(_ON_FLOATS))
            return term(template, type_, a, bound=a.bound)
        a, b = (tame(t, full(type_) // 16) for t in (a, self.value(type_, depth)))
        quarter = cast_template(type_).format(0.25)
        template = self.rng.choice([f"hl.lerp({{}}, {{}}, {quarter}) * 4", "hl.absd({}, {})"])
        return term(template, type_, a, b, bound=4 * max(a.bound, b.bound))

    def on_integers(self, a, depth):
        rng, type_ = self.rng, a.type
        width = bits(type_)
        kind = rng.choice(["any", "any", "divide", "divide", "shift", "convert", "fixed point"])
        if kind == "any":
            template = rng.choice(_ANY_INTEGERS)
            return term(template, type_, *(a, self.value(type_, depth))[: template.count("{}")])
        if kind == "divide":
            a = tame(a, full(type_) - 2)
            b = constant(type_, rng.choice([2, 3, 4, 5, 7, 8, 10, 16, 100, -1, -3, -4]))
            b = tame(self.value(type_, depth), full(type_) - 2) if self.chance(0.3) else b
            bound = max(a.bound + 1, b.bound)
            return term(rng.choice(["{} / {}", "{} % {}"]), type_, a, b, bound=bound)
        if kind == "shift":
            amount = constant(unsigned(type_), rng.randrange(width))
            if self.chance(0.3):
                varying = self.value(unsigned(type_), depth)
                amount = Term(f"{{}} % {width}", "amount", width, (varying,))
            amount = Term(amount.template, "amount", width, amount.args)
            templates = [*_SHIFTS, "{} << {}"] if wraps(type_) else _SHIFTS
            return term(rng.choice(templates), type_, a, amount, bound=a.bound)
        if kind == "convert":
            other = self.value(rng.choice(INTEGERS), depth)
            if bits(other.type) == width and self.chance(0.5):
                return term(f"hl.reinterpret({halide_type(type_)}, {{}})", type_, other)
            if self.chance(0.5):
                return term(f"hl.saturating_cast({halide_type(type_)}, {{}})", type_, other)
            return cast(type_, term("hl.absd({}, {})", unsigned(type_), a, self.value(type_, 0)))
        if width > 8 and self.chance(0.5):
            narrow = type_.replace(str(width), str(width // 2))
            name = rng.choice(["widening_add", "widening_mul"])
            operands = self.value(narrow, depth), self.value(narrow, depth)
            return term(f"hl.{name}({{}}, {{}})", type_, *operands, bound=full(narrow) ** 2)
        b = self.value(type_, depth)
        if width < 64 and self.chance(0.4):
            return term("hl.lerp({}, {}, {})", type_, a, b, self.value("uint8", 0))
        name = rng.choice(["mul_shift_right", "rounding_mul_shift_right"])
        return term(f"hl.{name}({{}}, {{}}, {rng.choice([3, width - 1, width])})", type_, a, b)

    def reduction(self, type_):
        domain: Domain = self.new_domain(dimensions=1, is_small=True)
        self.inner_domains.append(domain)
        variables = [*self.variables, *domain.vars]
        inner = Terms(self.rng, self.types, self.sources, self.params, variables)
        inner.reads_left, self.reads_left = 1, self.reads_left - 2
        body = inner.combine(inner.value(type_, 1), cast(type_, inner.position()))
        body = tame(body, full(type_) // 8)
        name = self.rng.choice(["sum", "sum", "maximum", "minimum", "argmax", "argmin"])
        template = f"hl.{name}({domain.name}, {{}})"
        if name.startswith("arg"):
            return cast(type_, Term(template + "[0]", "int32", 8, (closed(body),)))
        return term(template, type_, closed(body), bound=4 * body.bound)


def closed(value):
    """Keeps the shrinker from lifting a term out of the scope of its variables."""
    return Term("{}", "closed", value.bound, (value,))
