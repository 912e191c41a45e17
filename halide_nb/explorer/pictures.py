"""The newest outputs and the inputs, as pictures. Each is encoded when it is first looked at."""

import base64
import io
from functools import cached_property

from halide_nb.bench.case import Outputs
from halide_nb.explorer.problem import Problem
from halide_nb.language.pictures import picture_of
from halide_nb.program.algorithm import Data
from halide_nb.program.naming import Names

# In pixels. A larger PNG is too slow to make and to send on every edit, and a page is for mailing.
_LARGEST_LOSSLESS = 1 << 17
_LARGEST_SIDE, _LARGEST_SAVED_SIDE = 4096, 640

_Picture = dict[str, str | None]


class Gallery:
    def __init__(self, problem: Problem) -> None:
        self.outputs: Outputs = ()
        self._problem = problem
        self._version = 0
        self._output_pictures: list[_Picture] = []

    def show(self, version: int, outputs: Outputs) -> None:
        self._version, self.outputs, self._output_pictures = version, outputs, []

    def pictures(self) -> list[_Picture]:
        self._output_pictures = self._output_pictures or self._of_outputs(_LARGEST_SIDE)
        return self._output_pictures + self._input_pictures

    def thumbnails(self) -> list[_Picture]:
        return self._of_outputs(_LARGEST_SAVED_SIDE) + self._of_inputs(_LARGEST_SAVED_SIDE)

    @cached_property
    def _input_pictures(self) -> list[_Picture]:
        return self._of_inputs(_LARGEST_SIDE)

    def _of_outputs(self, side: int) -> list[_Picture]:
        named = zip(self._problem.output_names(), self.outputs, strict=True)
        return [_picture(*it, f"Output of version {self._version}", side) for it in named]

    def _of_inputs(self, side: int) -> list[_Picture]:
        names = Names(self._problem.algorithm)
        given = zip(self._problem.image_params, self._problem.images, strict=True)
        return [_picture(names[image.array], data, "Input", side) for image, data in given]


def _picture(name: str, data: Data, role: str, side: int) -> _Picture:
    size = " \N{MULTIPLICATION SIGN} ".join(map(str, data.array.shape))
    description = f"{role}: {size or 'one'} {data.array.dtype}"
    picture = picture_of(data.array.T)
    if picture is None:
        return {"label": name, "url": None, "description": f"{description}, which is no image"}
    if max(picture.size) > side:
        picture.thumbnail((side, side))
        description += ", reduced"
    is_lossless = picture.width * picture.height <= _LARGEST_LOSSLESS or picture.mode == "RGBA"
    kind = "png" if is_lossless else "jpeg"
    file = io.BytesIO()
    picture.save(file, kind, compress_level=1, quality=92)
    return {
        "label": name,
        "url": f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}",
        "description": description if is_lossless else f"{description}, shown as JPEG",
    }
