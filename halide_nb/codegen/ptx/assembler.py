"""NVIDIA's assembler, which says what a kernel will use. Running a kernel does not need it."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from halide_nb.errors import InternalError

_OLDEST_CAPABILITY = 75  # that CUDA 13 assembles for


class Resources(NamedTuple):
    """What one thread uses on a device of `capability`, which is ten times its version."""

    capability: int
    registers: int
    stack_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int


def find_ptxas() -> str | None:
    """On PATH, or else from the package nvidia-cuda-nvcc-cu12."""
    packaged = Path(sysconfig.get_path("platlib"), "nvidia", "cuda_nvcc", "bin")
    return shutil.which("ptxas", path=os.pathsep.join([*os.get_exec_path(), str(packaged)]))


@lru_cache(maxsize=256)
def assemble(ptx: bytes) -> Resources | None:
    """Of a module with one kernel, or None if there is no ptxas."""
    if (ptxas := find_ptxas()) is None:
        return None
    capability = max(int(re.findall(rb"\.target sm_(\d+)", ptx)[0]), _OLDEST_CAPABILITY)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_bytes(ptx)
        command = [ptxas, "--verbose", f"--gpu-name=sm_{capability}", "kernel.ptx"]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if run.returncode:
        raise InternalError(f"ptxas cannot assemble a kernel:\n{run.stderr}")
    counts = (
        sum(map(int, re.findall(rf"(\d+) {what}", run.stderr)))
        for what in ("registers", "bytes stack frame", "bytes spill stores", "bytes spill loads")
    )
    return Resources(capability, *counts)
