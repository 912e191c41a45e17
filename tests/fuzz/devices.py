"""Runs a case's program through a device API, and has NVIDIA's assembler check its PTX."""

import os

from halide_nb.target import Target
from tests.fuzz.check import check


def check_on(program, is_thorough, target):
    # PoCL compiles a kernel again for each shape of block, unless it is told not to.
    os.environ["POCL_WORK_GROUP_SPECIALIZATION"] = "0"
    return check(program, is_thorough, Target(target))
