"""Link an ahead-of-time static library, and call it from Python as a C program would."""

import ctypes
import subprocess
from functools import partial

import numpy as np

from halide_nb.language.buffer_layout import shared_array
from halide_nb.runtime.buffers import RawBuffer


def _descriptor(array):
    """A halide_buffer_t for a dense array."""
    raw = RawBuffer.over(shared_array(array)[1], [(0, extent) for extent in array.shape[::-1]])
    raw.struct.host = array.ctypes.data
    return np.frombuffer(raw, np.uint8)


def linked(archive, name, params, values):
    """A call of the function `name` on `values`, which are those of `params` and the output."""
    whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
    subprocess.run(["cc", "-shared", "-o", f"{archive}.so", *whole, "-lm"], check=True)
    return bound(f"{archive}.so", name, params, values)


def bound(library, name, params, values):
    """The same, of a shared library."""
    function = ctypes.CDLL(library)[f"{name}_argv"]
    arguments = [
        _descriptor(value) if isinstance(value, np.ndarray) else np.array(value, str(param.type()))
        for param, value in zip([*params, None], values, strict=True)
    ]
    argv = (ctypes.c_void_p * len(arguments))(*(argument.ctypes.data for argument in arguments))
    argv.keep_alive = arguments
    return partial(function, argv)
