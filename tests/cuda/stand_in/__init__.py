"""Makes the stand-in this process's libcuda, for good: `pytest -p tests.cuda.stand_in`."""

import ctypes
import gc
import re
import subprocess
import sysconfig
import tempfile
import traceback
from functools import cache
from pathlib import Path

import numpy as np

from halide_nb.codegen.ptx.assembler import assemble
from tests.cuda.stand_in.machine import run_kernel

HEADERS = Path(sysconfig.get_path("platlib"), "nvidia", "cuda_runtime", "include")
_ARENA_BYTES = 1 << 32


def pytest_configure():
    install()


@cache
def install():
    """The loader then knows the library by its name, and looks no further."""
    with tempfile.TemporaryDirectory() as folder:
        path, source = Path(folder, "libcuda.so.1"), Path(__file__).with_name("libcuda.c")
        flags = ["-shared", "-fPIC", "-Wall", "-Werror", "-Wl,-soname,libcuda.so.1"]
        subprocess.run(["cc", *flags, f"-I{HEADERS}", source, "-o", path], check=True)
        library = ctypes.CDLL(str(path))
    for name, callback in (("stand_in_compile", _compile), ("stand_in_run", _run)):
        ctypes.c_void_p.in_dll(library, name).value = ctypes.cast(callback, ctypes.c_void_p).value
    return library


def is_installed():
    return install.cache_info().currsize > 0


def setting(name, kind=ctypes.c_int):
    return kind.in_dll(install(), f"stand_in_{name}")


def take_complaint():
    complaint = setting("complaint", ctypes.c_char * 256)
    text, complaint.value = complaint.value.decode(), b""
    return text


def _reporting(function):
    """An exception cannot cross C. Nor may a collection free a Buffer, whose lock may be held."""

    def report(*arguments):
        gc.disable()
        try:
            return function(*arguments) or 0
        except Exception:
            traceback.print_exc()
            return 1
        finally:
            gc.enable()

    return report


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)
@_reporting
def _compile(ptx, log, room):
    if int(re.search(rb"\.target sm_(\d+)", ptx)[1]) > setting("capability").value:
        message = b"The target is newer than the device.\0"[:room]
        ctypes.memmove(log, message, len(message))
        return 1
    assert assemble(ptx), "The stand-in needs ptxas."
    return 0


@ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint), ctypes.POINTER(ctypes.c_uint64)
)
@_reporting
def _run(ptx, shape, parameters):
    memory, is_allocated = (
        np.ctypeslib.as_array(setting(name, ctypes.POINTER(ctypes.c_uint8)), (_ARENA_BYTES,))
        for name in ("memory", "is_allocated")
    )
    run_kernel(ptx.decode(), shape[:3], shape[3:6], shape[6], parameters, memory, is_allocated)
