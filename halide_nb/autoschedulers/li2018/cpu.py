"""The loops of a stage at the root, on a CPU: strips of vectors, and atomics for a lone scatter."""

from __future__ import annotations

import math

from halide_nb import autoschedulers as auto

_LEAST_SHARED = 1 << 15  # operations that are worth waking other cores for
_ATOMIC_OPERATIONS = 60  # as many as take as long as one atomic update
_TASKS_PER_CORE = 4
_GATHER = 1.3
_SUMS = 4  # that grow side by side, so that none waits for its last addition


def cpu_loops(nest: auto.Nest, processor: auto.Processor) -> auto.Loops:
    work, stage = nest.work, nest.work.stage
    options = auto.LoopOptions(work, nest.placement, processor)
    sizes = [len(span) for span in stage.spans]

    def waste(loops: auto.Loops) -> float:
        """Gathering a vector is a little slower than loading its lanes in turn."""
        costs = (
            1 / min(lanes, sizes[loop]) + _GATHER * work.strided_share(loop)
            for loop, lanes in loops.vectors
        )
        return next(costs, 1.0)

    starts = options.starts()
    loops = min([*starts, _scalar(options, starts[0])], key=waste)
    if stage.ordered and not stage.scatters:
        loops = options.fit(_with_more_sums(stage, loops)) or loops
    if processor.cores == 1 or math.prod(sizes) * (work.size + 1) < _LEAST_SHARED:
        return loops._replace(tasks=())
    return _atomic(work, loops, processor.cores) or loops


def _scalar(options: auto.LoopOptions, loops: auto.Loops) -> auto.Loops:
    plain = loops._replace(vectors=())
    return plain._replace(tasks=next(options.tasks(plain), ()))


def _with_more_sums(stage: auto.Stage, loops: auto.Loops) -> auto.Loops:
    vectors = dict(loops.vectors)
    rows = [it for it in stage.free if it not in vectors and len(stage.spans[it]) >= 4 * _SUMS]
    wider = tuple((loop, 2 * lanes) for loop, lanes in loops.vectors)
    return loops._replace(vectors=wider, unrolled=tuple((it, _SUMS) for it in rows[:1]))


def _atomic(work: auto.Work, loops: auto.Loops, cores: int) -> auto.Loops | None:
    """For a scatter with too few free iterations, if there are enough cores to pay for atomics."""
    stage = work.stage
    if not (stage.scatters and stage.has_atomic_instruction):
        return None
    sizes = [len(span) for span in stage.spans]
    tasks = math.prod(-(-sizes[loop] // size) for loop, size in loops.tasks)
    loop = max(stage.ordered, key=lambda it: (min(sizes[it], cores * _TASKS_PER_CORE), it))
    speedup = min(cores, sizes[loop]) * (work.size + 4) / (work.size + 4 + _ATOMIC_OPERATIONS)
    if speedup <= tasks:
        return None
    size = max(sizes[loop] // (cores * _TASKS_PER_CORE), 1)
    return auto.Loops.plain(stage)._replace(tasks=((loop, size),))
