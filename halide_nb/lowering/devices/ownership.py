"""Find the Funcs that a block stores although each thread touches only points of its own.

    allocate sum[64]                                    allocate sum[4] in Register
    sum[thread.x * 4 + i] = 0                   =>      sum[i] = 0
    barrier; out[...] = sum[thread.x * 4 + i]           out[...] = sum[i]

They need no shared memory and no barrier, as with the accumulators of a tiled matrix product.
"""

from collections import defaultdict
from collections.abc import Sequence

from halide_nb.algebra.linear import split
from halide_nb.algebra.ranges import range_of
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Buffer, Expr, Load, Range, Var
from halide_nb.ir.traversal import postorder

_LARGEST = 1 << 12  # elements, counting the gaps that other threads' points leave


class Ownership:
    def __init__(self) -> None:
        self._indices: dict[Buffer, set[Expr]] = defaultdict(set)
        self._counts: dict[Buffer, dict[Var, int]] = defaultdict(dict)

    def note(self, body: st.Body, counts: dict[Var, int]) -> None:
        """What each thread runs, and how many run it along each axis."""
        statements = list(st.walk(body))
        nodes = postorder([e for it in statements for e in it.exprs()], enter=lambda n: n.traits)
        accesses = [(node.buffer, node.args[0]) for node in nodes if type(node) is Load]
        accesses += [
            (it.buffer, it.coordinates[0]) for it in statements if isinstance(it, st.Store)
        ]
        for buffer, index in accesses:
            self._indices[buffer].add(index)
            known = self._counts[buffer]
            known.update({var: max(count, known.get(var, 0)) for var, count in counts.items()})

    def own_size(self, buffer: Buffer) -> int | None:
        """The elements that a thread needs, if no two threads ever touch the same one."""
        counts, starts, offsets = self._counts[buffer], set(), set[int]()
        for index in self._indices[buffer]:
            terms, constant = split(index)
            starts.add(tuple(terms.pop(var, 0) for var in counts))
            if any(atom.traits or not atom.free.isdisjoint(counts) for atom in terms):
                return None
            own = _sums([(range_of(atom), scale) for atom, scale in terms.items()])
            if own is None:
                return None
            offsets.update(constant + offset for offset in own)
        if len(starts) != 1 or min(offsets) < 0 or max(offsets) >= _LARGEST:
            return None
        axes = [
            ((0, count - 1), scale) for count, scale in zip(counts.values(), *starts, strict=True)
        ]
        threads = _sums(axes)
        if threads is None:
            return None
        points = {start + offset for start in threads for offset in offsets}
        return max(offsets) + 1 if len(points) == len(threads) * len(offsets) else None


def _sums(terms: Sequence[tuple[Range, int]]) -> list[int] | None:
    """Every value of a sum of terms, each with its ends and its scale, unless they are many."""
    sums = [0]
    for ends, scale in terms:
        low, high = map(int, ends)
        if len(sums) * (high - low + 1) > _LARGEST:
            return None
        sums = [total + scale * value for total in sums for value in range(low, high + 1)]
    return sums
