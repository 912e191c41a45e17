import halide.imageio
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from halide_nb import imageio


@pytest.mark.parametrize("shape", [(6, 7), (3, 6, 7), (4, 6, 7)])
def test_files_read_back_as_halide_reads_them(tmp_path, shape):
    planar = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    path = tmp_path / "picture.png"
    imageio.imwrite(path, hl.Buffer(planar))
    assert_array_equal(imageio.imread(path), planar)
    assert_array_equal(halide.imageio.imread(path), planar)
    assert hl.Buffer(imageio.imread(path)).dim(0).stride() == 1


def test_planar_and_interleaved():
    planar = np.arange(3 * 6 * 7, dtype=np.uint16).reshape(3, 6, 7)
    interleaved = imageio.copy_to_interleaved(planar)
    assert (imageio.is_interleaved(planar), imageio.is_interleaved(interleaved)) == (False, True)
    assert_array_equal(interleaved[2, 5], planar[:, 2, 5])
    assert_array_equal(imageio.copy_to_planar(interleaved), planar)
    assert imageio.copy_to_planar(planar) is planar
