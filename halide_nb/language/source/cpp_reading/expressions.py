"""The values of C++ expressions: numbers, lists, and the language's handles."""

from __future__ import annotations

import ast
import operator
import re
import sys
from collections import ChainMap
from collections.abc import Callable
from enum import EnumType
from typing import TYPE_CHECKING, Any

from halide_nb.errors import HalideError
from halide_nb.language.expr import Expr
from halide_nb.language.func import Func
from halide_nb.language.image_param import ImageParam
from halide_nb.language.operators import cast, logical_not
from halide_nb.language.source.cpp import type_name
from halide_nb.language.source.cpp_reading.members import Loop, call_member, get_member
from halide_nb.language.source.cpp_reading.parsing import (
    at,
    children,
    field,
    text_of,
    unsupported,
)
from halide_nb.language.source.cpp_reading.parts import Copy, Parts
from halide_nb.language.source.plain_reading import FUNCTIONS
from halide_nb.language.source.reading import suggestion
from halide_nb.language.types import ELEMENT_TYPES, public_type
from halide_nb.language.variables import RDom, RVar, Var
from halide_nb.target import Target, TargetArch, TargetFeature, TargetOS

if TYPE_CHECKING:
    from tree_sitter import Node

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "%": operator.mod, "<<": operator.lshift, ">>": operator.rshift, "^": operator.xor,
    "&": operator.and_, "&&": operator.and_, "|": operator.or_, "||": operator.or_,
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_TYPES = {type_name(it): public_type(it) for it in ELEMENT_TYPES.values()}
_TYPES |= {"int": _TYPES["int32_t"], "unsigned": _TYPES["uint32_t"], "size_t": _TYPES["uint64_t"]}
_NAMESPACES = re.compile(r"\s|^::|\b(?:Halide|ConciseCasts|Internal|std)::")
_WIDEST = 1 << 64


def path_of(node: Node) -> str:
    """A name without its namespaces, and with dots between its scopes."""
    return _NAMESPACES.sub("", text_of(node)).replace("::", ".")


class ExpressionReader:
    def __init__(self, parts: Parts, target: Target) -> None:
        self.parts, self.target = parts, Target(target)
        given = {"pipeline": parts, "target": self.target} | parts.by_name
        self.scope: ChainMap[str, Any] = ChainMap({}, given)
        self.declaring = ""
        self._library = sys.modules["halide_nb"]

    def value(self, node: Node) -> Any:
        with at(node):
            return self._value(node)

    def truth(self, node: Node) -> bool:
        with at(node):
            if not isinstance(value := self.value(node), int):
                raise HalideError("A condition must be known now. For an Expr, use specialize.")
        return bool(value)

    def arguments(self, node: Node) -> list[Any]:
        """A name that nothing has declared is a new loop: a Generator's member, perhaps."""
        return [
            Var(text_of(it)) if self._is_unknown(it) else self.value(it) for it in children(node)
        ]

    def _is_unknown(self, node: Node) -> bool:
        return (
            node.type == "identifier"
            and not re.fullmatch(r"_\d", name := text_of(node))
            and (name not in self.scope)
        )

    def _value(self, node: Node) -> Any:
        match node.type:
            case "number_literal":
                return _number(text_of(node))
            case "string_literal":
                return ast.literal_eval(text_of(node))
            case "true" | "false":
                return node.type == "true"
            case "identifier" | "qualified_identifier" | "type_identifier":
                return self._named(path_of(node))
            case "parenthesized_expression" | "condition_clause" if len(children(node)) == 1:
                return self.value(children(node)[0])
            case "initializer_list":
                return self.arguments(node)
            case "cast_expression":
                return self.make(path_of(field(node, "type")), [self.value(field(node, "value"))])
            case "compound_literal_expression":
                return self.make(path_of(field(node, "type")), self.value(field(node, "value")))
            case "field_expression":
                return get_member(
                    self.value(field(node, "argument")), text_of(field(node, "field"))
                )
            case "subscript_expression":
                subject = self.value(field(node, "argument"))
                (index,) = map(self.value, children(field(node, "indices")))
                if not (isinstance(subject, list | RDom) and isinstance(index, int) and index >= 0):
                    raise unsupported(node)
                return subject[index]
            case "call_expression":
                return self._call(field(node, "function"), field(node, "arguments"))
            case "unary_expression":
                return _unary(field(node, "operator").type, self.value(field(node, "argument")))
            case "binary_expression":
                symbol, left = field(node, "operator").type, self.value(field(node, "left"))
                if symbol in ("&&", "||") and isinstance(left, int):
                    is_settled = bool(left) == (symbol == "||")
                    return bool(left) if is_settled else self.value(field(node, "right"))
                return binary(symbol, left, self.value(field(node, "right")))
            case "conditional_expression":
                is_true = self.truth(field(node, "condition"))
                return self.value(field(node, "consequence" if is_true else "alternative"))
        raise unsupported(node)

    def _named(self, path: str) -> Any:
        if path in self.scope:
            self.parts.is_applied_to |= self.scope[path] is self.parts
            return self.scope[path]
        if re.fullmatch(r"_\d", path):
            return Var(path)
        scope, _, name = path.rpartition(".")
        kinds: list[Any] = (
            [TargetFeature, TargetArch, TargetOS] if scope.startswith("Target") else []
        )
        for kind in kinds or [vars(self._library).get(scope)]:
            if isinstance(kind, EnumType) and name in kind.__members__:
                return kind[name]
        if scope:
            raise HalideError(f"There is no {path.replace('.', '::')}.")
        hint = suggestion(path, self.scope) or f" It has {', '.join(self.parts.handles.namespace)}."
        raise HalideError(f"The pipeline has nothing called {path}.{hint}")

    def _call(self, callee: Node, argument_list: Node) -> Any:
        if callee.type != "field_expression" or field(callee, "argument").type == "this":
            name = callee if callee.type != "field_expression" else field(callee, "field")
            path, types = _template(path_of(name))
            return self._function(path, types, self.arguments(argument_list))
        subject, method = self.value(field(callee, "argument")), field(callee, "field")
        name_, types = _template(path_of(method))
        args = [*map(_type, types), *self.arguments(argument_list)]
        with at(method):  # each link of a chain may have a line of its own
            return call_member(subject, name_, args, self.declaring)

    def _function(self, path: str, types: list[str], args: list[Any]) -> Any:
        match path, types, args:
            case "static_cast", [kind], [_]:
                return self.make(kind, args)
            case "cast", [kind], [value]:
                return cast(_type(kind), value)
            case "type_of", [kind], []:
                return _type(kind)
            case "natural_vector_size", _, _:
                return self.target.natural_vector_size(*map(_type, types), *args)
            case "get_target" | "target" | "get_host_target", [], []:
                return self.target
            case "get_pipeline", [], []:
                return self.parts
            case "using_autoscheduler", [], []:
                return False
            case "find_func", [], [str(name), *_]:
                self.parts.is_applied_to = True
                return self.parts.named(name)
            case "min" | "max", _, [int() | float(), int() | float()]:
                return min(args) if path == "min" else max(args)
        if isinstance(read := self.scope.get(path), Func | ImageParam) and path not in FUNCTIONS:
            return read[tuple(args)]
        return self.make(path, args)

    def make(self, kind: str, args: list[Any]) -> Any:
        """A conversion, a constructor, or a function of Halide's."""
        args = [it.var if isinstance(it, Loop) else it for it in args]
        match kind, args:
            case "Var" | "RVar" | "VarOrRVar", [Var() | RVar() as same]:
                return same
            case "Func" | "Stage", [ImageParam() as image]:
                return Copy(image)
            case "Func", [str(name)]:
                return self.parts.named(name)
            case "RVar", [str(label)]:
                return self.parts.rvar(label)
            case "ReductionDomain", [[Loop(first), *_]]:
                domains = (it for it in self.parts.by_name.values() if isinstance(it, RDom))
                return next(it for it in domains if it[0]._node is first._node)
            case _, [bool() | int() | float() as number] if kind in _TYPES:
                host = bool if kind == "bool" else float if _TYPES[kind].is_float() else int
                return number if isinstance(number, host) else host(number)
            case "Expr", [Expr() as same]:
                return same
            case "Expr" | "Var" | "RVar" | "LoopLevel" | "EvictionKey", _:
                return getattr(self._library, kind)(*args)
            case _, [same] if _is_only_declared(kind, same):
                return same
        if kind not in FUNCTIONS or kind in ("Func", "ImageParam", "Param", "Pipeline", "RDom"):
            hint = suggestion(kind, FUNCTIONS - {kind})
            raise HalideError(f"A schedule cannot call or make {kind.replace('.', '::')}.{hint}")
        return operator.attrgetter(kind)(self._library)(*args)


