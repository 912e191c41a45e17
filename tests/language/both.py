"""Run one program on official Halide and on halide_nb, and compare."""

import warnings

import halide
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import halide_nb


def official(program, *args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of each Python float that is no float32
        return program(halide, *args)


def arrays(result):
    return [np.array(part) for part in (result if isinstance(result, tuple | list) else [result])]


def assert_same_values(program, *args, tolerance=0):
    """`program(hl, *args)` returns a Buffer, or several."""
    expected, actual = arrays(official(program, *args)), arrays(program(halide_nb, *args))
    assert [(a.dtype, a.shape) for a in actual] == [(e.dtype, e.shape) for e in expected]
    for ours, theirs in zip(actual, expected, strict=True):
        if tolerance:
            assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            assert_array_equal(ours, theirs)
