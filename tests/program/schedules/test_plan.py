"""What a plan says, beyond the values that it computes."""

from itertools import pairwise

import pytest

import halide_nb as hl
from halide_nb.ir.expr import Const
from halide_nb.language.snapshot import identity_of, snapshot
from halide_nb.program.calls import callees
from halide_nb.program.resolve import legal_sites, resolve
from halide_nb.program.schedule import Place
from tests.program.schedules.scenes import (
    CHAIN,
    CHOICE,
    DIAMOND,
    EXTERN,
    NESTED_SUM,
    SUM,
    build,
    plan_of,
)


def calls(plan):
    """What each Func calls, by name."""
    functions = [*plan.inlined, *(func.function for func in plan.stored)]
    return {
        plan.names[function.array]: {
            plan.names[array]
            for definition in function.definitions
            for array in callees(definition.exprs())
            if array is not function.array
        }
        for function in functions
    }


def sites(plan):
    """Where each stored Func is computed, by name."""
    return {
        plan.names[func.function.array]: site and f"{plan.names[site.func]}.{site.var.name}"
        for func in plan.stored
        for site in [func.compute_at]
    }


@pytest.mark.parametrize(
    ("schedule", "default"),
    [
        ("f.vectorize(x, 4)", "ShiftInwards"),
        ("f.update().vectorize(x, 4)", "RoundUp"),
        ("f.update().split(x, xo, xi, 8).unroll(xo, 3)", "RoundUp"),
        ("f.update().split(x, xo, xi, 8).unroll(xi, 4)", "RoundUp"),
        ("f.update().split(x, xo, xi, 8).unroll(xi, 3)", "GuardWithIf"),
        ("f.update().split(x, xo, xi, n).unroll(xi, 3)", "GuardWithIf"),
        ("f.update().unroll(r.x, 2)", "GuardWithIf"),
    ],
)
def test_auto_defaults_to_the_fastest_safe_tail(schedule, default):
    *_, last = (step for stage in plan_of(SUM, schedule).stored[0].stages for step in stage.steps)
    assert (last.tail.name, last.default_tail.name) == ("Auto", default)


def test_a_wrapper_for_one_consumer_comes_before_the_one_for_all():
    graph = calls(plan_of(DIAMOND, "a.in_().in_(); a.in_(b).in_(b)"))
    assert graph["b"] == {"a_in_b_in_b"}
    assert graph["a_in_b_in_b"] == {"a_in_b"}
    assert graph["c"] == {"a_wrapper_wrapper"}
    assert graph["a_in_b"] == graph["a_wrapper"] == {"a"}


def test_a_clone_takes_the_schedule_so_far_and_an_unused_original_goes():
    plan = plan_of(CHAIN, "a.compute_at(out, y); a.clone_in(b); a.compute_root()")
    assert sites(plan) == {"a_clone_in_b": "out.y", "out": None}


def test_an_inline_reduction_is_copied_for_each_stage_that_reads_it():
    plan = plan_of(NESTED_SUM, "b.compute_root(); c.compute_root().vectorize(x, 4)")
    copies = {site: name for name, site in sites(plan).items() if site}
    assert set(copies) == {"b.x", "c.x_lane", "out.x"}
    graph = calls(plan)
    (through,) = graph["b"]
    assert graph[through] == {copies["b.x"]}


def test_a_specialization_reads_only_what_its_condition_selects():
    plan = plan_of(CHOICE, "out.specialize(p & (n > 0)); out.specialize(~p)")
    reads = [
        {plan.names[array] for array in callees(variant.definition.exprs())}
        for variant in plan.stored[-1].stages[0].variants()
    ]
    assert reads == [{"a"}, {"a"}, {"b"}]


def test_an_inline_input_of_an_extern_is_stored_beside_it():
    plan = plan_of(EXTERN, "b.compute_at(out, y)")
    assert sites(plan) == {"a_2": "out.y", "b": "out.y", "out": None}
    assert plan.stored[1].function.extern.arguments == (plan.stored[0].function.array,)
    assert calls(plan)["out"] == {"a", "b"}


def test_the_innermost_stride_is_one_unless_freed():
    schedule = "src.dim(0).set_stride(hl.Expr()).dim(1).set_min(n)"
    plan = plan_of(CHAIN, schedule)
    constraints = {
        key.name: value.value if isinstance(value, Const) else value.name
        for key, value in plan.constraints.items()
    }
    assert constraints == {"out.stride.0": 1, "src.min.1": "n"}
    assert [param.name for param in plan.params] == ["n"]


def test_legal_sites_go_from_the_innermost_to_the_root():
    schedule = "out.split(y, yo, yi, 4).parallel(yo); b.compute_at(out, yi); a.compute_at(b, y)"
    scene = build(CHAIN, schedule)
    legal = legal_sites(*snapshot(scene.out), identity_of(scene.a))

    def spelled(levels):
        return ["root" if it is Place.ROOT else f"{it.func}.{it.var.name}" for it in levels]

    storable = ["b.y", "b.outermost", "out.yi", "out.yo"]
    assert spelled(legal.compute) == ["b.x", *storable, "out.outermost", "root"]
    assert spelled(legal.store) == storable


def chain(length, step):
    x, funcs = hl.Var("x"), [hl.Func() for _ in range(length)]
    funcs[0][x] = x
    for producer, consumer in pairwise(funcs):
        step(x, producer, consumer)
    return funcs[-1]


def test_a_long_chain_of_nested_sites_needs_no_recursion():
    def step(x, producer, consumer):
        consumer[x] = producer[x] + producer[x + 1]
        producer.compute_at(consumer, x)

    assert len(resolve(*snapshot(chain(1500, step))).stored) == 1500


def test_copies_that_double_at_each_stage_are_refused():
    def step(x, producer, consumer):
        consumer[x] = producer[x]
        consumer[x] += producer[x + 1]

    with pytest.raises(hl.ScheduleError, match=r"more than 2000 copies[\s\S]*compute_root"):
        resolve(*snapshot(chain(40, step)))
