"""A Func as Halide keeps it: its stages, where it is computed and stored, and its wrappers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from halide_nb.ir import expr as ir
from halide_nb.ir.ops import Op
from halide_nb.language import nodes
from halide_nb.language.hlpipe.layout import Table
from halide_nb.language.hlpipe.writing.expressions import type_table
from halide_nb.language.hlpipe.writing.stages import level_table, stage_table
from halide_nb.language.hlpipe.writing.symbols import Symbols
from halide_nb.program import schedule as d
from halide_nb.program.algorithm import Definition
from halide_nb.program.drafts import FuncDraft
from halide_nb.program.drafts.loops import initial_stage
from halide_nb.program.resolve.drafting import Program
from halide_nb.program.resolve.externs import calling_loop, guarded_steps
from halide_nb.program.resolve.legality import level


def func_table(symbols: Symbols, program: Program, draft: FuncDraft, subject: ir.Array) -> Table:
    """`subject` is what directives call it: the Func, or the input that it reads."""
    function = draft.function
    array, name = function.array, symbols.name(function.array)
    stages = [stage_table(symbols, array, it, not i) for i, it in enumerate(draft.stages)]
    trace = program.traces.get(subject, d.Trace(func=subject))
    table = Table(
        "Func",
        name=name,
        origin=name,
        types=[type_table(it) for it in function.types],
        required_dimensions=-1,
        vars=[symbols.name(var) for var in function.vars],
        placement=_placement(symbols, program, draft, subject),
        pure=stages[0] if stages else _extern_stage(symbols, draft),
        updates=stages[1:],
        buffers=symbols.buffers(array),
        extern_device="Host",
        trace_loads=trace.loads,
        trace_stores=trace.stores,
        trace_realizations=trace.realizations,
        trace_tags=trace.tags,
        frozen=True,
    )
    if extern := function.extern:
        table.extern_name, table.mangling, table.extern_device = (
            extern.name,
            "C",
            extern.device.name,
        )
        table.extern_arguments = [_extern_argument(symbols, it) for it in extern.arguments]
    return table


def _extern_stage(symbols: Symbols, draft: FuncDraft) -> Table:
    """It stores nothing, and the loops that are the extern function's own have a kind of theirs."""
    function = draft.function
    nothing = Definition(function.vars, tuple(ir.apply(Op.UNDEF, it, ()) for it in function.types))
    stage = draft.tiling or initial_stage(function, nothing)
    stage = replace(stage, definition=nothing, steps=guarded_steps(stage))
    table = stage_table(symbols, function.array, stage, is_pure=True)
    for loop, written in zip(reversed(stage.loops), table.nest.loops, strict=False):
        if loop.var is calling_loop(stage):
            break
        written.kind = "Extern"
    return table


def _extern_argument(symbols: Symbols, argument: ir.Expr | ir.Array) -> Table:
    if isinstance(argument, ir.Expr):
        return Table("ExternArgument", passed="expr", func=-1, expr=symbols.plain(argument))
    if argument in symbols.numbers:
        return Table("ExternArgument", passed="func", func=symbols.numbers[argument])
    passed = "image" if symbols.is_image_param(argument) else "buffer"
    return Table("ExternArgument", passed=passed, func=-1, **{passed: symbols.name(argument)})


def _placement(symbols: Symbols, program: Program, draft: FuncDraft, subject: ir.Array) -> Table:
    write, variables = symbols.plain, draft.function.vars
    store_in, ring, memoize = (draft.setting(it) for it in (d.StoreIn, d.RingBuffer, d.Memoize))
    estimates = program.algorithm.region_estimates.get(subject, {})
    return Table(
        "Placement",
        store=level_table(symbols, level(draft, d.StoreAt)),
        compute=level_table(symbols, level(draft, d.ComputeAt)),
        hoist=level_table(symbols, level(draft, d.HoistStorage)),
        storage=[_storage(symbols, draft, index) for index in draft.storage_order],
        bounds=list(_bounds(symbols, draft)),
        estimates=[
            Table("Bound", var=symbols.name(variables[i]), min=write(first), extent=write(extent))
            for i, (first, extent) in estimates.items()
        ],
        wrappers=list(_wrappers(symbols, program, subject)),
        memory=store_in.memory.name if isinstance(store_in, d.StoreIn) else "Auto",
        is_memoized=memoize is not None,
        is_async=d.Async in draft.settings,
        ring_buffer=write(ring.extent) if isinstance(ring, d.RingBuffer) else None,
        eviction_key=write(memoize.eviction_key) if isinstance(memoize, d.Memoize) else None,
    )


def _storage(symbols: Symbols, draft: FuncDraft, index: int) -> Table:
    dimension, write = draft.dimensions[index], symbols.plain
    table = Table("Storage", var=symbols.name(draft.function.vars[index]))
    if dimension.align_storage:
        table.alignment = write(dimension.align_storage.alignment)
    if dimension.bound_storage:
        table.bound = write(dimension.bound_storage.extent)
    if dimension.fold:
        table.fold, table.forward = write(dimension.fold.extent), dimension.fold.forward
    return table


def _bounds(symbols: Symbols, draft: FuncDraft) -> Iterator[Table]:
    write = symbols.plain
    for var, dimension in zip(draft.function.vars, draft.dimensions, strict=True):
        name = symbols.name(var)
        if bound := dimension.bound:
            yield Table("Bound", var=name, min=write(bound.min), extent=write(bound.extent))
        if aligned := dimension.align_bounds:
            remainder = aligned.remainder and nodes.modulo(aligned.remainder, aligned.modulus)
            yield Table(
                "Bound", var=name, modulus=write(aligned.modulus), remainder=write(remainder)
            )


def _wrappers(symbols: Symbols, program: Program, wrapped: ir.Array) -> Iterator[Table]:
    for wrap in program.wrappers.made_by.values():
        if wrap.func is wrapped:
            for consumer in [symbols.name(it) for it in wrap.consumers] or [""]:
                yield Table("Wrapper", consumer=consumer, func=symbols.numbers[wrap.wrapper])
