"""The simplifier and the analyses hold on random expressions, at every point of a small grid."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from numpy.testing import assert_array_equal

from halide_nb.algebra import simplify as s
from halide_nb.algebra.alignment import alignment_of
from halide_nb.algebra.facts import Facts
from halide_nb.algebra.intervals import Bounds, Span
from halide_nb.algebra.prover import exact_difference, highest_difference
from halide_nb.algebra.ranges import range_of
from halide_nb.algebra.solve import solve
from halide_nb.ir.expr import Var, apply, const
from halide_nb.ir.ops import Op
from halide_nb.ir.types import I8, I32, I64, U8, U16
from tests.algebra.expressions import binary, parse, simplified, value_of

X, Y, LANE = Var("x"), Var("y"), Var("lane", I32, (0, 7))
EVEN = Var("even", I32, None, (2, 0))
AXES = np.ix_(np.arange(-12, 13), np.arange(-9, 10), np.arange(8), np.arange(-4, 6, 2))
GRID = {var: axis.astype(np.int32) for var, axis in zip((X, Y, LANE, EVEN), AXES, strict=True)}
SHAPE = np.broadcast_shapes(*(axis.shape for axis in AXES))
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def through(type_, op, a, amount):
    """An operation in a type that may wrap."""
    return apply(Op.CAST, I32, (binary(op, apply(Op.CAST, type_, (a,)), amount),))


def grow(inner):
    small = some.integers(-9, 9)
    return some.one_of(
        some.builds(binary, some.sampled_from([Op.ADD, Op.SUB, Op.MIN, Op.MAX]), inner, inner),
        some.builds(binary, some.sampled_from([Op.ADD, Op.MUL, Op.DIV, Op.MOD]), inner, small),
        some.builds(binary, some.sampled_from([Op.DIV, Op.MOD]), inner, inner),
        some.builds(
            binary, some.sampled_from([Op.SHIFT_RIGHT, Op.AND]), inner, some.integers(0, 7)
        ),
        some.builds(
            lambda op, a, b, c, d: apply(Op.SELECT, I32, (binary(op, a, b), c, d)),
            some.sampled_from([Op.LT, Op.LE, Op.EQ, Op.NE]),
            *[inner] * 4,
        ),
        some.builds(
            through,
            some.sampled_from([I8, U8, U16, I64]),
            some.sampled_from([Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MIN]),
            inner,
            some.integers(1, 100),
        ),
    )


leaves = some.sampled_from(list(GRID)) | some.integers(-20, 20).map(lambda n: const(I32, n))
expressions = some.recursive(leaves, grow, max_leaves=7)


def on_grid(expr):
    return np.broadcast_to(value_of(expr, GRID), SHAPE).astype(np.int64)


@seeded
@given(expressions)
def test_simplifying_keeps_the_value_within_its_range_and_alignment(raw):
    expr = simplified(raw)
    values = on_grid(raw)
    assert_array_equal(on_grid(expr), values)
    (low, high), (modulus, remainder) = range_of(expr), alignment_of(expr)
    assert low <= values.min() <= values.max() <= high
    assert ((values % modulus if modulus else values) == remainder).all()


@seeded
@given(expressions, expressions, some.sampled_from([Op.MIN, Op.MAX, Op.ADD]))
def test_a_difference_never_exceeds_its_proved_bound(a, b, op):
    a, b = simplified(binary(op, a, b)), simplified(b)
    assert (on_grid(a) - on_grid(b)).max() <= highest_difference(a, b)


@seeded
@given(expressions)
def test_an_interval_holds_every_value(raw):
    scope = {X: Span(const(I32, -12), const(I32, 12)), LANE: Span(const(I32, 0), const(I32, 7))}
    low, high = Bounds(scope)(simplified(raw))
    for end, holds in ((low, np.less_equal), (high, np.greater_equal)):
        assert end is None or (
            end.free.isdisjoint(scope) and holds(on_grid(end), on_grid(raw)).all()
        )


@seeded
@given(expressions)
def test_a_solution_satisfies_its_inequality(raw):
    excess = simplified(binary(Op.SUB, raw, Y))
    if solution := solve(excess, X):
        low, high = solution.within(Span(const(I32, -99), const(I32, 99)))
        inside = (
            (on_grid(low) <= GRID[X])
            & (GRID[X] <= on_grid(high))
            & (on_grid(solution.provided) == 1)
        )
        holds = on_grid(excess) <= 0
        assert (inside == holds).all() if solution.is_exact else holds[inside].all()


@seeded
@given(expressions, expressions)
def test_facts_keep_the_value_where_they_hold(a, b):
    a, b, facts = simplified(a), simplified(b), Facts()
    facts.learn(s.sub(a, b))
    expr = s.add(s.minimum(a, s.add(b, 1)), s.select(s.lt(b, a), X, Y))
    where = on_grid(a) <= on_grid(b)
    assert_array_equal(on_grid(facts.apply(expr))[where], on_grid(expr)[where])


@pytest.mark.parametrize(
    ("a", "b", "highest", "exact"),
    [
        ("min(x + 7, y)", "x", 7, None),
        ("clamp(x + 2, 0, y)", "clamp(x, 0, y)", 2, None),
        ("(x + 9) / 2", "x / 2", 5, None),
        ("min(x + 3, y + 3)", "min(x, y)", 3, 3),
    ],
)
def test_extents_are_bounded_through_clamps_and_divisions(a, b, highest, exact):
    a, b = (simplified(parse(text, {"x": X, "y": Y})) for text in (a, b))
    assert (highest_difference(a, b), exact_difference(a, b)) == (highest, exact)
