"""Runs one autoscheduler on one program, and checks what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from halide_nb.errors import HalideError, ScheduleError
from halide_nb.language.autoscheduling import AutoschedulerParams
from halide_nb.language.plugins import finding, parameters
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.autoscheduling import Autoscheduler, Request, Result, promises
from halide_nb.program.resolve import check_device, resolve
from halide_nb.program.schedule import Bound, Schedule
from halide_nb.target import Target
from halide_nb.target.target import require_codegen_support


@dataclass(frozen=True)
class Search:
    """An autoscheduler that serves the target, with its parameters."""

    name: str
    autoscheduler: Autoscheduler
    parameters: Any

    @staticmethod
    def of(params: AutoschedulerParams, target: Target) -> Search:
        name, autoscheduler = params.name, finding.find(params.name)
        require_codegen_support(target)
        if reason := finding.why_not(autoscheduler, target):
            raise HalideError(
                f"{name} {reason}, so it cannot serve the target {target}. "
                f"These can: {', '.join(finding.serving(target)) or 'none'}."
            )
        parsed = parameters.parse(name, autoscheduler.parameters, params.extra, target)
        return Search(name, autoscheduler, parsed)

    def run(self, request: Request) -> Result:
        """The schedule of the result is legal, and keeps the user's promises."""
        if request.executor is not None and not self.autoscheduler.measures:
            raise HalideError(f"{self.name} runs no candidates, so it has no use for an executor.")
        result = self.autoscheduler.run(request, self.parameters)
        schedule = with_promises(result.schedule, request.algorithm, request.schedule)
        try:
            check_device(resolve(request.algorithm, schedule), request.target)
        except ScheduleError as error:
            raise HalideError(f"{self.name} wrote an illegal schedule. {error}") from None
        # A directive's source is a line of the user's, and never one of the plugin's.
        users = {it: it.source for it in request.schedule.directives}
        directives = (replace(it, source=users.get(it)) for it in schedule.directives)
        return replace(result, schedule=Schedule(tuple(directives)))


def with_promises(schedule: Schedule, algorithm: Algorithm, before: Schedule) -> Schedule:
    """A bound on a Func that is no output promises nothing to a caller, so it may be dropped."""
    missing = [
        it
        for it in promises(algorithm, before).directives
        if it not in schedule.directives
        and not (isinstance(it, Bound) and it.func not in algorithm.outputs)
    ]
    return Schedule((*missing, *schedule.directives))
