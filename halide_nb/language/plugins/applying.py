"""Puts a whole schedule on the user's own Funcs, in place of the one that they have."""

from __future__ import annotations

from concurrent.futures import Executor

from halide_nb.ir.expr import Array, Param
from halide_nb.language.autoscheduling import AutoschedulerParams, AutoSchedulerResults
from halide_nb.language.late_values import settle_schedule
from halide_nb.language.plugins.running import Search, with_promises
from halide_nb.language.plugins.vector_sizes import with_vector_sizes
from halide_nb.language.records import (
    ArrayRecord,
    FuncRecord,
    Identity,
    ImageRecord,
    ParamRecord,
    Record,
)
from halide_nb.language.snapshot import Snapshot
from halide_nb.language.source import schedule_text
from halide_nb.language.source.reading import FILE, read_schedule
from halide_nb.program.algorithm import Data
from halide_nb.program.autoscheduling import Request
from halide_nb.program.diagnostics import warn
from halide_nb.program.resolve import resolve
from halide_nb.program.schedule import (
    Bound,
    Directive,
    FuncDirective,
    LimitParam,
    RFactor,
    Schedule,
    Wrap,
)
from halide_nb.target import Target


def autoschedule(
    taken: Snapshot, target: Target, params: AutoschedulerParams, executor: Executor | None
) -> AutoSchedulerResults:
    search = Search.of(params, target)
    algorithm, before = taken.algorithm(), taken.schedule()
    request = Request(algorithm, before, target, inputs=_inputs(taken), executor=executor)
    result = search.run(request)
    _warn_of_losses(before, result.schedule, f"{params.name}'s schedule")
    named = with_vector_sizes(algorithm, result.schedule, target)
    _reschedule(taken, named)
    return AutoSchedulerResults(
        Target(target),
        AutoschedulerParams(params.name, params.extra),
        schedule_text(algorithm, named, declares=True),
        result.featurization or b"",
    )


def apply_text(taken: Snapshot, target: Target, text: str) -> None:
    algorithm, before = taken.algorithm(), taken.schedule()
    written, _ = read_schedule(text, algorithm, target, as_written=True)
    schedule = with_promises(written, algorithm, before)
    settled = settle_schedule(schedule, target)
    resolve(algorithm, settled)
    _warn_of_losses(before, settled, "The schedule's text")
    _reschedule(taken, schedule)


def _reschedule(taken: Snapshot, schedule: Schedule) -> None:
    """The schedule must be a legal one for the snapshot's algorithm."""
    records: dict[Identity, Record] = dict(taken.records)
    for record in records.values():
        record.unschedule()
    for directive in schedule.directives:
        record = records[_subject(directive)]
        if (made := _made_by(directive)) is not None and made not in records:
            assert isinstance(record, ArrayRecord)
            assert isinstance(directive, Wrap | RFactor)
            records[made] = record.derive(directive, made)
        elif isinstance(record, FuncRecord) and isinstance(directive, FuncDirective):
            record.schedule(directive)
        else:
            record.note(directive)


def _subject(directive: Directive) -> Identity:
    if isinstance(directive, LimitParam):
        return directive.param
    assert isinstance(directive, FuncDirective)
    return directive.func


def _made_by(directive: Directive) -> Array | None:
    if isinstance(directive, Wrap):
        return directive.wrapper
    return directive.intermediate if isinstance(directive, RFactor) else None


def _inputs(taken: Snapshot) -> dict[Array | Param, Data | float]:
    """A Param that is at zero may never have been set, so its estimate says more."""
    images: list[ImageRecord] = taken.of_kind(ImageRecord)
    params: list[ParamRecord] = taken.of_kind(ParamRecord)
    return {
        **{it.array: it.buffer._data for it in images if it.buffer and not it.is_embedded},
        **{it.param: it.value for it in params if it.value},
    }


def _warn_of_losses(before: Schedule, after: Schedule, what: str) -> None:
    """Only those in the user's own code count. A bound goes when its Func is inlined."""
    lost = [
        it.source
        for it in before.directives
        if it.source
        and it.source.file != FILE
        and it not in after.directives
        and not isinstance(it, Bound)
    ]
    if lost:
        others = f", and of {len(lost) - 1} more" * (len(lost) > 1)
        warn(f"{what} takes the place of a directive on this line{others}.", lost[0])
