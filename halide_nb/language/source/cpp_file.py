"""The C++ dialect of a whole Generator file, and of a schedule that is pasted into one.

The algorithm's Funcs, Vars and RDoms are members of the class. So any schedule of that algorithm
can take the place of the body of `schedule()`.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from halide_nb.errors import HalideError
from halide_nb.ir.expr import Const, const
from halide_nb.ir.types import BF16, F16, U16
from halide_nb.language.source import cpp_names, layout
from halide_nb.language.source import syntax as s
from halide_nb.language.source.cpp import Cpp, labelled, number, type_name
from halide_nb.language.source.generators import (
    GeneratorSource,
    Port,
    Rules,
    ScheduleSource,
    Table,
)
from halide_nb.language.source.layout import INDENT, WIDTH, Box
from halide_nb.language.types import ELEMENT_TYPES

# Without the suffix, the class of pipeline.cpp would clash with Halide's Pipeline.
RULES = Rules(cpp_names.is_reserved, declares_limits=True, class_suffix="Generator")

_MEMBER_KINDS = ("Var", "RDom", "Func")
# What a Generator's methods can name without `using namespace Halide`.
_INHERITED = frozenset(
    """Bool EvictionKey Expr Float Func Int LoopLevel MemoryType Partition PrefetchBoundStrategy
    RVar TailStrategy UInt Var cast""".split()  # noqa: SIM905
)


def format_generator(source: GeneratorSource) -> str:
    sections = [
        f"// The Halide Generator {source.name}.\n",
        '#include "Halide.h"\n',
        format_class(source),
        f"HALIDE_REGISTER_GENERATOR({source.class_name}, {source.name})\n",
    ]
    return _joined(sections)


def format_class(source: GeneratorSource) -> str:
    """The Generator's class and its tables, in an anonymous namespace."""
    everything = [*source.algorithm, *source.estimates, *source.schedule]
    names = {*s.declared_names(everything), *s.undeclared_names(everything)}
    names |= {it.name for it in (*source.inputs, *source.outputs)}
    cpp = Cpp(names, [port.name for port in source.outputs])
    generate = [*_placed_tables(source.tables), *_without_members(source.algorithm)]
    while generate[0] == s.Blank():
        del generate[0]
    if source.estimates:
        generate += [s.Blank(), s.Comment("Estimates"), *source.estimates]
    members = [*(_buffer(table) for table in source.tables), *_members(source.algorithm, cpp)]
    inside = [
        _lines(_ports("Input", source.inputs, cpp)),
        _lines(_ports("Output", source.outputs, cpp)),
        _method("generate", cpp.statements(generate, 2 * INDENT)),
        _method("schedule", cpp.statements(source.schedule, 2 * INDENT)),
        f"private:\n{_lines(members)}" if members else "",
    ]
    class_ = source.class_name
    sections = [
        "namespace {\n",
        "using namespace Halide;\nusing namespace Halide::ConciseCasts;\n",
        *map(_values, source.tables),
        f"class {class_} : public Generator<{class_}> {{\npublic:\n{_joined(inside)}}};\n",
        "}  // namespace\n",
    ]
    return _joined(sections)


def format_schedule(source: ScheduleSource, name: str) -> str:
    names = {*source.needs, *s.declared_names(source.statements)}
    cpp = Cpp(names, source.outputs)
    heading = [f"The schedule of {name}, for the body of a Halide Generator's schedule()."]
    if source.needs:
        needs = f"These must be in scope there: {', '.join(sorted(source.needs))}."
        heading += textwrap.wrap(needs, WIDTH - len("// "), break_long_words=False)
    if source.is_by_number:
        heading.append(
            "It finds each Func by its number, so export it again if the algorithm changes."
        )
    if source.limited:
        heading.append("It relies on these ranges, which only a declaration can give:")
        heading += _ports("Input", source.limited, cpp)
    is_self_contained = all(map(_is_inherited, s.walk(source.statements)))
    body = cpp.statements(source.statements)
    if source.is_by_number:  # in a block, since the Generator may have declared the same names
        body = f"{{\n{cpp.statements(source.statements, INDENT)}}}\n"
    sections = [
        cpp.statements(map(s.Comment, heading)),
        "" if is_self_contained else "using namespace Halide;\nusing namespace ConciseCasts;\n",
        body,
    ]
    return _joined(sections)


def _is_inherited(node: object) -> bool:
    if isinstance(node, s.Library):
        return node.path.partition(".")[0] in _INHERITED
    if isinstance(node, s.Declare):
        return node.kind in _INHERITED or node.kind == "int"
    return not isinstance(node, s.Constant)  # which may be spelled with a concise cast


