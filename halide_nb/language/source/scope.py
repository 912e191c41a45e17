"""How written code refers to the parts of a program."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable

from halide_nb.ir.expr import Array, Field, NamedVar, Shape, Var
from halide_nb.language.source import syntax as s
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.naming import Names, plain_name
from halide_nb.program.plan import OUTERMOST
from halide_nb.program.schedule import RFactor, Schedule, Wrap

_EXTENT_METHODS = ("width", "height")


def is_implicit(thing: Array | Var) -> bool:
    """Whether this is one of the variables `_0`, `_1`, ... that Halide gives to an input."""
    return isinstance(thing, NamedVar) and re.fullmatch(r"_(0|[1-9][0-9]*)", thing.name) is not None


def _in_ascii(name: str) -> str:
    """Accents are dropped, and any other letter or digit is written as Unicode calls it."""

    def spell(character: str) -> str:
        if character.isascii():
            return character
        if not character.isalnum():
            return "" if unicodedata.combining(character) else "_"
        word = re.split("[ -]", unicodedata.name(character, "").partition(" WITH ")[0])[-1]
        return word.capitalize() if character.isupper() else word.lower()

    return "".join(map(spell, unicodedata.normalize("NFKD", name.replace("ß", "ss"))))


class Scope:
    """The identifiers of `program.naming`, each passed through `adapt` until it stays the same.

    With `adapt`, a name that is not ASCII is also spelled out, so that it keeps its meaning.
    """

    def __init__(
        self, algorithm: Algorithm, schedule: Schedule, adapt: Callable[[str], str] | None = None
    ) -> None:
        self.images = {image.array: image for image in algorithm.images}
        self.components = {function.array: len(function.types) for function in algorithm.functions}
        for directive in schedule.directives:
            if isinstance(directive, Wrap | RFactor):
                made = directive.wrapper if isinstance(directive, Wrap) else directive.intermediate
                if directive.func in self:
                    self.components[made] = self.components.get(directive.func, 1)
        self._names = Names(algorithm, schedule)
        self._adapt = adapt
        self._adapted: dict[str, str] = {}
        # These come first, so that they are the same whatever else is written.
        arrays = [*self.images, *(function.array for function in algorithm.functions)]
        things: list[Array | Var] = [*arrays, *algorithm.params]
        for thing in things:
            self.identifier(thing)
        self.domains = {self._identifier(name): dims for name, dims in self._names.domains.items()}
        self.domain_vars = {
            dim.var: s.Member(s.Name(name), "xyzw"[i]) if i < 4 else s.Item(s.Name(name), i)
            for name, dims in self.domains.items()
            for i, dim in enumerate(dims)
        }

    def __contains__(self, array: Array) -> bool:
        return array in self.components or array in self.images

    def identifier(self, thing: Array | Var) -> str:
        """The name of anything but a variable of an RDom."""
        name = self._names[thing]
        if self._adapt and not thing.name.isascii() and name not in self._adapted:
            self._adapted[name] = self.fresh(_in_ascii(plain_name(thing.name)))
        return self._identifier(name)

    def fresh(self, wanted: str) -> str:
        return self._identifier(self._names.fresh(wanted))

    def refer(self, thing: Array | Var) -> s.Syntax:
        if isinstance(thing, Shape):
            # A Buffer's shape is plain numbers.
            shape = self._shape(thing)
            return s.library_call("i32", shape) if self.is_table(thing.array) else shape
        if thing is OUTERMOST:
            return s.library_call("Var.outermost")
        if is_implicit(thing):
            number = int(thing.name[1:])
            has_name = number < 10
            return (
                s.Library(thing.name)
                if has_name
                else s.library_call("Var.implicit", s.Literal(number))
            )
        if isinstance(thing, Var) and thing in self.domain_vars:
            return self.domain_vars[thing]
        return s.Name(self.identifier(thing))

    def buffer(self, array: Array, component: int = 0) -> s.Syntax:
        """What has the `dim` of an input or of an output."""
        if array not in self.components:
            return self.refer(array)
        if self.components[array] == 1:
            return s.method_call(self.refer(array), "output_buffer")
        return s.Item(s.method_call(self.refer(array), "output_buffers"), component)

    def is_table(self, array: Array) -> bool:
        """Whether this is an embedded Buffer."""
        return array in self.images and self.images[array].data is not None

    def _shape(self, shape: Shape) -> s.Syntax:
        buffer = self.buffer(shape.array)
        is_input_extent = shape.field is Field.EXTENT and shape.array in self.images
        if is_input_extent and shape.dimension < len(_EXTENT_METHODS):
            return s.method_call(buffer, _EXTENT_METHODS[shape.dimension])
        dimension = s.method_call(buffer, "dim", s.Literal(shape.dimension))
        return s.method_call(dimension, shape.field.name.lower())

    def _identifier(self, name: str) -> str:
        if name not in self._adapted:
            adapted = name
            while self._adapt and (wanted := self._adapt(adapted)) != adapted:
                adapted = self._names.fresh(wanted)
            self._adapted[name] = adapted
        return self._adapted[name]
