"""The native runtime of this process: built once, cached on disk, and never unloaded."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Mapping
from functools import cache
from typing import ParamSpec, TypeVar, cast

from halide_nb.codegen.machine import Effort, MachineCode, compile_module, machine_identity
from halide_nb.errors import HalideError
from halide_nb.runtime import cache as disk_cache
from halide_nb.runtime.loader import load_object
from halide_nb.runtime.native import (
    allocator,
    entry,
    journal,
    memo,
    messages,
    partners,
    pool,
    sampling,
    support,
    trace_output,
)
from halide_nb.runtime.native.dialect import scalar_of
from halide_nb.runtime.portable import float_routines
from halide_nb.runtime.translator import Function, exports_of, signature_of, translate
from halide_nb.target import Target, TargetFeature, get_host_target

_P = ParamSpec("_P")
_R = TypeVar("_R")


_MODULES = (allocator, memo, messages, partners, pool, support, trace_output)
_PYTHON_MODULES = (entry, journal, sampling)
EXPORTS = [
    *(f for module in (*_MODULES, *_PYTHON_MODULES) for f in exports_of(module, "halide_")),
    *float_routines(get_host_target()),
]
"""What generated code calls, and what a call from Python needs."""

_loading = threading.Lock()


def runtime_symbols() -> Mapping[str, int]:
    """The address of each function that the runtime exports."""
    with _loading:
        return _load()


def native(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """The compiled form of one of the runtime's exports, to call from Python."""
    return cast(Callable[_P, _R], _foreign_function(function))


@cache
def _foreign_function(function: Function) -> Function:
    parameters, result, _ = signature_of(function)
    ctypes_of = [kind and scalar_of(kind).ctype for kind in (result, *parameters.values())]
    return ctypes.CFUNCTYPE(*ctypes_of)(runtime_symbols()[function.__name__])


@cache
def runtime_code() -> MachineCode:
    """What `runtime_symbols` loads."""
    host = get_host_target()
    target = Target(host.os, host.arch, host.bits, [TargetFeature.JIT])
    key = f"runtime {machine_identity(target)} {object.__basicsize__}"
    code = disk_cache.load(key)
    if code is None:
        # A first result waits for this. Full effort takes four times as long, to save about 3 ns
        # on each task or allocation.
        code = compile_module(translate(EXPORTS, target), target, Effort.QUICK)
        disk_cache.store(key, code)
    return code


@cache
def _load() -> dict[str, int]:
    threads = os.environ.get("HL_NUM_THREADS") or "0"
    if not (threads.isascii() and threads.isdigit() and int(threads) <= pool.MAX_THREADS):
        raise HalideError(
            f"HL_NUM_THREADS is {threads!r}, but must be a number from 1 to {pool.MAX_THREADS}, "
            "or 0 for one thread per processor."
        )
    names = [function.__name__ for function in EXPORTS]
    library = load_object(runtime_code().object, {}, names)
    # Its threads and fork handlers outlive the interpreter, so this reference is never dropped.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    symbols = {name: library.address(name) for name in names}
    ctypes.CFUNCTYPE(None)(symbols[journal.halide_nb_use_journals.__name__])()
    return symbols
