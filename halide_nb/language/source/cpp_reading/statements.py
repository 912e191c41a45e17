"""Carries out C++ statements, on a pipeline's handles."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from halide_nb.errors import HalideError
from halide_nb.language.source.cpp_reading.expressions import ExpressionReader, binary, path_of
from halide_nb.language.source.cpp_reading.parsing import at, children, field, text_of, unsupported
from halide_nb.language.source.cpp_reading.parts import Parts
from halide_nb.target import Target

if TYPE_CHECKING:
    from tree_sitter import Node

_MOST_ITERATIONS = 10_000
_WITHOUT_EFFECT = frozenset({"using_declaration", "preproc_include", "comment"})


class StatementReader:
    """Each method that runs statements says whether they went on to their end, or returned."""

    def __init__(self, parts: Parts, target: Target) -> None:
        self._expressions = ExpressionReader(parts, target)
        self._iterations = itertools.count(1)
        self._has_read_a_function = False

    def read(self, root: Node) -> None:
        self._all(children(root))

    def _all(self, nodes: list[Node]) -> bool:
        return all(map(self._one, nodes))

    def _one(self, node: Node) -> bool:
        with at(node):
            return node.type in _WITHOUT_EFFECT or self._statement(node)

    @contextmanager
    def _block(self) -> Iterator[None]:
        outer = self._expressions.scope
        self._expressions.scope = outer.new_child()
        yield
        self._expressions.scope = outer

    def _statement(self, node: Node) -> bool:
        match node.type:
            case "expression_statement":
                for expression in children(node):
                    self._effect(expression)
            case "declaration":
                for declarator in node.children_by_field_name("declarator"):
                    self._declare(path_of(field(node, "type")), declarator)
            case "compound_statement" | "declaration_list" | "else_clause":
                with self._block():
                    return self._all(children(node))
            case "if_statement":
                is_true = self._expressions.truth(field(node, "condition"))
                arm = node.child_by_field_name("consequence" if is_true else "alternative")
                return arm is None or self._one(arm)
            case "for_statement" | "for_range_loop":
                with self._block():
                    return all(self._one(field(node, "body")) for _ in self._loop(node))
            case "return_statement" if not children(node):
                return False
            case "function_definition":
                self._function(node)
            case "namespace_definition":
                return self._one(field(node, "body"))
            case "preproc_ifdef" if body := _guarded(node):
                return self._all(body)
            case "preproc_call" if text_of(field(node, "directive")) == "#pragma":
                pass
            case _:
                raise unsupported(node)
        return True

    def _effect(self, node: Node) -> None:
        if node.type not in ("assignment_expression", "update_expression"):
            self._expressions.value(node)
            return
        is_step, symbol = node.type == "update_expression", field(node, "operator").type[:-1]
        left = field(node, "argument" if is_step else "left")
        if left.type == "call_expression":
            raise HalideError("A schedule cannot define a Func. Paste only the schedule.")
        if left.type != "identifier":
            raise unsupported(node)
        name = self._expressions.declaring = text_of(left)
        value = 1 if is_step else self._expressions.value(field(node, "right"))
        value = binary(symbol, self._expressions.value(left), value) if symbol else value
        scopes = self._expressions.scope.maps
        next((scope for scope in scopes if name in scope), scopes[-1])[name] = value
        self._expressions.declaring = ""

    def _declare(self, kind: str, node: Node) -> None:
        expressions, name = self._expressions, _name_of(node)
        initial = node.child_by_field_name("value")
        if initial and initial.type == "lambda_expression" and name == "find_func":
            return  # our own headers define it, and `expressions` knows what it does
        expressions.declaring = name
        is_list = kind.startswith(("vector<", "array<")) or re.match(r"[\w$]+\s*\[", text_of(node))
        args: list[Any] = []
        if node.type == "function_declarator":  # as `Var a(b)` looks to a parser
            args = [
                expressions.value(field(it, "type")) for it in children(field(node, "parameters"))
            ]
        elif initial and initial.type in ("argument_list", "initializer_list"):
            args = expressions.arguments(initial)
        elif initial:
            args, is_list = [expressions.value(initial)], None
        if is_list and initial and initial.type == "argument_list":
            raise unsupported(node)
        if not args and not is_list and kind in ("Func", "Var", "RVar"):
            args = [name]
        expressions.scope[name] = args if is_list else expressions.make(kind, args)
        expressions.declaring = ""

    def _loop(self, node: Node) -> Iterator[None]:
        if node.type == "for_range_loop":
            if not isinstance(items := self._expressions.value(field(node, "right")), list):
                raise unsupported(node)
            for item in items:
                self._expressions.scope[_name_of(field(node, "declarator"))] = item
                self._count()
                yield
            return
        start = field(node, "initializer")
        self._one(start) if start.type == "declaration" else self._effect(start)
        while self._expressions.truth(field(node, "condition")):
            self._count()
            yield
            self._effect(field(node, "update"))

    def _count(self) -> None:
        if next(self._iterations) > _MOST_ITERATIONS:
            raise HalideError(f"The schedule's loops run over {_MOST_ITERATIONS:,} times.")

    def _function(self, node: Node) -> None:
        """`void schedule()`, or a header's `apply_schedule_NAME(pipeline, target)`."""
        if self._has_read_a_function:
            raise HalideError("A schedule can be one function, but this is a second.")
        self._has_read_a_function = True
        given = {"Pipeline": self._expressions.parts, "Target": self._expressions.target}
        with self._block():
            for parameter in children(field(field(node, "declarator"), "parameters")):
                if (kind := path_of(field(parameter, "type"))) not in given:
                    raise HalideError(f"A schedule takes a Pipeline and a Target, but no {kind}.")
                if declarator := parameter.child_by_field_name("declarator"):
                    self._expressions.scope[_name_of(declarator)] = given[kind]
            self._one(field(node, "body"))


def _name_of(declarator: Node) -> str:
    while declarator.type != "identifier":
        is_reference = declarator.type == "reference_declarator"
        declarator = children(declarator)[0] if is_reference else field(declarator, "declarator")
    return text_of(declarator)


def _guarded(node: Node) -> list[Node] | None:
    """What an include guard encloses."""
    match children(node):
        case [name, definition, *body] if definition.type == "preproc_def":
            is_guard = text_of(field(definition, "name")) == text_of(name)
            return body if is_guard and node.children[0].type == "#ifndef" else None
    return None
