"""Expressions that become constants once the target is known."""

from halide_nb.errors import user_facing
from halide_nb.language.caller import expect
from halide_nb.language.expr import Expr, wrap
from halide_nb.language.late_values import question
from halide_nb.language.types import Type
from halide_nb.target import TargetArch, TargetFeature, TargetOS


@user_facing
def target_arch_is(arch: TargetArch) -> Expr:
    """Whether the pipeline is being compiled for this architecture."""
    return wrap(question("target_arch_is", expect(arch, TargetArch, "The architecture")))


@user_facing
def target_os_is(os: TargetOS) -> Expr:
    """Whether the pipeline is being compiled for this operating system."""
    return wrap(question("target_os_is", expect(os, TargetOS, "The operating system")))


@user_facing
def target_has_feature(feature: TargetFeature) -> Expr:
    """Whether the target that the pipeline is being compiled for has this feature."""
    return wrap(question("target_has_feature", expect(feature, TargetFeature, "The feature")))


def target_bits() -> Expr:
    """The width of a pointer, 32 or 64, on the target that the pipeline is being compiled for."""
    return wrap(question("target_bits"))


@user_facing
def target_natural_vector_size(type: Type) -> Expr:
    """How many values of this type fill one of the target's vector registers."""
    return wrap(question("target_natural_vector_size", expect(type, Type, "The type")))
