"""Sample a pipeline as it runs, and charge the time to its instructions or to the runtime.

Time is that of the wall clock: each tick is split among the threads that were working. So a serial
stage costs what it adds to the run, however many threads stood idle. A thread that is in the C
library is charged to its caller, whose return address is near the top of its stack.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from halide_nb.codegen.functions import ENTRY, NEST
from halide_nb.errors import HalideError
from halide_nb.runtime.addresses import InstructionMap, map_instructions
from halide_nb.runtime.compiler import CompiledPipeline
from halide_nb.runtime.library import EXPORTS, native, runtime_code, runtime_symbols
from halide_nb.runtime.native import sampling
from halide_nb.runtime.settings import get_num_threads
from halide_nb.target import TargetOS, get_host_target

WAITING, ALLOCATING, OTHER = "waiting for threads", "allocating", "calls and other code"

_PERIOD = 401_017  # nanoseconds: a prime, which no pipeline will keep step with
_MOST_TICKS = 16 << sampling.DENSE_TICKS_LOG2
_SAMPLE = np.dtype(
    [
        ("tick", "i4"),
        ("weight", "i4"),
        ("timers", "i8"),
        ("counter", "i8"),
        ("callers", "i8", 1 + sampling.STACK_WORDS),
    ]
)
_REFUSALS = {
    sampling.BUSY: "it is called from a pipeline that is being profiled",
    sampling.NO_SIGNAL: "every real-time signal is in use",
    sampling.NO_TIMER: "the system refused a timer",
}
# By a function's name, or else by the file in `native/` that it is from.
_ACTIVITIES = {
    **dict.fromkeys(("pool", "waiting", "system", "partners"), WAITING),
    **dict.fromkeys(("allocator", "blocks", "threads"), ALLOCATING),
    **dict.fromkeys(("halide_nb_fork", "halide_nb_semaphore_acquire"), WAITING),
    **dict.fromkeys(("halide_nb_allocate", "halide_nb_free"), ALLOCATING),
    **dict.fromkeys(("memo", "halide_nb_memo_load", "halide_nb_memo_store"), "memoizing"),
}

Place = tuple[int, int] | str
"""A unit and the index of one of its instructions, or else what the runtime was doing."""

_one_at_a_time = threading.RLock()


@dataclass
class Tally:
    """Ticks of the wall clock, and of all threads together, by where they were spent."""

    samples: int = 0
    wall: dict[Place, float] = field(default_factory=lambda: defaultdict(float))
    threads: dict[Place, float] = field(default_factory=lambda: defaultdict(float))


class _Module(NamedTuple):
    """Loaded code. A unit of None is the runtime."""

    unit: int | None
    address: int
    instructions: InstructionMap

    def place(self, instruction: int) -> Place:
        if self.unit is not None:
            return self.unit, instruction
        name = self.instructions.functions[instruction]
        file = _files_of_exports().get(name) or name.partition(".")[0]
        return _ACTIVITIES.get(name) or _ACTIVITIES.get(file, OTHER)


class Sampler:
    """Calls of `function` within `with sampler.sampling():` are counted in the Tally that it gives.

    `function` is the pipeline's own machine code, loaded again so that equal nests are apart.
    """

    def __init__(self, compiled: CompiledPipeline) -> None:
        host = get_host_target()
        if host.os is not TargetOS.Linux:
            raise HalideError(f"The profiler needs Linux, and this machine is {host}.")
        self.function, addresses = compiled.load(shares_code=False)
        anchor = EXPORTS[0].__name__
        runtime = map_instructions(runtime_code().assembly, anchor, host)
        self._modules = [_Module(None, runtime_symbols()[anchor], runtime)]
        for unit, address in zip(compiled.units, addresses, strict=True):
            symbol = NEST if unit.number else ENTRY
            instructions = map_instructions(unit.code.assembly, symbol, compiled.target)
            self._modules.append(_Module(unit.number, address, instructions))

    @contextmanager
    def sampling(self) -> Iterator[Tally]:
        tally = Tally()
        # Only the pages that get written take up memory.
        samples = np.empty(_MOST_TICKS * min(get_num_threads() + 2, 64), _SAMPLE)
        start = native(sampling.halide_nb_start_sampling)
        stop = native(sampling.halide_nb_stop_sampling)
        with _one_at_a_time:
            if problem := start(sampling.Sample(samples.ctypes.data), len(samples), _PERIOD):
                raise HalideError(f"The pipeline cannot be profiled: {_REFUSALS[problem]}.")
            try:
                yield tally
            finally:
                count = stop()
        self._add(samples[:count], tally)

    def _add(self, samples: NDArray[Any], tally: Tally) -> None:
        places = self._locate(samples)
        is_working = np.array([place != WAITING for place in places], bool)
        _, ticks, present = np.unique(samples["tick"], return_inverse=True, return_counts=True)
        working = np.bincount(ticks, is_working)[ticks]
        # Where the system had set a thread aside, the others' waiting is not the pipeline's doing.
        is_stalled = (working == 0) & (present[ticks] >= samples["timers"])
        shares = is_working / np.maximum(working, 1) + is_stalled / present[ticks]
        tally.samples = len(samples)
        for place, weight, share in zip(
            places, samples["weight"].tolist(), shares.tolist(), strict=True
        ):
            if share:
                tally.wall[place] += weight * share
                tally.threads[place] += weight

    def _locate(self, samples: NDArray[Any]) -> list[Place]:
        """Each sample's own instruction, or failing that its nearest known caller."""
        modules = sorted(self._modules, key=lambda module: module.address)
        starts = [module.address + module.instructions.start for module in modules]
        words = np.column_stack([samples["counter"], samples["callers"]])
        owners = np.searchsorted(starts, words, "right") - 1
        found = np.full(words.shape, -1)
        for index, (_, address, instructions) in enumerate(modules):
            rows, columns = np.nonzero(owners == index)
            offsets = words[rows, columns] - address
            found[rows, columns] = np.where(
                columns == 0, instructions.running(offsets), instructions.calling(offsets)
            )
        nearest = np.arange(len(words)), np.argmax(found >= 0, axis=1)
        return [
            modules[owner].place(instruction) if instruction >= 0 else OTHER
            for owner, instruction in zip(
                owners[nearest].tolist(), found[nearest].tolist(), strict=True
            )
        ]


@cache
def _files_of_exports() -> dict[str, str]:
    return {f.__name__: f.__module__.rpartition(".")[2] for f in EXPORTS}
