"""C++ declarations of the parts of a pipeline, for a schedule that has only the Pipeline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from halide_nb.language.source import syntax as s
from halide_nb.language.source.scope import Scope, is_implicit
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.naming import Names


def with_parts(
    body: Sequence[s.Statement], funcs: Iterable[s.Declare], algorithm: Algorithm, scope: Scope
) -> list[s.Statement]:
    """The body, after what it needs of these Funcs, and of the Vars and RDoms found from them."""
    statements, needed = list(body), set(s.undeclared_names(body))
    for part in reversed([*funcs, *_variables(algorithm, scope)]):
        if part.name in needed:
            statements.insert(0, part)
            needed = needed - {part.name} | {*s.undeclared_names([part])}
    return statements


def numbered_funcs(
    algorithm: Algorithm, scope: Scope, numbers: Mapping[str, int]
) -> Iterator[s.Declare]:
    """Within a Generator, by the numbers that Halide gave them."""
    names, pipeline = Names(algorithm), s.Invoke(s.Own("get_pipeline"))
    for function in algorithm.functions:
        value = s.method_call(pipeline, "get_func", s.Literal(numbers[names[function.array]]))
        yield s.Declare(scope.identifier(function.array), value, "Func")


def _variables(algorithm: Algorithm, scope: Scope) -> Iterator[s.Declare]:
    domains = {dims[0].var: name for name, dims in scope.domains.items()}
    for function in algorithm.functions:
        func = scope.refer(function.array)
        for index, var in enumerate(function.vars):
            if not is_implicit(var):
                value = s.Item(s.method_call(func, "args"), index)
                yield s.Declare(scope.identifier(var), value, "Var")
        for index, update in enumerate(function.definitions[1:]):
            if update.domain:
                stage = s.method_call(func, "update", s.Literal(index))
                dims = s.method_call(s.method_call(stage, "get_schedule"), "rvars")
                domain = s.library_call("Internal.ReductionDomain", dims)
                yield s.Declare(domains[update.domain[0].var], domain, "RDom")
