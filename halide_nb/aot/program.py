"""What is compiled ahead of time, as a value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from halide_nb.aot.kinds import LinkageType
from halide_nb.ir.expr import Array, Expr, Param
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.schedule import Schedule
from halide_nb.target import Target

if TYPE_CHECKING:
    from halide_nb.runtime.compiler import CompiledPipeline


class Compilation(NamedTuple):
    """What the JIT was given, and what it made."""

    algorithm: Algorithm
    schedule: Schedule
    compiled: CompiledPipeline


@dataclass(frozen=True)
class Program:
    """All that one compiled function depends on."""

    name: str  # with its C++ namespaces
    algorithm: Algorithm
    schedule: Schedule
    target: Target
    inputs: tuple[Array | Param, ...]
    defaults: Mapping[Param, Expr] = field(default_factory=dict)
    linkage: LinkageType = LinkageType.ExternalPlusMetadata
    metadata_names: Mapping[str, str] = field(default_factory=dict)  # new names for arguments
    earlier: Compilation | None = None  # saves the work of lowering, if it is of the same program
