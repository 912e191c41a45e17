import ctypes
import math

import pytest

from halide_nb.errors import HalideError
from tests.runtime.building import load_ir, run_python

CALLER = """
declare double @{0}(double)
define double @f(double %x) {{
  %y = call double @{0}(double %x)
  ret double %y
}}
"""
Unary = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)


def test_libm_is_found_unless_an_import_replaces_it():
    library = load_ir(CALLER.format("cbrt"), ["f"])
    assert Unary(library.address("f"))(27) == math.cbrt(27)
    negate = Unary(lambda x: -x)
    imports = {"cbrt": ctypes.cast(negate, ctypes.c_void_p).value}
    replaced = load_ir(CALLER.format("cbrt"), ["f"], imports)
    assert Unary(replaced.address("f"))(27) == -27


def test_one_library_calls_another_that_exports_the_same_name():
    first = load_ir(CALLER.format("exp2"), ["f"])
    second = load_ir(CALLER.format("inner"), ["f"], {"inner": first.address("f")})
    assert Unary(second.address("f"))(3) == 8


def test_a_missing_symbol_is_named(capfd):
    with pytest.raises(HalideError, match="calls no_such_function, which no loaded library"):
        load_ir(CALLER.format("no_such_function"), ["f"])
    assert capfd.readouterr().err == ""


def test_memory_is_flat_and_old_libraries_stay_valid():
    script = """
        import ctypes
        from tests.runtime.building import load_ir

        def build(i):
            return load_ir(f"define i32 @f{i}() {{ ret i32 {i} }}", [f"f{i}"])

        def resident_kib():
            return int(open("/proc/self/statm").read().split()[1]) * 4

        first = build(7)
        for i in range(1200):
            build(i)
            if i == 199:
                before = resident_kib()
        print(ctypes.CFUNCTYPE(ctypes.c_int)(first.address("f7"))(), resident_kib() - before)
    """
    result, growth = map(int, run_python(script).split())
    assert result == 7
    assert growth < 3000
