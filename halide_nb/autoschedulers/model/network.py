"""A small network that scales each term of a stage's time, and the model that it makes.

Its inputs are each term's share of the stage's time, and the stage's facts. With no weights, every
scale is 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from halide_nb.autoschedulers.analysis.tiles import Tiles
from halide_nb.autoschedulers.model.features import FACTS, TERMS, Features
from halide_nb.autoschedulers.model.processor import HERTZ, Processor
from halide_nb.autoschedulers.model.traffic import Traffic
from halide_nb.autoschedulers.space.arrangement import Arrangement, Nest
from halide_nb.autoschedulers.space.choices import TASK
from halide_nb.errors import HalideError

Matrix = NDArray[np.float64]

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.npz")

_DISPATCH_CYCLES, _TASK_CYCLES = 5000.0, 100.0
_LARGE_CODE = 600.0  # cycles in one iteration, beyond which LLVM takes seconds
# So that a directive is written only if it pays: shares of its stage's time, and of a cycle for
# each point of the outputs.
_PRICE_OF_A_COPY, _PRICE_OF_A_SPLIT, _PRICE_FOR_EACH_POINT = 0.001, 0.015, 0.001


@dataclass(frozen=True)
class Weights:
    hidden: Matrix
    hidden_bias: Matrix
    output: Matrix
    output_bias: Matrix

    @staticmethod
    def neutral(terms: int = len(TERMS), facts: int = len(FACTS)) -> Weights:
        shapes = ((terms + facts, 1), (1,), (1, terms), (terms,))
        return Weights(*map(np.zeros, shapes))

    @staticmethod
    def load(
        path: Path = SHIPPED_WEIGHTS, terms: int = len(TERMS), facts: int = len(FACTS)
    ) -> Weights:
        try:
            with path.open("rb") as stream, np.load(stream) as file:
                weights = Weights(**{name: file[name].astype(np.float64) for name in file})
            weights.scales(np.zeros(terms + facts)).reshape(terms)
        except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
            raise HalideError(f"{path} does not hold this cost model's weights: {error}") from None
        return weights

    def scales(self, inputs: Matrix) -> Matrix:
        return np.exp(
            np.tanh(inputs @ self.hidden + self.hidden_bias) @ self.output + self.output_bias
        )


def inputs_of(terms: Matrix, facts: list[float]) -> Matrix:
    return np.concatenate((np.sqrt(terms / terms.sum()), facts))


class Model:
    """Predicts seconds for the nests of one graph. `questions` counts the distinct ones."""

    def __init__(self, tiles: Tiles, processor: Processor, weights: Weights) -> None:
        self.processor, self._weights = processor, weights
        self._traffic = Traffic(tiles, processor.caches)
        outputs = (node for node in tiles.graph.funcs if node.is_external)
        self._price = _PRICE_FOR_EACH_POINT * sum(math.prod(node.extents) for node in outputs)
        self.questions = 0
        self.nest_seconds = cache(self._nest_seconds)

    def features(self, nest: Nest) -> tuple[Matrix, list[float]]:
        """The terms and the facts."""
        features = Features(nest, self.processor, self._traffic)
        return np.array(features.terms.values()), features.facts()

    def seconds(self, arrangement: Arrangement) -> float:
        """Of the Funcs that are decided so far."""
        return sum(map(self.nest_seconds, arrangement.nests.values()))

    def _nest_seconds(self, nest: Nest) -> float:
        self.questions += 1
        features = Features(nest, self.processor, self._traffic)
        terms, facts = np.array(features.terms.values()), features.facts()
        *own, memory = (terms * self._weights.scales(inputs_of(terms, facts))).tolist()
        level = nest.levels[0] if nest.levels else nest.placement.level
        speedup = self.processor.speedup(level.tasks if level else 1)
        # The cores share the way to memory.
        cycles = sum(own) / speedup + memory / math.sqrt(speedup)
        if nest.levels and nest.levels[0].site.loop == TASK:
            cycles += _DISPATCH_CYCLES + nest.levels[0].trips * _TASK_CYCLES
        loops = nest.loops
        copies, splits = math.prod(n for _, n in loops.unrolled), len(loops.tasks + loops.unrolled)
        splits += len(loops.vectors) + (loops.order != tuple(sorted(loops.order)))
        cycles *= 1 + _PRICE_OF_A_COPY * copies + _PRICE_OF_A_SPLIT * splits
        cycles += self._price * (splits + 1 + features.code_size / 20)
        if loops.vectors or loops.unrolled:
            cycles *= 1 + (features.code_size / _LARGE_CODE) ** 4
        return float(cycles / HERTZ)
