"""Makes a Generator's inputs: fresh ones, or the arguments of `Generator.call`."""

from __future__ import annotations

import numpy as np

from halide_nb.errors import HalideError
from halide_nb.ir.expr import Const, const
from halide_nb.language.buffer import Buffer
from halide_nb.language.caller import BadTypeError, describe
from halide_nb.language.expr import ExprLike, optional_node
from halide_nb.language.func import Func
from halide_nb.language.image_param import ImageParam
from halide_nb.language.param import Param
from halide_nb.language.types import Type


def buffer_input(name: str, type_: Type, dimensions: int, given: object) -> ImageParam | Func:
    if isinstance(given, ImageParam | Func):
        if (given.type(), given.dimensions()) != (type_, dimensions):
            raise HalideError(
                f"The input {name} takes {dimensions} dimensions of {type_}, "
                f"not {given.dimensions()} of {given.type()}."
            )
        return given
    image = ImageParam(type_, dimensions, name)
    if isinstance(given, Buffer | np.ndarray):
        image.set(given)
    elif given is not None:
        raise BadTypeError(
            f"The input {name} takes an ImageParam, a Buffer, an array or a Func, "
            f"not {describe(given)}."
        )
    return image


def scalar_input(name: str, type_: Type, given: object) -> Param:
    if isinstance(given, Param):
        if given.type() != type_:
            raise HalideError(f"The input {name} takes a {type_}, not a {given.type()}.")
        return given
    return Param(type_, name) if given is None else _Literal(type_, name, given)  # type: ignore[arg-type]


class _Literal(Param):
    """A scalar input that was given a number. It adds no argument to the caller's pipeline."""

    @property
    def _node(self) -> Const:  # type: ignore[override]
        return const(self._record.param.type, self._record.value)

    def name(self) -> str:
        return self._record.param.name

    def set_range(self, lowest: ExprLike, highest: ExprLike) -> None:
        super().set_range(lowest, highest)
        low, high = optional_node(self.min_value()), optional_node(self.max_value())
        value = self._record.value
        is_below = isinstance(low, Const) and value < low.value
        if is_below or (isinstance(high, Const) and value > high.value):
            raise HalideError(f"The input {self.name()} is {value}, which is outside its range.")
