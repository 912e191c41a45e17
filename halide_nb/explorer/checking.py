"""Checks outputs against the reference evaluator, which runs once, in a process of its own.

A version never waits for it: one that is ready first is checked when the evaluator finishes.
"""

import threading
import time
import weakref
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager

from halide_nb.explorer.problem import Outputs, Problem
from halide_nb.explorer.process import WorkerProcess
from halide_nb.explorer.version import Check
from halide_nb.program.reference import compare, tolerance_for

_TIME_LIMIT = 300  # seconds
_evaluators: weakref.WeakSet[WorkerProcess] = weakref.WeakSet()


class Reference:
    """The outputs that an algorithm defines."""

    def __init__(self, problem: Problem) -> None:
        self._tolerance = tolerance_for(problem.algorithm)
        self._names = problem.output_names()
        self._expected: Future[Outputs] = Future()
        self._process = WorkerProcess()
        _evaluators.add(self._process)
        threading.Thread(target=self._evaluate, args=[problem], daemon=True).start()

    def check(self, outputs: Outputs, result: Future[Check]) -> None:
        """Give `result` the verdict on some outputs: now, if the evaluator has finished."""
        self._expected.add_done_callback(lambda _: result.set_result(self._judge(outputs)))

    def cancel(self) -> None:
        self._process.kill()

    def _evaluate(self, problem: Problem) -> None:
        try:
            deadline = time.monotonic() + _TIME_LIMIT
            self._expected.set_result(self._process.call("evaluate", problem, deadline=deadline))
        except Exception as error:
            self._expected.set_exception(error)
        finally:
            self._process.close()

    def _judge(self, outputs: Outputs) -> Check:
        if error := self._expected.exception():
            too_slow = f"it takes over {_TIME_LIMIT} s at this size."
            reason = too_slow if isinstance(error, TimeoutError) else error
            return Check("unchecked", f"The reference evaluator gave no result: {reason}")
        for name, expected, actual in zip(
            self._names, self._expected.result(), outputs, strict=True
        ):
            if fault := compare(expected, actual, self._tolerance, name):
                return Check("failed", fault)
        nearness = "within rounding error" if self._tolerance.error else "exactly"
        return Check("passed", f"Every value matches the reference evaluator's, {nearness}.")


@contextmanager
def evaluators_paused() -> Iterator[None]:
    """Keeps the cores free for a benchmark."""
    with ExitStack() as stack:
        for process in list(_evaluators):
            stack.callback(process.resume)
            process.pause()
        yield
