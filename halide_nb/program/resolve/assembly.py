"""Write the Plan: each instance of each Func, calling the copies that were made for it."""

from __future__ import annotations

from dataclasses import replace

from halide_nb.ir.expr import Array, Var
from halide_nb.ir.kinds import MemoryType
from halide_nb.program import schedule as d
from halide_nb.program.algorithm import Function
from halide_nb.program.calls import map_variants, redirect_definition, redirect_function
from halide_nb.program.drafts import FuncDraft
from halide_nb.program.naming import plain_name
from halide_nb.program.plan import FuncPlan, Plan, StagePlan
from halide_nb.program.resolve.drafting import Program
from halide_nb.program.resolve.memory_hints import settle_hints
from halide_nb.program.resolve.ordering import Group
from halide_nb.program.resolve.placement import Instance, Nest, Placement


def assemble(program: Program, groups: list[Group], placement: Placement) -> Plan:
    """The Plan of a program whose Funcs have all been placed."""
    inlined: list[Function] = []
    stored: list[FuncPlan] = []
    traces = {array: it for array, it in program.traces.items() if array in program.images}
    for draft in (draft for group in groups for draft in group):
        array = draft.function.array
        copies = _inlined_copies(draft, placement)
        inlined.extend(copies)
        for instance in placement.instances[array]:
            if instance.array is not array:
                for nest in (*instance.readers, *instance.nests):
                    nest.targets[array] = instance.array
            stored.append(_func_plan(draft, instance, placement))
            copies.append(stored[-1].function)
        if trace := program.traces.get(array):
            traces.update(dict.fromkeys((copy.array for copy in copies), trace))
    named: list[Array | Var] = [*program.images, *program.params]
    named.extend(function.array for function in (*inlined, *(it.function for it in stored)))
    stages = (variant for func in stored for stage in func.stages for variant in stage.variants())
    variables = (var for it in stages for var in (*it.roots, *(loop.var for loop in it.loops)))
    named.extend(var for var in variables if var.name != plain_name(var.name))
    return Plan(
        tuple(inlined),
        tuple(stored),
        program.algorithm.outputs,
        program.algorithm.images,
        tuple(program.params),
        {thing: program.names[thing] for thing in named},
        program.algorithm.requirements,
        program.constraints,
        program.host_alignments,
        program.param_limits,
        traces,
    )


def _inlined_copies(draft: FuncDraft, placement: Placement) -> list[Function]:
    """An inlined Func, once for each different set of copies that it reads."""
    array = draft.function.array
    nests = placement.inlined_in.get(array, ())
    if not any(nest.targets for nest in nests):
        return [draft.function] if nests else []
    callees = placement.program.reads[array][0]
    copies: dict[tuple[Array, ...], Function] = {}
    for nest in nests:
        reads = tuple(nest.targets.get(callee, callee) for callee in callees)
        if reads not in copies:
            targets = dict(zip(callees, reads, strict=True))
            targets[array] = placement.copy(array) if copies else array
            copies[reads] = redirect_function(draft.function, targets)
        nest.targets[array] = copies[reads].array
    return list(copies.values())


def _func_plan(draft: FuncDraft, instance: Instance, placement: Placement) -> FuncPlan:
    nests = {id(nest.variant): nest for nest in instance.nests}
    stages = tuple(
        map_variants(stage, lambda it: _stage_plan(it, nests[id(it)], placement))
        for stage in draft.stages
    )
    if draft.function.extern:
        function = redirect_function(draft.function, instance.nests[0].targets)
    else:
        definitions = tuple(stage.definition for stage in stages)
        function = Function(instance.array, draft.function.vars, draft.function.types, definitions)
    placed, store_in = draft.setting(d.ComputeAt), draft.setting(d.StoreIn)
    return FuncPlan(
        function,
        stages,
        draft.dimensions,
        draft.storage_order,
        instance.compute[0].site,
        instance.store[0].site,
        instance.hoist[0].site,
        store_in.memory if store_in else MemoryType.Auto,
        d.Async in draft.settings,
        draft.setting(d.RingBuffer),
        draft.setting(d.Memoize),
        placed.source if placed else None,
    )


def _stage_plan(variant: StagePlan, nest: Nest, placement: Placement) -> StagePlan:
    if nest.targets:
        variant = replace(variant, definition=redirect_definition(variant.definition, nest.targets))
    return settle_hints(variant, nest, placement)