def _joined(sections: Sequence[str]) -> str:
    return "\n".join(filter(None, sections))


def _lines(lines: Iterator[str] | Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _method(name: str, body: str) -> str:
    return f"{INDENT}void {name}() {{\n{body}{INDENT}}}\n"


def _ports(direction: str, ports: Sequence[Port], cpp: Cpp) -> Iterator[str]:
    for port in ports:
        yield from layout.break_lines(_port(direction, port, cpp), INDENT, hangs=True)


def _port(direction: str, port: Port, cpp: Cpp) -> Box:
    args, (type_, *others) = [Box(f'"{port.name}"')], port.types
    if others:
        types = [Box(cpp.text(s.type_syntax(it))) for it in port.types]
        args.append(layout.arguments("{", types, "}"))
    if port.dimensions is not None:
        element = f"Buffer<{'void' if others else type_name(type_)}, {port.dimensions}>"
    elif type_ in (F16, BF16):
        raise HalideError(
            f"{port.name} is a {type_}, which a C++ Generator cannot take as a scalar. "
            "Make it a float32, and cast that."
        )
    else:
        element, args = type_name(type_), [*args, *map(Box, _limits(port))]
    return layout.arguments(f"{direction}<{element}> {port.name}{{", args, "};")


def _limits(port: Port) -> list[str]:
    """The default, the lowest and the highest value of a scalar input, if it has a range."""
    (type_,) = port.types
    if port.lowest is port.highest is None:
        return []
    lowest = port.lowest or const(type_, type_.lowest)
    highest = port.highest or const(type_, type_.highest)
    if type_.is_bool or not (isinstance(lowest, Const) and isinstance(highest, Const)):
        raise HalideError(
            f"The range of {port.name} must be two numbers for a C++ Generator. "
            "Say anything else with add_requirement or clamp."
        )
    default = const(type_, min(max(0, lowest.value), highest.value))
    return [number(default), number(lowest), number(highest)]


def _is_member(statement: s.Statement) -> bool:
    return isinstance(statement, s.Declare) and statement.kind in _MEMBER_KINDS


def _is_new_func(statement: s.Statement) -> bool:
    match statement:
        case s.Declare(_, s.Invoke(s.Library("Func"))):
            return True
    return False


def _without_members(statements: Sequence[s.Statement]) -> Iterator[s.Statement]:
    for it in statements:
        if not (isinstance(it, s.DeclareVars) or _is_new_func(it)):
            yield replace(it, kind="") if isinstance(it, s.Declare) and _is_member(it) else it


def _members(statements: Sequence[s.Statement], cpp: Cpp) -> Iterator[str]:
    declarators: dict[str, list[str]] = {kind: [] for kind in _MEMBER_KINDS}
    for it in statements:
        if isinstance(it, s.DeclareVars):
            declarators["Var"] += map(labelled, it.names)
        elif isinstance(it, s.Declare) and _is_member(it):
            declarators[it.kind].append(labelled(it.name) if _is_new_func(it) else it.name)
    for kind, group in declarators.items():
        yield from cpp.declarations(kind, group, INDENT) if group else ()


def _placed_tables(tables: Sequence[Table]) -> Iterator[s.Statement]:
    for table in tables:
        if any(table.data.mins):
            mins = tuple(map(s.Literal, table.data.mins))
            yield s.Run(s.method_call(s.Name(table.name), "set_min", *mins))


def _values(table: Table) -> str:
    """A row of the table starts a line. C++ has no float16 literals, so those are their bits."""
    array, type_ = table.array, ELEMENT_TYPES[table.array.dtype.name]
    if type_ is F16:
        array, type_ = array.view(np.uint16), U16
    words = [f"{number(const(type_, value))}," for value in array.ravel().tolist()]
    width = array.shape[-1]
    rows = (layout.fill(words[i : i + width], INDENT) for i in range(0, len(words), width))
    body = _lines([line for row in rows for line in row])
    original = table.data.array.dtype.name
    note = "" if original == array.dtype.name else f"// The bits of {original} values.\n"
    return f"{note}{type_name(type_)} {table.values_name}[] = {{\n{body}}};\n"


def _buffer(table: Table) -> str:
    type_ = ELEMENT_TYPES[table.array.dtype.name]
    values = table.values_name
    if type_ is F16:
        values = f"reinterpret_cast<float16_t *>({values})"
    args = ", ".join([values, *map(str, reversed(table.array.shape)), f'"{table.name}"'])
    return f"{INDENT}Buffer<{type_name(type_)}> {table.name}{{{args}}};"
