"""Shuffles that look through other shuffles, and become dense loads where they can.

interleave(f[ramp(i, 2, 8)], f[ramp(i + 1, 2, 8)])    =>    f[ramp(i, 1, 16)]
"""

from collections.abc import Sequence

from halide_nb.algebra.linear import offset, without_constant
from halide_nb.ir.expr import Apply, Buffer, Expr, Load, Shuffle, apply, load, shuffle
from halide_nb.ir.ops import Op
from halide_nb.lowering import vectors

_Elements = tuple[Buffer, Expr, Sequence[int]]
"""A buffer, an index in it, and how far from there each lane of a vector is."""


def interleave(parts: Sequence[Expr]) -> Expr:
    """Lane 0 of each part, then lane 1 of each, and so on."""
    lanes = parts[0].type.lanes
    picked = [at * lanes + lane for lane in range(lanes) for at in range(len(parts))]
    sources = [part.args[0] for part in parts if type(part) is Apply and part.op is Op.CAST]
    are_alike = len(sources) == len(parts) and len({source.type for source in sources}) == 1
    if are_alike and sources[0].type.bits <= parts[0].type.bits:
        return apply(Op.CAST, parts[0].type.with_lanes(len(picked)), (interleave(sources),))
    if elements := _picked_elements(parts, picked):
        buffer, base, offsets = elements
        first, count = min(offsets), len(set(offsets))
        if max(offsets) - first + 1 == count > 1:
            dense = load(buffer, (vectors.ramp(offset(base, first), 1, count),))
            order = tuple([at - first for at in offsets])
            return dense if order == tuple(range(count)) else shuffle((dense,), order)
    scalars = [part.args[0] for part in parts if type(part) is Apply and part.op is Op.BROADCAST]
    if len(scalars) == len(parts):
        group = shuffle(tuple(scalars), tuple(range(len(parts))))
        return shuffle((group,), tuple(range(len(parts))) * lanes)
    distinct = list(dict.fromkeys(parts))
    starts = [distinct.index(part) * lanes for part in parts]
    return shuffle(tuple(distinct), tuple([at + lane for lane in range(lanes) for at in starts]))


def transpose(rows: Sequence[Expr]) -> list[Expr]:
    """The columns. The rows' length is a power of two that divides their number."""
    lanes, width = len(rows), rows[0].type.lanes
    whole = tuple(range(lanes))
    parts = [
        shuffle(tuple(rows[at::width]), whole) if lanes > width else rows[at] for at in range(width)
    ]
    # Each step swaps the off-diagonal blocks of squares, which are half as large as the last's.
    size = width // 2
    while size:
        upper = tuple([lanes + at - size if at & size else at for at in whole])
        lower = tuple([lanes + at if at & size else at + size for at in whole])
        parts = [
            shuffle((parts[at & ~size], parts[at | size]), lower if at & size else upper)
            for at in range(width)
        ]
        size //= 2
    return parts


def _picked_elements(parts: Sequence[Expr], picked: Sequence[int]) -> _Elements | None:
    found = [elements for part in parts if (elements := elements_of(part))]
    if len(found) < len(parts) or len({elements[:2] for elements in found}) > 1:
        return None
    offsets = [at for elements in found for at in elements[2]]
    return found[0][0], found[0][1], [offsets[lane] for lane in picked]


def elements_of(node: Expr) -> _Elements | None:
    """If all of its lanes are loaded from one buffer, at constant distances from each other."""
    if type(node) is Shuffle and all(type(arg) is Load for arg in node.args):
        return _picked_elements(node.args, node.lanes)
    lanes = node.type.lanes
    if type(node) is Apply and node.op is Op.BROADCAST:
        node = node.args[0]
    if type(node) is not Load:
        return None
    (index,) = node.args
    stride = 0 if index.type.lanes == 1 else vectors.constant_stride(index)
    if stride is None:
        return None
    base, start = without_constant(index if index.type.lanes == 1 else index.args[0])
    return node.buffer, base, [start + lane * stride for lane in range(lanes)]
