"""Shorter schedules to try in place of the winner."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from halide_nb.autoschedulers import Array
from halide_nb.autoschedulers import directives as d
from halide_nb.autoschedulers.autotune.draft import Draft
from halide_nb.autoschedulers.autotune.loop_edits import is_optional
from halide_nb.autoschedulers.autotune.sheet import Sheet, is_parallel, is_unrolling

PRICE_OF_SHIFTING = 1.03  # it refuses small sizes
_COLD = 0.005


class Simplification(NamedTuple):
    apply: Callable[[Sheet], Sheet]
    price: float
    """The slowdown that it is worth."""


def simplifications(draft: Draft, shares: Mapping[Array, float]) -> Iterator[Simplification]:
    """What limits the sizes goes first, then what doubles the code, then single directives."""
    sheet = draft.sheet
    yield Simplification(lambda it: replace(it, shifted=frozenset()), PRICE_OF_SHIFTING)
    for func in sheet.specialized:
        yield Simplification(partial(_unspecialized, func), 1.02)
    stakes = {
        node.array: sum(shares.get(it.array, 1) for it in draft.guests(node))
        for node in draft.graph.funcs
    }
    optional = [it for own in sheet.funcs.values() for it in own if is_optional(it)]
    optional = [it for it in optional if stakes.get(it.func, 0) < _COLD or not is_parallel(it)]
    optional.sort(key=lambda it: stakes.get(it.func, 0))
    cold = [it for it in optional if stakes.get(it.func, 0) < _COLD and is_unrolling(it)]
    yield Simplification(partial(_without, cold), 1.01)
    for directive in optional:
        yield Simplification(partial(_without, [directive]), 1.005)


def _unspecialized(func: Array, sheet: Sheet) -> Sheet:
    return replace(
        sheet, specialized={f: it for f, it in sheet.specialized.items() if f is not func}
    )


def _without(directives: list[d.FuncDirective], sheet: Sheet) -> Sheet:
    return reduce(Sheet.dropping, directives, sheet)


def tidied(draft: Draft, pinned: frozenset[Array]) -> Draft:
    """Without the directives that later ones undo, which needs no measuring."""
    for func, own in draft.sheet.funcs.items():
        for it in () if func in pinned else own:
            is_repeated = sum(type(each) is type(it) for each in own) > 1
            if isinstance(it, d.Reorder) or (isinstance(it, d.Atomic) and is_repeated):
                shorter = draft.becoming(_without([it], draft.sheet))
                if shorter.is_legal() and _nests(shorter, func) == _nests(draft, func):
                    draft = shorter
    return draft


def _nests(draft: Draft, func: Array) -> object:
    stages = (stage for it in draft.plan.stored if it.function.array is func for stage in it.stages)
    variants = (variant for stage in stages for variant in stage.variants())
    return [(it.is_atomic, [(loop.var.name, loop.kind) for loop in it.loops]) for it in variants]
