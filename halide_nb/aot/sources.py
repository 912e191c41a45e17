"""The outputs that are C or C++ text. What does not depend on the pipeline is in `templates/`."""

from __future__ import annotations

import keyword
from collections.abc import Sequence
from pathlib import Path
from string import Template

from halide_nb.aot.interface import PLAIN, Argument, Interface
from halide_nb.aot.mangling import CType, c_type, prototype
from halide_nb.codegen.c_family.names import CPP_KEYWORDS, Names, string_literal
from halide_nb.codegen.launching import interface_symbol
from halide_nb.errors import HalideError
from halide_nb.ir import types
from halide_nb.runtime.drivers import DRIVERS
from halide_nb.target import Target

_TORCH_TYPES = {
    types.BOOL: "Bool",
    types.I8: "Char",
    types.I16: "Short",
    types.I32: "Int",
    types.I64: "Long",
    types.U8: "Byte",
    types.U16: "UInt16",
    types.U32: "UInt32",
    types.U64: "UInt64",
    types.F16: "Half",
    types.BF16: "BFloat16",
    types.F32: "Float",
    types.F64: "Double",
}


def template(name: str, /, **fields: str) -> str:
    text = (Path(__file__).with_name("templates") / name).read_text("utf-8")
    return Template(text).substitute(fields)


def parameter_names(interface: Interface) -> list[str]:
    """They are identifiers in Python too."""
    names = Names({*CPP_KEYWORDS, *keyword.kwlist})
    return [names.fresh(argument.name) for argument in interface.arguments]


def heading(interface: Interface, suffix: str) -> str:
    result, parameters = prototype(interface, suffix)
    names = parameter_names(interface) if suffix == PLAIN else ["argv"]
    listed = ", ".join(map(CType.declaring, parameters, names)) or "void"
    return result.declaring(f"{interface.name}{suffix}({listed})")


def in_namespaces(namespaces: Sequence[str], text: str) -> str:
    opening = "".join(f"namespace {name} {{\n" for name in namespaces)
    return opening + text + "}\n" * len(namespaces)


def type_literal(type_: types.Type) -> str:
    return f"halide_type_t{{halide_type_{type_.code.name.lower()}, {type_.bits}, 1}}"


def c_header(interfaces: Sequence[Interface], target: Target) -> str:
    apis = filter(target.supports_device_api, DRIVERS)
    devices = (template("device.h", interface=interface_symbol(api)) for api in apis)
    return template(
        "header.h",
        guard="_".join(interface.flat_name for interface in interfaces) or "RUNTIME",
        abi="\n".join((template("abi.h"), *devices)),
        declarations="\n".join(map(_declarations, interfaces)),
    )


def _declarations(interface: Interface) -> str:
    text = "".join(
        f"HALIDE_FUNCTION_ATTRS {heading(interface, it)};\n" for it in interface.exported
    )
    if interface.is_mangled:
        return in_namespaces(interface.namespaces, text)
    return f'#ifdef __cplusplus\nextern "C" {{\n#endif\n{text}#ifdef __cplusplus\n}}\n#endif\n'


def _about(interface: Interface) -> dict[str, str]:
    return {
        "name": interface.name,
        "flat_name": interface.flat_name,
        "qualified_name": interface.qualified_name,
        "header": c_header([interface], interface.target),
        "errors": template("errors.h"),
    }


def registration(interface: Interface) -> str:
    return template("registration.cpp", **_about(interface))


def function_info_header(interface: Interface) -> str:
    rows = "".join(
        f"        {{{string_literal(it.name)}, ::HalideFunctionInfo::{it.kind.name}, "
        f"{it.dimensions}, {type_literal(it.type)}}},\n"
        for it in interface.arguments
    )
    result = f"std::array<::HalideFunctionInfo::ArgumentInfo, {len(interface.arguments)}>"
    function = (
        f"// The arguments of {interface.name}, for use at compile time. This needs C++17.\n"
        f"inline constexpr {result} {interface.name}_argument_info() {{\n"
        f"    return {{{{\n{rows}    }}}};\n}}\n"
    )
    guard = f"HALIDE_NB_{interface.flat_name}_FUNCTION_INFO_H"
    opening = f'#ifndef {guard}\n#define {guard}\n\n#include "HalideRuntime.h"\n\n'
    return f"{opening}{in_namespaces(interface.namespaces, function)}\n#endif\n"


def python_extension(interface: Interface) -> str:
    names = parameter_names(interface)[interface.has_context :]
    return template(
        "python_extension.cpp",
        **_about(interface),
        keywords=", ".join(map(string_literal, names)),
        parameters=", ".join(names),
    )


def pytorch_wrapper(interface: Interface) -> str:
    """`NAME_th_` takes a tensor for each buffer, and passes a null user context."""
    named = list(zip(interface.arguments, parameter_names(interface), strict=True))
    parameters, operands = [], ["nullptr"] * interface.has_context
    views, buffers = "", []
    for index, (argument, name) in enumerate(named[interface.has_context :]):
        if argument.is_buffer:
            parameters.append(f"at::Tensor &{name}")
            operands.append(f"halide_view{index}")
            buffers.append(operands[-1])
            views += f"    ::halide_nb::TensorView {operands[-1]}({name}, {_tensor(argument)});\n"
        else:
            parameters.append(c_type(argument).declaring(name))
            operands.append(name)
    function = (
        f"inline int {interface.name}_th_({', '.join(parameters)}) {{\n{views}"
        "    const auto halide_message = ::halide_nb::Errors::of(\n"
        f"        [&] {{ return ::{interface.qualified_name}({', '.join(operands)}); }},\n"
        f"        {{{', '.join(buffers)}}});\n"
        "    TORCH_CHECK(halide_message.empty(), halide_message);\n"
        "    return 0;\n}\n"
    )
    function = in_namespaces(interface.namespaces, function)
    return template("pytorch_wrapper.h", **_about(interface), function=function)


def _tensor(argument: Argument) -> str:
    if argument.type not in _TORCH_TYPES:
        raise HalideError(f"{argument.name} holds {argument.type}, which no tensor can.")
    dtype = f"::at::ScalarType::{_TORCH_TYPES[argument.type]}"
    return f"{string_literal(argument.name)}, {dtype}, {type_literal(argument.type)}"
