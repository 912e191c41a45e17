"""Fit the cost model to schedules of random pipelines, on a device or as the explorer predicts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from halide_nb import autoschedulers as auto
from halide_nb.autoschedulers.anderson2021.planner import SHAPE, GpuPlanner
from halide_nb.autoschedulers.anderson2021.search import fitted


def train(
    path: Path,
    pipelines: int,
    device: auto.Device,
    is_simulated: bool,
    say: Callable[[str], None] = print,
) -> None:
    """Write the weights to `path`."""
    auto.fit_and_save(path, pipelines, lambda seed: samples_of(seed, device, is_simulated), say)


def samples_of(seed: int, device: auto.Device, is_simulated: bool) -> Iterator[auto.Sample]:
    graph = auto.with_wrappers(auto.with_thread_sums(auto.Graph(*auto.random_pipeline(seed))))
    planner = GpuPlanner(graph, device, 1, auto.out_of_true(auto.Weights.neutral(*SHAPE), seed))
    arrangements = [fitted(planner, it) for it in auto.drawn(planner, seed)]
    return auto.kernel_samples(seed, planner.model, arrangements, is_simulated)
