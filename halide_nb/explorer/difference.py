"""What changed between two versions."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from halide_nb.cost.quantities import format_seconds
from halide_nb.explorer.compilation import ListingName
from halide_nb.explorer.timing import Comparison
from halide_nb.explorer.version import Version

Part = ListingName | Literal["schedule"]
PART_TITLES: dict[Part, str] = {
    "schedule": "Schedule",
    "conceptual_stmt": "Conceptual Stmt",
    "stmt": "Stmt",
    "assembly": "Assembly",
}

# Any edit renumbers temporaries, labels, registers and stack slots, so that is not a change.
_TEMPORARIES = re.compile(r"(?<=\b[tvc])\d+\b")
_RENUMBERED = re.compile(
    r"""
    (?<=BB|PI)\d+_\d+                                            # blocks and constants
    | (?<=[xyz]mm)\d+ | (?<=\[rsp)[^]]* | \b[re](?:[a-d]x|[sd]i|bp)\b  # x86
    | \br\d+[dwb]?\b | (?<=\b[kvqdshxw])\d+\b                    # x86 and AArch64
    """,
    re.VERBOSE,
)


class Change(NamedTuple):
    """A line of a unified diff. `place` is its index in the new text, if it is there."""

    mark: Literal[" ", "+", "-", "@"]
    text: str
    place: int | None = None


@dataclass(frozen=True, repr=False)
class Diff:
    """What changed from one version to another. Its parts are unified diffs, empty if equal."""

    old: Version
    new: Version

    @property
    def speedup(self) -> float:
        """The old time over the new one."""
        return self.old.seconds / self.new.seconds

    @cached_property
    def schedule(self) -> str:
        """The change to the schedule's text."""
        return self._unified("schedule")

    @cached_property
    def conceptual_stmt(self) -> str:
        """The change to the conceptual Stmt, apart from indentation and temporaries' numbers."""
        return self._unified("conceptual_stmt")

    @cached_property
    def stmt(self) -> str:
        """The change to the lowered Stmt, apart from indentation and temporaries' numbers."""
        return self._unified("stmt")

    @cached_property
    def assembly(self) -> str:
        """The change to the assembly, apart from the numbering of registers, labels and slots."""
        return self._unified("assembly")

    def changes(self, part: Part) -> Iterator[Change]:
        """The lines of one part's diff."""
        old, new = _lines(self.old, part), _lines(self.new, part)
        if part == "assembly":
            return _changes(old, new, lambda line: _RENUMBERED.sub("", line))
        if part == "schedule":
            return _changes(old, new, str.rstrip)
        return _changes(old, new, lambda line: _TEMPORARIES.sub("", line.strip()))

    def _unified(self, part: Part) -> str:
        return "".join(f"{mark}{text}\n" for mark, text, _ in self.changes(part))

    def __repr__(self) -> str:
        old, new = self.old, self.new
        return (
            f"--- version {old.number}: {format_seconds(old.seconds)}\n"
            f"+++ version {new.number}: {format_seconds(new.seconds)}, "
            f"{Comparison(old.timing, new.timing)}\n"
            f"Schedule\n{self.schedule}Conceptual Stmt\n{self.conceptual_stmt}"
        )

    def _repr_markdown_(self) -> str:
        text = repr(self)
        fence = "```" + max(re.findall("`+", text), key=len, default="")
        return f"{fence}diff\n{text}{fence}"


def _lines(version: Version, part: Part) -> list[str]:
    if part == "schedule":
        return version.schedule.splitlines()
    return version.build.compilation.listings[part].lines


def _changes(old: Sequence[str], new: Sequence[str], key: Callable[[str], str]) -> Iterator[Change]:
    matcher = difflib.SequenceMatcher(None, list(map(key, old)), list(map(key, new)))
    for hunk in matcher.get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_stop, _, new_stop) = hunk[0], hunk[-1]
        old_span = f"{old_start + 1},{old_stop - old_start}"
        yield Change("@", f"@ -{old_span} +{new_start + 1},{new_stop - new_start} @@")
        for kind, old_start, old_stop, new_start, new_stop in hunk:
            if kind != "equal":
                yield from (Change("-", line) for line in old[old_start:old_stop])
            for index in range(new_start, new_stop):
                yield Change(" " if kind == "equal" else "+", new[index], index)
