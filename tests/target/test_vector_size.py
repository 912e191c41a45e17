"""A vector size is an int in every way, whatever else it remembers."""

import copy
import operator
import pickle
import random

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.language.snapshot import snapshot
from halide_nb.language.source import schedule_text

AVX2, SSE = hl.Target("x86-64-linux-avx2"), hl.Target("x86-64-linux-sse41")
OPERATORS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
x = hl.Var("x")


def text_with_factor(factor, name="f"):
    f = hl.Func(name)
    f[x] = x
    return schedule_text(*snapshot([f.unroll(x, factor)], AVX2, as_written=True))


@pytest.mark.parametrize("seed", range(40))
def test_the_written_formula_gives_another_targets_number(seed):
    def factor(target):
        rng, lanes = random.Random(seed), target.natural_vector_size(hl.UInt(8))
        value = lanes << 2
        for _ in range(3):
            value = rng.choice(OPERATORS)(value + 40, rng.choice([3, 7, lanes, lanes >> 1]))
        return 1 + value

    declaration, call = text_with_factor(factor(AVX2)).splitlines()
    scope = {"hl": hl, "target": SSE}
    exec(declaration, scope)
    assert eval(call.removeprefix("f.unroll(x, ")[:-1], scope) == factor(SSE)


def test_it_is_an_int():
    lanes = AVX2.natural_vector_size(hl.Float(32))
    assert (f"{lanes}", repr(lanes), lanes / 16, 0.5 * lanes, -lanes) == ("8", "8", 0.5, 4.0, -8)
    assert (lanes * [0], lanes * np.int8(2), {8: "a"}[lanes]) == ([0] * 8, 16, "a")
    assert pickle.loads(pickle.dumps(lanes)) == copy.deepcopy(lanes) == 8
    assert hl.evaluate(hl.i32(3) * lanes) == 24
    assert (hl.u8(1) + lanes).type() == hl.UInt(8)


def test_what_cannot_be_written_as_a_formula_is_a_number():
    lanes = AVX2.natural_vector_size(hl.Float(32))
    assert text_with_factor(sum([lanes] * 5000)) == "f.unroll(x, 40000)\n"
    assert text_with_factor((1 - lanes) // 2 + 6) == "f.unroll(x, 2)\n"
    assert text_with_factor(lanes, name="target") == "target.unroll(x, 8)\n"
