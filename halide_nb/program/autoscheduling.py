"""What an autoscheduler is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from halide_nb.program.algorithm import Algorithm
from halide_nb.program.schedule import Schedule
from halide_nb.target import Target


class Progress(NamedTuple):
    share: float
    """Of the search, from 0 to 1."""
    best_seconds: float | None = None
    """The time of the best schedule so far, predicted unless it `is_measured`."""
    is_measured: bool = False


def _ignore(progress: Progress) -> None:
    pass


@dataclass(frozen=True)
class Request:
    algorithm: Algorithm
    """With its estimates."""
    schedule: Schedule
    """The user's. Its promises about bounds and strides must be kept."""
    target: Target
    report: Callable[[Progress], None] = _ignore
    """Call it often. It may raise KeyboardInterrupt, to stop the search."""


@dataclass(frozen=True)
class Result:
    schedule: Schedule
    """The whole schedule, which takes the place of the user's."""
    featurization: bytes | None = None


@dataclass(frozen=True)
class Autoscheduler:
    """What an entry point in the group `halide_nb.autoschedulers` refers to."""

    run: Callable[[Request, Any], Result]
    """It gets an instance of `parameters`."""
    parameters: type
    """A dataclass whose fields all have defaults."""
