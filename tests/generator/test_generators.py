"""Generator classes: their fields, their life cycle, and the ways to run them."""

import traceback

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.generator.loading import load_generator

x = hl.Var("x")
VALUES = np.arange(8, dtype=np.uint8)


@hl.alias(triple={"factor": 3})
@hl.generator(name="scale")
class Scale:
    factor = hl.GeneratorParam(2)
    with_offset = hl.GeneratorParam(False)

    src = hl.InputBuffer(hl.UInt(8), 1)
    out = hl.OutputBuffer(hl.UInt(8), 1)

    def configure(self):
        if self.with_offset:
            self.add_input("offset", hl.InputScalar(hl.UInt(8)))
            self.add_output("first", hl.OutputScalar(int))

    def generate(self):
        value = self.src[x] * self.factor
        if self.with_offset:
            self.offset.set_range(0, 100)
            self.first[()] = hl.i32(self.src[0])
            value += self.offset
        self.out[x] = value


@hl.generator()
class Convert:
    via = hl.GeneratorParam(hl.Int(32))

    src = hl.InputBuffer(None, None)
    out = hl.OutputBuffer(None, 1)

    def generate(self):
        self.out[x] = [hl.cast(it, hl.cast(self.via, self.src[x])) for it in self.out.types()]


def generator_of(generate=None, **fields):
    members = fields | ({"generate": generate} if generate else {})
    return hl.generator(name="made")(type("Made", (), members))


def result_of(function, *arguments):
    out = np.zeros_like(VALUES)
    function(*arguments, out)
    return out.tolist()


def test_generator_params_have_defaults_and_take_values_or_text():
    for settings, factor in ((None, 2), ({"factor": 4.0}, 4), ({"factor": "5"}, 5)):
        assert result_of(Scale(settings).compile_to_callable(), VALUES) == list(VALUES * factor)


def test_configure_adds_arguments_that_can_be_passed_by_name():
    out, first = np.zeros_like(VALUES), np.zeros((), np.int32)
    function = Scale({"with_offset": "true"}).compile_to_callable()
    function(VALUES + 1, first=first, offset=7, out=out)
    assert (out.tolist(), first) == (list(VALUES * 2 + 9), 1)


def test_types_and_dimensions_can_be_left_to_the_settings():
    settings = {"src.type": "float32", "src.dim": "1", "out.type": "uint8,float64", "via": "int8"}
    small, real = np.zeros(2, np.uint8), np.zeros(2)
    Convert(settings).compile_to_callable()(np.array([1.5, 7.9], np.float32), small, real)
    assert small.tolist() == real.tolist() == [1, 7]


def test_a_callable_can_be_made_by_name_or_alias():
    target = hl.get_host_target()
    assert result_of(hl.create_callable_from_generator(target, "triple"), VALUES)[1] == 3
    function = hl.create_callable_from_generator(
        hl.GeneratorContext(target), "triple", {"factor": 9}
    )
    assert result_of(function, VALUES)[1] == 9
    with pytest.raises(hl.HalideError, match=r"No Generator is called scael\. There are: .*scale"):
        hl.create_callable_from_generator(target, "scael")


def test_one_generator_calls_another():
    def generate(g):
        settings = {"with_offset": True}
        by_param, _ = Scale.call(g.src, g.offset, generator_params=settings)
        by_number, first = Scale.call(offset=10, src=g.src, generator_params=settings)
        g.out[x] = by_param[x] + by_number[x] + Scale.call(g.src)[x] + hl.u8(first[()])

    src, out = hl.InputBuffer(hl.UInt(8), 1), hl.OutputBuffer(hl.UInt(8), 1)
    outer = generator_of(generate, src=src, offset=hl.InputScalar(hl.UInt(8)), out=out)
    assert result_of(outer().compile_to_callable(), VALUES, 1) == list(VALUES * 6 + 11)


def test_one_generators_output_is_anothers_input():
    twice = Scale.call(Scale.call(VALUES), generator_params={"factor": 3})
    assert np.asarray(twice.realize([8])).tolist() == list(VALUES * 6)


def test_a_called_generator_keeps_its_requirements():
    def generate(g):
        g.add_requirement(g.limit > 0, "limit is", g.limit)
        g.add_requirement(g.out.output_buffer().width() == 99, "only for an output")
        g.out[x] = x

    limit, outer = hl.Param(hl.Int(32), "limit", 1), hl.Func("outer")
    outer[x] = generator_of(generate, limit=hl.InputScalar(int), out=OUT).call(limit)[x] + 1
    assert outer.realize([2])[1] == 2
    limit.set(-4)
    with pytest.raises(hl.HalideError, match="limit is -4"):
        outer.realize([2])


def test_a_call_on_an_array_can_be_realized():
    assert np.asarray(Scale.call(VALUES).realize([8])).tolist() == list(VALUES * 2)


