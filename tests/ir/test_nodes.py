import gc
import weakref

import pytest

from halide_nb.errors import InternalError
from halide_nb.ir import stmt as st
from halide_nb.ir.digest import digest
from halide_nb.ir.expr import ZERO, Buffer, Var, apply, const, load
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.ops import Op
from halide_nb.ir.origin import Origin, Source
from halide_nb.ir.traversal import postorder
from halide_nb.ir.types import F32, I32, U8
from halide_nb.ir.validator import validate


def add(a, b):
    return apply(Op.ADD, a.type, (a, b))


def test_equal_expressions_are_one_node():
    x = Var("x")
    assert add(x, const(I32, 1)) is add(x, const(I32, 1))
    assert add(x, x) is not add(Var("x"), x)


def test_constants_are_wrapped_and_floats_are_told_apart_by_their_bits():
    assert const(U8, 257) is const(U8, 1)
    assert const(F32, 0.0) is not const(F32, -0.0)
    assert const(F32, float("nan")) is const(F32, float("nan"))
    assert const(F32, 0.1).value != 0.1


def test_interning_keeps_nothing_alive():
    reference = weakref.ref(add(Var("x"), ZERO))
    gc.collect()
    assert reference() is None


def test_a_deep_shared_expression_is_walked_and_printed_once():
    expr = Var("x")
    for _ in range(5000):
        expr = add(expr, expr)
    assert len(postorder((expr,))) == 5001
    assert len(repr(expr)) < 1_000_000


def copy_loop(name="f", line=1, step=1, kind=LoopKind.Serial):
    origin = Origin(source=Source("cell", line))
    out, src, width, x = Buffer(name, U8), Buffer("src", U8), Var("width"), Var(f"{name}.x")
    store = st.Store(origin, out, (x,), load(src, (add(x, const(I32, step)),)))
    return st.Procedure((out, src, width), (st.For(origin, x, ZERO, width, (store,), kind),))


def test_a_digest_ignores_names_and_lines_and_nothing_else():
    assert digest(copy_loop()).text == digest(copy_loop("g", line=9)).text
    variants = (copy_loop(), copy_loop(step=2), copy_loop(kind=LoopKind.Parallel))
    assert len({digest(variant).text for variant in variants}) == len(variants)


def test_the_validator_finds_a_variable_out_of_scope():
    good = copy_loop()
    validate(good, after="nothing")
    with pytest.raises(InternalError, match=r"After hoisting.*out of scope"):
        validate(st.Procedure(good.parameters, good.body[0].body), after="hoisting")
