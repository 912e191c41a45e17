"""What the compiler's tests share."""

import importlib

import numpy as np

import halide_nb as hl
from halide_nb.language.snapshot import identity_of, snapshot
from halide_nb.runtime.compiler import compile_pipeline

PIPELINES = (
    *("bilateral_grid", "blur", "conv_layer", "demosaic", "harris"),
    *("hist_equalize", "local_laplacian", "matmul", "stencil_chain", "unsharp"),
)


def yardstick(name):
    return importlib.import_module(f"benchmarks.pipelines.{name}")


def compiled(func, arguments=(), target=None, checking=False):
    target = hl.Target(target) if target else hl.get_host_target()
    algorithm, schedule = snapshot(func, target, arguments)
    identities = [identity_of(argument) for argument in arguments]
    return compile_pipeline(algorithm, schedule, target, identities, checking=checking)


def stmt(func, arguments=()):
    return str(compiled(func, arguments).stmt)


def run(func, *extents):
    return np.array(func.realize(list(extents)))


def stmt_of(algorithm, schedule, target):
    """Both Stmts, as text. The checking mode's units are those that the fuzzer needs anyway."""
    images = [image.array for image in algorithm.images if image.data is None]
    arguments = [*images, *algorithm.params]
    pipeline = compile_pipeline(algorithm, schedule, target, arguments, checking=True)
    return f"{pipeline.conceptual_stmt}\n{pipeline.stmt}"
