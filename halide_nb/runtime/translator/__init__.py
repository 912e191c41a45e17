"""Translate the native runtime from its dialect of Python (`native/dialect.py`) to LLVM IR.

    def twice(x: I32) -> I32:               define i32 @twice(i32 %x) {
        return x + x                  =>      ...widen x to a word, add, narrow, return...
                                            }

Every local variable is a stack slot, which LLVM promotes to a register.
"""

from collections.abc import Iterable
from types import ModuleType

from halide_nb.runtime.translator.functions import Body
from halide_nb.runtime.translator.module import Function, Module, signature_of
from halide_nb.target import Target

__all__ = ["Function", "exports_of", "signature_of", "translate"]


def exports_of(module: ModuleType, *prefixes: str) -> list[Function]:
    """The module's own functions whose names start with one of `prefixes`."""
    return [
        function
        for name, function in vars(module).items()
        if name.startswith(prefixes) and function.__module__ == module.__name__
    ]


def translate(
    exports: Iterable[Function],
    target: Target,
    *,
    imports: Iterable[Function] = (),
    linkage: str = "external",
    on_unload: Function | None = None,
) -> str:
    """A module that defines `exports` under their own names, and privately all else that they need.

    It leaves `imports` to the linker. `linkage` is that of the exports, in LLVM's words.
    """
    module = Module(frozenset(exports), frozenset(imports), target, linkage)
    for function in sorted(module.exports, key=lambda function: function.__name__):
        module.symbol(function)
    if on_unload:
        module.add_destructor(on_unload)
    for function in module.functions:  # The list grows as calls are found.
        module.lines.append(Body(module, function).translate())
    return str(module)
