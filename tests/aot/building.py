"""Builds and runs C and C++ programs that call ahead-of-time pipelines."""

import importlib.util
import subprocess
from pathlib import Path

import halide_nb as hl

HALIDE = Path(importlib.util.find_spec("halide").origin).parent
SYSTEM_LIBRARIES = ("-lm", "-lpthread", "-ldl")


def run(*command, **options):
    """What a command that must succeed prints, on both streams."""
    process = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        **options,
    )
    assert process.returncode == 0, process.stdout[-6000:]
    return process.stdout


def library(folder, func, arguments, name, target="host"):
    """Write NAME.a and NAME.h, and give the path of the first."""
    func.compile_to_static_library(folder / name, arguments, name, hl.Target(target))
    return folder / f"{name}.a"


def build_program(folder, source, *inputs, compiler="gcc", name="main"):
    """Compile C, or C++ if the compiler's name ends in ++. `inputs` are files and options."""
    path = folder / (name + (".cpp" if compiler.endswith("++") else ".c"))
    path.write_text(source)
    options = ("-O0", "-Wall", "-Werror", "-I", folder)
    run(compiler, *options, path, *inputs, *SYSTEM_LIBRARIES, "-o", folder / name)
    return folder / name


def run_program(folder, source, *inputs, compiler="gcc", emulator=()):
    return run(*emulator, build_program(folder, source, *inputs, compiler=compiler))
