"""The decorators that make and name Generators, and the table of those names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from halide_nb.errors import HalideError, user_facing
from halide_nb.generator.base import Generator, check_field_name
from halide_nb.generator.context import GeneratorContext
from halide_nb.generator.fields import GeneratorParam, Port
from halide_nb.language.caller import BadTypeError, describe, expect
from halide_nb.language.execution import Callable as CompiledFunction
from halide_nb.target import Target


@dataclass(frozen=True)
class Registration:
    """A Generator class, with the settings that an alias gives it."""

    generator: type[Generator]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def create(self, context: GeneratorContext, settings: Mapping[str, Any]) -> Generator:
        with context:
            return self.generator({**self.settings, **settings})


registered: dict[str, Registration] = {}


def choose(name: str | None, choices: Mapping[str, Registration]) -> Registration:
    """The Generator of this name, or with no name, the only one that is not an alias."""
    originals = [key for key, choice in choices.items() if key == choice.generator._name]
    if name is None and len(originals) == 1:
        name = originals[0]
    if name is None or name not in choices:
        problem = "Name the Generator to use" if name is None else f"No Generator is called {name}"
        raise HalideError(f"{problem}. There are: {', '.join(sorted(choices)) or 'none'}.")
    return choices[name]


def _register(name: str, registration: Registration) -> None:
    """Running a cell or a file again replaces its Generators, but two classes share no name."""
    new, old = registration.generator, registered.get(name, registration).generator
    if old.__module__ == new.__module__ and old.__qualname__ != new.__qualname__:
        raise HalideError(f"The name {name} already belongs to the Generator {old.__qualname__}.")
    registered[name] = registration


@user_facing
def generator(name: str = "") -> Callable[[type], type[Generator]]:
    """Make a class a Generator, and register it under `name` or else the class's own.

    >>> @hl.generator(name="darken")
    ... class Darken:
    ...     src = hl.InputBuffer(hl.Float(32), 2)
    ...     out = hl.OutputBuffer(hl.Float(32), 2)
    ...
    ...     def generate(self):
    ...         self.out[x, y] = self.src[x, y] / 2
    >>> Darken().compile_to_callable()(photo, np.empty_like(photo))
    """
    if not isinstance(name, str):
        raise BadTypeError("Write @hl.generator() or @hl.generator(name=...), with parentheses.")

    @user_facing
    def decorate(cls: type) -> type[Generator]:
        members = {key: it for base in reversed(cls.__mro__) for key, it in vars(base).items()}
        fields = {key: it for key, it in members.items() if isinstance(it, GeneratorParam | Port)}
        for key in fields:
            check_field_name(key)
        module = "" if cls.__module__ == "__main__" else f"{cls.__module__}."
        namespace = {key: getattr(cls, key) for key in ("__module__", "__qualname__", "__doc__")}
        namespace |= {"_name": name or module + cls.__name__, "_fields": fields}
        bases = (cls,) if issubclass(cls, Generator) else (cls, Generator)
        made: type[Generator] = type(cls.__name__, bases, namespace)
        _register(made._name, Registration(made))
        return made

    return decorate


@user_facing
def alias(**aliases: Mapping[str, Any]) -> Callable[[type[Generator]], type[Generator]]:
    """Register further names for a Generator, each with its own GeneratorParams.

    Put it above `@generator`, as in `@hl.alias(blur_3={"radius": 1}, blur_5={"radius": 2})`.
    """

    @user_facing
    def decorate(cls: type[Generator]) -> type[Generator]:
        if "_name" not in vars(cls):
            raise HalideError("@hl.alias must stand above @hl.generator.")
        for name, settings in aliases.items():
            _register(name, Registration(cls, dict(expect(settings, dict, f"The alias {name}"))))
        return cls

    return decorate


def create_callable_from_generator(
    context: GeneratorContext | Target, name: str, generator_params: Mapping[str, Any] | None = None
) -> CompiledFunction:
    """Compile the Generator that is registered under a name or an alias. See `Generator`."""
    if not isinstance(context, GeneratorContext | Target):
        raise BadTypeError(f"Expected a GeneratorContext or a Target, not {describe(context)}.")
    context = GeneratorContext(context) if isinstance(context, Target) else context
    return choose(name, registered).create(context, generator_params or {}).compile_to_callable()
