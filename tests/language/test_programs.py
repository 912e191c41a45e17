"""Whole programs give the values that they give in Halide."""

import numpy as np
import pytest

import halide_nb
from tests.language.both import assert_same_values

IMAGE = np.random.default_rng(0).integers(0, 200, (5, 7)).astype(np.int32)


def implicit_variables(hl):
    x, (f, g) = hl.Var("x"), hl.funcs("f g")
    f[hl._] = hl.Buffer(IMAGE)[hl._] * 2
    g[x, hl._] = f[hl._, 1] + x
    g[x, hl._] += f[x, hl._]
    return g.realize([7, 5])


def lambdas(hl):
    x, y = hl.vars("x y")
    return hl.lambda_func(y, x, hl.lambda_func(x, y, x * 10 + y)[x, y]).realize([3, 4])


def updates_of_an_undefined_func(hl):
    x, r, src = hl.Var("x"), hl.RDom([(0, 5)]), hl.Buffer(IMAGE)
    total, product, difference, counts = hl.funcs("total product difference counts")
    total[x] += src[x, r]
    product[x] *= hl.f64(src[x, r])
    difference[x] -= src[x, r]
    counts[hl.clamp(src[0, r] % 7, 0, 6)] += 1
    return hl.Pipeline([total, product, difference, counts]).realize([7])


def inline_reductions(hl):
    x, f, r, src = hl.Var("x"), hl.Func("f"), hl.RDom([(1, 4)]), hl.Buffer(IMAGE)
    value = src[x, r]
    f[x] = (
        *(reduce(value) for reduce in (hl.sum, hl.minimum, hl.maximum)),
        hl.product(hl.u8(value), "wraps"),
        hl.sum(r, x + r),
        hl.maximum(-hl.f32(value)),
        *hl.argmin(value % 3),
        *hl.argmax(value % 3),
    )
    return f.realize([7])


def reduction_over_one_of_two_rdoms(hl):
    f, rows, columns = hl.Func("f"), hl.RDom([(0, 5)]), hl.RDom([(0, 7)])
    f[()] = hl.maximum(rows, hl.sum(columns, hl.Buffer(IMAGE)[columns, rows]))
    return f.realize([])


def where_with_a_pure_var(hl):
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom(hl.Buffer(IMAGE))
    r.where(r.x <= x)
    r.where(r.y != 2)
    f[x] = (hl.sum(hl.Buffer(IMAGE)[r.x, r.y] + x), *hl.argmax(r.x * r.y + x))
    return f.realize([7])


def tuple_update_reads_the_old_values(hl):
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom([(0, 10)])
    f[x] = (x, 1)
    f[x] = hl.select(r % 4 != 3, (f[x][1], f[x][0] + f[x][1]), hl.Tuple(f[x]))
    return f.realize([4])


def scatter_sorts(hl):
    x, y, f, r = hl.Var("x"), hl.Var("y"), hl.Func("f"), hl.RDom([(0, 6), (0, 6)])
    f[x, y] = hl.Buffer(IMAGE)[x, y]
    a, b = f[r.x, y], f[r.x + 1, y]
    f[hl.scatter([r.x, r.x + 1]), y] = hl.gather([hl.min(a, b), hl.max(a, b)])
    return f.realize([7, 5])


def undef_updates_in_place(hl):
    x, f, r, out = hl.Var("x"), hl.Func("f"), hl.RDom([(1, 6)]), hl.Buffer(IMAGE[0].copy())
    f[x] = hl.undef(hl.Int(32))
    f[r.x] += f[r.x - 1]
    f.realize(out)
    return out


def rounded_up_output(hl):
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = x + y
    f[x, y] *= 3
    f.update().vectorize(x, 8)
    return f.realize([13, 3]), f.realize([5, 2])


def output_smaller_than_its_vector(hl):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x * x
    return f.vectorize(x, 16).realize([5])


def scatter_beyond_the_output(hl):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    f[9] = f[-2]
    f[1] = f[9]
    return f.realize([4])


def interleaved_output(hl):
    x, c, f = hl.Var("x"), hl.Var("c"), hl.Func("f")
    f[x, c] = x * 3 + c
    f.output_buffer().dim(0).set_stride(3).dim(1).set_stride(1).set_bounds(0, 3)
    return f.realize([6, 3])


def output_with_its_own_origin(hl):
    x, y, f, out = hl.Var("x"), hl.Var("y"), hl.Func("f"), hl.Buffer(hl.Int(32), [3, 2])
    src = hl.Buffer(IMAGE).translated([-4, 10])
    f[x, y] = src[x, y] + x
    out.set_min([-2, 11])
    f.realize(out)
    return out


