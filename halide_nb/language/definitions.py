"""Turn `f[args] = values` into a Definition, refusing what the language forbids."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

from halide_nb.errors import HalideError
from halide_nb.ir import expr as ir
from halide_nb.ir.ops import Op
from halide_nb.ir.traversal import postorder
from halide_nb.ir.types import HANDLE, I32, Type
from halide_nb.language import nodes
from halide_nb.language.caller import user_line
from halide_nb.language.expr import Tuple, node_of
from halide_nb.language.nodes import Node
from halide_nb.language.records import DomainRecord, FuncRecord, owner_of, variables_in
from halide_nb.language.variables import PLACEHOLDER, implicit_count, implicit_vars, is_pure_var
from halide_nb.program.algorithm import Definition, Function
from halide_nb.program.plan import OUTERMOST


def index_nodes(index: object) -> tuple[Node, ...]:
    """What stands between the brackets of `f[...]`."""
    if isinstance(index, (tuple, list, Tuple)):
        return tuple([node_of(coordinate) for coordinate in index])
    return (node_of(index),)


def _with_implicit_vars(args: tuple[Node, ...], count: int) -> tuple[Node, ...]:
    if args.count(PLACEHOLDER) > 1:
        raise HalideError("The placeholder _ can stand only once among a call's coordinates.")
    position = args.index(PLACEHOLDER)
    return (*args[:position], *implicit_vars(count), *args[position + 1 :])


def coordinates(args: tuple[Node, ...], array: ir.Array, dimensions: int) -> tuple[Node, ...]:
    """The int32 coordinates of a call, with the placeholder `_` expanded."""
    if PLACEHOLDER in args:
        args = _with_implicit_vars(args, dimensions - len(args) + 1)
    if len(args) != dimensions:
        raise HalideError(f"{array} has {dimensions} dimensions, but is indexed with {len(args)}.")
    for arg in args:
        if arg.type is not I32:
            return tuple(nodes.int32(each, f"A coordinate of {array}") for each in args)
    return args


def pure_args(args: tuple[Node, ...], values: Sequence[Node]) -> tuple[Node, ...]:
    """A first left-hand side, with `_` expanded to the implicit Vars that the values use."""
    return _with_implicit_vars(args, implicit_count(values)) if PLACEHOLDER in args else args


def define(
    record: FuncRecord,
    args: tuple[Node, ...],
    values: tuple[Node, ...],
    domain: DomainRecord | None = None,
) -> None:
    """Give a Func its pure definition, or else an update over `domain` or the RDom that it uses."""
    if not values:
        raise HalideError(f"Func {record.array} cannot be defined as an empty Tuple.")
    if any(value.type is HANDLE for value in values):
        raise HalideError(f"Func {record.array} cannot hold a string or a handle.")
    if record.function is None:
        _define_pure(record, pure_args(args, values), values)
    else:
        _define_update(record, args, values, domain)


def check_signature(record: FuncRecord, args: Sequence[Node], types: tuple[Type, ...]) -> None:
    """Check the variables and types of a Func's first definition, pure or extern."""
    name = record.array
    for position, arg in enumerate(args):
        if not is_pure_var(arg):
            raise HalideError(
                f"The first definition of {name} must have only Vars on the left, "
                f"but has {nodes.show(arg)}. Define it everywhere first, then update it."
            )
        if arg in args[:position]:
            raise HalideError(f"The first definition of {name} has {arg} twice on the left.")
    if record.required_dimensions not in (None, len(args)):
        raise HalideError(
            f"Func {name} was declared with {record.required_dimensions} dimensions, "
            f"but is defined with {len(args)}."
        )
    if record.required_types is not None and record.required_types != types:
        raise HalideError(
            f"Func {name} was declared to hold {_listed(record.required_types)}, "
            f"but is defined as {_listed(types)}."
        )


def _listed(types: Sequence[Type]) -> str:
    return str(types[0]) if len(types) == 1 else str(tuple(types))


def _define_pure(record: FuncRecord, args: tuple[Node, ...], values: tuple[Node, ...]) -> None:
    types = tuple(value.type for value in values)
    check_signature(record, args, types)
    for var in variables_in(values):
        if isinstance(var, ir.ReductionVar):
            raise HalideError(
                f"The first definition of {record.array} cannot use the RVar {var.name}. "
                "Use it in an update, or inside hl.sum or another inline reduction."
            )
    _check_bound_variables(record, values, args)
    calls, gathers = _survey(values)
    if gathers:
        raise HalideError("gather and scatter can be used only in an update definition.")
    variables = tuple(arg for arg in args if isinstance(arg, ir.Var))
    definition = Definition(args, values, source=user_line())
    record.define(Function(record.array, variables, types, (definition,)), _arrays(calls))
    record.note_variables(values)


