"""The exceptions of halide_nb. The first line of each message says what is wrong."""


class HalideError(RuntimeError):
    """A fault in the user's program, schedule or arguments."""


class ScheduleError(HalideError):
    """A schedule that cannot be applied to its algorithm."""


class InternalError(Exception):
    """A fault in the compiler, never in the user's program."""
