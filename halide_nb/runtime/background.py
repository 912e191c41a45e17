"""Run LLVM on another thread, while Python lowers the next unit."""

from __future__ import annotations

import sys
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Self, TypeVar

_Result = TypeVar("_Result")
# A job needs the GIL between its calls into LLVM, and would otherwise wait 5 ms for it each time.
_SWITCH_SECONDS = 2e-5


class Background:
    """Runs one job at a time. Unlike a ThreadPoolExecutor, it works after the main thread ends."""

    def __enter__(self) -> Self:
        self._thread: Thread | None = None
        self._switch_seconds = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        return self

    def __exit__(self, *exception: object) -> None:
        sys.setswitchinterval(self._switch_seconds)
        self._wait()

    def submit(self, job: Callable[[], _Result]) -> Future[_Result]:
        future: Future[_Result] = Future()

        def run() -> None:
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)

        self._wait()
        self._thread = Thread(target=run, name="halide_nb LLVM")
        self._thread.start()
        return future

    def _wait(self) -> None:
        if self._thread:
            self._thread.join()
