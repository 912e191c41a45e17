"""Pipelines as C++ source. Each line keeps the number that its statement has in the Stmt."""

from collections.abc import Mapping
from dataclasses import replace

from halide_nb.codegen.c_family.cpp import Cpp
from halide_nb.codegen.c_family.host import File
from halide_nb.codegen.c_family.rewriting import rewrite_procedure
from halide_nb.ir import stmt as st
from halide_nb.ir.origin import Line, Listing, Origin
from halide_nb.lowering.passes import Outline, lower_entry, lower_nest
from halide_nb.lowering.vector_unit import VectorUnit
from halide_nb.program.plan import Plan
from halide_nb.target import Target


def print_pipelines(pipelines: Mapping[str, tuple[Plan, Outline]], target: Target) -> Listing:
    """For each key, defines `int KEY::entry(void *context, void **argv)` with internal linkage.

    halide_buffer_t must be declared before this text.
    """
    cpp, lines = Cpp(), []
    for namespace, (plan, outline) in pipelines.items():
        lines += [Line(f"namespace {namespace} {{"), Line("")]
        lines += _functions(cpp, plan, outline, target)
        lines += [Line(f"}}  // namespace {namespace}"), Line("")]
    opening, closing = cpp.surroundings()
    aliases = [Line(f"namespace {name} = halide_nb::{name};") for name in pipelines]
    return Listing(
        (*map(Line, opening.split("\n")), *lines, *map(Line, closing.split("\n")), *aliases)
    )


def _functions(cpp: Cpp, plan: Plan, outline: Outline, target: Target) -> list[Line]:
    def describe(origin: Origin) -> str:
        return plan.names[origin.func] if origin.func else "the pipeline"

    whole = list(st.walk(outline.conceptual.body))
    descriptors = {stmt.descriptor for stmt in whole if isinstance(stmt, st.Unpack | st.Pack)}
    file = File(cpp, target, describe)

    def rewritten(unit: int, lowered: st.Procedure) -> st.Procedure:
        procedure = rewrite_procedure(lowered, descriptors)
        numbers = st.number_statements(procedure.body)
        file.ids.update((stmt, (unit, number)) for stmt, number in numbers.items())
        return procedure

    portable = replace(outline.options, vectors=VectorUnit())
    funcs = [describe(stmt.origin) for stmt in whole if isinstance(stmt, st.Nest)]
    for unit, (func, nest) in enumerate(zip(funcs, outline.nests, strict=True), 1):
        procedure = rewritten(unit, lower_nest(nest, portable))
        file.nests.append(file.add_function(f"produce_{func}", f"Computes {func}.", procedure))
    entry = lower_entry(outline.entry, outline.options)
    file.add_entry(rewritten(0, entry), [var.type for var in entry.parameters])
    return file.lines
