"""A costly arm of a select is skipped where no lane needs it, and no value changes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from tests.compiling import compiled, run

x, y = hl.Var("x"), hl.Var("y")
DATA = np.random.default_rng(0).integers(0, 1000, 128, np.uint32)


def churn(value, rounds=12):
    for step in range(rounds):
        value = (value ^ (value >> 3)) * 5 + step
    return value


def branches(func, arguments=()):
    return str(compiled(func, arguments).llvm_ir).count("[zeroinitializer,")


@pytest.mark.parametrize("lanes", [1, 8])
def test_arms_that_share_values_and_nest(lanes):
    def formula(select, a, row):
        shared = churn(a, 3)
        inner = select(row % 2 == 0, churn(shared + 1), churn(a + 2))
        return select(a > 990, inner, shared), inner + shared, select(a < 5, a, churn(a + 3))

    f = hl.Func("f")
    f[x, y] = formula(hl.select, hl.Buffer(DATA)[x], y)
    if lanes > 1:
        f.vectorize(x, lanes)
    expected = formula(np.where, np.stack([DATA] * 2), np.arange(2)[:, None])
    for actual, wanted in zip(f.realize([128, 2]), expected, strict=True):
        assert_array_equal(actual, wanted)
    assert branches(f) >= 3


def test_a_long_chain_of_selects_opens_only_a_few_branches():
    f, value = hl.Func("f"), hl.i32(0)
    for case in range(2000):
        value = hl.select(x == case, case * case, value)
    f[x] = value
    assert_array_equal(run(f, 2000), np.arange(2000) ** 2)
    assert 0 < branches(f) < 10


def test_what_can_leave_the_loop_is_not_put_behind_a_branch():
    seed, f = hl.Param(hl.UInt(32)), hl.Func("f")
    f[x] = hl.select(x > 3, churn(seed), 0)
    assert branches(f, [seed]) == 0


def test_an_arm_that_prints_always_runs(capsys):
    f = hl.Func("f")
    f[x] = hl.select(x > 5, hl.print(churn(hl.u32(x))), 0)
    run(f, 3)
    assert len(capsys.readouterr().out.splitlines()) == 3
