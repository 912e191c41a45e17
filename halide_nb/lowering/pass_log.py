"""What HL_DEBUG_CODEGEN asks for: at 1 the time of each pass, and at 2 the Stmt after it too."""

import os
import sys
import time

from halide_nb.algebra.ranges import range_of
from halide_nb.errors import HalideError
from halide_nb.ir.stmt import CallNest, Procedure, walk
from halide_nb.ir.stmt_printer import Naming, print_procedure


def log_level() -> int:
    setting = os.environ.get("HL_DEBUG_CODEGEN") or "0"
    if not (setting.isascii() and setting.isdigit()):
        raise HalideError(f"HL_DEBUG_CODEGEN is {setting!r}, but must be 0, 1 or 2.")
    return int(setting)


class PassLog:
    """Writes to standard error. Each step's time is counted from the end of the last."""

    def __init__(self, title: str) -> None:
        self._level, self._title, self._start = log_level(), title, time.perf_counter()

    def after(self, step: str, procedure: Procedure | None = None) -> None:
        if not self._level:
            return
        lines = [f"{self._title}: {step} took {(time.perf_counter() - self._start) * 1e3:.2f} ms"]
        if procedure and self._level > 1:
            calls = [stmt.index + 1 for stmt in walk(procedure.body) if isinstance(stmt, CallNest)]
            units = {number: f"nest_{number}" for number in calls}
            naming = Naming(
                lambda var: var, lambda it: it, lambda it: str(it.func or ""), units, range_of
            )
            lines += [it.text for it in print_procedure(procedure, self._title, naming, {}, False)]
        print(*lines, sep="\n", file=sys.stderr)
        self._start = time.perf_counter()
