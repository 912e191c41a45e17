"""Show an array as a picture."""

from __future__ import annotations

import io
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

_CHANNEL_COUNTS = (1, 3, 4)
_LARGEST_SIDE = 1024
_SMALLEST_SIDE = 128


def picture_of(array: NDArray[Any]) -> Image | None:
    """A picture of an array shaped (y, x), (c, y, x) or (y, x, c), or None for any other shape.

    uint8 values, and floats that are all near 0 to 1, show as they are. Anything else is stretched
    from its least value to its greatest.
    """
    from PIL import Image  # slow to import

    if array.ndim == 3 and array.shape[0] in _CHANNEL_COUNTS:
        array = np.moveaxis(array, 0, -1)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    is_colour = array.ndim == 3 and array.shape[2] in _CHANNEL_COUNTS
    if array.size == 0 or not (array.ndim == 2 or is_colour):
        return None
    return Image.fromarray(np.ascontiguousarray(_as_bytes(array)))


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    if array.dtype == np.uint8:
        return array
    # One copy, no wider than it must be and changed in place: large images are slow to allocate.
    values: NDArray[np.floating] = array.astype("f4" if array.itemsize <= 2 else "f8")
    lowest, highest = float(values.min()), float(values.max())
    if not math.isfinite(highest - lowest):
        finite = values[np.isfinite(values)]
        lowest, highest = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    if array.dtype.kind not in "iu" and lowest >= -0.5 and highest <= 2:
        lowest, highest = 0.0, 1.0
    with np.errstate(all="ignore"):
        values -= lowest
        values /= (highest - lowest) or 1.0
        values *= 255
    np.fmin(np.fmax(values, 0, out=values), 255, out=values)  # a NaN becomes black
    return np.asarray(np.rint(values, out=values), np.uint8)


def png_of(array: NDArray[Any]) -> bytes | None:
    """`picture_of` as a PNG of a size that suits a notebook."""
    picture = picture_of(array)
    if picture is None:
        return None
    if (zoom := _SMALLEST_SIDE // max(picture.size)) > 1:
        picture = picture.resize((picture.width * zoom, picture.height * zoom), resample=0)
    picture.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()