def inferred_input(hl):
    x, y, f, src = hl.Var("x"), hl.Var("y"), hl.Func("f"), hl.ImageParam(hl.Int(32), 2)
    f[x, y] = src[2 * x - 1, y] + src[x, y + 3]
    f.infer_input_bounds([5, 4])
    sides = [src.get().dim(i) for i in range(2)]
    return np.array([(side.min(), side.extent(), side.stride()) for side in sides])


def callable_by_name(hl):
    x, f = hl.Var("x"), hl.Func("result_by_name")
    src, gain = hl.ImageParam(hl.Int(32), 1, "src"), hl.Param(hl.Int(32), "gain")
    f[x] = src[x] * gain + hl.Buffer(IMAGE)[x, 2]
    out = np.zeros(7, np.int32)
    f.compile_to_callable([src, gain])(IMAGE[1], result_by_name=out, gain=3)
    return out


def wrappers_and_rfactor(hl):
    x, y, u = hl.vars("x y u")
    src, (f, g), r = hl.ImageParam(hl.Int(32), 2), hl.funcs("f g"), hl.RDom([(0, 5)])
    f[x, y] = src[x, y] + 1
    g[x] += f[x, r]
    src.set(hl.Buffer(IMAGE))
    src.in_(f).compute_root().unroll(hl._0, 2, hl.TailStrategy.GuardWithIf)
    outer, inner = hl.RVar("outer"), hl.RVar("inner")
    partial = g.update().split(r, outer, inner, 2).rfactor(outer, u).compute_root()
    f.in_(partial).compute_at(partial, u)
    return g.realize([7]), np.array([len(partial.args()), partial.num_update_definitions()])


def specialised(hl):
    x, f, flag = hl.Var("x"), hl.Func("f"), hl.Param(hl.Bool(), "flag", True)
    f[x] = hl.select(flag, x, -x)
    f.specialize(flag).specialize(f.output_buffer().width() >= 8).vectorize(x, 8)
    first = f.realize([9]), f.realize([3])
    flag.set(False)
    return *first, f.realize([9])


def select_among_calls(hl):
    x, (f, g) = hl.Var("x"), hl.funcs("f g")
    f[x] = x * x
    g[x] = hl.select(x > 1, f[x], f[x + 5])[0] + 1
    return g.realize([4])


@pytest.mark.parametrize(
    "program",
    [
        select_among_calls,
        implicit_variables,
        lambdas,
        updates_of_an_undefined_func,
        inline_reductions,
        reduction_over_one_of_two_rdoms,
        where_with_a_pure_var,
        tuple_update_reads_the_old_values,
        scatter_sorts,
        undef_updates_in_place,
        rounded_up_output,
        output_smaller_than_its_vector,
        scatter_beyond_the_output,
        interleaved_output,
        output_with_its_own_origin,
        inferred_input,
        callable_by_name,
        wrappers_and_rfactor,
        specialised,
    ],
)
def test_program(program):
    assert_same_values(program)


@pytest.mark.parametrize(
    "name", ["repeat_edge", "repeat_image", "mirror_image", "mirror_interior", "constant_exterior"]
)
def test_boundary_conditions(name):
    def program(hl):
        extend = getattr(hl.BoundaryConditions, name)
        exterior = [42] if name == "constant_exterior" else []
        x, y, f, src = hl.Var("x"), hl.Var("y"), hl.Func("f"), hl.ImageParam(hl.Int(32), 2)
        buffer = hl.Buffer(IMAGE).translated([-2, 1])
        src.set(buffer)
        whole, embedded = extend(src, *exterior), extend(buffer, *exterior)
        one_row = extend(whole, *exterior, [(hl.Expr(), hl.Expr()), (2, 1)])
        f[x, y] = tuple(g[x - 20, y - 12] for g in (whole, embedded, one_row))
        return f.vectorize(x, 4).realize([41, 27])

    assert_same_values(program)


def test_a_class_with_a_length_is_a_tuple():
    class Complex:
        def __init__(self, *parts):
            self.parts = parts

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return self.parts[index]

    x, f = halide_nb.Var("x"), halide_nb.Func("f")
    f[x] = Complex(x, 2)
    f[x] = halide_nb.select(x > 0, Complex(*f[x]), Complex(7, 8))
    assert [np.array(part).tolist() for part in f.realize([2])] == [[7, 1], [8, 2]]
