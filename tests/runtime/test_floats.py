import ctypes

import ml_dtypes
import numpy as np
import pytest

from halide_nb.target import Target, get_host_target
from tests.runtime.building import load_ir

DTYPES = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": np.float32, "double": float}
LOOP = """
define void @convert(ptr %in, ptr %out, i64 %n) {{
start:
  br label %loop
loop:
  %i = phi i64 [0, %start], [%next, %loop]
  %from = getelementptr {old}, ptr %in, i64 %i
  %to = getelementptr {new}, ptr %out, i64 %i
  %x = load {old}, ptr %from
  %y = {operation} {old} %x to {new}
  store {new} %y, ptr %to
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %end
end:
  ret void
}}
"""


def convert(values, old, new):
    """On a bare processor, for which LLVM calls the runtime."""
    host = get_host_target()
    out = np.empty(len(values), DTYPES[new])
    text = LOOP.format(old=old, new=new, operation="fpext" if values.itemsize == 2 else "fptrunc")
    library = load_ir(text, ["convert"], target=Target(host.os, host.arch, host.bits))
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(library.address("convert"))
    run(values.ctypes.data, out.ctypes.data, len(values))
    return out


@pytest.mark.parametrize("wide", ["float", "double"])
def test_every_float16_widens(wide):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(invalid="ignore"):
        result, expected = convert(values, "half", wide), values.astype(DTYPES[wide])
        assert np.array_equal(result, expected, equal_nan=True)
    assert np.array_equal(np.signbit(result), np.signbit(expected))


@pytest.mark.parametrize("narrow", ["half", "bfloat"])
@pytest.mark.parametrize("wide", ["float", "double"])
def test_narrowing_rounds_once_at_every_boundary(wide, narrow):
    infinity = int(np.array(np.inf, DTYPES[narrow]).view(np.uint16))
    bits = np.arange(infinity, dtype=np.uint16)
    exact = bits.view(DTYPES[narrow]).astype(float)
    gaps = np.diff(exact)
    ties = (exact + np.append(gaps, gaps[-1]) / 2).astype(DTYPES[wide])
    limits = np.finfo(DTYPES[wide])
    for values, expected in [
        (exact, bits),
        (np.nextafter(ties, 0), bits),
        (ties, bits + (bits & 1)),
        (np.nextafter(ties, np.inf), bits + 1),
        ([limits.smallest_subnormal, limits.max, np.inf], np.array([0, infinity, infinity])),
    ]:
        values = np.asarray(values, DTYPES[wide])
        result = convert(np.concatenate([values, -values]), wide, narrow).view(np.uint16)
        assert np.array_equal(result, np.concatenate([expected, expected | 0x8000]))
    assert np.isnan(convert(np.array([np.nan], DTYPES[wide]), wide, narrow)[0])
