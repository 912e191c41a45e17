"""Runs a case's program through a device API, and has NVIDIA's assembler check its PTX."""

from halide_nb.target import Target
from tests.fuzz.check import check


def check_on(program, is_thorough, target):
    return check(program, is_thorough, Target(target))
