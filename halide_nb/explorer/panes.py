"""Everything that the front end draws. `extension/src/protocol.ts` describes each value."""

import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from halide_nb.bench.timing import Comparison, DeviceTime
from halide_nb.cost.quantities import format_seconds
from halide_nb.explorer import autoscheduling, gutters, listings
from halide_nb.explorer.compilation import ListingName
from halide_nb.explorer.listings import Json
from halide_nb.explorer.second_opinion import SecondOpinion
from halide_nb.explorer.sweep import Sweep
from halide_nb.explorer.version import Version
from halide_nb.language.func import Func
from halide_nb.language.handles import handles

if TYPE_CHECKING:
    from halide_nb.explorer.exploration import Explorer

_CHECK_LABELS = {"passed": "output checked", "failed": "wrong output", "unchecked": "not checked"}


def state(explorer: "Explorer", versions: Sequence[Version]) -> Json:
    """What the header, the history and the target menu show."""
    extents = [str(extent) for _, extent in explorer.problem.regions[0]]
    seen = (str(target) for version in versions for target in list(version.by_target))
    return {
        "title": explorer.name,
        "subtitle": " \N{MULTIPLICATION SIGN} ".join(extents) or "scalar",
        "versions": [
            _summary(it) | _notes(explorer, it) | {"others": _other_targets(it)} for it in versions
        ],
        "targets": list(dict.fromkeys(seen)),
    }


def contents(explorer: "Explorer", version: Version, name: str, base: Version | None = None) -> str:
    """One pane of one version. It is JSON already, which spares ipywidgets a slow walk over it.

    It is compared with `base`. By default that is the version before, or else itself in the history
    if it is for another target.
    """
    is_in_history = version is explorer.history[version.number]
    earlier = reversed(explorer.history[: version.number + 1 - is_in_history])
    base = base or next((it for it in earlier if not it.obstacle), version)
    match name:
        case "output":
            explorer.history[-1].require_timed()
            return to_json({"pictures": explorer.gallery.pictures()})
        case "changes":
            return to_json(listings.changes(explorer.diff(base, version)))
        case "comparison":
            return to_json(_comparison(explorer.compare(base, version)))
        case "autoschedule":
            return to_json(autoscheduling.menu(explorer.problem.target))
        case "completions":
            return to_json(_completions(explorer))
    return to_json(_OF_A_VERSION[name](version))


def to_json(value: object) -> str:
    """A dataclass stands for its fields."""
    return json.dumps(value, separators=(",", ":"), check_circular=False, default=vars)


def _listing(name: ListingName, version: Version) -> Json:
    return listings.listing(version.build.compilation, name)


def _loops(version: Version) -> Json:
    lines = [{"text": line} for line in version.loop_nest.splitlines()]
    return {"lines": lines, "language": "conceptual_stmt"}


def _llvm_ir(version: Version) -> Json:
    return listings.low_level(version.build.compilation, version.linked_llvm_ir, "llvm_ir")


def _profile(version: Version) -> Json:
    profile = version.profile
    headings, *rows = profile.rows()
    parts = [(func.seconds, func.statement) for func in profile.funcs]
    parts += [(seconds, None) for seconds in profile.runtime.values()]
    return {
        "headings": headings,
        "rows": [
            {
                "cells": cells,
                "share": time / profile.seconds,
                "links": [listings.link(at)] if at else [],
            }
            for cells, (time, at) in zip(rows, parts, strict=True)
        ],
        "caption": profile.caption,
        "roofline": asdict(version.roofline),
    }


_OF_A_VERSION: dict[str, Callable[[Version], Json]] = {
    "schedule": listings.schedule,
    "loops": _loops,
    "conceptual_stmt": partial(_listing, "conceptual_stmt"),
    "stmt": partial(_listing, "stmt"),
    "assembly": partial(_listing, "assembly"),
    "device_code": partial(_listing, "device_code"),
    "llvm_ir": _llvm_ir,
    "predicted": gutters.predicted,
    "measured": gutters.measured,
    "hints": gutters.hints,
    "profile": _profile,
    "second_opinion": listings.second_opinion,
    "traversal": lambda version: vars(version.traversal),
}


def _notes(explorer: "Explorer", version: Version) -> Json:
    problem = version.bench.problem
    earlier = [] if problem is explorer.problem else ["of an earlier algorithm or input"]
    return {"notes": [*problem.notes, *earlier]}


def _other_targets(version: Version) -> Json:
    return {str(target): _summary(it) for target, it in list(version.by_target.items())[1:]}


def _summary(version: Version) -> Json:
    check = {"state": "pending", "label": "checking", "detail": "The check is under way."}
    if version.checking.done():
        result = version.checking.result()
        check = {"state": result.state, "label": _CHECK_LABELS[result.state]}
        check["detail"] = result.detail
    summary = {
        "number": version.number,
        "name": version.name,
        "isSettled": version.is_settled,
        "seconds": version.seconds,
        "median": version.timing and version.timing.median,
        "time": version.time,
        "timing": str(version.timing or version.time),
        "comparison": version.comparison and _comparison(version.comparison),
        "check": check,
        "isCompiled": version.is_compiled,
        "obstacle": version.obstacle,
        "foreignTimings": [[str(it), it.detail] for it in version.foreign_timings],
        "secondOpinion": version.second_opinion and _opinion(version.second_opinion),
    }
    if not version.is_compiled:  # and being listed is no reason to compile it
        return summary | {"warnings": []}
    return summary | {
        "compilation": f"compiled in {format_seconds(version.build.seconds)}",
        "hasKernels": bool(version.kernels),
        "hasForecast": version.has_forecast,
        "missingDevice": version.build.missing_device,
        "deviceTime": version.device_time and _device_time(version.device_time),
        "warnings": version.build.warnings,
    }


def _opinion(opinion: SecondOpinion) -> Json:
    return {"text": str(opinion), "check": asdict(opinion.check)}


def _device_time(time: DeviceTime) -> list[Json]:
    return [
        dict(zip(("label", "seconds", "time", "detail"), it, strict=True)) for it in time.parts()
    ]


def _comparison(comparison: Comparison) -> Json:
    how = "in alternating runs" if comparison.alternated else "when it was made"
    return {
        "verdict": comparison.verdict,
        "text": str(comparison),
        "old": format_seconds(comparison.old.best),
        "detail": f"The other version was timed {how}: {comparison.old}.",
    }


def sweep(swept: Sweep) -> Json:
    """A sweep's progress, and the points of its plot."""
    return {
        "factors": [[name, list(values)] for name, values in swept.factors.items()],
        "total": swept.total,
        "isRunning": swept.is_running,
        "trials": [
            asdict(trial)
            | {"label": swept.describe(trial), "time": format_seconds(trial.seconds or 0)}
            for trial in list(swept.trials)
        ],
    }


def _completions(explorer: "Explorer") -> Json:
    parts = handles(explorer.problem.algorithm).namespace
    names = [{"label": name, "detail": type(part).__name__} for name, part in parts.items()]
    # A directive is a method that gives its Func back, or else a stage or a wrapper to schedule.
    methods = [
        {"label": name, "info": (inspect.getdoc(method) or "").partition("\n\n")[0]}
        for name, method in inspect.getmembers(Func, inspect.isfunction)
        if not name.startswith("_")
        if inspect.signature(method).return_annotation in ("Self", "Stage", "Func")
    ]
    return {"names": [*names, {"label": "hl"}, {"label": "target"}], "methods": methods}
