"""Gradients agree with finite differences, and with Halide's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import halide_nb as hl
from tests.language.both import assert_same_values

N = 6
x, y = hl.vars("x y")
ORDER = hl.Buffer(np.array([4, 0, 0, 5, 4, 2], np.int32))


def elementwise(f, src, p):
    a, b = src[x] * 0.25, src[N - 1 - x]
    functions = hl.sqrt, hl.exp, hl.log, hl.sin, hl.cos, hl.tan, hl.asin, hl.acos, hl.atan
    functions += hl.sinh, hl.cosh, hl.tanh, hl.asinh, hl.atanh, hl.fract, hl.likely
    f[x] = sum(k * function(a) for k, function in enumerate(functions, 1))
    f[x] += hl.acosh(b + 1) + hl.atan2(a, b) + a**b + a / b + hl.lerp(a, p, b) + hl.fma(a, b, p)
    f[x] += hl.select(a * 4 > b, hl.min(a, p), hl.max(b, p)) + hl.abs(a * 4 - b) + b % p


def resampled_stencil(f, src, p):
    edged, wide = hl.BoundaryConditions.mirror_image(src), hl.Func("wide")
    wide[x, y] = edged[x / 2 + y] * edged[3 - x] * p
    f[x] = wide[2 * x, 0] * wide[x + 1, x] + wide[x, 2]


def convolution(f, src, p):
    r = hl.RDom([(-1, 3)])
    f[x] = hl.sum(hl.BoundaryConditions.constant_exterior(src, 0)[x - r] * src[r + 1]) * p


def lookup_and_scatter(f, src, p):
    r = hl.RDom([(0, N)])
    r.where(r != 3)
    place = hl.clamp(ORDER[r], 0, N - 1)
    f[x] = src[hl.clamp(ORDER[x], 0, N - 1)] * p
    f[place] += src[r] ** 2
    f[hl.clamp(place, 1, 3)] = src[r] * p


def overwrites(f, src, p):
    f[x] = src[x] * p
    f[x] = f[x] * f[x]
    f[2] = f[3] * f[2] + src[0]
    f[x] = hl.sin(f[x])


def recursive_filter(f, src, p):
    r = hl.RDom([(2, N - 2)])
    r.where(r != 4)
    f[x] = src[x]
    f[r] = hl.tanh(f[r - 1] * p) + f[r - 2] * f[r] * src[r]
    f[N - 1 - r] += f[N - r] * f[N - 2 - r + 1] * p


def scan_in_two_dimensions(f, src, p):
    table, r = hl.Func("table"), hl.RDom([(1, N - 2), (1, 2)])
    table[x, y] = src[x] * (y + 1)
    table[r.x, r.y] = table[r.x - 1, r.y] * p + table[r.x + 1, r.y - 1] * table[r.x + 1, r.y]
    f[x] = table[x, 2]


def folds(f, src, p):
    r = hl.RDom([(0, 3), (1, 2)])
    r.where(r.x != r.y)
    value = src[r.x + r.y] * hl.cos(x * r.x * p)
    f[x] = hl.product(value) + hl.maximum(value) + hl.argmin(value)[2]


def tuples(f, src, p):
    z, r = hl.Func("z"), hl.RDom([(0, 3)])
    z[x] = (src[x], p)
    z[x] = (z[x][0] * z[x][1], z[x][0] + src[r])
    f[x] = z[x][0] - z[x][1]


def dropout(f, src, p):
    f[x] = src[x] * hl.random_float() * p


@pytest.mark.parametrize(
    "define",
    [
        elementwise,
        resampled_stencil,
        convolution,
        lookup_and_scatter,
        overwrites,
        recursive_filter,
        scan_in_two_dimensions,
        folds,
        tuples,
        dropout,
    ],
)
def test_against_finite_differences(define):
    rng = np.random.default_rng(1)
    values, weights = rng.uniform(0.5, 1.5, N + 1), rng.uniform(-1, 1, N)
    f, src, p = hl.Func("f"), hl.ImageParam(hl.Float(64), 1, "src"), hl.Param(hl.Float(64), "p")
    define(f, src, p)

    def loss(point):
        src.set(point[:N])
        p.set(point[N])
        return np.dot(f.realize([N]), weights)

    expected = [(loss(values + step) - loss(values - step)) / 2e-6 for step in np.eye(N + 1) * 1e-6]
    loss(values)
    d = hl.propagate_adjoints(f, hl.Buffer(weights))
    assert_allclose([*np.array(d[src].realize([N])), d[p].realize()[()]], expected, 1e-5, 1e-6)


def test_adjoints_of_each_stage_are_halides():
    def program(hl):
        x, r, (f, loss) = hl.Var("x"), hl.RDom([(0, 4)]), hl.funcs("f loss")
        src = hl.Buffer(np.arange(1, 5, dtype=np.float32))
        f[x] = src[x] * 2
        f[1] = 3.0
        f[x] += src[x] ** 2
        loss[()] += f[r] * f[r]
        d = hl.propagate_adjoints(loss)
        return [each.realize([4]) for each in (d[src], d[f], d[f, 0], d[f, 1])]

    assert_same_values(program, tolerance=1e-6)


def test_second_derivative_and_what_is_not_used():
    p, unused, f = hl.Param(hl.Float(32), 2), hl.Param(hl.Float(32)), hl.Func("f")
    f[()] = p**3
    first = hl.propagate_adjoints(f)
    assert hl.propagate_adjoints(first[p])[p].realize()[()] == 12
    assert not first[unused].defined()


def test_an_update_that_loses_what_its_derivative_needs_is_refused():
    f, r = hl.Func("f"), hl.RDom([(0, N)])
    f[x] = hl.Param(hl.Float(32))
    f[r / 2] = f[r / 2] * f[r]
    with pytest.raises(hl.HalideError, match="Write it as a scan"):
        hl.propagate_adjoints(f, hl.lambda_func(x, 1.0), [(0, N)])
