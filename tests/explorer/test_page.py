"""The front end, on the saved page that it shares with the widget."""

import re
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

import halide_nb as hl
from tests.explorer.firefox import firefox
from tests.explorer.pipelines import make_blur

MARKUP = "</script><img src=x onerror='document.title=1'> \N{HOT BEVERAGE}\N{FILM FRAMES}"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    out, src = make_blur()
    ex = hl.explore(out, {src: np.ones((130, 258), np.uint16)}, (256, 128))
    ex.schedule(f"out.vectorize(x, 16)  # {MARKUP}\nrows.compute_at(out, y).vectorize(x, 16)")
    ex.history[1].for_target("riscv-64-linux-rvv")
    return ex.save_html(tmp_path_factory.mktemp("page") / "blur.html")


@pytest.fixture
def saved(page, file):
    errors = []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(file.as_uri())
    yield page
    assert errors == []


def pane(page, title):
    return page.get_by_role("region", name=title, exact=True)


def toggle(page, title):
    page.get_by_role("group", name="Panes").get_by_role("button", name=title, exact=True).click()


def cursor_line(page):
    return page.evaluate("""() => {
        const node = getSelection().focusNode;
        const element = node instanceof Element ? node : node.parentElement;
        return element.closest(".cm-line").textContent;
    }""")


def test_every_version_can_be_picked(saved):
    expect(pane(saved, "Conceptual Stmt")).to_contain_text("produce rows")
    saved.get_by_role("button", name="Version 0:").click()

    expect(saved.locator(".hnb-facts")).to_contain_text("out, version 0")
    expect(pane(saved, "Conceptual Stmt")).not_to_contain_text("produce rows")
    expect(saved.get_by_role("button", name="Export")).to_have_count(0)


def test_a_directive_lights_up_its_loop(saved):
    pane(saved, "Schedule").get_by_text("compute_at").click()

    lit = pane(saved, "Conceptual Stmt").locator(".hnb-linked")
    expect(lit.filter(has_text="vectorized")).not_to_have_count(0)


def test_a_jump_opens_its_pane(saved):
    toggle(saved, "Assembly")
    expect(pane(saved, "Assembly")).to_be_hidden()
    pane(saved, "Conceptual Stmt").locator(".hnb-jump").last.click()

    expect(pane(saved, "Assembly").get_by_role("textbox")).to_be_focused()
    expect(
        pane(saved, "Assembly").locator(".hnb-linked", has_text=cursor_line(saved)).first
    ).to_be_in_viewport()


def test_a_branch_leads_to_its_label(saved):
    branches = pane(saved, "Assembly").locator(".cm-line:not(:has-text(':')) .hnb-branch")
    expect(pane(saved, "Assembly").locator(".hnb-linked").first).to_be_attached()
    branch = branches.last.element_handle()
    label = branch.inner_text()
    branch.click()

    assert cursor_line(saved) == f"{label}:"


def test_the_layout_is_set_by_keyboard_and_remembered(saved):
    saved.get_by_role("button", name="Stmt", exact=True).press("Enter")
    width = pane(saved, "Assembly").bounding_box()["width"]
    saved.get_by_role("separator", name="Resize Assembly").press("ArrowLeft")
    saved.reload()

    expect(pane(saved, "Stmt").locator(".hnb-keyword").first).to_be_visible()
    assert pane(saved, "Assembly").bounding_box()["width"] == pytest.approx(width + 32, abs=2)


def test_the_theme_follows_the_system(saved):
    explorer = saved.locator(".hnb-explorer")
    expect(explorer).to_have_css("background-color", "rgb(255, 255, 255)")
    saved.emulate_media(color_scheme="dark")

    expect(explorer).not_to_have_css("background-color", "rgb(255, 255, 255)")


def test_the_users_text_stays_text(saved, tmp_path):
    expect(pane(saved, "Schedule").locator(".hnb-comment")).to_have_text(f"# {MARKUP}")

    x, f = hl.Var("x"), hl.Func(MARKUP)
    f[x] = hl.require(x < 9, x, MARKUP)
    saved.goto(hl.explore(f, size=[4]).save_html(tmp_path / "markup.html").as_uri())
    expect(pane(saved, "Conceptual Stmt")).to_contain_text(MARKUP)
    expect(saved.locator("img[src=x]")).to_have_count(0)


