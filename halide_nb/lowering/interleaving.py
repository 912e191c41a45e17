"""Merge strided vector stores that together fill a span into one dense store.

f[ramp(i, 2, 8)] = a
f[ramp(i + 1, 2, 8)] = b    =>    f[ramp(i, 1, 16)] = shuffle(a, b, lanes=[0, 8, 1, 9, ...])
"""

from dataclasses import replace

from halide_nb.algebra.linear import constant_difference
from halide_nb.ir import stmt as st
from halide_nb.lowering import vectors
from halide_nb.lowering.options import Options
from halide_nb.lowering.shuffles import interleave

_WIDEST_STRIDE = 8


def interleave_stores(body: st.Body, options: Options) -> st.Body:
    result: list[st.Stmt] = []
    at = 0
    while at < len(body):
        stmt = body[at]
        stride = vectors.constant_stride(*stmt.coordinates) if isinstance(stmt, st.Store) else None
        if (
            stride
            and 1 < stride <= _WIDEST_STRIDE
            and (merged := _merge(body[at : at + stride], stride))
        ):
            result.append(merged)
            at += stride
        else:
            result.append(stmt.map(st.unchanged, lambda inner: interleave_stores(inner, options)))
            at += 1
    return tuple(result)


def _merge(run: st.Body, stride: int) -> st.Store | None:
    stores = [stmt for stmt in run if isinstance(stmt, st.Store)]
    first = stores[0]
    by_offset: dict[int, st.Store] = {}
    for store in stores:
        (index,) = store.coordinates
        is_alike = (store.buffer, store.mode, index.type) == (
            first.buffer,
            first.mode,
            first.coordinates[0].type,
        )
        if not is_alike or store.mask or vectors.constant_stride(index) != stride:
            return None
        gap = constant_difference(index.args[0], first.coordinates[0].args[0])
        if gap is None or store.buffer in store.value.free | index.free:
            return None
        by_offset[gap] = store
    start = min(by_offset)
    if sorted(by_offset) != list(range(start, start + stride)):
        return None
    value = interleave([by_offset[start + step].value for step in range(stride)])
    index = vectors.ramp(by_offset[start].coordinates[0].args[0], 1, value.type.lanes)
    return replace(first, coordinates=(index,), value=value)
