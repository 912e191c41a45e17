"""The profile, the roofline and the traversal in a browser."""

import pytest
from playwright.sync_api import expect

SCHEDULE = """\
out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 16)
rows.store_at(out, yo).compute_at(out, yi).vectorize(x, 16)
"""
# The colour of the first point of each row.
COLUMN = """canvas => Array.from({ length: canvas.height }, (_, y) =>
    [...canvas.getContext("2d").getImageData(0, y, 1, 1).data])"""


@pytest.fixture
def open_pane(ex, page, tmp_path):
    ex.schedule(SCHEDULE)
    errors = []
    page.on("pageerror", errors.append)
    page.goto(ex.save_html(tmp_path / "blur.html").as_uri())

    def open_(title):
        page.get_by_role("group", name="Panes").get_by_role("button", name=title).click()
        return page.get_by_role("region", name=title, exact=True)

    yield open_
    assert errors == []


def test_the_table_leads_to_a_funcs_hottest_line(open_pane, page):
    pane = open_pane("Profile")
    expect(pane.get_by_role("row").filter(has_text="rows")).to_contain_text("1.23")
    expect(pane.get_by_role("img", name="Roofline")).to_contain_text("peak of")

    for name in ("rows", "out"):
        pane.get_by_role("button", name=name).click()
        lit = page.get_by_role("region", name="Conceptual Stmt").locator(".hnb-linked")
        expect(lit.filter(has_text=f"{name}[x, y] =")).to_have_count(1)


def test_the_traversal_plays_and_can_be_stepped_by_keyboard(open_pane):
    pane = open_pane("Traversal")
    slider, status = pane.get_by_role("slider", name="Step"), pane.locator("output")
    rows = pane.get_by_role("figure").filter(has_text="rows").locator("canvas")
    expect(status).to_contain_text("lanes at once")

    slider.press("End")
    expect(status).to_contain_text("task 3, free rows")
    expect(pane.get_by_role("button", name="Play")).to_be_visible()
    colours = rows.evaluate(COLUMN)
    assert [y for y, colour in enumerate(colours) if colour != colours[0]] == [8, 9, 16, 17]

    slider.press("Home")
    slider.press("ArrowRight")
    expect(status).to_have_text("1 / 165: task 1, compute rows, 16 lanes at once")
    assert [y for y, colour in enumerate(rows.evaluate(COLUMN)) if colour[3]] == [0]

    pane.get_by_role("combobox", name="Steps a second").select_option("1000")
    pane.get_by_role("button", name="Play").click()
    expect(status).to_contain_text("165 / 165")
