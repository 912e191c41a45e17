"""A kernel cannot fail, so the host makes its checks before the launch.

    gpu_block y:                            for y:
        gpu_thread x:                =>         assert y < size
            assert y < size
            f[x, y] = ...

Only the loops that a check depends on are run.
"""

from dataclasses import replace

from halide_nb.algebra import simplify as s
from halide_nb.ir import stmt as st
from halide_nb.ir.expr import Var
from halide_nb.ir.kinds import LoopKind
from halide_nb.lowering.options import Options
from halide_nb.lowering.stores import guarded
from halide_nb.program.diagnostics import refusal


def checks_on_host(kernel: st.Kernel, options: Options) -> st.Body:
    data = {stmt.var for stmt in st.walk(kernel.body) if isinstance(stmt, st.Let)}
    return tuple(_sliced(kernel.body, data, options))


def without_checks(body: st.Body) -> st.Body:
    """Each statement is a copy, so that no two places have the same one."""
    return st.transform(body, lambda stmt: () if isinstance(stmt, st.Assert) else (replace(stmt),))


def _sliced(body: st.Body, data: set[Var], options: Options) -> list[st.Stmt]:
    result: list[st.Stmt] = []
    for stmt in body:
        if not any(isinstance(inner, st.Assert) for inner in st.walk((stmt,))):
            continue
        if any(expr.traits or not data.isdisjoint(expr.free) for expr in stmt.exprs()):
            if options.checks_accesses:  # the checking mode checks what it can
                continue
            reason = "A GPU kernel cannot check its data, as check_unsafe_promises would have it."
            raise refusal(reason, stmt.origin.source)
        if isinstance(stmt, st.For):
            inner = _sliced(stmt.body, data, options)
            if stmt.var in st.free_vars(tuple(inner)):
                result.append(replace(stmt, body=tuple(inner), kind=LoopKind.Serial, steady=None))
            else:
                result += guarded(stmt.origin, s.le(stmt.min, stmt.max), inner)
        else:
            result.append(stmt.map(st.unchanged, lambda it: tuple(_sliced(it, data, options))))
    return result