def test_the_active_context_reaches_nested_generators():
    seen = []

    def generate(g):
        seen.append((g.target(), hl.active_generator_context().target()))
        g.out[x] = g.natural_vector_size(hl.Float(32))

    inner = generator_of(generate, out=hl.OutputBuffer(int, 1))
    target = hl.Target("x86-64-linux-sse41")
    with hl.GeneratorContext(hl.get_host_target()), hl.GeneratorContext(target):
        assert repr(inner.call().value()).endswith(" 4>")
    assert seen == [(target, target)]
    with pytest.raises(hl.HalideError, match="No GeneratorContext is active"):
        hl.active_generator_context()


def test_an_error_in_generate_points_at_its_line():
    def generate(g):
        g.out[x] = 1.5

    with pytest.raises(hl.HalideError, match="declared to hold int32") as caught:
        generator_of(generate, out=hl.OutputBuffer(int, 1))().compile_to_callable()
    assert traceback.extract_tb(caught.tb)[-1].line == "g.out[x] = 1.5"


OUT = hl.OutputBuffer(int, 1)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Scale({"factor": 1.5}), "factor takes a value of type int"),
        (lambda: Scale(3), "generator_params must be a dict"),
        (lambda: Scale().natural_vector_size(float), "must be of type Type"),
        (lambda: Scale.call(hl.lambda_func(x, x)), "takes 1 dimensions of uint8, not 1 of int32"),
        (lambda: Scale({"with_offset": "no"}), "with_offset takes a value of type bool"),
        (lambda: Scale.call(VALUES, generator_params={"f": 1}), "no GeneratorParam f. It has: fac"),
        (lambda: Scale.call(VALUES, generator_params={"src.dim": 2}), "src.dim cannot be set"),
        (lambda: Convert.call(VALUES), "src.type is declared as None"),
        (lambda: Scale.call(), r"takes the inputs \(src\), but got 0"),
        (lambda: Scale.call(VALUES, src=VALUES), "got 1 by position and src by name"),
        (lambda: Scale.call(hl.ImageParam(hl.Int(8), 1)), "src takes 1 dimensions of uint8"),
        (lambda: Scale.call(3), "src takes an ImageParam"),
        (lambda: Scale.call(VALUES, 101, generator_params={"with_offset": 1}), "outside its range"),
        (lambda: Scale().add_input("a", hl.InputScalar(int)), "only from a Generator's configure"),
        (lambda: generator_of(lambda g: None, out=OUT).call(), "did not define its output out"),
        (lambda: generator_of(out=OUT).call(), "has no generate method"),
        (lambda: generator_of(lambda g: None).call(), "declares no output"),
        (lambda: generator_of(a__b=OUT), "no double underscore"),
        (lambda: generator_of(configure=OUT), "Generators use it"),
        (lambda: hl.generator(Scale), "with parentheses"),
        (lambda: hl.generator("scale")(type("Other", (), {})), "already belongs to .* Scale"),
        (lambda: hl.alias(a={})(type("Plain", (), {})), "must stand above"),
        (lambda: hl.GeneratorParam([1]), "bool, int, float, str or Type"),
        (lambda: hl.InputBuffer("uint7", 1), "Expected a type"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(hl.HalideError, match=message):
        attempt()


def test_fields_cannot_be_assigned_to():
    with pytest.raises(AttributeError, match="factor cannot be assigned"):
        Scale().factor = 3


def test_an_input_after_an_output_warns():
    def generate(g):
        g.out[x] = g.late

    with pytest.warns(UserWarning, match="input after an output"):
        generator_of(generate, out=OUT, late=hl.InputScalar(int)).call(1)


FILE = """\
import halide_nb as hl
from neighbour_of_generator import STEP

@hl.alias(steep={"slope": 9})
@hl.generator()
class Ramp:
    slope = hl.GeneratorParam(1)
    out = hl.OutputBuffer(int, 1)

    def generate(g):
        x = hl.Var("x")
        g.out[x] = x * g.slope * STEP

if __name__ == "__main__":
    hl.main()
"""


def test_a_class_an_instance_or_a_file_can_be_loaded(tmp_path):
    for source in (Scale, Scale()):
        generated = load_generator(source)
        assert [it.name() for it in (*generated.inputs, *generated.outputs)] == ["src", "out"]
    (tmp_path / "neighbour_of_generator.py").write_text("STEP = 2")
    path = tmp_path / "ramp.py"
    path.write_text(FILE)
    for options, slope in (
        ({}, 1),
        ({"name": "steep"}, 9),
        ({"generator_params": {"slope": 4}}, 4),
    ):
        generated = load_generator(path, **options)
        assert (generated.name, generated.pipeline.realize([2])[1]) == ("Ramp", 2 * slope)
    with pytest.raises(hl.HalideError, match="No Generator is called steep"):
        hl.create_callable_from_generator(hl.get_host_target(), "steep")


@pytest.mark.parametrize(
    ("name", "message"),
    [("empty.py", "defines no Generator"), ("absent.py", "no file"), ("a.cpp", "ends in .py")],
)
def test_a_file_without_a_generator_is_refused(name, message, tmp_path):
    (tmp_path / "empty.py").touch()
    with pytest.raises(hl.HalideError, match=message):
        load_generator(tmp_path / name)
