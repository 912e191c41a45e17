"""The class that `@generator` mixes in, and the life of one instance.

    MyGenerator(settings)   the GeneratorParams get their values
    configure()             more inputs and outputs may be added
    generate()              each input is an ImageParam or a Param, and each output a Func
    the autoscheduler       if there is one

The last three steps happen once, when the pipeline is first needed.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from halide_nb.errors import HalideError, user_facing
from halide_nb.generator import arguments
from halide_nb.generator.context import GeneratorContext, current_context
from halide_nb.generator.fields import GeneratorParam, InputBuffer, InputScalar, OutputBuffer, Port
from halide_nb.language.autoscheduling import AutoschedulerParams
from halide_nb.language.caller import BadTypeError, describe, expect
from halide_nb.language.execution import Callable
from halide_nb.language.expr import ExprLike
from halide_nb.language.func import Func
from halide_nb.language.image_param import ImageParam
from halide_nb.language.param import Param
from halide_nb.language.pipeline import Pipeline
from halide_nb.language.types import Type
from halide_nb.target import Target

_FIELD_NAME = re.compile(r"(?!.*__)[A-Za-z]\w*", re.ASCII)


@dataclass(frozen=True)
class Generated:
    """What a Generator built. `inputs` are in the order of its arguments."""

    name: str
    pipeline: Pipeline
    inputs: tuple[ImageParam | Param, ...]
    outputs: tuple[Func, ...]
    target: Target
    files: tuple[Path, ...] = ()  # that were run, if it was loaded from one


class Generator:
    """A pipeline packaged with its inputs, outputs and options. Make one with `@generator`."""

    _name: ClassVar[str] = ""
    _fields: ClassVar[Mapping[str, GeneratorParam | Port]] = {}

    @user_facing
    def __init__(self, generator_params: Mapping[str, Any] | None = None) -> None:
        if not self._name:
            raise HalideError(f"{type(self).__name__} needs the decorator @hl.generator().")
        if not isinstance(generator_params, Mapping | None):
            raise BadTypeError(
                f"generator_params must be a dict, not {describe(generator_params)}."
            )
        self._settings = dict(generator_params or {})
        self._ports = {name: it for name, it in self._fields.items() if isinstance(it, Port)}
        self._shapes: dict[str, tuple[list[Type], int]] = {}
        self._requirements: list[tuple[ExprLike, tuple[ExprLike | str, ...]]] = []
        self._phase = "new"
        self._generated: Generated | None = None
        for name, field in self._fields.items():
            if isinstance(field, GeneratorParam):
                vars(self)[name] = field._take(name, self._settings)
        self._context = current_context()._with_settings(self._settings)

    def __setattr__(self, name: str, value: object) -> None:
        if name in self._fields or name in vars(self).get("_ports", ()):
            hint = f"Define an output as g.{name}[x, y] = ..., and set a GeneratorParam when making"
            raise AttributeError(
                f"{self._name}'s {name} cannot be assigned to. {hint} the Generator."
            )
        super().__setattr__(name, value)

    def configure(self) -> None:
        """Override this to call `add_input` and `add_output`, depending on the GeneratorParams."""

    def generate(self) -> None:
        """Override this to define and schedule the outputs."""
        raise HalideError(f"The Generator {self._name} has no generate method.")

    def allow_out_of_order_inputs_and_outputs(self) -> bool:
        """Override this to declare an input after an output with no warning."""
        return False

    def context(self) -> GeneratorContext:
        """The context that was active when this was made, or else one for the JIT's target."""
        return self._context

    def target(self) -> Target:
        """The Target that the pipeline is being generated for."""
        return self._context.target()

    @user_facing
    def natural_vector_size(self, type: Type) -> int:
        """How many values of this type fill one of the target's vector registers."""
        return self._context.target().natural_vector_size(expect(type, Type, "The type"))

    def using_autoscheduler(self) -> bool:
        """Whether an autoscheduler will write the schedule, after `generate`."""
        return bool(self._context.autoscheduler_params().name)

    def autoscheduler(self) -> AutoschedulerParams:
        """The autoscheduler and its parameters. The name is empty if there is none."""
        return self._context.autoscheduler_params()

    @user_facing
    def add_input(self, name: str, io: InputBuffer | InputScalar) -> None:
        """In `configure`, add an input after the declared ones."""
        self._add_port("add_input", name, io, (InputBuffer, InputScalar))

    @user_facing
    def add_output(self, name: str, io: OutputBuffer) -> None:
        """In `configure`, add an output after the declared ones."""
        self._add_port("add_output", name, io, (OutputBuffer,))

    @user_facing
    def add_requirement(self, condition: ExprLike, *message: ExprLike | str) -> None:
        """Make each run stop with this message unless the condition holds."""
        if self._phase != "configure":
            self._require_phase("generate", "add_requirement")
        self._requirements.append((condition, message))

    def compile_to_callable(self) -> Callable:
        """Compile to a function that takes the inputs and then the outputs, in order or by name."""
        generated = self._build()
        return generated.pipeline.compile_to_callable(list(generated.inputs), generated.target)

    @classmethod
    def call(
        cls, *inputs: Any, generator_params: Mapping[str, Any] | None = None, **by_name: Any
    ) -> Func | tuple[Func, ...]:
        """The output Func, or a tuple of several, for these inputs, given in order or by name.

        Use it to build one Generator into another, or into any pipeline. A buffer input takes an
        ImageParam, a Buffer, an array or a Func, and a scalar input a Param or a number.
        """
        instance = cls(generator_params)
        instance._configure()
        generated = instance._generate(instance._bind(inputs, by_name))
        outputs = generated.outputs
        for output in outputs:
            output._record.require(generated.pipeline._requirements)
        return outputs[0] if len(outputs) == 1 else outputs

    def _build(self) -> Generated:
        generated, params = self._define(), self._context.autoscheduler_params()
        if params.name and generated.pipeline._autoscheduled is None:
            generated.pipeline.apply_autoscheduler(generated.target, params)
        return generated

    def _define(self) -> Generated:
        if self._generated is None:
            self._configure()
            self._generated = self._generate({})
        return self._generated

    def _require_phase(self, phase: str, method: str) -> None:
        if self._phase != phase:
            raise HalideError(f"{method} can be called only from a Generator's {phase} method.")

    def _add_port(self, method: str, name: str, port: Port, kinds: tuple[type, ...]) -> None:
        self._require_phase("configure", method)
        if not isinstance(port, kinds):
            wanted = " or an ".join(kind.__name__ for kind in kinds)
            raise BadTypeError(f"{method} takes an {wanted}, not {describe(port)}.")
        check_field_name(expect(name, str, "A name"))
        if hasattr(self, name):
            raise HalideError(f"The Generator {self._name} already has something called {name}.")
        self._ports[name] = vars(self)[name] = port

    def _configure(self) -> None:
        """Run `configure`, and give each input and output its types and dimensions."""
        if self._phase == "configured":
            return
        if self._phase != "new":
            raise HalideError(f"This {self._name} has been used already. Make a new instance.")
        is_output = [isinstance(port, OutputBuffer) for port in self._ports.values()]
        if is_output != sorted(is_output) and not self.allow_out_of_order_inputs_and_outputs():
            message = f"{self._name} declares an input after an output, but takes all inputs first."
            warnings.warn(message, stacklevel=2)
        self._phase = "configure"
        with self._context:
            self.configure()
        self._shapes = {name: it._take(name, self._settings) for name, it in self._ports.items()}
        self._check_declarations()
        self._phase = "configured"

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = [name for name, port in self._ports.items() if not isinstance(port, OutputBuffer)]
        given = dict(zip(names, args, strict=False)) | dict(kwargs)
        is_complete = all(given.get(name) is not None for name in names)
        if not is_complete or len(args) + len(kwargs) != len(names):
            by_name = f" and {', '.join(kwargs)} by name" if kwargs else ""
            raise BadTypeError(
                f"{self._name} takes the inputs ({', '.join(names)}), "
                f"but got {len(args)} by position{by_name}."
            )
        return given

    def _generate(self, given: Mapping[str, Any]) -> Generated:
        inputs: list[ImageParam | Param] = []
        outputs: list[Func] = []
        field: Func | ImageParam | Param
        for name, port in self._ports.items():
            types, dimensions = self._shapes[name]
            if isinstance(port, OutputBuffer):
                outputs.append(field := Func(types, dimensions, name))
            elif isinstance(port, InputBuffer):
                field = arguments.buffer_input(name, types[0], dimensions, given.get(name))
            else:
                field = arguments.scalar_input(name, types[0], given.get(name))
            if not isinstance(field, Func):
                inputs.append(field)
            vars(self)[name] = field
        self._phase = "generate"
        with self._context:
            self.generate()
        self._phase = "done"
        for output in outputs:
            if not output.defined():
                raise HalideError(f"{self._name} did not define its output {output.name()}.")
        pipeline = Pipeline(outputs)
        for condition, message in self._requirements:
            pipeline.add_requirement(condition, *message)
        return Generated(
            self._name, pipeline, tuple(inputs), tuple(outputs), self._context.target()
        )

    def _check_declarations(self) -> None:
        if not any(isinstance(port, OutputBuffer) for port in self._ports.values()):
            raise HalideError(f"The Generator {self._name} declares no output.")
        if self._settings:
            known = [name for name, it in self._fields.items() if isinstance(it, GeneratorParam)]
            raise HalideError(
                f"{self._name} has no GeneratorParam {next(iter(self._settings))}. "
                f"It has: {', '.join(known) or 'none'}."
            )


_RESERVED_NAMES = frozenset(
    {"allow_out_of_order_inputs_and_outputs", "configure", "generate", "generator_params"}
)
TAKEN_NAMES = frozenset({*_RESERVED_NAMES, *(name for name in vars(Generator) if name[0] != "_")})
"""A field may be called one of these that is not reserved, but then it hides a method."""


def check_field_name(name: str) -> None:
    if not _FIELD_NAME.fullmatch(name):
        raise HalideError(
            f"{name!r} cannot name a parameter, input or output. Start with a letter, go on with "
            "letters, digits and underscores, and use no double underscore."
        )
    if name in _RESERVED_NAMES:
        raise HalideError(f"{name} cannot name a parameter, input or output: Generators use it.")
