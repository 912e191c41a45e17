"""The output c_source: a pipeline's body, and around it what `wrappers.py` writes in LLVM IR."""

from __future__ import annotations

from collections.abc import Sequence

from halide_nb.aot.interface import ARGV, METADATA, PLAIN, Argument
from halide_nb.aot.pipeline import Pipeline, Table
from halide_nb.aot.sources import c_header, heading, in_namespaces, parameter_names, type_literal
from halide_nb.codegen.c_family.names import string_literal
from halide_nb.codegen.c_family.source import print_pipelines
from halide_nb.errors import HalideError
from halide_nb.lowering.passes import Outline, outline
from halide_nb.program.plan import Plan
from halide_nb.runtime.portable import refuse_profiling

_BYTES_IN_A_LINE = 24


def c_source(pipelines: Sequence[Pipeline]) -> str:
    refuse_profiling(target := pipelines[0].compiled.target)
    if target.device_features():
        raise HalideError(
            f"Cannot write c_source for {target}: it does not launch kernels.\n"
            "  Ask for a static_library, and for device_code to read the kernels."
        )
    header = c_header([pipeline.interface for pipeline in pipelines], target)
    bodies = {f"{it.interface.flat_name}_impl": _parts(it) for it in pipelines}
    printed = print_pipelines(bodies, target)
    return "\n".join((header, str(printed), *map(_definitions, pipelines, bodies)))


def _parts(pipeline: Pipeline) -> tuple[Plan, Outline]:
    it = pipeline.compiled
    return it.plan, outline(it.plan, it.signature, it.target, False, checks_descriptors=True)


def _definitions(pipeline: Pipeline, body: str) -> str:
    interface, target = pipeline.interface, pipeline.compiled.target
    data = _Data(f"{interface.flat_name}_data")
    inner = [
        data.table(it) if isinstance(it, Table) else f"argv[{it}]"
        for it in pipeline.entry_arguments()
    ]
    named = zip(interface.arguments, parameter_names(interface), strict=True)
    packed = [name if it.is_buffer else f"&{name}" for it, name in named]
    context = "*(void **)argv[0]" if interface.has_context else "nullptr"
    rows = data.constant("halide_filter_argument_t", list(map(data.describe, interface.arguments)))
    names = f"{string_literal(str(target))}, {string_literal(interface.name)}"
    metadata = data.constant("halide_filter_metadata_t", [f"{{1, {len(packed)}, {rows}, {names}}}"])
    bodies = {
        ARGV: f"void *inner[] = {{{', '.join(inner)}}};\n"
        f"    return ::{body}::entry({context}, inner);",
        PLAIN: f"void *halide_argv[] = {{{', '.join(packed)}}};\n"
        f"    return ::{interface.qualified_name}{ARGV}(halide_argv);",
        METADATA: f"return {metadata};",
    }
    functions = "\n".join(
        f"{'' if suffix in interface.exported else '[[maybe_unused]] static '}"
        f"{heading(interface, suffix)} {{\n    {text}\n}}\n"
        for suffix, text in bodies.items()
    )
    return f"{data}\n{in_namespaces(interface.namespaces, functions)}"


class _Data:
    """Arrays in a namespace. Each method gives an expression for the address of what it adds."""

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._lines: list[str] = []

    def constant(self, type_: str, values: Sequence[object]) -> str:
        name, listed = f"d{len(self._lines)}", ",\n    ".join(map(str, values))
        self._lines.append(f"{type_} const {name}[] = {{{listed}}};\n")
        return f"::{self._namespace}::{name}"

    def table(self, table: Table) -> str:
        contents, step = table.contents or b"\0", _BYTES_IN_A_LINE
        lines = [
            ",".join(map(str, contents[at : at + step])) for at in range(0, len(contents), step)
        ]
        host = self.constant("alignas(64) uint8_t", lines)
        sides = [f"{{{low}, {extent}, {stride}, 0}}" for low, extent, stride in table.dimensions]
        shape = self.constant("halide_dimension_t", sides) if sides else "nullptr"
        fields = (
            f"0, nullptr, const_cast<uint8_t *>({host}), 0, {type_literal(table.type)}, "
            f"{len(sides)}, (halide_dimension_t *){shape}, nullptr"
        )
        return f"(void *){self.constant('halide_buffer_t', [f'{{{fields}}}'])}"

    def describe(self, argument: Argument) -> str:
        scalars = (
            "nullptr"
            if bits is None
            else f"(const halide_scalar_value_t *){self.constant('uint64_t', [f'{bits}u'])}"
            for bits in argument.scalars
        )
        ends = [
            "nullptr" if n is None else self.constant("int64_t", [n]) for n in argument.estimates
        ]
        fields = (
            *(string_literal(argument.name), argument.kind.value, argument.dimensions),
            *(type_literal(argument.type), *scalars),
            self.constant("int64_t const *", ends) if ends else "nullptr",
        )
        return f"{{{', '.join(map(str, fields))}}}"

    def __str__(self) -> str:
        return in_namespaces([self._namespace], "".join(self._lines))
