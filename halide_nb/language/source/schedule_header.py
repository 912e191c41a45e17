"""A C++ header whose one function applies a schedule to a `Halide::Pipeline`.

Halide's own finds each Func by its number, which depends on the Funcs that its library makes. This
one finds it by its name, and then takes the Vars and RDoms from the Funcs.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from halide_nb.aot.sources import template
from halide_nb.errors import HalideError
from halide_nb.language.source import syntax as s
from halide_nb.language.source.cpp import Cpp
from halide_nb.language.source.cpp_file import RULES
from halide_nb.language.source.expressions import ExpressionWriter
from halide_nb.language.source.generators import declare_new_loops
from halide_nb.language.source.layout import INDENT
from halide_nb.language.source.parts import with_parts
from halide_nb.language.source.portability import check_schedule
from halide_nb.language.source.schedules import ScheduleWriter, operands, relevant
from halide_nb.language.source.scope import Scope
from halide_nb.program import schedule as d
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.autoscheduling import promises
from halide_nb.program.naming import plain_name
from halide_nb.target import Target

_OWN_NAMES = ("find_func", "pipeline", "target")
_UNSAFE_IN_COMMENT = re.compile(r"[^ -~]|[?\\]")  # a line's end, or what would escape one


class Variant(NamedTuple):
    algorithm: Algorithm
    schedule: d.Schedule
    target: Target


def schedule_header(name: str, variants: Sequence[Variant], settings: Sequence[str]) -> str:
    """It applies the first variant whose features the target has, or else the last.

    `settings` names the autoscheduler. With none it does nothing, as Halide's does.
    """
    words = [f"target={','.join(str(it.target) for it in variants)}", *settings]
    body = _body(variants) if settings else f"{INDENT}// No autoscheduler was used.\n"
    comments = "".join(f"//   {_UNSAFE_IN_COMMENT.sub('_', it)}\n" for it in words)
    return template("schedule.h", name=name, settings=comments, body=body)


def _body(variants: Sequence[Variant]) -> str:
    *special, last = variants
    text = ""
    for variant in special:
        named = str(variant.target).split("-")  # a C++ Target lacks the features that they imply
        extra = variant.target.features - last.target.features
        features = sorted(it.name for it in extra if it.value in named)
        wanted = ", ".join(f"Target::{feature}" for feature in features)
        text += f"{INDENT}if (target.features_all_of({{{wanted}}})) {{\n"
        text += f"{_statements(variant, 2 * INDENT)}{2 * INDENT}return;\n{INDENT}}}\n\n"
    return text + _statements(last, INDENT)


def _statements(variant: Variant, indent: str) -> str:
    algorithm, schedule, _ = variant
    scope = Scope(algorithm, schedule, _adapt)
    schedule = relevant(_without_promises(algorithm, schedule), scope)
    check_schedule(schedule, scope)
    body: list[s.Statement] = []
    declare_new_loops(algorithm, schedule, scope, body)
    writer = ScheduleWriter(ExpressionWriter(scope, operands(schedule), body), is_portable=True)
    writer.name_tails(schedule)
    body.append(s.Blank())
    writer.write(schedule)
    body = with_parts(body, _funcs(algorithm, scope), algorithm, scope)
    if missing := sorted(set(s.undeclared_names(body)).difference(_OWN_NAMES)):
        raise HalideError(f"it uses {missing[0]}, which a Pipeline does not give to C++.")
    return Cpp(s.declared_names(body), ()).statements(body, indent)


def _adapt(identifier: str) -> str:
    return f"{identifier}_" if identifier in _OWN_NAMES else RULES.adapt(identifier)


def _without_promises(algorithm: Algorithm, schedule: d.Schedule) -> d.Schedule:
    """The C++ pipeline makes its own. A constant bound may be the autoscheduler's, so it stays."""
    promised = {
        it
        for it in promises(algorithm, schedule).directives
        if not isinstance(it, d.Bound) or any(end and end.free for end in (it.min, it.extent))
    }
    return d.Schedule(tuple(it for it in schedule.directives if it not in promised))


def _funcs(algorithm: Algorithm, scope: Scope) -> Iterator[s.Declare]:
    def found(*labels: str | int) -> s.Syntax:
        return s.Invoke(s.Name("find_func"), tuple(map(s.Literal, labels)))

    for image in algorithm.images:
        name = scope.identifier(image.array)
        yield s.Declare(name, found(f"{name}_im"), "Func")
    namesakes: Counter[str] = Counter()
    for function in algorithm.functions:
        name, label = scope.identifier(function.array), plain_name(function.array.name)
        value = found(name) if name == label else found(name, label, namesakes[label])
        if function.array in algorithm.outputs:
            outputs = s.method_call(s.Name("pipeline"), "outputs")
            value = s.Item(outputs, algorithm.outputs.index(function.array))
        namesakes[label] += 1
        yield s.Declare(name, value, "Func")
