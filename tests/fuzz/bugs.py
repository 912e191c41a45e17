"""Faults to plant in the compiler. Each lasts as long as its process, so plant it in a sandbox."""

from dataclasses import replace

from halide_nb.algebra import intervals
from halide_nb.algebra import simplify as s
from halide_nb.ir.ops import Op
from halide_nb.lowering import sliding, vector_loads, vectorization
from halide_nb.lowering.devices import accesses, memory


def bounds_ignore_a_sign():
    """Bounds of a sum take the same end of every term, even of one that is subtracted."""

    def linear_end(node, args, upper):
        ends = [interval[upper] for interval in args]
        parts = zip(ends, node.coefficients, strict=True)
        return None if None in ends else s.weighted_sum(node.type, parts, node.constant)

    assert callable(intervals._linear_end)
    intervals._linear_end = linear_end


def bounds_of_a_remainder_are_one_short():
    rule = intervals._RULES[Op.MOD]

    def remainder(*arguments):
        low, high = rule(*arguments)
        return intervals.Interval(low, high and s.maximum(s.sub(high, 1), 0))

    intervals._RULES[Op.MOD] = remainder


def sliding_never_warms_up():
    """The first iteration computes only the leading edge of its window, as the others do."""
    advance = sliding._advance

    def cold(now, loop):
        span = loop.span._replace(min=s.sub(loop.span.min, 1))
        return advance(now, replace(loop, span=span))

    sliding._advance = cold


def vectors_lose_their_store_masks():
    store = vectorization._Widener._store
    vectorization._Widener._store = lambda *arguments: replace(store(*arguments), mask=None)


def vectors_are_not_reversed():
    """A vector that is read backwards keeps its order in memory."""
    assert callable(vector_loads.reverse)
    vector_loads.reverse = lambda value: value


def threads_never_wait():
    assert callable(accesses.Accesses.conflicts_with)
    accesses.Accesses.conflicts_with = lambda *_: False


def shared_funcs_overlap():
    assert callable(memory.KernelMemory._is_free)
    memory.KernelMemory._is_free = lambda *_: True


BUGS = {
    bug.__name__: bug
    for bug in (
        bounds_ignore_a_sign,
        bounds_of_a_remainder_are_one_short,
        sliding_never_warms_up,
        vectors_lose_their_store_masks,
        vectors_are_not_reversed,
        threads_never_wait,
        shared_funcs_overlap,
    )
}
