"""Greedy grouping and tiling, after Mullapudi et al. (2016).

"Automatically Scheduling Halide Image Processing Pipelines", ACM Transactions on Graphics.

inlining  inline each Func that is no cheaper to store
grouping  merge a group into its consumer's tiles, for as long as that saves anything
loops     order and vectorize each stage's loops
"""

from __future__ import annotations

from dataclasses import dataclass

from halide_nb import autoschedulers as auto
from halide_nb.autoschedulers.mullapudi2016.grouping import Machine, grouped
from halide_nb.autoschedulers.mullapudi2016.inlining import with_inlining
from halide_nb.autoschedulers.mullapudi2016.loops import arranged


@dataclass(frozen=True)
class Parameters:
    parallelism: int = 16
    """The cores to schedule for."""
    last_level_cache_size: int = 16 << 20
    """In bytes. A load costs more as a tile's data grows towards this."""
    balance: float = 40.0
    """The arithmetic that a load from beyond that cache is worth."""


def run(request: auto.Request, parameters: Parameters) -> auto.Result:
    algorithm, cores = request.algorithm, parameters.parallelism
    graph = auto.Graph(algorithm, auto.promises(algorithm, request.schedule))
    at_root = with_inlining(auto.with_partial_results(graph, cores))
    machine = Machine(cores, parameters.last_level_cache_size, parameters.balance)
    groups = grouped(at_root, machine, lambda share: request.report(auto.Progress(share)))
    processor = auto.Processor.of(request.target, cores)
    return auto.Result(auto.schedule_of(arranged(at_root, groups, processor)))


AUTOSCHEDULER = auto.Autoscheduler(run, Parameters)
