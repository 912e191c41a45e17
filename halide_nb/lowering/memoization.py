"""Keep a `memoize`d Func's values between calls.

produce f    =>    key = (this pipeline, f, the arguments that f depends on, its region)
                   if not load(key, f): produce f; store(key, f)
"""

from halide_nb.algebra import simplify as s
from halide_nb.algebra.intervals import Box
from halide_nb.ir.expr import (
    ONE,
    USER_CONTEXT,
    ZERO,
    Apply,
    Buffer,
    Expr,
    Load,
    Var,
    const,
    extern_call,
)
from halide_nb.ir.ops import Op
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import Allocate, Dimension, Evaluate, Free, If, Let, Stmt, Store, View
from halide_nb.ir.traversal import postorder
from halide_nb.ir.types import I32, I64, TypeCode
from halide_nb.lowering.context import Context
from halide_nb.program.diagnostics import refusal
from halide_nb.program.plan import FuncPlan

_KEY_ENTRY_BYTES = 8


def memoize(
    context: Context, func: FuncPlan, region: Box, view: View, count: Expr, body: list[Stmt]
) -> list[Stmt]:
    """`view` and `count` describe the Func's storage, all of which is kept."""
    assert func.memoize is not None
    array = func.function.array
    origin, name = Origin(array, source=func.memoize.source), context.symbols.name(array)
    entries = [
        ZERO,  # the component
        context.symbols.identity,
        const(I32, context.order[array]),
        *(end for span in region for end in span),
        *view.exprs()[1:],
        *_dependencies(context, func),
    ]
    key, length = Buffer(f"{name}.key", I64), const(I32, len(entries))
    setup: list[Stmt] = [
        Allocate(origin, key, (length,)),
        View(origin, key, (Dimension(ZERO, length, ONE),)),
        *(Store(origin, key, (const(I32, at),), _bits(value)) for at, value in enumerate(entries)),
    ]
    eviction = func.memoize.eviction_key
    evicts = (_bits(context.expr(eviction)), ONE) if eviction else (const(I64, 0), ZERO)
    hits, stores = [], []
    for component, buffer in enumerate(context.symbols.buffers[array]):
        choose = Store(origin, key, (ZERO,), const(I64, component))
        size = s.mul(s.cast(I64, count), buffer.element.bytes)
        args = (USER_CONTEXT, key, const(I64, len(entries) * _KEY_ENTRY_BYTES), buffer, size)
        hits.append(Var(f"{buffer.name}.is_cached"))
        setup += [
            choose,
            Let(origin, hits[-1], extern_call("halide_nb_memo_load", I32, args, False)),
        ]
        keep = extern_call("halide_nb_memo_store", I32, (*args, *evicts), False)
        stores += [choose, Evaluate(origin, keep)]
    missed = s.any_of(s.eq(hit, 0) for hit in hits)
    return [*setup, If(origin, missed, (*body, *stores)), Free(origin, key)]


def _bits(value: Expr) -> Expr:
    if not value.type.is_integer:
        value = s.make(Op.REINTERPRET, value.type.with_code(TypeCode.UINT), (value,))
    return s.cast(I64, value)


def _dependencies(context: Context, func: FuncPlan) -> list[Expr]:
    """The arguments that a Func's values depend on, or what `memoize_tag` puts in their place."""
    symbols = context.symbols
    arguments = symbols.uniform()
    found: dict[Expr, None] = {}
    arrays = [func.function.array]

    def enter(node: Expr) -> bool:
        if type(node) is Apply and node.op is Op.MEMOIZE_TAG:
            found.update(dict.fromkeys(tag for tag in node.args[1:] if tag.free <= arguments))
            return False
        if node in arguments:
            found[node] = None
        elif type(node) is Load and symbols.arrays[node.buffer] not in arrays:
            arrays.append(symbols.arrays[node.buffer])
        return True

    for array in arrays:
        if (upstream := symbols.funcs.get(array)) is None:
            if not any(image.array is array and image.data for image in context.plan.images):
                assert func.memoize is not None
                raise refusal(
                    f"{symbols.name(arrays[0])} cannot be memoized, because it depends on the "
                    f"contents of {symbols.name(array)}. Wrap that read in hl.memoize_tag.",
                    func.memoize.source,
                )
            continue
        extern = upstream.function.extern
        exprs = [context.expr(a) for a in extern.arguments if isinstance(a, Expr)] if extern else []
        if extern:
            arrays += [a for a in extern.arguments if not isinstance(a, Expr) and a not in arrays]
        for plan in upstream.stages:
            stage = context.stage(upstream, plan)
            exprs += [*stage.exprs(), *(end for span in stage.domain.values() for end in span)]
        postorder(exprs, enter=enter)
    return list(found)
