"""Statements, with the memory that they touch. Allocations and argument checks are sized by that.

It is worked out from the loops as they were built, tails and all, so that no access is out of
bounds whatever bounds inference decided.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from halide_nb.algebra.intervals import Bounds, Span
from halide_nb.errors import HalideError
from halide_nb.ir.expr import Array, Var
from halide_nb.ir.stmt import Stmt
from halide_nb.lowering.regions import merge
from halide_nb.lowering.stages import Footprint


@dataclass
class Piece:
    body: list[Stmt] = field(default_factory=list)
    touched: Footprint = field(default_factory=dict)  # of what is stored further out
    hoisted: Footprint = field(default_factory=dict)  # the sizes of what is allocated further out

    def include(self, other: Piece) -> None:
        """Take on what another piece touches."""
        merge(self.touched, other.touched)
        merge(self.hoisted, other.hoisted)

    def uses(self, array: Array) -> bool:
        return array in self.touched or array in self.hoisted

    def relax(self, scope: Mapping[Var, Span]) -> None:
        """Cover every value of these variables."""
        bounds = Bounds(scope)
        for footprint in (self.touched, self.hoisted):
            for array, box in footprint.items():
                footprint[array] = tuple(_relaxed(array, span, bounds) for span in box)


def _relaxed(array: Array, span: Span, bounds: Bounds) -> Span:
    low, high = bounds.lowest(span.min), bounds.highest(span.max)
    if low is None or high is None:
        raise HalideError(f"{array.name} is accessed over a region that has no bounds: {span}")
    return Span(low, high)


def sequence(pieces: Iterable[Piece]) -> Piece:
    whole = Piece()
    for piece in pieces:
        whole.body += piece.body
        whole.include(piece)
    return whole