def _is_only_declared(kind: str, value: object) -> bool:
    """Whether `kind` merely says what the value is already."""
    if kind in ("Func", "Stage"):
        return isinstance(value, Func | Copy) or kind == type(value).__name__
    is_container = kind.startswith(("vector<", "array<")) and isinstance(value, list)
    is_pipeline = kind == "Pipeline" and isinstance(value, Parts)
    return kind in ("auto", type(value).__name__) or is_container or is_pipeline


def _template(path: str) -> tuple[str, list[str]]:
    name, bracket, rest = path.partition("<")
    return name, [rest.removesuffix(">")] if bracket else []


def _type(name: str) -> Any:
    if name not in _TYPES:
        raise HalideError(f"{name} is not a type of number.")
    return _TYPES[name]


def _number(text: str) -> int | float:
    text = text.lower().replace("'", "")
    if "x" not in text and re.search(r"[.e]", text):
        return float(text.rstrip("fl"))
    return int(re.sub(r"^(-?)0(?=\d)", r"\g<1>0o", text.rstrip("ul")), 0)


def _unary(symbol: str, value: Any) -> Any:
    if symbol in ("!", "not"):
        return not value if isinstance(value, int) else logical_not(value)
    return -value if symbol == "-" else value if symbol == "+" else ~value


def binary(symbol: str, left: Any, right: Any) -> Any:
    """With C++'s rules for two ints."""
    if symbol not in _OPERATORS or any(isinstance(it, str | list) for it in (left, right)):
        raise HalideError(f"A schedule cannot use {symbol} on these.")
    if not (isinstance(left, int) and isinstance(right, int)):
        return _OPERATORS[symbol](left, right)
    if symbol in "/%" and (left < 0 or right < 0):
        quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
        return quotient if symbol == "/" else left - quotient * right
    if symbol == "<<" and right >= 64:
        raise HalideError("That shift overflows.")
    result = left // right if symbol == "/" else _OPERATORS[symbol](left, right)
    if abs(result) >= _WIDEST:
        raise HalideError("That arithmetic overflows.")
    return result
