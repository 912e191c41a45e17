"""The parts of an LLVM module that its functions share: declarations, strings and debug lines.

The debug line of an instruction is the number of its statement. It survives into the assembly as a
`.loc` directive, and that is what links the two.
"""

import itertools

from halide_nb.codegen.machine import module_header
from halide_nb.target import Target


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: list[str] = []
        self.task_numbers = itertools.count(1)
        self.imports: dict[str, str] = {}
        self._globals: dict[str, str] = {}
        self._strings: dict[str, str] = {}
        self._structs: dict[str, str] = {}
        self._metadata = [
            'distinct !DICompileUnit(language: DW_LANG_C, file: !1, producer: "halide_nb", '
            "isOptimized: true, emissionKind: DebugDirectivesOnly)",
            '!DIFile(filename: "stmt", directory: "")',
            '!{i32 2, !"Debug Info Version", i32 3}',
            "!DISubroutineType(types: !{})",
        ]

    def declare(self, name: str, result: str, parameters: str) -> str:
        """The symbol of a function that is defined elsewhere."""
        symbol = f"@{_quoted(name)}"
        self.imports[name] = f"declare {result} {symbol}({parameters}) nounwind"
        return symbol

    def variable(self, name: str, definition: str) -> str:
        self._globals[name] = f"@{name} = {definition}"
        return f"@{name}"

    def struct(self, fields: str) -> str:
        """A short name for a struct type."""
        return self._structs.setdefault(fields, f"%struct{len(self._structs)}")

    def string(self, text: str) -> str:
        if text not in self._strings:
            size, body = len(text.encode()) + 1, _quoted(text + "\0")
            definition = f"private unnamed_addr constant [{size} x i8] c{body}"
            self._strings[text] = self.variable(f"text{len(self._strings)}", definition)
        return self._strings[text]

    def metadata(self, node: str) -> str:
        self._metadata.append(node)
        return f"!{len(self._metadata) - 1}"

    def subprogram(self, name: str) -> str:
        return self.metadata(
            f'distinct !DISubprogram(name: "{name}", file: !1, type: !3, unit: !0, '
            "spFlags: DISPFlagDefinition | DISPFlagOptimized)"
        )

    def location(self, subprogram: str, statement: int) -> str:
        return ", !dbg " + self.metadata(f"!DILocation(line: {statement}, scope: {subprogram})")

    def __str__(self) -> str:
        return "\n".join(
            (
                module_header(self.target),
                *(f"{name} = type {{{fields}}}" for fields, name in self._structs.items()),
                *self.functions,
                *self._globals.values(),
                *self.imports.values(),
                "!llvm.dbg.cu = !{!0}",
                "!llvm.module.flags = !{!2}",
                *(f"!{number} = {node}" for number, node in enumerate(self._metadata)),
            )
        )


def _quoted(text: str) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode())
    return f'"{"".join(plain)}"'
