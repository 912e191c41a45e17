"""Each expression has the type that it has in Halide, or is refused as it is there."""

import itertools

import numpy as np
import pytest

import halide_nb
from tests.language.both import official

pytestmark = pytest.mark.filterwarnings("ignore:.*is rounded to a float32")

TYPES = "b u8 u16 u32 u64 i8 i16 i32 i64 f16 bf16 f32 f64".split()  # noqa: SIM905
INTEGERS = TYPES[1:9]
NARROW = [name for name in INTEGERS if "64" not in name]
LITERALS = ["0", "1", "-1", "200", "70000", "2**24+1", "0.5", "2.0", "True", "np.uint8(3)"]


def scope(hl):
    kinds = {"u": hl.UInt, "i": hl.Int, "f": hl.Float, "bf": hl.BFloat}
    types = {"b": hl.Bool()}
    types |= {n: kinds[n.rstrip("0123456789")](int(n.lstrip("uifb"))) for n in TYPES[1:]}
    values = {name: hl.Expr(hl.Param(type_, name)) for name, type_ in types.items()}
    return {"hl": hl, "np": np, "types": types, **values}


def outcomes(hl, texts):
    names, results = scope(hl), {}
    for text in texts:
        try:
            results[text] = str(eval(text, names).type())
        except hl.HalideError:
            results[text] = "refused"
    return results


def check(template, *choices):
    texts = [template.format(*operands) for operands in itertools.product(*choices)]
    assert outcomes(halide_nb, texts) == official(outcomes, texts)


@pytest.mark.parametrize("op", ["+", "-", "*", "/", "//", "%", "<", ">=", "==", "!=", "**"])
def test_arithmetic_and_comparisons(op):
    check(f"({{}}) {op} ({{}})", TYPES, TYPES + LITERALS + ["2**40"] * (op != "**"))
    check(f"({{}}) {op} ({{}})", LITERALS[:-1], TYPES)


@pytest.mark.parametrize("op", ["&", "|", "^"])
def test_bitwise_operators(op):
    check(f"({{}}) {op} ({{}})", ["b", *INTEGERS], TYPES + LITERALS)


@pytest.mark.parametrize("op", ["<<", ">>"])
def test_shifts(op):
    check(f"({{}}) {op} ({{}})", [*INTEGERS, "1"], INTEGERS)
    check(f"({{}}) {op} ({{}})", INTEGERS, ["0", "3", "-3"])


@pytest.mark.parametrize(
    "name",
    ["min", "max", "absd", "atan2", "pow", "hypot", "div_round_to_zero", "mod_round_to_zero"],
)
def test_functions_of_two_values(name):
    operands = [*INTEGERS, "3"] if "zero" in name else [*TYPES[1:], "3", "0.5"]
    check(f"hl.{name}({{}}, {{}})", operands, operands)


def test_functions_of_one_value():
    names = """
        abs sqrt exp log sin acosh floor ceil round trunc fract erf is_nan is_inf is_finite
        fast_exp fast_log fast_inverse fast_inverse_sqrt popcount count_leading_zeros
        count_trailing_zeros likely strict_float u8 i64 f32 f64 i16_sat
    """
    check("hl.{}({})", names.split(), [*TYPES, "3", "0.5"])
    check("{}{}", "-~", TYPES)


def test_select_mux_clamp_and_lerp():
    operands = [*TYPES, "0", "300", "0.5", "2.0", "hl.i32(u8)"]
    check("hl.select(b, {}, {})", operands, operands)
    check("hl.select({}, 1, 2)", operands)
    check("hl.mux(i32, [{}, {}])", operands, operands)
    check("hl.clamp({}, 0, {})", TYPES[1:], operands)
    check("hl.lerp({}, {}, {})", operands, operands, ["u8", "i8", "f32", "0.5"])


def test_fixed_point_functions():
    names = """
        widening_add widening_sub widening_mul widening_shift_left widening_shift_right
        widen_right_add widen_right_sub widen_right_mul saturating_add saturating_sub halving_add
        halving_sub rounding_halving_add rounding_shift_left rounding_shift_right
    """
    check("hl.{}({}, {})", names.split(), NARROW, [*NARROW, "3"])
    products = ["mul_shift_right", "rounding_mul_shift_right"]
    check("hl.{}({}, {}, {})", products, NARROW, NARROW, ["3", "u8", "u32", "i8"])


def test_casts_and_coordinates():
    casts = ["cast", "saturating_cast", "reinterpret"]
    check("hl.{}(types['{}'], {})", casts, TYPES, TYPES)
    check("hl.ImageParam(hl.UInt(8), 1)[{}]", TYPES)


def test_types_answer_as_in_halide():
    def answers(hl):
        types = list(scope(hl)["types"].values())
        queries = "bits bytes lanes is_bool is_int is_uint is_float is_bfloat is_handle is_scalar"
        return [
            (
                (str(a), str(a.with_lanes(4)), a.is_max(255), a.is_min(-128), a.is_min(0)),
                [getattr(a, query)() for query in queries.split()],
                [(a == b, a.can_represent(b)) for b in types],
            )
            for a in types
        ]

    assert answers(halide_nb) == official(answers)
