"""Halide's names and numbers for operators, loops and facts of the target."""

from enum import Enum

from halide_nb.ir.ops import Op
from halide_nb.target import TargetArch, TargetOS
from halide_nb.target.numbers import FEATURE_NUMBERS


def _by_name(names: str) -> dict[str, Op]:
    return {name: Op[name.upper()] for name in names.split()}


NODES = _by_name("Add Sub Mul Div Mod Min Max EQ NE LT LE Select Cast Reinterpret")
LOGICAL_NODES = _by_name("And Or Not")
"""For bools. Other integers have intrinsics, such as bitwise_and."""

INTRINSICS = _by_name(
    """abs absd count_leading_zeros count_trailing_zeros halving_add halving_sub lerp likely
    mul_shift_right popcount round rounding_halving_add rounding_mul_shift_right rounding_shift_left
    rounding_shift_right saturating_add saturating_cast saturating_sub shift_left shift_right undef
    unsafe_promise_clamped"""
) | {
    **{f"bitwise_{name}": op for name, op in _by_name("and or xor not").items()},
    "memoize_expr": Op.MEMOIZE_TAG,
    "scatter_gather": Op.GATHER,
}
STRICT = {f"strict_{it}": op for it, op in _by_name("add sub mul div min max eq lt le").items()}

MATH = _by_name(
    """sqrt floor ceil trunc exp log pow sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh
    atanh fast_inverse fast_inverse_sqrt is_nan is_inf is_finite"""
)
"""Pure extern functions, whose names end in their operand's type: sqrt_f32."""

MESSAGE, PRINT, FAILURE = "stringify", "halide_print", "halide_error_requirement_failed"
USER_CONTEXT = "__user_context"
ROOT, OUTERMOST_NAME = "__root", "__outermost"
IMAGE_FUNC_SUFFIX = "_im"
"""Halide reads an input through a Func, which is what has its wrappers and its estimates."""

SUBJECT_NUMBERS: dict[str, dict[Enum, int]] = {
    "target_arch_is": {arch: number for number, arch in enumerate(TargetArch)},
    "target_os_is": {**{os: number for number, os in enumerate(TargetOS)}, TargetOS.wasmrt: 9},
    "target_has_feature": {**FEATURE_NUMBERS},  # type: ignore[dict-item]
}
