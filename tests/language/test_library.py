"""Late-bound LoopLevels, groups, free Vars and lifting."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.language.snapshot import snapshot
from halide_nb.program.resolve import resolve

x, y, c = hl.vars("x y c")


def places(output):
    """Each stored Func's name, and the loop that it is computed in."""
    plan = resolve(*snapshot(output))
    return {
        plan.names[f.function.array]: f.compute_at and f.compute_at.var.name for f in plan.stored
    }


def blur(level=None):
    across, down = hl.funcs("across down")
    across[x, y] = x + y
    down[x, y] = hl.sum(across[x, y + hl.RDom([(0, 2)])])
    if level is not None:
        across.compute_at(level)
    return down


def consumer(func):
    out = hl.Func("out")
    out[x, y] = func[x, y]
    return out


def test_a_loop_level_is_read_at_each_compile():
    level, callers = hl.LoopLevel(), hl.LoopLevel()
    out = consumer(blur(level))
    level.set(callers)
    with pytest.raises(hl.ScheduleError, match=r"across .* never set") as caught:
        out.realize([2, 2])
    assert "across.compute_at(level)" in str(caught.value)
    callers.set(hl.LoopLevel(out, y))
    assert np.array(out.realize([2, 2])).tolist() == [[1, 3], [3, 5]]
    assert places(out)["across"] == "y"
    compiled = out._executable
    callers.set(hl.LoopLevel.root())
    out.compile_jit()
    assert out._executable is not compiled
    assert places(out)["across"] is None


def test_unbound_loop_levels_cannot_form_a_cycle():
    a, b = hl.LoopLevel(), hl.LoopLevel()
    a.set(b)
    with pytest.raises(hl.HalideError, match="itself"):
        b.set(a)


def test_a_group_is_scheduled_together_and_one_member_overridden():
    with hl.FuncGroup() as everything:
        with hl.FuncGroup() as stages:
            smooth = blur()
        out = consumer(smooth)
    assert (len(stages), len(everything)) == (3, 4)
    everything.compute_at(out, y)
    stages.without("down").vectorize(4)
    stages["across"].compute_root()
    assert places(out) == {"across": None, "sum": "y", "down": "y", "out": None}
    assert out.realize([5, 2])[4, 1] == 11
    with pytest.raises(IndexError, match="across"):
        stages["absent"]


def test_free_vars_follow_the_layout_of_what_is_read():
    src = hl.ImageParam(hl.Float(32), 3)
    value = y * c + src[x / 2, y, c] * hl.Param(hl.Float(32)) + src.width()
    assert [var.name() for var in hl.free_vars(value)] == ["x", "y", "c"]
    assert hl.free_vars(hl.Expr(1)) == []


@dataclasses.dataclass
class Ray:
    class Point(NamedTuple):
        u: hl.Expr
        v: hl.Expr

    origin: Point
    length: hl.Expr


def test_lifting_keeps_the_shape_of_a_value_and_computes_it_once():
    lifted = hl.lift(Ray(Ray.Point(x * 2, hl.f32(y)), x + y), "ray")
    out = hl.Func("out")
    out[x, y] = lifted.here().origin.u + lifted[x + 1, y].length + lifted[x, 5].origin.v
    lifted.compute_root()
    assert out.realize([2, 2])[1, 1] == 2 + 3 + 5
    assert places(out) == {"ray": None, "out": None}
    assert hl.evaluate(hl.BoundaryConditions.repeat_edge(lifted, [(0, 2)])[9, 0]) == (2, 0, 1)
    assert hl.evaluate(hl.lift(x * x, vars=[y, x])[0, 3]) == 9
