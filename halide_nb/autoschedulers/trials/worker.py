"""The process in which schedules are compiled and run."""

import os
import resource
import time
import warnings
from functools import lru_cache, partial
from typing import NamedTuple

from halide_nb.autoschedulers.trials.duel import duel
from halide_nb.autoschedulers.trials.job import Job, grown, identities
from halide_nb.bench.arguments import Arguments
from halide_nb.bench.case import Case, Outputs
from halide_nb.bench.serving import serve
from halide_nb.bench.timing import time_once
from halide_nb.cost.hints import find_fixes
from halide_nb.cost.model import predict
from halide_nb.cost.profile import profile
from halide_nb.cost.workload import Workload
from halide_nb.errors import HalideError
from halide_nb.program import schedule as d
from halide_nb.program import transport
from halide_nb.program.algorithm import Data
from halide_nb.program.reference import compare, tolerance_for
from halide_nb.runtime.compiler import CompiledPipeline
from halide_nb.runtime.settings import set_num_threads

_KEPT_PIPELINES = 6
_OUTCLASSED = 4  # a ratio that needs no race
_BURST, _MOST_RUNS = 0.006, 200
_LEAST_SECONDS = 1e-9
_LEAST_MEMORY, _COPIES = 2 << 30, 4


class _Code(NamedTuple):
    schedule: d.Schedule
    compiled: CompiledPipeline
    run: partial[None]
    outputs: Outputs
    compile_seconds: float


class Worker:
    """After `load`, each method takes packed schedules, and compiles those that are not at hand."""

    def load(self, packed: bytes) -> None:
        job: Job = transport.loads(bytes(packed))
        threads = min(job.threads, os.cpu_count() or 1)
        set_num_threads(threads)
        # On one thread, the time that other programs take can be left out.
        self._clock = time.process_time if threads == 1 else time.perf_counter
        self._known, self._tolerance = identities(job.algorithm), tolerance_for(job.algorithm)
        reference, case = transport.dumps(job.reference, self._known), job.case()
        try:
            self._take(case, reference)
        except HalideError:  # estimates often leave out a stencil's margin
            self._take(grown(case, self._code(reference).compiled), reference)
        arrays = (*self._case.images, *self._expected)
        _limit_memory(job.workers, sum(it.array.nbytes for it in arrays))

    def _take(self, case: Case, reference: bytes) -> None:
        self._case, self._arguments = case, Arguments(case)
        self._code = lru_cache(_KEPT_PIPELINES)(self._compile)
        self._expected = [Data(it.array.copy("K"), it.mins) for it in self._outputs(reference)]

    def compile(self, schedule: bytes) -> float:
        """The seconds that it took, now or earlier."""
        return self._code(schedule).compile_seconds

    def is_same(self, schedule: bytes, rival: bytes) -> bool:
        """Whether the two give the same code."""
        ours, theirs = (self._code(it).compiled.units for it in (schedule, rival))
        return [it.digest.text for it in ours] == [it.digest.text for it in theirs]

    def run(self, schedule: bytes) -> float:
        return max(time_once(self._code(schedule).run, self._clock), _LEAST_SECONDS)

    def time(
        self, schedule: bytes, rival: bytes | None, rival_seconds: float, rounds: int
    ) -> tuple[float, float | None]:
        """Its seconds, and their ratio to the rival's."""
        new = partial(self._burst, schedule)
        if rival is None:
            return min(new(), new()), None
        if (seconds := new()) * _OUTCLASSED < rival_seconds:
            return seconds, seconds / rival_seconds
        return duel(partial(self._burst, rival), new, seconds, rounds)

    def _burst(self, schedule: bytes) -> float:
        """A short run is repeated, since the first refills the caches that another emptied."""
        times = [self.run(schedule)]
        while sum(times) < _BURST and len(times) < _MOST_RUNS:
            times.append(self.run(schedule))
        return min(times)

    def check(self, schedule: bytes) -> None:
        names, outputs = self._case.output_names(), self._outputs(schedule)
        for name, expected, actual in zip(names, self._expected, outputs, strict=True):
            if fault := compare(expected, actual, self._tolerance, name):
                raise HalideError(fault)

    def shares(self, schedule: bytes) -> dict[str, float]:
        code = self._code(schedule)
        return {it.name: it.seconds for it in profile(code.compiled, code.run.args, 1.0).funcs}

    def fixes(self, schedule: bytes) -> bytes:
        code, algorithm = self._code(schedule), self._case.algorithm
        prediction = predict(Workload(code.compiled, code.run.args))
        fixes = find_fixes(prediction, algorithm, code.schedule)
        return transport.dumps(fixes, identities(algorithm, code.schedule))

    def _outputs(self, schedule: bytes) -> Outputs:
        code = self._code(schedule)
        for output in code.outputs:
            output.array.fill(0)  # what another schedule wrote must not pass for this one's work
        code.run()
        return code.outputs

    def _compile(self, packed: bytes) -> _Code:
        schedule: d.Schedule = transport.loads(packed, self._known)
        untraced = tuple(it for it in schedule.directives if not isinstance(it, d.Trace))
        start = time.monotonic()
        compiled = self._case.compile(d.Schedule(untraced))
        seconds = time.monotonic() - start
        run = partial(compiled.function, *self._arguments.values(compiled.plan))
        return _Code(schedule, compiled, run, self._arguments.outputs(compiled.plan), seconds)


def _limit_memory(workers: int, argument_bytes: int) -> None:
    """An allocation beyond this process's part of the machine fails, and takes nothing down."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    part = max(machine // (2 * workers), _LEAST_MEMORY) + _COPIES * argument_bytes
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or soft > part:
        resource.setrlimit(resource.RLIMIT_DATA, (part, hard))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve(Worker())
