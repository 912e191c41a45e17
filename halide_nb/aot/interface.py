"""The C function that a pipeline becomes: its name, and what its metadata says of each argument."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from inspect import isfunction
from typing import NamedTuple

from halide_nb.aot.kinds import ArgumentKind, LinkageType
from halide_nb.aot.program import Program
from halide_nb.codegen.c_family.names import CPP_KEYWORDS
from halide_nb.errors import HalideError
from halide_nb.ir.expr import Array, Const, Param, const
from halide_nb.ir.types import BF16, F16, F32, F64, HANDLE, Type
from halide_nb.program.plan import Plan
from halide_nb.runtime.native import libc
from halide_nb.target import Target, TargetFeature

PLAIN, ARGV, METADATA = "", "_argv", "_metadata"
"""The suffixes of a pipeline's three functions."""

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_EXPORTED = {
    LinkageType.Internal: 0,
    LinkageType.External: 1,
    LinkageType.ExternalPlusArgv: 2,
    LinkageType.ExternalPlusMetadata: 3,
}


class Argument(NamedTuple):
    """A halide_filter_argument_t."""

    name: str
    kind: ArgumentKind
    type: Type
    dimensions: int = 0
    scalars: tuple[int | None, ...] = (None,) * 4  # the bits of the default, min, max and estimate
    estimates: tuple[int | None, ...] = ()  # each dimension's min and extent

    @property
    def is_buffer(self) -> bool:
        return self.kind is not ArgumentKind.InputScalar


USER_CONTEXT = Argument("__user_context", ArgumentKind.InputScalar, HANDLE)


@dataclass(frozen=True)
class Interface:
    namespaces: tuple[str, ...]
    name: str
    target: Target
    arguments: tuple[Argument, ...]  # any user context, the inputs, and then the outputs
    linkage: LinkageType

    @property
    def exported(self) -> tuple[str, ...]:
        """The suffixes of the functions that a linker sees."""
        return (PLAIN, ARGV, METADATA)[: _EXPORTED[self.linkage]]

    @property
    def qualified_name(self) -> str:
        return "::".join((*self.namespaces, self.name))

    @property
    def flat_name(self) -> str:
        return "_".join((*self.namespaces, self.name))

    @property
    def has_context(self) -> bool:
        return self.target.has_feature(TargetFeature.UserContext)

    @property
    def is_mangled(self) -> bool:
        return self.target.has_feature(TargetFeature.CPlusPlusMangling)


def split_name(qualified: str, target: Target) -> tuple[tuple[str, ...], str]:
    *namespaces, name = words = qualified.removeprefix("::").split("::")
    for word in words:
        if not _IDENTIFIER.fullmatch(word) or word in CPP_KEYWORDS:
            raise HalideError(
                f"{qualified!r} cannot name a function, because {word!r} is not an identifier in "
                "C and C++. Give the function another name."
            )
    # A pipeline called `write` or `free` would be called by the runtime, in the C library's place.
    is_imported = isfunction(vars(libc).get(name)) and not namespaces
    if words[0] in ("main", "std") or name.startswith(("halide_", "__")) or is_imported:
        raise HalideError(f"{qualified!r} cannot name a function: C++ or the runtime keeps it.")
    if namespaces and not target.has_feature(TargetFeature.CPlusPlusMangling):
        raise HalideError(
            f"{qualified} is in a namespace, which needs the target feature "
            "c_plus_plus_name_mangling."
        )
    return tuple(namespaces), name


def interface_of(program: Program, plan: Plan) -> Interface:
    target, renamed = program.target, program.metadata_names
    arguments = [USER_CONTEXT] if target.has_feature(TargetFeature.UserContext) else []
    arguments += [
        it._replace(name=renamed.get(it.name, it.name)) for it in _arguments(program, plan)
    ]
    return Interface(*split_name(program.name, target), target, tuple(arguments), program.linkage)


def _arguments(program: Program, plan: Plan) -> Iterator[Argument]:
    algorithm = program.algorithm
    images = {image.array: image for image in algorithm.images}
    functions = {func.function.array: func.function for func in plan.stored}

    def buffer(name: str, kind: ArgumentKind, array: Array, type_: Type, rank: int) -> Argument:
        known = algorithm.region_estimates.get(array, {})
        ends = [end for index in range(rank) for end in known.get(index, (None, None))]
        estimates = tuple(int(end.value) if isinstance(end, Const) else None for end in ends)
        return Argument(name, kind, type_, rank, estimates=estimates if known else ())

    for item in program.inputs:
        name = plan.names.get(item, item.name)
        if isinstance(item, Param):
            limits, estimate = plan.param_limits.get(item), algorithm.param_estimates.get(item)
            values = (
                program.defaults.get(item),
                *((limits.lowest, limits.highest) if limits else (None, None)),
                None if estimate is None else const(item.type, estimate),
            )
            scalars = tuple(_bits(it) if isinstance(it, Const) else None for it in values)
            yield Argument(name, ArgumentKind.InputScalar, item.type, scalars=scalars)
        else:
            image = images[item]
            yield buffer(name, ArgumentKind.InputBuffer, item, image.type, image.dimensions)
    for array in plan.outputs:
        function = functions[array]
        for index, type_ in enumerate(function.types):
            name = plan.names[array] + f".{index}" * (len(function.types) > 1)
            yield buffer(name, ArgumentKind.OutputBuffer, array, type_, len(function.vars))


def _bits(node: Const) -> int:
    """A halide_scalar_value_t, as a little-endian uint64."""
    if not node.type.is_float:
        return int(node.value) % (1 << node.type.bits)
    packed = struct.pack({F16: "<e", BF16: "<f", F32: "<f", F64: "<d"}[node.type], node.value)
    return int.from_bytes(packed[-node.type.bytes :], "little")
