"""Skip what the previous iteration has computed, when storage outlives a serial loop.

    for y:                                  for y:
        for v in [y, y + 2]:          =>        for v in [select(y > y.min, y + 2, y), y + 2]:
            blur_x[v] = ...                         blur_x[v] = ...

After each iteration, all that it needed is valid: by induction, since it computed all of that but
what the iteration before it needed. Nothing has to be proved monotonic, because an iteration whose
window has moved the wrong way computes all of it. A producer slides by what its consumers need and
not by what they compute, so the expressions do not grow along a chain.
"""

from __future__ import annotations

from dataclasses import dataclass

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Box, Span
from halide_nb.algebra.linear import offset, split
from halide_nb.algebra.prover import highest_difference
from halide_nb.algebra.solve import as_at_most_zero
from halide_nb.ir.expr import TRUE, Expr, Var
from halide_nb.ir.kinds import LoopKind
from halide_nb.lowering.axes import must_overcompute
from halide_nb.program.plan import FuncPlan


@dataclass(frozen=True)
class EnclosingLoop:
    var: Var
    span: Span
    kind: LoopKind
    name: Var  # what directives call it


@dataclass(frozen=True)
class EnclosingGuard:
    condition: Expr


class EnclosingProduction:
    """Another Func's production. Its tails may ask for points that are never computed right."""


Path = tuple[EnclosingLoop | EnclosingGuard | EnclosingProduction, ...]
"""What a statement is inside, outermost first."""


@dataclass(frozen=True)
class Slide:
    loop: Var
    dimension: int
    step: float | None  # the most that the window advances, if it is known never to go back


@dataclass(frozen=True)
class Window:
    needed: Box  # valid once the production is done
    fresh: Box  # what it computes
    slides: tuple[Slide, ...] = ()  # outermost first
    exact: frozenset[int] = frozenset()  # dimensions in which it must not go beyond `fresh`
    feeds_a_window: bool = False  # a consumer slides too, so `needed` includes its warm-up

    @property
    def nonempty(self) -> Box:
        """`fresh`, widened to one point of `needed` where it is empty."""
        spans = list(self.fresh)
        for slide in self.slides:
            (low, high), within = spans[slide.dimension], self.needed[slide.dimension]
            spans[slide.dimension] = Span(s.minimum(low, within.max), s.maximum(high, within.min))
        return tuple(spans)


def innermost_serial_loop(path: Path) -> EnclosingLoop | None:
    """The loop that a statement is directly in, if that is serial."""
    frames = [frame for frame in path if isinstance(frame, EnclosingLoop | EnclosingProduction)]
    loop = frames[-1] if frames else None
    return loop if isinstance(loop, EnclosingLoop) and loop.kind is LoopKind.Serial else None


def varying_dimensions(box: Box, var: Var) -> list[int]:
    return [d for d, span in enumerate(box) if var in span.min.free or var in span.max.free]


def slide(func: FuncPlan, needed: Box, path: Path) -> Window:
    """`path` leads from where the Func is stored to where it is computed."""
    fresh = list(needed)
    slides: list[Slide] = []
    exact: set[int] = set()
    for index, loop in enumerate(path):
        if not isinstance(loop, EnclosingLoop) or loop.kind is not LoopKind.Serial:
            continue
        moving = varying_dimensions(needed, loop.var)
        within = path[index + 1 :]
        others = {
            dimension
            for inner in within
            if isinstance(inner, EnclosingLoop)
            for dimension in varying_dimensions(needed, inner.var)
        }
        if len(moving) != 1 or moving[0] in others or not _repeats(within, loop.var):
            continue
        (dimension,) = moving
        # A ring in another dimension would overwrite this one's history.
        if any(func.dimensions[other].fold for other in others):
            continue
        if not all(_is_separable(func, d) for d in (dimension, *others)):
            continue
        if advanced := _advance(needed[dimension], loop):
            fresh[dimension], step = advanced
            slides.append(Slide(loop.var, dimension, step))
            exact |= {dimension, *others}
    return Window(needed, tuple(fresh), tuple(slides), frozenset(exact))


def _repeats(within: Path, var: Var) -> bool:
    """Whether whatever runs inside one iteration also ran inside the one before."""
    for frame in within:
        if isinstance(frame, EnclosingProduction):
            return False
        if isinstance(frame, EnclosingLoop):
            if varying_dimensions((frame.span,), var):
                return False
        elif var in frame.condition.free:
            excess = as_at_most_zero(frame.condition)
            terms = split(excess)[0] if excess else {}
            if terms.get(var, 0) <= 0 or sum(var in atom.free for atom in terms) > 1:
                return False
    return True


def _is_separable(func: FuncPlan, dimension: int) -> bool:
    """Whether some slices along a dimension can be computed while the others are left alone."""
    var = func.function.vars[dimension]
    return func.function.extern is None and all(
        variant.definition.args[dimension] is var and not must_overcompute(variant, var)
        for stage in func.stages
        for variant in stage.variants()
    )


def _advance(now: Span, loop: EnclosingLoop) -> tuple[Span, float | None] | None:
    """The part of a span that the previous iteration did not cover, unless that is all of it."""
    earlier = s.Substitution({loop.var: offset(loop.var, -1)})
    before = Span(earlier(now.min), earlier(now.max))
    has_before = s.lt(loop.span.min, loop.var)
    goes_up, goes_down = s.le(before.min, now.min), s.le(now.max, before.max)
    if goes_down is TRUE and now.min is not before.min:
        high = s.minimum(now.max, offset(before.min, -1))
        fresh = Span(now.min, s.select(has_before, high, now.max))
        is_steady, step = s.le(now.min, before.min), highest_difference(before.min, now.min)
    else:
        low = s.maximum(now.min, offset(before.max, 1))
        fresh = Span(s.select(s.and_(has_before, goes_up), low, now.min), now.max)
        is_steady = s.and_(goes_up, s.le(before.max, now.max))
        step = highest_difference(now.max, before.max)
    return None if fresh == now else (fresh, step if is_steady is TRUE else None)
