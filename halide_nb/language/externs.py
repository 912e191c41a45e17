"""Stages that a C function or a Python callable computes."""

from __future__ import annotations

import re
from _ctypes import CFuncPtr
from collections.abc import Sequence
from enum import Enum
from typing import Any

from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.language.buffer import Buffer
from halide_nb.language.buffer_layout import dimension_count, element_type
from halide_nb.language.caller import BadTypeError, describe, expect, user_facing_methods
from halide_nb.language.definitions import check_signature
from halide_nb.language.expr import Expr, node_of, wrap
from halide_nb.language.image_param import ImageParam
from halide_nb.language.late_values import Draw
from halide_nb.language.nodes import Node
from halide_nb.language.records import ArrayRecord, FuncRecord, variables_in
from halide_nb.language.types import Type
from halide_nb.language.variables import Var, implicit_vars, loop_vars
from halide_nb.program.algorithm import Extern, Function
from halide_nb.program.calls import extern_callees
from halide_nb.target import DeviceAPI


class NameMangling(Enum):
    """How an extern function's name becomes a symbol. Only C names are supported."""

    Default = 0
    C = 1
    CPlusPlus = 2


@user_facing_methods
class ExternFuncArgument:
    """A Func, an ImageParam, a Buffer or an Expr to pass to an extern stage.

    `define_extern` also takes those things themselves.
    """

    def __init__(self, value: Any = None) -> None:
        if isinstance(value, ExternFuncArgument):
            value = value._value
        is_array = isinstance(getattr(value, "_record", None), ArrayRecord) and not hasattr(
            type(value), "_node"
        )
        self._value: Any = value if value is None or is_array else wrap(node_of(value))

    def defined(self) -> bool:
        """False only for `ExternFuncArgument()`."""
        return self._value is not None

    def is_expr(self) -> bool:
        """Whether it is a scalar."""
        return isinstance(self._value, Expr)

    def is_buffer(self) -> bool:
        """Whether it is a Buffer."""
        return isinstance(self._value, Buffer)

    def is_image_param(self) -> bool:
        """Whether it is an ImageParam."""
        return isinstance(self._value, ImageParam)

    def is_func(self) -> bool:
        """Whether it is a Func."""
        return self.defined() and not (self.is_expr() or self.is_buffer() or self.is_image_param())


def user_context_value() -> Expr:
    """The user context, to pass to an extern function that takes one. Handlers get it too."""
    return wrap(ir.USER_CONTEXT)


def _operand(argument: object, name: ir.Array) -> tuple[Node | ir.Array, list[Any]]:
    """An argument, and the type of each scalar or None for each buffer that it passes as."""
    value = ExternFuncArgument(argument)._value
    if value is None:
        raise HalideError(f"An argument of the extern stage {name} is undefined.")
    if isinstance(value, Expr):
        for var in variables_in([value._node]):
            if isinstance(var, ir.NamedVar | ir.ReductionVar | Draw):
                raise HalideError(f"An argument of the extern stage {name} cannot use {var.name}.")
        return value._node, [value._node.type]
    record = value._record
    count = (
        len(record.defined("passed to an extern").types) if isinstance(record, FuncRecord) else 1
    )
    return record.array, [None] * count


def _symbol(kind: str, function: object) -> str:
    """The prefix keeps a callable from hiding a C function. `snapshot` tells equal names apart."""
    return re.sub(r"\W", "_", f"{kind}_{getattr(function, '__name__', 'extern')}", flags=re.ASCII)


def define_extern(
    record: FuncRecord,
    function: object,
    params: Sequence[Any],
    types: Type | Sequence[Type],
    arguments: int | Sequence[Var],
    mangling: NameMangling,
    device_api: DeviceAPI,
) -> None:
    """Make a Func an extern stage. `Func.define_extern` explains the arguments."""
    from halide_nb.codegen.functions import ENTRY, NEST  # loading the compiler takes a while
    from halide_nb.runtime.externs import Callback, extern_stage

    array = record.array
    if record.function is not None:
        raise HalideError(f"Func {array} is already defined, so it cannot be an extern stage.")
    if mangling is NameMangling.CPlusPlus:
        raise HalideError('C++ name mangling is not supported. Declare the function extern "C".')
    expect(device_api, DeviceAPI, "A device API")
    if not isinstance(params, Sequence):
        raise BadTypeError(f"An extern's arguments must be a list, not {describe(params)}.")
    elements = tuple(map(element_type, types if isinstance(types, Sequence) else [types]))
    if not elements:
        raise HalideError(f"The extern stage {array} needs at least one type.")
    if isinstance(arguments, Sequence):
        variables = loop_vars([arguments])
    else:
        variables = implicit_vars(dimension_count(arguments))
    check_signature(record, variables, elements)
    operands = [_operand(argument, array) for argument in params]

    if isinstance(function, str):
        if not (function.isascii() and function.isidentifier()) or function in (ENTRY, NEST):
            raise HalideError(
                f"The extern stage {array} names {function!r}. "
                f"It needs the name of a C function, other than {ENTRY} and {NEST}."
            )
        symbol = function
    elif isinstance(function, CFuncPtr):
        symbol, record.callback = _symbol("native", function), Callback(function)
    elif callable(function):
        if device_api is not DeviceAPI.Host:
            raise HalideError(
                f"The extern stage {array} is a Python callable, which gets arrays on the host. "
                "On a device it must be a C function or a ctypes function."
            )
        kinds = [kind for _, passed in operands for kind in passed]
        symbol = _symbol("python", function)
        record.callback = extern_stage(function, kinds, len(elements))
    else:
        raise BadTypeError(f"An extern must be a name or a callable, not {describe(function)}.")

    extern = Extern(symbol, tuple(operand for operand, _ in operands), device_api)
    record.define(Function(array, variables, elements, (), extern), extern_callees(extern))
    record.note_variables(operand for operand in extern.arguments if isinstance(operand, Node))
