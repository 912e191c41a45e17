"""Shrink a producer's storage to a ring buffer when a serial loop moves over it.

    allocate blur_x[width, height + 2]          allocate blur_x[width, 3]
    for y:                                =>    for y:
        blur_x[x, y + 2] = ...                      blur_x[x, (y + 2) % 3] = ...

A ring is large enough if it holds what one iteration needs and writes. Only the outermost dimension
that slides may be folded, as the others keep their whole history for the next row.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Box, union
from halide_nb.algebra.prover import highest_difference
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import ErrorCode, Stmt, check
from halide_nb.lowering.context import Context
from halide_nb.lowering.sliding import EnclosingLoop, Path, Window, varying_dimensions
from halide_nb.program.naming import plain_name
from halide_nb.program.plan import FuncPlan

_LARGEST_RING = 1024


@dataclass(frozen=True)
class Fold:
    dimension: int
    size: int


def choose_fold(
    context: Context, func: FuncPlan, window: Window, written: Box, path: Path
) -> Fold | None:
    """For one production, at the end of `path` from where the Func is stored."""
    if any(d.fold for d in func.dimensions) or func.function.array in context.seen_by_externs:
        return None
    live = _live(window, written)
    moving = [slide.dimension for slide in window.slides] or [
        dimension
        for frame in path
        if isinstance(frame, EnclosingLoop)
        for dimension in reversed(varying_dimensions(live, frame.var))
    ]
    if not moving:
        return None
    dimension = moving[0]
    size = highest_difference(live[dimension].max, live[dimension].min) + 1
    if func.is_async and window.slides:
        size += window.slides[0].step or 0  # room for the producer to be one iteration ahead
    if not 0 < size <= _LARGEST_RING:
        return None
    if dimension != func.storage_order[0]:
        return Fold(dimension, int(size))
    # Here the remainder is taken for every element, and would break up dense vectors.
    return None if context.has_vectors else Fold(dimension, 1 << math.ceil(math.log2(size)))


def warm_up_sizes(func: FuncPlan, window: Window, written: Box) -> dict[int, int]:
    """How far `fold_storage`'s rings may have to grow, for a Func early in a sliding chain.

    Its factor is meant for the steady state, but the first iteration fills every later window.
    """
    sizes = {
        index: highest_difference(span.max, span.min) + 1
        for index, span in enumerate(_live(window, written))
        if window.feeds_a_window and func.dimensions[index].fold
    }
    return {index: int(size) for index, size in sizes.items() if size <= _LARGEST_RING}


def check_folds(context: Context, func: FuncPlan, window: Window, written: Box) -> list[Stmt]:
    """That each ring that `fold_storage` asked for is large enough."""
    body: list[Stmt] = []
    grown = warm_up_sizes(func, window, written)
    for index, span in enumerate(_live(window, written)):
        if (fold := func.dimensions[index].fold) and index not in grown:
            size, name = context.expr(fold.extent), context.symbols.name(fold.func)
            body += check(
                Origin(fold.func, source=fold.source),
                s.le(span.extent, size),
                ErrorCode.FOLD_TOO_SMALL,
                *(f"The fold factor of {name} in {plain_name(fold.var.name)} is ", size),
                *(", but one iteration needs ", span.extent, "."),
            )
    return body


def _live(window: Window, written: Box) -> Box:
    hull = union(window.needed, written)
    return tuple(window.needed[d] if d in window.exact else span for d, span in enumerate(hull))
