"""The output cpp_stub: a header through which a C++ Generator calls one of ours.

C++ cannot run a Python Generator, so the header holds the Generator itself, exported as C++ with
its GeneratorParams as they were set. The stub's class around it is used as Halide's is.
"""

from __future__ import annotations

from halide_nb.aot.interface import split_name
from halide_nb.aot.sources import in_namespaces, template
from halide_nb.generator.base import Generated
from halide_nb.language.snapshot import identity_of, snapshot
from halide_nb.language.source import cpp_file
from halide_nb.language.source.cpp import type_name
from halide_nb.language.source.generators import generator_source
from halide_nb.target import TargetFeature

_BUFFER = "::Halide::Internal::StubInputBuffer"


def cpp_stub(generated: Generated, qualified_name: str) -> str:
    target, rules = generated.target, cpp_file.RULES
    namespaces, name = split_name(
        qualified_name, target.with_feature(TargetFeature.CPlusPlusMangling)
    )
    program = snapshot(generated.pipeline, target, generated.inputs, as_written=True)
    arguments = list(map(identity_of, generated.inputs))
    source = generator_source(*program, rules.adapt(name), arguments, rules)
    fields, bindings = "", ""
    for port in source.inputs:
        kind, value = "::Halide::Expr", f"std::vector<::Halide::Expr>{{inputs.{port.name}}}"
        if port.dimensions is not None:
            kind = f"{_BUFFER}<{type_name(port.types[0])}>"
            value = f"{_BUFFER}<>::to_parameter_vector(inputs.{port.name})"
        fields += f"        {kind} {port.name};\n"
        bindings += f'        generator->bind_input("{port.name}", {value});\n'
    funcs = [f'generator->output_func("{port.name}").at(0)' for port in source.outputs]
    results = "".join(f"        ::Halide::Func {port.name};\n" for port in source.outputs)
    stub = template(
        "stub.h",
        name=name,
        generator=cpp_file.format_class(source),
        generator_class=source.class_name,
        inputs=fields,
        bindings=bindings,
        outputs=f"struct Outputs {{\n{results}    }}"
        if funcs[1:]
        else "using Outputs = ::Halide::Func",
        result=f"{{{', '.join(funcs)}}}" if funcs[1:] else funcs[0],
    )
    return f'#pragma once\n\n#include "Halide.h"\n\n{in_namespaces(namespaces, stub)}'
