"""The exceptions of halide_nb. The first line of each message says what is wrong."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")


class HalideError(RuntimeError):
    """A fault in the user's program, schedule or arguments."""


class ScheduleError(HalideError):
    """A schedule that cannot be applied to its algorithm."""


class InternalError(Exception):
    """A fault in the compiler, never in the user's program."""


def user_facing(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make the traceback of each HalideError from `function` end in its caller."""

    @functools.wraps(function)
    def entry(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except HalideError as error:
            error.__traceback__ = None
            raise  # a bare raise does not add this frame

    return entry
