"""Find the dense vectors that one instruction can move, which needs their address to be aligned.

For global memory that rests on the kernel's parameters: the pointer, the mins and the strides. So
a kernel tests those once, and has one body for when they are all aligned and one for when not.
"""

from collections.abc import Iterator
from typing import NamedTuple

from halide_nb.algebra.alignment import alignment_of
from halide_nb.codegen.ptx.memory import Access, unit_bytes
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Buffer, Expr, Load, Var
from halide_nb.ir.traversal import keep, postorder, rewrite
from halide_nb.lowering.vectors import constant_stride


class Alignments(NamedTuple):
    certain: set[Access]
    hoped: set[Access]  # if each parameter in `needs` is a multiple of its number
    needs: dict[Var, int]


def find_alignments(launch: st.Launch) -> Alignments:
    found, parameters = Alignments(set(), set(), {}), launch.parameters()
    lets = {it.var: it.value for it in st.walk(launch.body) if isinstance(it, st.Let)}

    def is_multiple(start: Expr, count: int, assumed: list[Var]) -> bool:
        twins: dict[Expr, Expr] = {it: Var(it.name, it.type, None, (count, 0)) for it in assumed}
        modulus, remainder = alignment_of(rewrite(start, keep, twins))
        return modulus % count == remainder % count == 0

    values: dict[Expr, Expr] = {}
    for var, value in lets.items():
        values[var] = rewrite(value, keep, values)
    for buffer, index in _dense_accesses(launch.body):
        size, start = unit_bytes(buffer, index), rewrite(index.args[0], keep, values)
        count = size // buffer.element.bytes
        assumed = [var for var in parameters if var in start.free and var.type.never_wraps]
        if count == 1 or not is_multiple(start, count, assumed):
            continue
        for var in list(assumed):
            if is_multiple(start, count, fewer := [it for it in assumed if it is not var]):
                assumed = fewer
        needs = dict.fromkeys(assumed, count) | ({buffer: size} if buffer in parameters else {})
        (found.hoped if needs else found.certain).add((buffer, index))
        for var, number in needs.items():
            found.needs[var] = max(number, found.needs.get(var, 1))
    return found


def _dense_accesses(body: st.Body) -> Iterator[tuple[Buffer, Expr]]:
    statements = list(st.walk(body))
    nodes = postorder([expr for stmt in statements for expr in stmt.exprs()])
    loads = [(node.buffer, node.args[0]) for node in nodes if type(node) is Load]
    stores = [(it.buffer, it.coordinates[0]) for it in statements if isinstance(it, st.Store)]
    return (access for access in loads + stores if constant_stride(access[1]) == 1)
