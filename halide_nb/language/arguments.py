"""Descriptions of a pipeline's arguments."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from halide_nb.aot.kinds import ArgumentKind
from halide_nb.errors import HalideError
from halide_nb.ir.expr import const
from halide_nb.language.caller import BadTypeError, describe, user_facing_methods
from halide_nb.language.expr import Expr, Range, optional_expr, wrap
from halide_nb.language.image_param import OutputImageParam
from halide_nb.language.records import ArrayRecord, ImageRecord, ParamRecord, Record
from halide_nb.language.types import Type, public_type


@dataclass(eq=False)
class ArgumentEstimates:
    """The default, limits and typical value of a scalar, or the typical region of a buffer."""

    scalar_def: Expr = field(default_factory=Expr)
    scalar_min: Expr = field(default_factory=Expr)
    scalar_max: Expr = field(default_factory=Expr)
    scalar_estimate: Expr = field(default_factory=Expr)
    buffer_estimates: list[Range] = field(default_factory=list)


def argument_records(arguments: object) -> list[Record]:
    if not isinstance(arguments, Sequence):
        raise BadTypeError(f"The arguments must be a list, not {describe(arguments)}.")
    records = [getattr(argument, "_record", None) for argument in arguments]
    for argument, record in zip(arguments, records, strict=True):
        if not isinstance(record, ImageRecord | ParamRecord):
            raise BadTypeError(
                f"An argument must be a Param, an ImageParam or a Buffer, not {describe(argument)}."
            )
    for record, count in Counter(records).items():
        if record is not None and count > 1:
            raise HalideError(f"{record.identity.name} is among the arguments {count} times.")
    return [record for record in records if record is not None]


def estimates_of(record: Record, dimensions: int) -> ArgumentEstimates:
    if isinstance(record, ParamRecord):
        typical = None if record.estimate is None else const(record.param.type, record.estimate)
        scalars = record.default, record.lowest, record.highest, typical
        return ArgumentEstimates(*map(optional_expr, scalars))  # type: ignore[arg-type]
    assert isinstance(record, ArrayRecord)
    ranges = (record.estimates.get(index, ()) for index in range(dimensions))
    return ArgumentEstimates(buffer_estimates=[Range(*map(wrap, pair)) for pair in ranges])


@user_facing_methods
class Argument:
    """The `name`, `kind`, `type` and `dimensions` of a Param, an ImageParam or a Buffer.

    Wherever a list of Arguments is asked for, those things themselves will do.
    """

    def __init__(self, source: object = None) -> None:
        self.name, self.kind, self.type, self.dimensions = "", ArgumentKind.InputScalar, Type(), 0
        self.argument_estimates = ArgumentEstimates()
        if source is None:
            return
        record = source if isinstance(source, Record) else getattr(source, "_record", None)
        if isinstance(record, ParamRecord):
            self.type = public_type(record.param.type)
        elif isinstance(record, ImageRecord):
            self.kind = ArgumentKind.InputBuffer
            self.type, self.dimensions = public_type(record.type), record.dimensions
        elif isinstance(source, OutputImageParam):
            self.kind = ArgumentKind.OutputBuffer
            self.type, self.dimensions = source.type(), source.dimensions()
        else:
            raise BadTypeError(
                f"An argument must be a Param, an ImageParam or a Buffer, not {describe(source)}."
            )
        assert isinstance(record, Record)
        self._record, self.name = record, record.identity.name
        self.argument_estimates = estimates_of(record, self.dimensions)

    def __repr__(self) -> str:
        return f"<Argument {self.name!r}: {self.kind.name} of type {self.type}>"
