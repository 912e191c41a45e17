"""Look up symbols and load libraries. WebAssembly can do neither, and gives null."""

from collections.abc import Callable

from halide_nb.runtime.native.dialect import Ptr, Struct, either, per_target, static
from halide_nb.runtime.native.libc import dlopen, dlsym
from halide_nb.runtime.native.win32 import GetModuleHandleA, GetProcAddress, LoadLibraryA

_RTLD_LAZY = 1

ByName = Callable[[Ptr], Ptr]
InLibrary = Callable[[Ptr, Ptr], Ptr]


class Handlers(Struct):
    get_symbol: ByName
    load_library: ByName
    get_library_symbol: InLibrary


_handlers = static(Handlers)


def halide_get_symbol(name: Ptr) -> Ptr:
    return either(_handlers.get_symbol, halide_default_get_symbol)(name)


def halide_load_library(path: Ptr) -> Ptr:
    return either(_handlers.load_library, halide_default_load_library)(path)


def halide_get_library_symbol(library: Ptr, name: Ptr) -> Ptr:
    return either(_handlers.get_library_symbol, halide_default_get_library_symbol)(library, name)


def halide_set_custom_get_symbol(handler: ByName) -> ByName:
    previous = either(_handlers.get_symbol, halide_default_get_symbol)
    _handlers.get_symbol = handler
    return previous


def halide_set_custom_load_library(handler: ByName) -> ByName:
    previous = either(_handlers.load_library, halide_default_load_library)
    _handlers.load_library = handler
    return previous


def halide_set_custom_get_library_symbol(handler: InLibrary) -> InLibrary:
    previous = either(_handlers.get_library_symbol, halide_default_get_library_symbol)
    _handlers.get_library_symbol = handler
    return previous


def halide_default_get_symbol(name: Ptr) -> Ptr:
    rtld_default = per_target(
        windows=GetModuleHandleA(0), osx=-2, android=per_target(arm_32=-1, other=0), other=0
    )
    return halide_default_get_library_symbol(rtld_default, name)


def halide_default_load_library(path: Ptr) -> Ptr:
    return per_target(wasm=0, windows=LoadLibraryA(path), other=dlopen(path, _RTLD_LAZY))


def halide_default_get_library_symbol(library: Ptr, name: Ptr) -> Ptr:
    return per_target(wasm=0, windows=GetProcAddress(library, name), other=dlsym(library, name))
