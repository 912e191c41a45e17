"""Finds the parts of a pipeline as C++ refers to them.

Halide numbers its Funcs, and counts some that do not exist here. So a number alone finds a Func
only in a pipeline that came from Halide. Its autoschedulers also name each variable after its Func.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from halide_nb.errors import HalideError
from halide_nb.ir.expr import Array, Call
from halide_nb.language import boundary_conditions
from halide_nb.language.func import Func
from halide_nb.language.handles import handles
from halide_nb.language.image_param import ImageParam
from halide_nb.language.source.cpp_file import RULES
from halide_nb.language.source.scope import Scope
from halide_nb.language.variables import RDom, RVar
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.naming import Names, plain_name
from halide_nb.program.schedule import Schedule


@dataclass(frozen=True)
class Copy:
    """A Func that Halide puts after an input. If it is scheduled, it is a wrapper here."""

    image: ImageParam
    consumer: Func | None = None

    def func(self) -> Func:
        return self.image.in_(self.consumer)


class Parts:
    def __init__(self, algorithm: Algorithm, numbers: Mapping[str, int]) -> None:
        self.handles = handles(algorithm)
        self.is_applied_to = False
        """Whether the text was given the Pipeline, as against being a part of a Generator."""
        self._algorithm, self._names, self._numbers = algorithm, Names(algorithm), numbers
        exported = Scope(algorithm, Schedule(()), RULES.adapt)
        own = self.handles.namespace
        arrays = [it.array for it in algorithm.images] + [it.array for it in algorithm.functions]
        pure_vars = [var for function in algorithm.functions for var in function.vars]
        things: list[Any] = [*arrays, *algorithm.params, *pure_vars]
        self.by_name: dict[str, Any] = {
            exported.identifier(it): own[self._names[it]] for it in things
        }
        """As a Python schedule calls them, and also as an export does."""
        self.by_name |= {it: own[key] for it, key in zip(exported.domains, self._names.domains)}  # noqa: B905
        self.by_name |= own

    def named(self, name: str) -> Func | Copy:
        """The Func that one of our headers calls this."""
        for found in self.by_name.get(name), self.by_name.get(name.removesuffix("_im")):
            if isinstance(found, Func | ImageParam):
                return Copy(found) if isinstance(found, ImageParam) else found
        raise HalideError(f"The pipeline has no Func called {name}. {self._listed()}")

    def numbered(self, number: int, variable: str) -> Func | Copy:
        """What `Func variable = pipeline.get_func(number)` means."""
        variable = _in_cpp(variable)
        found = self._of_halides_name(variable) or self._after_input(variable, number)
        numbered = (self.named(name) for name, it in self._numbers.items() if it == number)
        if found := found or next(numbered, None):
            return found
        advice = (
            "Was the schedule written for another pipeline?"
            if self._numbers
            else "Name the variable after its Func, or explore the .hlpipe, which has the numbers."
        )
        called = f" or is called {variable}" if variable else ""
        raise HalideError(f"No Func has the number {number}{called}. {advice} {self._listed()}")

    def rvar(self, label: str) -> RVar:
        """`r$x` is Halide's name for `r.x`. Any other label names a new loop."""
        domains = (it for it in self.handles.namespace.values() if isinstance(it, RDom))
        known = (it[i] for it in domains for i in range(it.dimensions()))
        wanted = re.sub(r"\$(?=[xyzw]$)", ".", label)
        return next((it for it in known if it.name() == wanted), RVar(_in_cpp(label)))

    def _of_halides_name(self, variable: str) -> Func | None:
        arrays = [function.array for function in self._algorithm.functions]
        if self._numbers:
            found = [it for it in arrays if _in_cpp(it.name) == variable]
        else:  # Halide calls the second `sum` that is made `sum$1`
            stem, _, count = variable.rpartition("_")
            found = _namesakes(arrays, variable)
            found = found or (_namesakes(arrays, stem)[int(count) :] if count.isdecimal() else [])
        return self.handles[found[0]] if found else None

    def _after_input(self, variable: str, number: int) -> Copy | None:
        """Halide reads an input through `NAME_im`, and a boundary condition through `lambda_N`."""
        images = [image.array for image in self._algorithm.images]
        if found := [it for it in images if f"{_in_cpp(it.name)}_im" == variable]:
            return Copy(self.handles[found[0]])
        if not (match := re.fullmatch(r"lambda_(\d+)", variable)):
            return None
        sources = {
            function.array: value.array
            for function in self._algorithm.functions
            if plain_name(function.array.name) in boundary_conditions.__all__
            for value in function.definitions[0].values
            if isinstance(value, Call) and value.array in images
        }
        if self._numbers:
            found = [it for it in sources if self._numbers[self._names[it]] == number + 1]
        else:
            found = sorted(sources, key=_made)[int(match[1]) if len(sources) > 1 else 0 :]
        return Copy(self.handles[sources[found[0]]], self.handles[found[0]]) if found else None

    def _listed(self) -> str:
        return f"It has {', '.join(self._names[it.array] for it in self._algorithm.functions)}."


def _in_cpp(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _made(array: Array) -> int:
    counter = re.search(r"\$(\d+)$", array.name)
    return int(counter[1]) if counter else -1


def _namesakes(arrays: list[Array], name: str) -> list[Array]:
    return sorted((it for it in arrays if _in_cpp(plain_name(it.name)) == name), key=_made)
