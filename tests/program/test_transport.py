import halide_nb as hl
from halide_nb.ir.traversal import postorder
from halide_nb.language.snapshot import bound_values, snapshot
from halide_nb.program.loop_nest import format_loop_nest
from halide_nb.program.resolve import resolve
from halide_nb.program.transport import dumps, loads
from tests.program.schedules.scenes import SUM, build


def test_a_program_and_its_inputs_still_refer_to_each_other():
    text = "f.compute_at(out, outermost).update().split(r.x, ro, ri, n).rfactor(ro, u)"
    algorithm, schedule = snapshot(build(SUM, text).out)
    sent = algorithm, schedule, *bound_values(algorithm)
    algorithm_there, schedule_there, inputs, params = loads(dumps(sent))
    assert list(inputs) == [algorithm_there.images[0].array]
    assert params == {algorithm_there.params[0]: 3}
    there = format_loop_nest(resolve(algorithm_there, schedule_there))
    assert there == format_loop_nest(resolve(algorithm, schedule))


def test_a_deep_shared_expression_arrives_whole():
    x, f = hl.Var("x"), hl.Func("f")
    value = hl.f32(x)
    for _ in range(10_000):
        value = value * value + 1
    f[x] = value
    algorithm, _ = snapshot(f)
    here, there = (it.functions[0].definitions[0] for it in (algorithm, loads(dumps(algorithm))))
    assert there.values[0] is here.values[0]
    assert len(postorder(there.values)) > 20_000
