"""Take every measure, and print the Results of docs/performance.md as Markdown."""

import argparse
import os
import platform
import re
import shelve
import sys
import time
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks import calls, waits
from benchmarks.compare import AVX2, HERE, can_take
from benchmarks.measures import MEASURES
from benchmarks.sides import Setting, SideError

UNTUNED_SCALE = 0.3  # At full size, some untuned calls take seconds.


class Trial(NamedTuple):
    """A measure under one setting, and the ratios that it aims for."""

    measure: str
    setting: Setting = Setting()
    mean: float | None = None
    worst: float | None = None
    only: tuple[str, ...] = ()  # These pipelines stand for the rest.


# `limits` is `run` with two further figures.
TRIALS = {
    "run": Trial("limits", Setting(), 1.3, 0.95),
    "scale 0.1": Trial("run", Setting(scale=0.1), 1.2, 0.9),
    "scale 3.2": Trial("run", Setting(scale=3.2), 1.2, 0.9),
    "AVX2": Trial("run", Setting(target=AVX2), 1.1, 0.9),
    "one thread": Trial("run", Setting(threads=1), 1.1, 0.9),
    "inline": Trial("run", Setting(schedule="inline", scale=UNTUNED_SCALE), 1),
    "root": Trial("run", Setting(schedule="root", scale=UNTUNED_SCALE), 1),
    "half": Trial("run", Setting(schedule="half", scale=UNTUNED_SCALE), 1),
    "first": Trial("first", Setting(), 2, 1.2),
    "edit": Trial("edit", Setting(), 5, 2),
    "panes": Trial("panes", Setting(), 8, 3),
    "memory": Trial("memory", worst=0.8),
    "aot": Trial("aot", only=waits.SMALL_AND_LARGE),
    "build": Trial("build", only=waits.SMALL_AND_LARGE),
    "start": Trial("start", worst=1, only=waits.SMALL_AND_LARGE),
}
# Each table has the figures of some trials, and then only the ratios of others.
TABLES = {
    "Tuned schedules": (["run"], ["scale 0.1", "scale 3.2", "AVX2", "one thread"]),
    "Untuned schedules": (["inline", "root", "half"], []),
    "Compiling": (["first", "edit", "panes"], []),
    "Memory": (["memory"], []),
    "Ahead of time": (["aot", "build"], []),
    "From starting Python": (["start"], []),
}


def number(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def ratio(value, least=1):
    """A loss, or a miss of `least`, is in bold."""
    if value is None:
        return ""
    return f"**{value:.2f}x**" if round(value, 2) < (least or 0) else f"{value:.2f}x"


def print_table(title, rows):
    """Each row maps the titles of columns to cells."""
    if rows := [row for row in rows if len(row) > 1]:
        titles = list(dict.fromkeys(column for row in rows for column in row))
        lines = [titles, ["---", *["--:"] * (len(titles) - 1)]]
        lines += [[row.get(column, "") for column in titles] for row in rows]
        print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n")


def is_held_out(path):
    return path.parent.name == "held_out"


def summary_row(name, results):
    trial = TRIALS[name]
    row = {"measure": name, "aim: mean": ratio(trial.mean, 0), "aim: worst": ratio(trial.worst, 0)}
    for prefix, held_out in (("", False), ("held out: ", True)):
        ratios = {p.stem: r.ratio for p, r in results.items() if r and is_held_out(p) == held_out}
        if ratios:
            worst = min(ratios, key=ratios.get)
            row[f"{prefix}mean"] = ratio(geometric_mean(ratios.values()), trial.mean)
            row[f"{prefix}worst"] = f"{ratio(ratios[worst], trial.worst)} {worst}"
    return row


def pipeline_row(path, results, in_full, in_brief):
    row = {"pipeline": path.stem + " (held out)" * is_held_out(path)}
    for name in (*in_full, *in_brief):
        if path in results.get(name, ()):
            result = results[name][path]
            if result and name in in_full:
                factor, unit = (1e3, "ms") if result.unit == "s" else (1, result.unit)
                pair = f"{number(result.ours * factor)} : {number(result.peer * factor)}"
                row[f"{name}, ours : Halide {unit}"] = pair
            row[name] = ratio(result.ratio) if result else "**failed**"
    return row


def notes_row(path, results):
    notes = results[path].notes if results.get(path) else {}
    return {name: number(value) for name, value in notes.items()}


def print_comparisons(paths, results):
    print_table("Summary", [summary_row(name, each) for name, each in results.items() if each])
    for title, (in_full, in_brief) in TABLES.items():
        rows = [pipeline_row(path, results, in_full, in_brief) for path in paths]
        notes = [notes_row(path, results.get(in_full[0], {})) for path in paths]
        if in_brief:  # The table is wide enough already.
            print_table(title, rows)
            title, rows = "Distance from the limits", [pipeline_row(p, {}, [], []) for p in paths]
        print_table(title, [row | more for row, more in zip(rows, notes, strict=True)])


def call_row(title, result):
    times = {"ours µs": number(result.ours * 1e6), "Halide µs": number(result.peer * 1e6)}
    return {"call": title, **times, "ratio": ratio(result.ratio)}


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else 'a processor'}, "
        f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}, "
        f"llvmlite {version('llvmlite')}, Halide {version('halide')}."
    )


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="pipelines (default: all, held-out ones too)")
    parser.add_argument("--keep", help="a file of results so far, to resume from and add to")
    return parser.parse_args()


def main():
    options, began = parse_options(), time.monotonic()
    paths = [*sorted(HERE.glob("pipelines/*.py")), *sorted(HERE.glob("held_out/*.py"))]
    if unknown := set(options.names) - {path.stem for path in paths}:
        sys.exit(f"There is no pipeline {', '.join(sorted(unknown))}.")
    paths = [path for path in paths if path.stem in options.names or not options.names]

    with shelve.open(options.keep) if options.keep else nullcontext({}) as kept:

        def take(key, measure, *args):
            """None if it fails."""
            if key not in kept:
                print(f"{time.monotonic() - began:4.0f} s: {key}", file=sys.stderr)
                try:
                    kept[key] = measure(*args)
                except SideError as failure:
                    print(f"FAILED {failure}", file=sys.stderr)
            return kept.get(key)

        results = {
            name: {
                path: take(f"{name} {path.stem}", MEASURES[trial.measure], path, trial.setting)
                for path in paths
                if can_take(path, trial.setting) and path.stem in (trial.only or [path.stem])
            }
            for name, trial in TRIALS.items()
        }
        explored = [path.stem for path in paths if path.stem in waits.SMALL_AND_LARGE]
        steps = {name: take(f"waits {name}", waits.measure, name) or {} for name in explored}
        tiny = take("calls", calls.measure)

    print(f"## Results\n\n{machine()}")
    if options.names:
        print(f"Of the pipelines, only these were run: {', '.join(options.names)}.")
    print_comparisons(paths, results)
    print_table("Tiny calls", [call_row(*item) for item in tiny.items()])
    in_ms = {
        name: {f"{k} ms": number(s * 1e3) for k, s in it.items()} for name, it in steps.items()
    }
    print_table("The explorer", [{"pipeline": name, **row} for name, row in in_ms.items()])
    sys.exit(not all(all(each.values()) for each in (*results.values(), steps)))


if __name__ == "__main__":
    main()
