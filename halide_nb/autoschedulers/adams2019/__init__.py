"""Beam search with a learned cost model, after Adams et al. (2019).

"Learning to Optimize Halide with Tree Search and Random Programs", ACM Transactions on Graphics.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from halide_nb import autoschedulers as auto

_EFFORT_PER_STATE = 1500  # of the beam, and as much again for what follows it


@dataclass(frozen=True)
class Parameters:
    parallelism: int = 16
    """The cores to schedule for."""
    beam_size: int = 16
    """The partial schedules that are kept. Time grows in proportion."""
    weights_path: str = ""
    """A file that the training command wrote, in place of the shipped weights."""


def run(request: auto.Request, parameters: Parameters) -> auto.Result:
    algorithm, cores = request.algorithm, parameters.parallelism
    graph = auto.Graph(algorithm, auto.promises(algorithm, request.schedule))
    graph = auto.with_wrappers(auto.with_partial_results(graph, cores))
    path = parameters.weights_path
    weights = auto.Weights.load(Path(path)) if path else auto.Weights.load()
    planner = auto.Planner(graph, auto.Processor.of(request.target, cores), weights)
    budget = parameters.beam_size * _EFFORT_PER_STATE

    def report(seconds: float | None) -> None:
        request.report(auto.Progress(min(planner.effort / (2 * budget), 1), seconds))

    best = auto.refined(
        planner, auto.beam_search(planner, parameters.beam_size, budget, report), 2 * budget, report
    )
    return auto.Result(auto.schedule_of(best), _featurization(planner, best))


def _featurization(planner: auto.Planner, arrangement: auto.Arrangement) -> bytes:
    stages = []
    for stage, nest in arrangement.nests.items():
        terms, facts = planner.model.features(nest)
        stages.append(
            {
                "stage": str(stage),
                "predicted_seconds": planner.model.nest_seconds(nest),
                "terms": dict(zip(auto.TERMS, terms.tolist(), strict=True)),
                "facts": dict(zip(auto.FACTS, facts, strict=True)),
            }
        )
    return json.dumps(stages, indent=2).encode()


AUTOSCHEDULER = auto.Autoscheduler(run, Parameters)