def test_hovering_explains_variables_and_instructions(saved):
    stmt = pane(saved, "Conceptual Stmt")
    lanes = (
        stmt.locator(".cm-line", has_text="vectorized rows.x_lane").locator(".hnb-keyword").first
    )
    expect(stmt.locator(".hnb-linked").first).to_be_attached()
    lanes.scroll_into_view_if_needed()
    box = lanes.bounding_box()
    saved.mouse.move(box["x"] + box["width"] + 30, box["y"] + 5, steps=3)
    expect(saved.get_by_role("tooltip")).to_contain_text("rows.x_lane: int32, in [0, 15]")

    instruction = pane(saved, "Assembly").locator(".hnb-linked .hnb-function").last.element_handle()
    name = instruction.inner_text().strip()
    instruction.click(position={"x": instruction.bounding_box()["width"] - 3, "y": 5})
    expect(saved.locator(".hnb-message")).to_contain_text(f"{name}: ")


def test_folding_and_searching_leave_the_costs_as_they_are(saved):
    stmt = pane(saved, "Conceptual Stmt")
    costs = stmt.locator(".hnb-computation .hnb-cost")
    expect(costs.first).to_have_attribute("title", re.compile("Computation: .* in all"))
    expect(stmt.locator(".hnb-movement .hnb-cost").first).to_be_attached()
    before = costs.first.get_attribute("style")

    stmt.locator(".cm-line", has_text="produce out").click()
    saved.keyboard.press("Control+Shift+[")
    expect(stmt).not_to_contain_text("produce rows")
    expect(costs.first).to_have_attribute("style", before)

    saved.keyboard.press("Control+f")
    saved.keyboard.type("produce rows\n")
    expect(stmt.locator(".cm-searchMatch-selected").first).to_be_visible()


def test_measured_cost_reaches_the_assembly(saved):
    saved.get_by_role("button", name="Measured").click()

    expect(saved.locator(".hnb-legend")).to_contain_text("samples")
    cost = pane(saved, "Assembly").locator(".hnb-cost").first
    expect(cost).to_have_attribute("title", re.compile("Measured: "))


def test_a_target_that_was_looked_at_is_in_the_page(saved):
    saved.get_by_label("Target", exact=True).select_option("riscv-64-linux-rvv")
    assembly = pane(saved, "Assembly")

    expect(saved.locator(".hnb-headline")).to_have_text("not timed", use_inner_text=True)
    expect(assembly.locator(".hnb-register").first).to_have_text("sp")
    assembly.locator(".hnb-function", has_text="addi").first.click()
    expect(saved.locator(".hnb-message")).to_contain_text("addi: Add a constant")


def test_the_page_works_in_firefox(file, tmp_path):
    with firefox(tmp_path) as browser:
        browser.open(file.as_uri())
        browser.wait_for("[aria-label=Assembly] .hnb-linked")
        browser.wait_for("[aria-label='Conceptual Stmt'] .hnb-cost")
        assert "version 1" in browser.text_of(".hnb-facts")

        browser.click("[aria-label='Collapse Assembly']")
        browser.wait_for("[aria-label=Assembly][hidden]")
        browser.click("[aria-label='Conceptual Stmt'] .hnb-jump")
        browser.wait_for("[aria-label=Assembly]:not([hidden]) .hnb-linked")


@pytest.mark.parametrize(
    ("output", "suffix", "title"),
    [
        ("stmt_html", ".stmt.html", "Stmt"),
        ("conceptual_stmt_html", ".conceptual.stmt.html", "Conceptual Stmt"),
    ],
)
def test_a_generator_writes_the_same_page(ex, page, tmp_path, output, suffix, title):
    generator = ex.export(tmp_path / "blur.py")
    command = [sys.executable, generator, "-o", tmp_path, "-e", output, "target=host"]
    subprocess.run(command, check=True)
    page.goto((tmp_path / f"blur{suffix}").as_uri())
    pane(page, title).locator(".hnb-jump").first.click()

    expect(pane(page, "Assembly").locator(".hnb-linked").first).to_be_attached()
