"""Times the explorer's front end. `benchmarks.waits` times its steps in Python.

python -m benchmarks.explorer slider   # a slider move on unsharp, in a real browser
python -m benchmarks.explorer page     # local_laplacian's page, likewise
python -m benchmarks.explorer html     # writing stmt_html after an edit, apart from compiling
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

import halide_nb as hl
from tests.compiling import yardstick
from tests.explorer.test_lab import run_all_cells
from tests.lab import running_lab

EXPLORE = """
import runpy, numpy as np, halide_nb as hl
pipeline = runpy.run_path({path!r})
out, parameters = pipeline["build"](hl, 0)
values, result = pipeline["inputs"](np.random.default_rng(0), 1)
ex = hl.explore(out, dict(zip(parameters, values)), result.shape[::-1])
ex
"""

# From the slider's event to the frame after the one with a time and all the new panes in it.
MOVE = """async (slider, position) => {
    const root = slider.closest(".hnb-explorer");
    const count = () => root.querySelectorAll(".hnb-history button").length;
    const isLoading = () => root.querySelector(".hnb-pane:not([hidden]) [aria-busy=true]");
    const frame = () => new Promise(requestAnimationFrame);
    const before = count(), start = performance.now();
    slider.value = position;
    slider.dispatchEvent(new Event("input"));
    while (count() === before || isLoading()) await frame();
    await frame();
    return performance.now() - start;
}"""

SCROLL = """async (scroller) => {
    const frame = () => new Promise(requestAnimationFrame), times = [];
    scroller.scrollTop = 0;
    for (let i = 0, last = await frame(); i < 120; i++) {
        scroller.scrollTop += 100;
        const now = await frame();
        times.push(now - last);
        last = now;
    }
    return times;
}"""


def exploring(name):
    return EXPLORE.format(path=str(Path(__file__).resolve().with_name("pipelines") / f"{name}.py"))


def slider(page, folder):
    """Each move is to a factor that has never been compiled."""
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [nbformat.v4.new_code_cell(exploring("unsharp"))]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata=metadata)
    nbformat.write(notebook, folder / "01_sharpen_a_photograph.ipynb")
    with running_lab(folder, folder) as address:
        page.goto(address)
        run_all_cells(page)
        times = []
        for position in (6, 7, 4, 3, 8):
            page.get_by_text("output checked").wait_for()
            page.get_by_text("predicted ").last.wait_for()
            page.wait_for_timeout(300)
            times.append(page.get_by_role("slider").first.evaluate(MOVE, position))
    print(
        f"slider to panes and a first timing: median {statistics.median(times):.0f} ms of", end=" "
    )
    print(", ".join(f"{each:.0f}" for each in times))


def saved_page(page, folder):
    scope = {}
    exec(exploring("local_laplacian"), scope)
    file = scope["ex"].save_html(folder / "page.html")
    start = time.perf_counter()
    page.goto(file.as_uri())
    assembly = page.get_by_role("region", name="Assembly")
    assembly.locator(".hnb-linked").first.wait_for(state="attached")
    opening = time.perf_counter() - start
    frames = sorted(assembly.locator(".cm-scroller").evaluate(SCROLL))
    print(f"page: {file.stat().st_size / 1e6:.2f} MB, opens in {opening * 1e3:.0f} ms")
    print(f"scrolling: median frame {statistics.median(frames):.0f} ms, worst {frames[-1]:.0f} ms")


def stmt_html(folder):
    for name in ("blur", "local_laplacian"):
        times = []
        for variant in range(5):
            out, parameters = yardstick(name).build(hl, variant)
            out.compile_to_callable(parameters)
            start = time.perf_counter()
            out.compile_to({hl.OutputFileType.stmt_html: folder / "out.html"}, parameters, name)
            times.append((time.perf_counter() - start) * 1e3)
        print(f"{name}: {times[0]:.0f} ms, then a median of {statistics.median(times[1:]):.0f} ms")


def in_browser(measure, folder):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 860})
        page.set_default_timeout(120_000)
        measure(page, folder)


def main():
    measures = {
        "slider": partial(in_browser, slider),
        "page": partial(in_browser, saved_page),
        "html": stmt_html,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    measure = measures[parser.parse_args().measure]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HALIDE_NB_CACHE_DIR"] = f"{folder}/cache"
        measure(Path(folder))


if __name__ == "__main__":
    main()
