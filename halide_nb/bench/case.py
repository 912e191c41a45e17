"""An algorithm with all that a call of it needs but a schedule."""

from dataclasses import dataclass

from halide_nb.program.algorithm import Algorithm, Data, Image
from halide_nb.program.naming import Names
from halide_nb.program.schedule import Schedule
from halide_nb.runtime.compiler import CompiledPipeline, compile_pipeline
from halide_nb.target import Target

Region = tuple[tuple[int, int], ...]
"""(min, extent) for each dimension."""
Outputs = tuple[Data, ...]
"""Each Tuple component of each output."""


@dataclass(frozen=True, eq=False)
class Case:
    """Values go by position, because the algorithm's parts are other objects in another process."""

    algorithm: Algorithm
    images: tuple[Data, ...]  # for `image_params`
    params: tuple[float, ...]
    regions: tuple[Region, ...]
    target: Target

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

    def compile(self, schedule: Schedule) -> CompiledPipeline:
        """Its function takes `Arguments.values`."""
        algorithm, arrays = self.algorithm, [image.array for image in self.image_params]
        return compile_pipeline(algorithm, schedule, self.target, [*arrays, *algorithm.params])
