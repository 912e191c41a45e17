"""Extend an image beyond its edges, so that a stencil can read it anywhere.

Each function takes an ImageParam, a Buffer or a Func, and returns a Func. `bounds` is a list of
(min, extent) for the first dimensions; a pair of `Expr()` leaves a dimension alone. A Func needs
bounds, and the others default to their own. Away from the edges they cost nothing.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from halide_nb.errors import HalideError, user_facing
from halide_nb.language import nodes
from halide_nb.language.buffer import Buffer
from halide_nb.language.caller import BadTypeError, describe
from halide_nb.language.expr import Expr, RangeLike, nodes_of, range_of, wrap
from halide_nb.language.func import Func, func_for, new_record
from halide_nb.language.hints import likely
from halide_nb.language.image_param import ImageParam
from halide_nb.language.operators import clamp, select
from halide_nb.language.operators import min as least
from halide_nb.language.variables import Var

__all__ = ["constant_exterior", "mirror_image", "mirror_interior", "repeat_edge", "repeat_image"]

Source = Func | ImageParam | Buffer
Bounds = Sequence[RangeLike] | None


class _Edges:
    """One bounded dimension."""

    def __init__(self, var: Var, first: Expr, extent: Expr) -> None:
        self.var, self.first, self.extent = var, first, extent

    def outside(self) -> Expr:
        return (self.var < self.first) | (self.var >= self.first + self.extent)

    def clamped(self, coordinate: Expr) -> Expr:
        return clamp(coordinate, self.first, self.first + self.extent - 1)

    def nearest(self) -> Expr:
        return self.clamped(likely(self.var))

    def folded(self, offset: Expr) -> Expr:
        """The coordinate `offset` from the first when outside, and the Var itself when inside."""
        far, near = self.clamped(offset + self.first), likely(self.nearest())
        return wrap(nodes.select(self.outside()._node, far._node, near._node))


def _edges(source: Source, bounds: Bounds) -> tuple[list[Var], dict[int, _Edges]]:
    if not isinstance(source, Func | ImageParam | Buffer):
        raise BadTypeError(f"Expected a Func, an ImageParam or a Buffer, not {describe(source)}.")
    count = source.dimensions()
    if isinstance(source, Func):
        variables = source.args()
        if bounds is None:
            raise BadTypeError(f"Func {source.name()} has no edges. Pass its bounds as well.")
    else:
        variables = [Var.implicit(index) for index in range(count)]
        if bounds is None:
            bounds = [(source.dim(i).min(), source.dim(i).extent()) for i in range(count)]
    if len(bounds) > len(variables):
        raise HalideError(f"{source.name()} has {count} dimensions, but got {len(bounds)} bounds.")
    edges = {}
    for index, (first, extent) in enumerate(map(range_of, bounds)):
        if first is not None and extent is not None:
            ends = (wrap(nodes.int32(end, "A bound")) for end in (first, extent))
            edges[index] = _Edges(variables[index], *ends)
        elif first is not extent:
            raise HalideError(f"Dimension {index} needs both a min and an extent, or neither.")
    return variables, edges


def _read(source: Source, point: Sequence[Var | Expr]) -> Any:
    # A lifted Func would give a value of the user's own class.
    return Func.__getitem__(source, point) if isinstance(source, Func) else source[point]


def _remapped(name: str, source: Source, bounds: Bounds, move: Callable[[_Edges], Expr]) -> Func:
    variables, edges = _edges(source, bounds)
    point = [move(edges[index]) if index in edges else var for index, var in enumerate(variables)]
    result = func_for(new_record("", name))
    result[variables] = _read(source, point)
    return result


@user_facing
def repeat_edge(f: Source, bounds: Bounds = None) -> Func:
    """Outside the bounds, take the nearest value inside: `a a | a b c | c c`.

    `bounds` has a (min, extent) for each dimension. It defaults to those of an input or a Buffer.

    >>> values = hl.Buffer(np.array([1, 2, 3]))
    >>> np.asarray(hl.BoundaryConditions.repeat_edge(values).realize([5])).tolist()
    [1, 2, 3, 3, 3]
    """
    return _remapped("repeat_edge", f, bounds, _Edges.nearest)


@user_facing
def repeat_image(f: Source, bounds: Bounds = None) -> Func:
    """Tile the plane with copies of the image: `b c | a b c | a b`.

    It takes what `repeat_edge` takes.
    """
    return _remapped("repeat_image", f, bounds, lambda d: d.folded((d.var - d.first) % d.extent))


def _mirrored(edges: _Edges, period: Expr, turn: Expr) -> Expr:
    phase = (edges.var - edges.first) % period
    return edges.folded(least(phase, turn - phase))


@user_facing
def mirror_image(f: Source, bounds: Bounds = None) -> Func:
    """Reflect the image in its edges, so that edge values appear twice: `b a | a b c | c b`.

    It takes what `repeat_edge` takes.
    """
    return _remapped(
        "mirror_image", f, bounds, lambda d: _mirrored(d, 2 * d.extent, 2 * d.extent - 1)
    )


@user_facing
def mirror_interior(f: Source, bounds: Bounds = None) -> Func:
    """Reflect the image in its edge values, which appear once: `c b | a b c | b a`.

    It takes what `repeat_edge` takes.
    """
    return _remapped(
        "mirror_interior", f, bounds, lambda d: _mirrored(d, 2 * d.extent - 2, 2 * d.extent - 2)
    )


@user_facing
def constant_exterior(f: Source, exterior: Any, bounds: Bounds = None) -> Func:
    """Outside the bounds, take the value `exterior`, a tuple for a Tuple: `0 0 | a b c | 0 0`.

    >>> padded = hl.BoundaryConditions.constant_exterior(rows, 0.0, [(0, 64), (0, 48)])
    """
    variables, edges = _edges(f, bounds)
    point = [
        edges[index].nearest() if index in edges else var for index, var in enumerate(variables)
    ]
    values, outer = nodes_of(_read(f, point)), nodes_of(exterior)
    if len(outer) != len(values):
        raise HalideError(
            f"{f.name()} holds {len(values)} values, but the exterior has {len(outer)}."
        )
    tests = [side.outside() for side in edges.values()] or [Expr(False)]
    outside = functools.reduce(operator.or_, tests)
    result = func_for(new_record("", "constant_exterior"))
    result[variables] = [
        select(outside, wrap(constant), likely(wrap(value)))
        for constant, value in zip(outer, values, strict=True)
    ]
    return result