def _define_update(
    record: FuncRecord,
    args: tuple[Node, ...],
    values: tuple[Node, ...],
    domain: DomainRecord | None,
) -> None:
    name, function = record.array, record.defined()
    if function.extern is not None:
        raise HalideError(f"Func {name} is an extern stage, so it cannot be updated.")
    if record.is_frozen:
        raise HalideError(
            f"Func {name} cannot be given another definition, because it has already been realized "
            f"or used by another Func. To redefine it, start again from {name} = hl.Func(...)."
        )
    args = coordinates(args, name, len(function.vars))
    types = tuple(value.type for value in values)
    if types != function.types:
        raise HalideError(
            f"An update of {name} gives {_listed(types)}, "
            f"but {name} holds {_listed(function.types)}. Cast the value."
        )
    domain = domain or domain_of((*args, *values), f"An update of {name}")
    definition = Definition(args, values, source=user_line())
    if domain is not None:
        definition = dataclasses.replace(definition, domain=domain.dims, predicate=domain.predicate)
    exprs = list(definition.exprs())
    domain_of(exprs, f"An update of {name}")
    pure = {i: arg for i, arg in enumerate(args) if arg is function.vars[i]}
    _check_bound_variables(record, exprs, pure.values())
    calls, gathers = _survey(exprs)
    _check_gathers(gathers, definition)
    for call in calls:
        for position, var in pure.items() if call.array is name else ():
            if call.args[position] is not var:
                raise HalideError(
                    f"An update of {name} with {var} on the left must read {name} at {var} too, "
                    f"but reads {nodes.show(call)}. Use an RVar for a loop that has an order."
                )
    definitions = (*function.definitions, definition)
    record.define(dataclasses.replace(function, definitions=definitions), _arrays(calls))
    record.note_variables(exprs)
    if domain is not None:
        domain.is_frozen = True


def domain_of(exprs: Iterable[Node], role: str) -> DomainRecord | None:
    """The one RDom, if any, whose variables these expressions use."""
    found: DomainRecord | None = None
    for var in variables_in(exprs):
        if isinstance(var, ir.ReductionVar):
            domain = owner_of(var)
            if domain is None:
                raise HalideError(f"{role} uses the RVar {var.name}, which belongs to no RDom.")
            if found is not None and domain is not found:
                raise HalideError(
                    f"{role} uses two RDoms, {found.name} and {domain.name}. "
                    "Make one RDom that has the dimensions of both."
                )
            found = domain
    return found


def _check_bound_variables(record: FuncRecord, exprs: Iterable[Node], pure: Iterable[Node]) -> None:
    bound = set(pure)
    for var in variables_in(exprs):
        if (is_pure_var(var) or var is OUTERMOST) and var not in bound:
            if implicit_count([var]):
                advice = "It is an implicit Var: put the placeholder hl._ on the left."
            elif record.function is None:
                advice = "Put it on the left."
            else:
                advice = "In an update, a Var must stand alone on the left, where it first stood."
            raise HalideError(
                f"The definition of {record.array} uses the undefined Var {var.name}. {advice}"
            )


def _survey(exprs: Iterable[Node]) -> tuple[list[ir.Call], list[Node]]:
    """The calls and the gathers in some expressions."""
    calls: list[ir.Call] = []
    gathers: list[Node] = []
    for node in postorder(exprs):
        if type(node) is ir.Call:
            calls.append(node)
        elif type(node) is ir.Apply and node.op is Op.GATHER:
            gathers.append(node)
    return calls, gathers


def _arrays(calls: Iterable[ir.Call]) -> Iterable[ir.Array]:
    return dict.fromkeys(call.array for call in calls)


def _check_gathers(gathers: list[Node], definition: Definition) -> None:
    if len(sizes := {len(gather.args) for gather in gathers}) > 1:
        raise HalideError(
            f"The gathers and scatters of an update must have one size, not {sorted(sizes)}."
        )
    if gathers and _survey([definition.predicate])[1]:
        raise HalideError("gather and scatter cannot be used in the condition of an RDom.")
    if gathers and not _survey(definition.args)[1]:
        raise HalideError("An update that uses gather must have a scatter on the left.")
