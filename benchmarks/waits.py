"""Time the explorer's steps: python -m benchmarks.waits [PIPELINE ...]"""

import sys
import tempfile
import time
from functools import partial

from benchmarks.sides import ROOT, Setting, side

SMALL_AND_LARGE = ("blur", "harris", "local_laplacian")


def explorer_waits(hl, build, values):
    """Seconds for each step, in a worker. `build` makes a variant of the pipeline."""
    from halide_nb.language.snapshot import snapshot
    from halide_nb.language.source.schedules import schedule_text

    seconds = {}

    def timed(step, call):
        start = time.perf_counter()
        result = call()
        seconds[step] = time.perf_counter() - start
        return result

    output, params = build(0)
    inputs = dict(zip(params, values, strict=False))
    edited = schedule_text(*snapshot(build(1)[0]))
    ex = timed("`explore`", partial(hl.explore, output, inputs, values[-1].shape[::-1]))
    timed("first check", lambda: ex.history[0].check)
    version = timed("`ex.schedule`", partial(ex.schedule, edited))
    assert timed("next check", lambda: version.check).state == "passed"
    timed("Stmt and assembly", lambda: (version.stmt, version.assembly))
    with tempfile.TemporaryDirectory() as folder:
        timed("export to Python", partial(ex.export, f"{folder}/out.py"))
        timed("export to C++", partial(ex.export, f"{folder}/out.cpp"))
        timed("HTML page", partial(ex.save_html, f"{folder}/out.html"))
    return seconds


def measure(name):
    with side("halide_nb", ROOT / f"benchmarks/pipelines/{name}.py", Setting()) as ours:
        ours.ask("load", 1)
        return ours.ask("explorer_waits")


if __name__ == "__main__":
    for name in sys.argv[1:] or SMALL_AND_LARGE:
        print(
            f"{name}:", ", ".join(f"{step} {s * 1e3:.0f} ms" for step, s in measure(name).items())
        )
