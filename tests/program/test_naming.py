import keyword

import halide_nb as hl
from halide_nb.language.snapshot import identity_of, snapshot
from halide_nb.program.naming import Names
from tests.compiling import compiled


def names_of(out, schedule=False):
    algorithm, directives = snapshot(out)
    names = Names(algorithm, directives if schedule else None)
    functions = algorithm.functions
    things = [*algorithm.params, *(function.array for function in functions)]
    things += dict.fromkeys(var for function in functions for var in function.vars)
    return [names[thing] for thing in things] + list(names.domains)


def anonymous_pipeline():
    x, f, g, gain = hl.Var(), hl.Func(), hl.Func(), hl.Param(hl.Int(32))
    f[x] = hl.sum(hl.RDom([(0, 3)]).x * x)
    g[x] = f[x] * gain + hl.sum(hl.RDom([(0, 5)]).x)
    return g


def test_names_do_not_depend_on_what_was_built_before():
    first = names_of(anonymous_pipeline())
    assert first == names_of(anonymous_pipeline())
    assert len(set(first)) == len(first)


def test_awkward_names_become_distinct_identifiers():
    x, out = hl.Var("x"), hl.Func("out")
    awkward = ["x", "for", "hl", "a b", "a.b", "a_b", "3d", 'é"\n', "same", "same", "same_2"]
    funcs = [hl.Func(name) for name in awkward]
    for func in funcs:
        func[x] = x
    out[x] = sum(func[x] for func in funcs)
    names = names_of(out)
    assert len(set(names)) == len(awkward) + 2
    assert all(name.isidentifier() and not keyword.iskeyword(name) for name in names)
    assert "hl" not in names
    chosen = Names(snapshot(out)[0])
    assert [chosen[identity_of(funcs[i])] for i in (5, 10)] == ["a_b", "same_2"]


def test_a_schedule_does_not_rename_the_algorithm():
    x, f, taken, out = hl.Var("x"), hl.Func("f"), hl.Func("f_wrapper"), hl.Func("out")
    f[x] = x
    taken[x] = f[x]
    out[x] = taken[x]
    before, wrapper = names_of(out), f.in_()
    assert names_of(out, schedule=True) == before
    assert Names(*snapshot(out))[identity_of(wrapper)] == "f_wrapper_2"


def test_unnamed_variables_print_alike_in_every_build():
    def listings():
        x, inner, f, r = hl.Var(), hl.Var(), hl.Func(), hl.RDom([(0, 4), (0, 4)])
        f[x] = 0
        f[x] += r.x * r.y + x
        f.split(x, x, inner, 4).update().split(r.x, hl.RVar(), hl.RVar(), 2)
        pipeline = compiled(f)
        return f"{pipeline.stmt}\n{pipeline.conceptual_stmt}"

    text = listings()
    assert text == listings()
    assert "for f.r.y in" in text
    assert "for f.v_2 in" in text
