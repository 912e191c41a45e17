import runpy
from pathlib import Path

import numpy as np
import pytest

import halide_nb as hl
from tests.compiling import compiled

FILES = sorted(Path(__file__).parents[1].glob("benchmarks/*/*.py"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_every_variant_gives_the_reference_result(file):
    pipeline = runpy.run_path(file)
    args, output = pipeline["inputs"](np.random.default_rng(1), 0.1)
    expected = pipeline["reference"](*args)
    for variant, checking in ((0, True), *((variant, False) for variant in range(5))):
        output[...] = 0
        compiled(*pipeline["build"](hl, variant), checking=checking).function(*args, output)
        assert np.abs(output.astype(np.float64) - expected).max() <= pipeline["TOLERANCE"], variant
