"""The outputs `schedule` and `featurization`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from halide_nb.aot.interface import split_name
from halide_nb.aot.kinds import OutputFileType
from halide_nb.aot.outputs import suffixed
from halide_nb.aot.program import Program
from halide_nb.errors import HalideError
from halide_nb.language.autoscheduling import AutoSchedulerResults
from halide_nb.language.source.schedule_header import Variant, schedule_header


def autoscheduler_files(
    programs: Sequence[Program],
    results: Sequence[AutoSchedulerResults | None],
    suffixes: Sequence[str],
    paths: Mapping[OutputFileType, Path],
) -> dict[Path, str | bytes]:
    """The programs are one function's, for each of its targets. They share a `schedule`."""
    if len(programs) > len(results):
        raise HalideError(f"{next(iter(paths)).name} describes one pipeline, not {len(programs)}.")
    files: dict[Path, str | bytes] = {}
    if path := paths.get(OutputFileType.schedule):
        name = split_name(programs[-1].name, programs[-1].target)[1]
        variants = [Variant(it.algorithm, it.schedule, it.target) for it in programs]
        try:
            files[path] = schedule_header(name, variants, _settings(results[-1]))
        except HalideError as error:
            raise HalideError(f"Cannot write schedule: {error}") from None
    if path := paths.get(OutputFileType.featurization):
        ending = OutputFileType.featurization.value
        for suffix, it in zip(suffixes, results, strict=False):
            own = suffixed(path, f"-{suffix}", ending) if programs[1:] else path
            files[own] = it.featurization if it else b""
    return files


def _settings(results: AutoSchedulerResults | None) -> list[str]:
    """As a Generator's command line has them."""
    if results is None:
        return []
    params = results.autoscheduler_params
    extra = (f"autoscheduler.{key}={value}" for key, value in params.extra.items())
    return [f"autoscheduler={params.name}", *extra]
