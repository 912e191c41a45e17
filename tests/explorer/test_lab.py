"""The tutorial, in real JupyterLab in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.lab import running_lab

EDITED = """%%schedule ex
sharp.split(y, yo, yi, 77).reorder(x, c, yi, yo).vectorize(x, 8).parallel(yo)
detail.compute_at(sharp, yi).vectorize(x, 8)
gray.compute_at(sharp, yo).vectorize(x, 8)"""


@pytest.fixture
def folder(page, tmp_path):
    with running_lab(tmp_path / "my tutorials", tmp_path) as address:
        page.goto(address)
        yield tmp_path / "my tutorials"
        page.close()


def run_all_cells(page):
    page.get_by_role("button", name="No", exact=True).click()  # JupyterLab's offer of news
    expect(page.get_by_text("Python 3 (ipykernel) | Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()


def cell_with(page, text):
    """Scrolls to a cell, since JupyterLab draws only those that are near the view."""
    cell = page.locator(".jp-CodeCell", has=page.locator(".jp-InputArea", has_text=text))
    notebook = page.locator(".jp-WindowedPanel-outer")
    notebook.evaluate("panel => panel.scrollTo(0, 0)")
    for _ in range(200):
        if cell.is_visible():
            break
        notebook.evaluate("panel => panel.scrollBy(0, 300)")
        page.wait_for_timeout(50)
    cell.scroll_into_view_if_needed()
    index = cell.get_attribute("data-windowed-list-index")
    return page.locator(f'.jp-CodeCell[data-windowed-list-index="{index}"]')


def replace_and_run(page, cell, text):
    cell.locator(".jp-InputArea .cm-content").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(text)
    page.keyboard.press("ControlOrMeta+Enter")


def test_tune_the_tutorials_pipeline_and_export_it(page, folder):
    run_all_cells(page)
    last = cell_with(page, "ex.save_html")
    expect(last.locator(".jp-OutputArea")).to_contain_text("sharpen.html")
    assert "@hl.generator" in (folder / "sharpen.py").read_text()

    cell = cell_with(page, "ex threads")
    stmt = cell.get_by_role("region", name="Conceptual Stmt")
    assembly = cell.get_by_role("region", name="Assembly")
    expect(cell).to_contain_text("sharp, version 4")
    expect(cell).to_contain_text("output checked")
    expect(assembly.locator(".hnb-linked").first).to_be_visible()
    before = stmt.inner_text(), assembly.inner_text()

    # An edit changes the panes, and is timed beside the version before it.
    replace_and_run(page, cell, EDITED)
    expect(cell).to_contain_text("sharp, version 5")
    expect(cell.locator(".hnb-headline")).to_have_text(
        re.compile(r"s.*(faster|slower|within noise).* at .*s.*output checked")
    )
    expect(stmt).not_to_have_text(before[0], use_inner_text=True)
    expect(assembly).not_to_have_text(before[1], use_inner_text=True)

    # A jump link leads to the statement's instructions, and Enter leads back.
    stmt.locator(".hnb-jump:visible").last.click()
    statement = stmt.locator(".hnb-linked").all_inner_texts()
    expect(assembly.get_by_role("textbox")).to_be_focused()
    expect(assembly.locator(".hnb-linked").first).to_be_attached()
    page.keyboard.press("Enter")
    expect(stmt.get_by_role("textbox")).to_be_focused()
    assert stmt.locator(".hnb-linked").all_inner_texts() == statement != []

    cell.get_by_role("button", name="Diff", exact=True).click()
    diff = cell.get_by_role("region", name="Diff")
    expect(diff.locator(".hnb-removed").first).to_contain_text("split(y, yo, yi, 32)")
    expect(diff.locator(".hnb-added").first).to_contain_text("split(y, yo, yi, 77)")

    cell.get_by_role("button", name="Picture", exact=True).click()
    expect(cell.get_by_role("img", name="sharp")).to_have_js_property("naturalWidth", 1800)

    # A schedule that fails names its line, and leaves the last good one in place.
    replace_and_run(page, cell, f"{EDITED}\ngray.compute_at(blur_x, x)")
    expect(cell.get_by_role("alert")).to_contain_text("line 5:  gray.compute_at(blur_x, x)")
    expect(cell).to_contain_text("sharp, version 5")
    expect(diff).to_be_visible()

    # Export asks before it replaces a file.
    cell.get_by_label("File to export to").fill("sharpen.py")
    page.keyboard.press("Enter")
    expect(cell.locator(".hnb-export output")).to_have_text("sharpen.py exists.")
    assert "77" not in (folder / "sharpen.py").read_text()
    cell.get_by_role("button", name="Replace").click()
    expect(cell.locator(".hnb-export output")).to_have_text("Wrote version 5 to sharpen.py.")
    assert "split(y, yo, yi, 77)" in (folder / "sharpen.py").read_text()

    # The explorer's own cell has followed along.
    expect(cell_with(page, "always the newest")).to_contain_text("sharp, version 5")

    # One that was asked to stay has stayed, with its own panes.
    first = cell_with(page, "hl.explore(sharp")
    expect(first).to_contain_text("sharp, version 0")
    expect(first.get_by_role("region", name="Loops")).to_contain_text("produce sharp:")
    expect(first.get_by_role("region", name="Assembly")).to_be_hidden()
