"""A saved file in the widget, as `halide-nb explore` serves it."""

import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from halide_nb.explorer.saved import document
from tests.explorer.test_live_editing import Widget
from tests.explorer.test_saving import SAMPLE


def test_marks_saved_text_the_second_opinion_and_the_save_button(page, tmp_path):
    file, marker, markup = tmp_path / "out.toml", tmp_path / "ran", "<img src=x onerror=alert(1)>"
    text = SAMPLE.read_text().replace(
        "# Each strip", f"open({str(marker)!r}, 'w').close()  # {markup}"
    )
    file.write_text(text.replace("before the edit", markup))
    command = [Path(sys.executable).with_name("halide-nb"), "explore", file, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as server:
        try:
            page.goto(next(it[0] for line in server.stdout if (it := re.search(r"http\S+", line))))
            tour(Widget(page), marker, markup, tmp_path)
        finally:
            server.kill()
    versions = document.read(file).versions
    assert (len(versions), versions[1].name) == (6, markup)


def tour(widget, marker, markup, folder):
    facts, schedule = widget.root.locator(".hnb-facts"), widget.pane("Schedule")
    history = widget.open("History")
    expect(history).to_contain_text("another machine")
    widget.button("Show version 1").click()
    expect(schedule).to_contain_text("nothing called lit")
    expect(facts).to_contain_text(markup)
    expect(widget.button("Restore version 1")).to_be_disabled()
    widget.page.screenshot(path=folder / "marked.png")

    widget.button("Show version 2").click()
    widget.expect_version(2)
    expect(facts).to_contain_text("Saved, and not compared")
    expect(schedule.get_by_label("Saved text")).to_have_value(re.compile(re.escape(markup)))
    widget.button("Second opinion").click()
    expect(widget.root.locator(".hnb-opinion")).to_contain_text("halide_nb's")
    widget.pane("Halide").get_by_role("button", name="Assembly").click()
    expect(widget.pane("Halide")).to_contain_text("pipeline")
    widget.page.screenshot(path=folder / "opinion.png")

    menu = widget.root.get_by_label("toned.compute")
    menu.focus()
    menu.select_option("compute_root()")
    widget.expect_version(4)
    assert not marker.exists()
    assert widget.root.locator("img[src=x]").count() == 0

    widget.button("Show version 2").click()
    widget.button("Run saved text").click()
    widget.expect_version(5)
    assert marker.exists()
    widget.button("Save").click()
    expect(widget.root.get_by_role("group", name="Export")).to_contain_text("Saved versions 0 to 5")
