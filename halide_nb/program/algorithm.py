"""An algorithm: what a pipeline computes, with nothing about how. It is an immutable value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from halide_nb.ir.expr import TRUE, Array, Expr, Param, Var
from halide_nb.ir.origin import Source
from halide_nb.ir.types import Type
from halide_nb.target import DeviceAPI


@dataclass(frozen=True, eq=False)
class Data:
    """Values over a box. Axis i of `array` is dimension i, the reverse of NumPy's usual order."""

    array: NDArray[Any]
    mins: tuple[int, ...]


@dataclass(frozen=True)
class ReductionDim:
    var: Var
    min: Expr
    extent: Expr


@dataclass(frozen=True)
class Definition:
    """`func[args] = values` at each point of `domain` (innermost first) where `predicate` holds.

    A pure definition's args are the Func's variables. An update's arg is pure where it is the
    Func's variable of that position.
    """

    args: tuple[Expr, ...]
    values: tuple[Expr, ...]
    domain: tuple[ReductionDim, ...] = ()
    predicate: Expr = TRUE
    source: Source | None = field(default=None, compare=False)

    def exprs(self) -> Iterator[Expr]:
        yield from (*self.args, *self.values, self.predicate)
        for dim in self.domain:
            yield from (dim.min, dim.extent)


@dataclass(frozen=True)
class Extern:
    """A stage computed by a C function with Halide's extern ABI. An Array passes as buffers."""

    name: str
    arguments: tuple[Expr | Array, ...]
    device: DeviceAPI = DeviceAPI.Host  # where its buffers must be


@dataclass(frozen=True)
class Function:
    """A Func: its pure definition and then its updates, or an extern stage and no definitions."""

    array: Array
    vars: tuple[Var, ...]
    types: tuple[Type, ...]
    definitions: tuple[Definition, ...]
    extern: Extern | None = None


@dataclass(frozen=True)
class Image:
    """An input buffer: an ImageParam, or a Buffer that the algorithm embeds, with its `data`."""

    array: Array
    type: Type
    dimensions: int
    data: Data | None = None


@dataclass(frozen=True)
class Requirement:
    """A condition on the arguments, checked before anything runs."""

    condition: Expr
    message: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Algorithm:
    functions: tuple[Function, ...]  # producers before their consumers
    outputs: tuple[Array, ...]
    images: tuple[Image, ...] = ()
    params: tuple[Param, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    # (min, extent) by dimension for inputs and Funcs, and a value for Params. They affect no code.
    region_estimates: Mapping[Array, Mapping[int, tuple[Expr, Expr]]] = field(default_factory=dict)
    param_estimates: Mapping[Param, float] = field(default_factory=dict)
