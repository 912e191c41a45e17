"""The explorer: a history of schedules for one algorithm."""

import os
import sys
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from halide_nb.errors import HalideError, InternalError
from halide_nb.explorer import binding
from halide_nb.explorer.bench import measure
from halide_nb.explorer.cell import Cell
from halide_nb.explorer.checking import Reference
from halide_nb.explorer.difference import Diff
from halide_nb.explorer.pictures import Gallery
from halide_nb.explorer.problem import Problem
from halide_nb.explorer.timing import describe_change, format_seconds
from halide_nb.explorer.version import Check, Version
from halide_nb.generator.export import export
from halide_nb.generator.files import write_atomically
from halide_nb.generator.source import schedule_text
from halide_nb.program import transport
from halide_nb.program.diagnostics import ScheduleWarning
from halide_nb.program.naming import Names
from halide_nb.target import Target


class WrongOutputWarning(UserWarning):
    """A version whose output is not what the algorithm defines."""


def explore(
    pipeline: binding.Explorable,
    inputs: Mapping[Any, Any] | None = None,
    size: Sequence[int] | Sequence[Sequence[int]] | None = None,
    target: Target | str | None = None,
    *,
    time_limit: float = 60,
) -> "Explorer":
    """Start tuning a pipeline. The schedule that it has now is compiled and timed as version 0.

        ex = hl.explore(out, inputs={src: photo, "sigma": 1.5}, size=(1536, 2560, 3))

    `pipeline` is a Func, a Pipeline, a Generator or the path of a Generator's file. It is not
    changed. `inputs` has arrays, Buffers and numbers, keyed by parameter or by name; a parameter
    that is left out keeps the value that it was set to. `size` is in Halide's order, as for
    `realize`, with one size for all outputs or one for each; it defaults to their estimates. A
    schedule is stopped after `time_limit` seconds.

    In a notebook, the result shows as a widget, and `%%schedule ex` cells try other schedules.
    """
    problem, schedule = binding.bind(pipeline, inputs or {}, size, target)
    explorer = Explorer(problem, time_limit)
    explorer.schedule(schedule_text(problem.algorithm, schedule))
    if "IPython" in sys.modules:
        from halide_nb.explorer.magic import register

        register()
    return explorer


class Explorer:
    """Tries schedules for one algorithm and keeps every one that works. Get one from `explore`."""

    def __init__(self, problem: Problem, time_limit: float) -> None:
        self.problem = problem
        self.name = Names(problem.algorithm)[problem.algorithm.outputs[0]]
        self.time_limit = time_limit
        """The seconds that one schedule may take to compile, run and time."""
        self.history: list[Version] = []
        """Every version so far, oldest first."""
        self.error = ""
        """Why the last schedule failed, or nothing if it worked."""
        self.observers: list[Callable[[], None]] = []
        """Called after each attempt and each check, perhaps from another thread."""
        self.gallery = Gallery(problem)

    @cached_property
    def _reference(self) -> Reference:
        """First needed once version 0 is ready, so that it does not hold that up."""
        return Reference(self.problem)

    @property
    def output(self) -> NDArray[Any] | tuple[NDArray[Any], ...]:
        """What the newest version computed, in NumPy's order: one array, or a tuple of them."""
        arrays = tuple(data.array.T for data in self.gallery.outputs)
        return arrays if len(arrays) > 1 else arrays[0]

    def schedule(self, text: str, *, first_line: int = 1) -> Version:
        """Compile, check and time a schedule, and add it to the history.

            ex.schedule("out.split(y, yo, yi, 32).parallel(yo).vectorize(x, 16)")

        The text is the whole schedule. Every Func, input and Var is in scope by its name, as are
        `hl` and `target`, and new loops need no declaration. If it fails or is interrupted, the
        history stays as it was. Errors number its lines from `first_line`.
        """
        cell = Cell(textwrap.dedent(text), first_line)
        try:
            compilation, outputs, timing = measure(self.problem, cell, self.time_limit)
        except (HalideError, InternalError, MemoryError) as error:
            self.error = f"{type(error).__name__}: {error}"
            self._notify()
            raise
        version = Version(len(self.history), cell.text, timing, compilation)
        self.history.append(version)
        self.gallery.show(version.number, outputs)
        self.error = ""
        self._reference.check(outputs, partial(self._checked, version))
        self._notify()
        for message in compilation.warnings:
            warnings.warn(message, ScheduleWarning, stacklevel=2)
        return version

    def diff(self, old: Version | int = -2, new: Version | int = -1) -> Diff:
        """What changed between two versions, by default the last two. A number is an index."""
        return Diff(self._version(old), self._version(new))

    def export(self, path: str | os.PathLike[str], version: Version | int = -1) -> Path:
        """Write the algorithm and a version's schedule, by default the newest, as a Generator.

        The file's name must end in `.py`. It runs on Halide 21 too, once its import is changed.
        """
        algorithm, schedule = transport.loads(self._version(version).compilation.program)
        images = zip(algorithm.images, self.problem.algorithm.images, strict=True)
        with_data = tuple(replace(image, data=original.data) for image, original in images)
        names = Names(algorithm)
        inputs = {names[it]: it for it in (*(i.array for i in with_data), *algorithm.params)}
        arguments = [inputs[name] for name in self.problem.argument_names]
        return export(replace(algorithm, images=with_data), schedule, path, arguments=arguments)

    def save_html(self, path: str | os.PathLike[str]) -> Path:
        """Write the history as one page that needs no kernel and no network, once it is checked."""
        from halide_nb.explorer.page import page  # Pygments is slow to load

        wait(version.checking for version in self.history)
        path = Path(path).expanduser()
        write_atomically(path, page(self))
        return path

    def close(self) -> None:
        """Stop the reference evaluator if it is still at work, leaving the versions unchecked."""
        self._reference.cancel()

    def describe(self, version: Version) -> str:
        """One line about a version's time, and how it compares with the one before."""
        text = f"{self.name}, version {version.number}: {format_seconds(version.seconds)}"
        if version.number:
            previous = self.history[version.number - 1]
            change = describe_change(previous.timing, version.timing)
            text += f", {change} (was {format_seconds(previous.seconds)})"
        return text

    def __repr__(self) -> str:
        return f"<Explorer of {self.describe(self.history[-1])}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        from halide_nb.explorer.widget import ExplorerWidget

        return ExplorerWidget(self, is_live=True)._repr_mimebundle_(**options)

    def _version(self, version: Version | int) -> Version:
        if isinstance(version, Version):
            return version
        if not -len(self.history) <= version < len(self.history):
            raise HalideError(
                f"There is no version {version}: the last is {len(self.history) - 1}."
            )
        return self.history[version]

    def _checked(self, version: Version, check: Check) -> None:
        try:
            if check.state == "failed":
                message = f"Version {version.number} gives a wrong result: {check.detail}"
                warnings.warn_explicit(message, WrongOutputWarning, self.name, 0)
        finally:
            version.checking.set_result(check)
            self._notify()

    def _notify(self) -> None:
        for observer in list(self.observers):
            observer()
