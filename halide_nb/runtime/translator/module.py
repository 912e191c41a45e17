"""The symbols of a translated module: its functions, static variables, strings and tables."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from halide_nb.codegen.machine import module_header
from halide_nb.runtime.native.dialect import Static, layout_of
from halide_nb.target import Target, TargetFeature, TargetOS

Function = Callable[..., Any]
Table = tuple[int, ...] | tuple[str, ...]


class Signature(NamedTuple):
    """A function's annotations."""

    parameters: dict[str, Any]
    result: Any
    variadic: Any = None  # that of `*arguments`


@cache
def signature_of(function: Function) -> Signature:
    annotations = inspect.get_annotations(function, eval_str=True)
    names = inspect.getargs(function.__code__)
    parameters = {name: annotations[name] for name in names.args}
    return Signature(parameters, annotations["return"], annotations.get(names.varargs or ""))


@cache
def _definitions(path: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(Path(path).read_bytes())
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


class Module:
    def __init__(
        self,
        exports: frozenset[Function],
        imports: frozenset[Function],
        target: Target,
        linkage: str,
    ) -> None:
        self.exports, self._imports, self._linkage = exports, imports, linkage
        self.target = target
        self.functions: list[Function] = []
        self.lines: list[str] = []
        self._symbols: dict[object, str] = {}

    def statements(self, function: Function) -> list[ast.stmt]:
        """The body without its docstring or `...`, so none for a function that the linker finds."""
        if function in self._imports:
            return []
        body = _definitions(function.__code__.co_filename)[function.__name__].body
        return [
            s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
        ]

    def heading(self, function: Function, prototype: str) -> str:
        """What comes before the body of a function's definition."""
        is_export = function in self.exports
        heading = f"define {self._linkage if is_export else 'internal'} {prototype} nounwind"
        if not self.target.has_feature(TargetFeature.JIT):
            heading += " uwtable"  # for debuggers and profilers to see past it
        if not is_export or self.target.os is not TargetOS.Windows:
            return heading
        # COFF merges equal definitions only through a section for each.
        return f"${function.__name__} = comdat any\n{heading} comdat"

    def add_destructor(self, function: Function) -> None:
        kind = "{i32, ptr, ptr}"
        entry = f"{kind} {{i32 65535, ptr {self.symbol(function)}, ptr null}}"
        self.lines.append(f"@llvm.global_dtors = appending global [1 x {kind}] [{entry}]")

    def symbol(self, thing: Function | Static | Table | str) -> str:
        """The name of a function, a static variable or a constant, which joins the module."""
        if thing not in self._symbols:
            self._symbols[thing] = self._add(thing)
        return self._symbols[thing]

    def _add(self, thing: Function | Static | Table | str) -> str:
        number = len(self._symbols)
        if isinstance(thing, str):
            data = thing.encode() + b"\0"
            escaped = "".join(f"\\{byte:02X}" for byte in data)
            self.lines.append(f'@text.{number} = private constant [{len(data)} x i8] c"{escaped}"')
            return f"@text.{number}"
        if isinstance(thing, tuple):
            items = [f"ptr {self.symbol(i)}" if isinstance(i, str) else f"i64 {i}" for i in thing]
            kind = f"[{len(items)} x {items[0].split()[0]}]"
            self.lines.append(f"@table.{number} = private constant {kind} [{', '.join(items)}]")
            return f"@table.{number}"
        if isinstance(thing, Static):
            name = f"@{thing.struct.__name__}.{number}"
            kind = f"[{layout_of(thing.struct, self.target.bits).size} x i8]"
            self.lines.append(f"{name} = internal global {kind} zeroinitializer, align 64")
            return name
        self.functions.append(thing)
        if thing in self.exports or not self.statements(thing):
            return f"@{thing.__name__}"
        return f"@{thing.__module__.rpartition('.')[2]}.{thing.__name__}"

    def __str__(self) -> str:
        lines = self.lines
        if self.target.os is TargetOS.Windows:  # Not a default library, but WaitOnAddress is in it.
            lines = [
                *lines,
                "!llvm.linker.options = !{!0}",
                '!0 = !{!"/DEFAULTLIB:synchronization"}',
            ]
        return module_header(self.target) + "\n".join(lines)
