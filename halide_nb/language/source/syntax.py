"""Halide source code as a tree that belongs to no host language. A dialect spells it.

    Syntax    = Name | Library | Own | Literal | Constant | AsExpr
              | Member | Invoke | Access | Item | Unary | Binary | Items
    Statement = Declare | DeclareVars | Define | Chain | Run | Guarded | Comment | Blank

A tree is shallow whatever the program: `expressions` names what would nest too deeply.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, is_dataclass
from enum import Enum, auto

from halide_nb.ir.expr import Const, Text
from halide_nb.ir.types import Type


@dataclass(frozen=True)
class Name:
    """An identifier that the code has declared."""

    text: str


@dataclass(frozen=True)
class Library:
    """A name of Halide's API, with dots between scopes: `min`, `TailStrategy.RoundUp`."""

    path: str


@dataclass(frozen=True)
class Own:
    """A member of the Generator itself."""

    name: str


@dataclass(frozen=True)
class Literal:
    """An int that fits an int32, a float that is a float32, a flag or a label."""

    value: bool | int | float | str


class Form(Enum):
    EXPR = auto()  # an Expr, whatever surrounds it
    ARGUMENT = auto()  # anything that a function turns into that Expr
    NUMBER = auto()  # a number of the host language


@dataclass(frozen=True)
class Constant:
    """A constant that keeps its type. Each language has literals for different types."""

    node: Const | Text
    form: Form


@dataclass(frozen=True)
class AsExpr:
    """A call of a Func, where a language might take it for a Tuple."""

    operand: Syntax


@dataclass(frozen=True)
class Member:
    target: Syntax
    name: str


@dataclass(frozen=True)
class Invoke:
    callee: Syntax
    args: tuple[Syntax, ...] = ()


@dataclass(frozen=True)
class Access:
    """A Func or an input at some coordinates."""

    target: Syntax
    args: tuple[Syntax, ...]


@dataclass(frozen=True)
class Item:
    """A component of a Tuple or of a list."""

    target: Syntax
    index: int


@dataclass(frozen=True)
class Unary:
    operator: str
    operand: Syntax


@dataclass(frozen=True)
class Binary:
    """Besides the operators of both languages, `&&` and `||` on bools and `//` on host ints."""

    operator: str
    left: Syntax
    right: Syntax


@dataclass(frozen=True)
class Items:
    """A list of like things, or a record of unlike ones, such as a (min, extent) pair."""

    items: tuple[Syntax, ...]
    is_record: bool = False


Syntax = (Name | Library | Own | Literal | Constant | AsExpr) | (
    Member | Invoke | Access | Item | Unary | Binary | Items
)


@dataclass(frozen=True)
class Method:
    """One link of a chain of calls, each of which returns what it was called on."""

    name: str
    args: tuple[Syntax, ...] = ()


@dataclass(frozen=True)
class Declare:
    name: str
    value: Syntax
    kind: str = "Expr"  # a class of Halide's, or int; nothing if the name is declared elsewhere


@dataclass(frozen=True)
class DeclareVars:
    """Vars or RVars that are called what their identifiers are."""

    names: tuple[str, ...]
    kind: str = "Var"


@dataclass(frozen=True)
class Define:
    """`target = value`, or with an operator, `target += value`."""

    target: Access
    value: Syntax
    operator: str = ""


@dataclass(frozen=True)
class Chain:
    """Calls on one subject. A dialect may break a long chain by naming the subject again."""

    subject: Syntax
    methods: tuple[Method, ...]


@dataclass(frozen=True)
class Run:
    """A call that is made for its effect."""

    call: Invoke


@dataclass(frozen=True)
class Guarded:
    """A call that runs only where Funcs have its method, which Halide 21's do not."""

    subject: Syntax
    method: Method


@dataclass(frozen=True)
class Comment:
    text: str


@dataclass(frozen=True)
class Blank:
    pass


Statement = Declare | DeclareVars | Define | Chain | Run | Guarded | Comment | Blank


def library_call(path: str, *args: Syntax) -> Invoke:
    return Invoke(Library(path), args)


def method_call(target: Syntax, name: str, *args: Syntax) -> Invoke:
    return Invoke(Member(target, name), args)


def record(*items: Syntax) -> Items:
    return Items(items, is_record=True)


def enumerator(value: Enum) -> Library:
    return Library(f"{type(value).__name__}.{value.name}")


def type_syntax(type_: Type) -> Invoke:
    if type_.is_bool:
        return library_call("Bool")
    if type_.code.name == "HANDLE":
        return library_call("Handle")
    maker = {"INT": "Int", "UINT": "UInt", "FLOAT": "Float", "BFLOAT": "BFloat"}[type_.code.name]
    return library_call(maker, Literal(type_.bits))


def walk(root: object) -> Iterator[object]:
    """Everything in a statement or a tree, in the order in which it is written."""
    yield root
    if isinstance(root, tuple | list):
        for part in root:
            yield from walk(part)
    elif is_dataclass(root):
        yield from walk(list(vars(root).values()))


def declared_names(statements: Sequence[Statement]) -> set[str]:
    singles = {it.name for it in statements if isinstance(it, Declare)}
    return singles.union(*(it.names for it in statements if isinstance(it, DeclareVars)))


def undeclared_names(statements: Sequence[Statement]) -> list[str]:
    declared = declared_names(statements)
    used = dict.fromkeys(node.text for node in walk(statements) if isinstance(node, Name))
    return [name for name in used if name not in declared]
