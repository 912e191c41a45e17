"""The wording of refusals and warnings about a schedule."""

import linecache
import warnings
from collections.abc import Sequence

from halide_nb.errors import ScheduleError
from halide_nb.ir.origin import Source
from halide_nb.program.naming import plain_name

_MOST_ALTERNATIVES = 12


class ScheduleWarning(UserWarning):
    """A directive that is legal but has no effect."""


def refusal(reason: str, source: Source | None, alternatives: Sequence[str] = ()) -> ScheduleError:
    """The error for an illegal directive: why, its line, and directives to write in its place."""
    lines = [plain_name(reason)]
    if source is not None:
        text = linecache.getline(source.file, source.line).strip()
        lines.append(f"  line {source.line}:  {text}" if text else f"  line {source.line}")
    if alternatives:
        shown = list(alternatives)
        if len(shown) > _MOST_ALTERNATIVES:
            shown[_MOST_ALTERNATIVES - 1 : -1] = ["..."]
        lines.append(f"  Legal here: {plain_name(', '.join(shown))}")
    return ScheduleError("\n".join(lines))


def warn(reason: str, source: Source | None) -> None:
    """Issue a ScheduleWarning that points at the directive's line."""
    source = source or Source("<schedule>", 0)
    warnings.warn_explicit(reason, ScheduleWarning, source.file, source.line)
