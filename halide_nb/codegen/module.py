"""The parts of an LLVM module that its functions share: declarations, strings and debug lines."""

import itertools
from collections.abc import Iterable

from halide_nb.codegen.builder import Builder, Value
from halide_nb.codegen.machine import module_header
from halide_nb.ir.expr import Var
from halide_nb.target import Target


class Module:
    """Its functions have no debug information."""

    is_for_stepping = False
    """Whether lines should follow the order of execution, rather than say what code is for."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: list[str] = []
        self.task_numbers = itertools.count(1)
        self.imports: dict[str, str] = {}
        self._globals: dict[str, str] = {}
        self._strings: dict[str | bytes, str] = {}
        self._structs: dict[str, str] = {}
        self._metadata: list[str] = []
        self._named_metadata: list[str] = []

    def declare(self, name: str, result: str, parameters: str) -> str:
        """The symbol of a function that is defined elsewhere."""
        symbol = f"@{quoted(name)}"
        self.imports[name] = f"declare {result} {symbol}({parameters}) nounwind"
        return symbol

    def variable(self, name: str, definition: str) -> str:
        self._globals[name] = f"@{name} = {definition}"
        return f"@{name}"

    def struct(self, fields: str) -> str:
        """A short name for a struct type."""
        return self._structs.setdefault(fields, f"%struct{len(self._structs)}")

    def string(self, text: str | bytes, stem: str = "text") -> str:
        if text not in self._strings:
            data = (text.encode() if isinstance(text, str) else text) + b"\0"
            definition = f"private unnamed_addr constant [{len(data)} x i8] c{quoted(data)}"
            self._strings[text] = self.variable(f"{stem}{len(self._strings)}", definition)
        return self._strings[text]

    def metadata(self, node: str) -> str:
        self._metadata.append(node)
        return f"!{len(self._metadata) - 1}"

    def subprogram(self, name: str, line: int = 0) -> str:
        """What stands for a function in `attributes` and `location`."""
        return ""

    def attributes(self, subprogram: str) -> str:
        """What follows a function's parameters."""
        return "nounwind uwtable"

    def location(self, subprogram: str, line: int) -> str:
        """What follows an instruction."""
        return ""

    def watch(self, builder: Builder, var: Var, value: Value) -> None:
        """Note that a variable has got a value, for a debugger to show."""

    def declarations(self, builder: Builder, subprogram: str) -> Iterable[str]:
        """The lines that tell a debugger where a finished function keeps what was watched."""
        return ()

    def _header(self) -> str:
        return module_header(self.target)

    def __str__(self) -> str:
        return "\n".join(
            (
                self._header(),
                *(f"{name} = type {{{fields}}}" for fields, name in self._structs.items()),
                *self.functions,
                *self._globals.values(),
                *self.imports.values(),
                *self._named_metadata,
                *(f"!{number} = {node}" for number, node in enumerate(self._metadata)),
            )
        )


class NumberedModule(Module):
    """The debug line of an instruction is the number of its statement.

    It survives into the assembly as a `.loc` directive, and that is what links the two.
    """

    _emission = "DebugDirectivesOnly"

    def __init__(self, target: Target, file: str = "stmt") -> None:
        super().__init__(target)
        self._file = self.metadata(f'!DIFile(filename: {quoted(file)}, directory: "")')
        self._unit = self.metadata(
            f"distinct !DICompileUnit(language: DW_LANG_C, file: {self._file}, "
            f'producer: "halide_nb", isOptimized: true, emissionKind: {self._emission})'
        )
        self._signature = self.metadata("!DISubroutineType(types: !{})")
        version = self.metadata('!{i32 2, !"Debug Info Version", i32 3}')
        self._named_metadata += [
            f"!llvm.dbg.cu = !{{{self._unit}}}",
            f"!llvm.module.flags = !{{{version}}}",
        ]

    def subprogram(self, name: str, line: int = 0) -> str:
        return self.metadata(
            f"distinct !DISubprogram(name: {quoted(name)}, file: {self._file}, line: {line}, "
            f"scopeLine: {line}, type: {self._signature}, unit: {self._unit}, "
            "spFlags: DISPFlagDefinition | DISPFlagOptimized)"
        )

    def attributes(self, subprogram: str) -> str:
        return f"nounwind !dbg {subprogram}"

    def location(self, subprogram: str, line: int) -> str:
        return ", !dbg " + self.metadata(f"!DILocation(line: {line}, scope: {subprogram})")


_ESCAPES = [chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in range(256)]


def quoted(text: str | bytes) -> str:
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    return f'"{data.decode("latin-1").translate(_ESCAPES)}"'
