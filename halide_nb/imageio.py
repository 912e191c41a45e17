"""Read and write image files as planar arrays.

An array shaped (c, y, x) becomes a Buffer indexed [x, y, c], which is what most pipelines expect.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import tifffile
from imageio import v2
from numpy.typing import NDArray

from halide_nb.errors import HalideError
from halide_nb.language.buffer import Buffer

Image = NDArray[Any] | Buffer


def is_interleaved(im: Image) -> bool:
    """Whether an image is shaped (y, x, c) as NumPy sees it: its last axis is 1, 3 or 4 long."""
    shape = np.shape(im)
    return len(shape) == 3 and shape[2] in (1, 3, 4)


def copy_to_interleaved(im: Image) -> Image:
    """A planar image copied to an array shaped (y, x, c). Any other is returned as it is."""
    if np.ndim(im) != 3 or is_interleaved(im):
        return im
    return np.moveaxis(np.asarray(im), 0, 2).copy()


def copy_to_planar(im: Image) -> Image:
    """An interleaved image copied to an array shaped (c, y, x). Any other is returned as it is."""
    return _planar(np.asarray(im)) if is_interleaved(im) else im


def _planar(array: NDArray[Any]) -> NDArray[Any]:
    return np.moveaxis(array, 2, 0).copy()


def imread(uri: Any, format: str | None = None, **options: Any) -> NDArray[Any]:
    """Read a file as an array shaped (c, y, x), or (y, x) if it is grey.

    The arguments are those of `imageio.v2.imread`.
    """
    array = np.asarray(v2.imread(uri, format, **options))
    return _planar(array) if array.ndim == 3 and array.shape[2] <= 4 else array


def load(path: str | os.PathLike[str]) -> NDArray[Any]:
    """A file as the explorer reads it: an image as for `imread`, or a `.npy` file as it is.

    Unlike `imread`, it keeps all 16 bits of a colour PNG, gives a palette's colours, and turns a
    photograph upright.
    """
    file = Path(path).expanduser()
    reader = {".npy": np.load, ".tif": _tiff, ".tiff": _tiff}.get(file.suffix.lower(), _picture)
    try:
        array = reader(file)
        return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    except Exception as error:  # each library has its own kinds for a damaged file
        reason = getattr(error, "strerror", None) or error
        raise HalideError(f"Cannot read {path} as an image or an array: {reason}") from None


def _picture(file: Path) -> NDArray[Any]:
    with PIL.Image.open(file) as picture:
        if picture.format == "PNG":  # Pillow would keep only 8 bits of each colour
            array = imagecodecs.png_decode(file.read_bytes())
        else:
            mode = {"1": "L", "P": "RGB", "CMYK": "RGB"}.get(picture.mode, picture.mode)
            array = np.asarray(PIL.ImageOps.exif_transpose(picture).convert(mode))
    return _planar(array) if array.ndim == 3 else array


def _tiff(file: Path) -> NDArray[Any]:
    with tifffile.TiffFile(file) as tiff:
        page, series = tiff.pages.first, tiff.series[0]
        array = series.asarray()
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            return (page.colormap >> 8).astype(np.uint8).take(array, axis=1)
        return np.moveaxis(array, -1, -3) if series.axes.endswith("YXS") else array


def imwrite(uri: Any, im: Image, format: str | None = None, **options: Any) -> None:
    """Write a Buffer or an array, planar or interleaved, in the format that the name ends in.

    The other arguments are those of `imageio.v2.imwrite`.
    """
    array = np.asarray(copy_to_interleaved(im))
    v2.imwrite(uri, array[:, :, 0] if array.shape[2:] == (1,) else array, format, **options)
