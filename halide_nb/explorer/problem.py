"""What stays the same through an exploration: an algorithm, its inputs and its outputs' regions."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from halide_nb.program import transport
from halide_nb.program.algorithm import Algorithm, Data, Image
from halide_nb.program.naming import Names
from halide_nb.target import Target

Region = tuple[tuple[int, int], ...]
"""(min, extent) for each dimension."""
Outputs = tuple[Data, ...]
"""Each Tuple component of each output."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Values go by position, because the algorithm's parts are other objects in another process."""

    algorithm: Algorithm
    images: tuple[Data, ...]  # for `image_params`
    params: tuple[float, ...]
    regions: tuple[Region, ...]
    target: Target
    written: Algorithm  # the same algorithm as it is exported, with its questions of the target
    argument_names: tuple[str, ...] = ()  # the inputs that an export declares first
    source_files: tuple[Path, ...] = ()  # what an export must not replace

    @property
    def image_params(self) -> list[Image]:
        return [image for image in self.algorithm.images if image.data is None]

    def output_names(self) -> list[str]:
        names = Names(self.algorithm)
        counts = {function.array: len(function.types) for function in self.algorithm.functions}
        return [
            names[array] if counts[array] == 1 else f"{names[array]}.{component}"
            for array in self.algorithm.outputs
            for component in range(counts[array])
        ]

    @cached_property
    def _packed_algorithm(self) -> bytes:
        """Kept, so that every worker sees an embedded Buffer as the first one saw it."""
        return transport.dumps((self.algorithm, self.written))

    def __reduce__(self) -> tuple[object, ...]:
        packed = pickle.PickleBuffer(self._packed_algorithm)
        return _unpack, (packed, self.images, self.params, self.regions, str(self.target))


def _unpack(algorithms: bytes, images: Any, params: Any, regions: Any, target: str) -> Problem:
    algorithm, written = transport.loads(bytes(algorithms))
    return Problem(algorithm, images, params, regions, Target(target), written)
