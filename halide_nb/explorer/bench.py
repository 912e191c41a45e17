"""Takes a schedule through the one warm worker that every explorer in this process shares.

Sharing it keeps benchmarks from overlapping, and makes a second `explore` start at once.
"""

import os
import sys
import threading
import time

from halide_nb.errors import HalideError
from halide_nb.explorer.cell import Cell
from halide_nb.explorer.checking import checks_paused
from halide_nb.explorer.problem import Outputs, Problem
from halide_nb.explorer.process import WorkerCrashError, WorkerProcess
from halide_nb.explorer.timing import Timing
from halide_nb.explorer.version import Compilation


class _Bench:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: WorkerProcess | None = None
        self._settings: dict[str, str] = {}
        self._loaded: Problem | None = None

    def measure(
        self, problem: Problem, cell: Cell, time_limit: float
    ) -> tuple[Compilation, Outputs, Timing]:
        """Compile, run and time a schedule. What the worker prints is printed here."""
        with self._lock:
            process = self._warm_process()
            deadline = time.monotonic() + time_limit
            activity = "compiling"
            try:
                if self._loaded is not problem:
                    process.call("load", problem, deadline=deadline)
                    self._loaded = problem
                compilation = process.call("compile", cell, deadline=deadline)
                activity = "running"
                with checks_paused():
                    outputs = process.call("run", deadline=deadline)
                    sys.stdout.write(process.take_printout())
                    timing = process.call("time", deadline=deadline)
                    process.take_printout()  # the same again, for each run
                return compilation, outputs, timing
            except TimeoutError:
                raise HalideError(
                    f"The schedule was still {activity} after {time_limit:g} s, and was stopped.\n"
                    "  To wait longer, raise the explorer's time_limit."
                ) from None
            except WorkerCrashError as crash:
                raise HalideError(
                    f"The worker died while {activity} the schedule: {crash}."
                ) from None
            finally:
                sys.stdout.write(process.take_printout())
                # A replacement starts up while the user reads the error.
                self._warm_process()

    def _warm_process(self) -> WorkerProcess:
        settings = {k: v for k, v in os.environ.items() if k.startswith(("HL_", "HALIDE_NB_"))}
        if not (self._process and self._process.is_alive and settings == self._settings):
            self._process, self._settings, self._loaded = WorkerProcess(), settings, None
        return self._process


measure = _Bench().measure
