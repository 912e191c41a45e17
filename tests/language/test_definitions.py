"""What the language refuses, it refuses at the user's line, naming the cause."""

import traceback

import numpy as np
import pytest

import halide_nb as hl

PRELUDE = """
x, y, xi = hl.vars("x y xi")
f, g, pair, new = hl.funcs("f g pair new")
r, s = hl.RDom([(0, 4), (0, 4)], "r"), hl.RDom([(0, 4)], "s")
src, p = hl.ImageParam(hl.UInt(8), 2, "src"), hl.Param(hl.UInt(8), "p")
b = hl.Buffer(hl.Int(8), [4, 3], "b")
f[x, y] = x + y
pair[x] = (x, 0.5)
"""

REFUSALS = {
    "new[x] = y": "undefined Var y",
    "new[x] = f[hl._]": "placeholder",
    "new[x, x] = 0": "x twice",
    "new[x + 1] = 0": "only Vars on the left",
    "new[x] = s": "cannot use the RVar s.x",
    "new[x] = g[x]": "g cannot be called before it is defined",
    "new[x] = g[x] + 1": "g cannot be called before it is defined",
    "new[x] = f": r"Index it",
    "new[x] = 'text'": "cannot hold a string",
    "new[x] = ()": "empty Tuple",
    "new[x] = hl.Expr()": "undefined Expr",
    "new[x] = hl.gather([x, x])": "only in an update",
    "new[x] = pair[x] + 1": r"pair\[...\]\[0\]",
    "new[x] = pair[x][2]": "no element 2",
    "new[x] = f[x]": "f has 2 dimensions, but is indexed with 1",
    "new[x] = f[x, 0.5]": "hl.i32",
    "new[x] = f[hl._, hl._]": "only once",
    "f[x, y] = 0.5": "gives float32, but f holds int32",
    "f[x, y] = f[x + 1, y]": "must read f at x too",
    "f[y, x] = 0": "undefined Var",
    "f[r.x, s] = 0": "two RDoms, r and s",
    "f[hl.RVar('loose'), y] = 0": "belongs to no RDom",
    "f[r, y] = 0": "r has 2 dimensions",
    "f[0, y] = hl.gather([1, 2])": "scatter on the left",
    "f[hl.scatter([0, 1, 2]), y] = hl.gather([1, 2])": "one size",
    "g[x] = f[x, x]; f[x, y] += 1": "already been realized or used",
    "f.realize([1, 1]); f[x, y] += 1": "already been realized or used",
    "f[s, y] = 0; s.where(s > 1)": "already used",
    "hl.Func(hl.UInt(8), 1, 'typed')[x] = x": "declared to hold uint8",
    "hl.Func(hl.Int(32), 2, 'typed')[x] = x": "declared with 2 dimensions",
    "hl.RDom([(0, x)])": "cannot depend on x",
    "hl.RDom([(0, f[0, 0])])": "cannot read f",
    "hl.RDom([0, 4])": r"\(min, extent\) pair",
    "hl.sum(x)": "uses an RDom",
    "src[x, y] + 300": "300 would become 44",
    "hl.select(x > 0, p, 0.5)": "one type",
    "0 < x < 3": "no truth value",
    "max(x, 3)": "no truth value",
    "hl.cast(hl.Int(7), x)": "No value can have the type int7",
    "hl.cast(np.uint8, x)": "must be of type Type",
    "p.set(256)": "cannot hold 256",
    "src.set(b)": "takes 2 dimensions of uint8, not 2 of int8",
    "src.dim(2)": "none is number 2",
    "list(f)": "not a sequence",
    "f.update()": "has 0 updates",
    "f.split(xi, x, y, 2)": "xi",
    "f.split('x', x, xi, 2)": "named by a Var",
    "f.vectorize(x, 0.5)": "must be an int32",
    "f.tile(x, y, 4, 4)": "tile takes",
    "f.compute_at(src, x)": "must be a Func",
    "new.parallel(x)": "before it is defined",
    "f.in_([g, new]); f.in_(g)": "already reads f through",
    "new.realize([4])": "before it is defined",
    "f.realize([4])": "2 dimensions, but is realized with 1",
    "f.realize([4, -1])": "negative extent",
    "f.realize([2**31, 2**31])": "no memory|int32",
    "f.realize(4, 4)": "must be a list",
    "f.realize(b)": "int8",
    "f.bound(x, 0, 3).realize([4, 4])": "f",
    "g[x] = src[x, x]; g.realize([4])": r"src\.set",
    "g[x] = p; g.compile_to_callable([])": "uses p, which is not among",
    "g[x] = p; g.compile_to_callable([p, p])": "2 times",
    "g[x] = p; g.compile_to_callable([p])(1)": r"takes 2 arguments \(p, g\)",
    "g[x] = b[x, 0]; g.realize([5])": "b",
    "g[x] = b[x, 0]; b.deallocate(); g.realize([4])": "no memory",
    "hl.Pipeline().realize([1])": "no outputs",
    "hl.Pipeline(f).add_requirement(x > 0)": "only Params",
    "hl.BoundaryConditions.repeat_edge(f)": "Pass its bounds",
    "b[4, 0]": "outside",
    "b[0, 0] = 200": "cannot hold 200",
    "b.crop(0, 2, 3)": "outside dimension 0",
    "hl.Buffer(np.zeros(3, complex))": "complex128",
    "hl.Buffer(np.zeros(3, '>i4'))": "astype",
    "hl.Buffer([1, 2])": "made from a NumPy array",
    "hl.Buffer(b'read only').fill(0)": "read-only",
    "g[x] = f[x, x]; f.debug_to_file('f.npy'); g.realize([1])": "inlined",
}


@pytest.mark.parametrize(("code", "message"), REFUSALS.items(), ids=list(REFUSALS))
def test_refusal(code, message):
    names = {"hl": hl, "np": np}
    exec(PRELUDE, names)
    with pytest.raises(hl.HalideError, match=message) as caught:
        exec(compile(code, "<cell>", "exec"), names)
    assert traceback.extract_tb(caught.tb)[-1].filename == "<cell>"


def test_a_refused_definition_or_directive_leaves_the_func_as_it_was():
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    with pytest.raises(hl.HalideError):
        f[x] += hl.RDom([(0, 2)]) + hl.RDom([(0, 2)])
    assert not f.defined()
    f[x] = x
    with pytest.raises(hl.HalideError):
        f[x] = 0.5
    with pytest.raises(hl.ScheduleError):
        f.unroll(y, 2)
    assert np.array(f.realize([3])).tolist() == [0, 1, 2]


def test_errors_are_also_of_the_types_that_halide_raises():
    with pytest.raises(ValueError, match="truth"):
        bool(hl.Var() > 0)
    with pytest.raises(IndexError):
        hl.Buffer(hl.Int(8), [1])[1]
    with pytest.raises(TypeError):
        hl.sqrt(None)


def test_a_func_describes_its_definitions():
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom([(2, 3)], "r")
    f[x] = hl.u8(x)
    f[r] += 1
    assert (f.dimensions(), f.type(), f.outputs()) == (1, hl.UInt(8), 1)
    assert f.args()[0].same_as(x)
    assert [v.name() for v in f.rvars()] == [r.x.name()]
    assert repr(f.update_args()) == repr([hl.Expr(r)])
    assert f.update_value().type() == f.value().type()
    assert f.update().dump_argument_list() == "Vars: r.x __outermost\n"
