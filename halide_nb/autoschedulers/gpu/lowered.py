"""The compiler has the last word on whether a kernel launches, as it bounds regions for any size.

The analysis works at the estimated sizes and Params, and does not see that `f[x * p]` or
`f[x] + f[width - x]` needs more of `f` at others.
"""

from __future__ import annotations

from collections.abc import Iterator

from halide_nb.algebra.intervals import Span
from halide_nb.algebra.linear import int_value
from halide_nb.autoschedulers.analysis.graph import Node
from halide_nb.autoschedulers.gpu.kernels import Device, kernels_of
from halide_nb.autoschedulers.space.arrangement import Arrangement
from halide_nb.errors import HalideError
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Array
from halide_nb.lowering.devices.extents import Loops, largest
from halide_nb.lowering.options import Options
from halide_nb.lowering.passes import lower_nest, outline
from halide_nb.program.resolve import resolve
from halide_nb.program.schedule import Schedule


def misfits(arrangement: Arrangement, schedule: Schedule, device: Device) -> set[Node]:
    """Funcs that must leave their kernels, for each to launch with sizes that are constants."""
    inner: dict[Array | None, set[Node]] = {}
    for root, nests in kernels_of(arrangement).items():
        inner.setdefault(root.node.array, set()).update(it.work.stage.node for it in nests[1:])
    if not any(inner.values()):
        return set()
    plan = resolve(arrangement.graph.algorithm, schedule)
    whole, found = outline(plan, [*plan.images, *plan.params], device.target, checking=False), set()
    for nest in whole.nests:
        kernels = [it for it in st.walk(nest.body) if isinstance(it, st.Kernel)]
        if held := {node for it in kernels for node in inner.get(it.origin.func, ())}:
            growing = {array for it in kernels for array in _growing(it.body, {})}
            if blamed := {node for node in held if node.array in growing}:
                found |= blamed
            elif not _launches(nest, whole.options, device.limits.shared_bytes):
                found |= held
    return found


def _growing(body: st.Body, loops: Loops) -> Iterator[Array | None]:
    for stmt in body:
        if isinstance(stmt, st.Allocate) and not _is_fixed(stmt, loops):
            yield stmt.origin.func
        inside = loops | {stmt.var: Span(stmt.min, stmt.max)} if isinstance(stmt, st.For) else loops
        for inner in stmt.bodies():
            yield from _growing(inner, inside)


def _is_fixed(stmt: st.Allocate, loops: Loops) -> bool:
    try:
        return all(int_value(largest(extent, loops)) is not None for extent in stmt.extents)
    except HalideError:  # it has no bound at all
        return False


def _launches(nest: st.Procedure, options: Options, shared_bytes: int) -> bool:
    try:
        body = lower_nest(nest, options).body
    except HalideError:
        return False
    for launch in (it for it in st.walk(body) if isinstance(it, st.Launch)):
        shared = int_value(launch.shared_bytes)
        if shared is None or shared > shared_bytes:
            return False
        if any(int_value(axis.extent) is None for axis in launch.threads):
            return False
    return True
