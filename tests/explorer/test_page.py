"""The front end, on the saved page that it shares with the widget."""

import pytest
from playwright.sync_api import expect

import halide_nb as hl

MARKUP = "</script><img src=x onerror='document.title=1'> \N{HOT BEVERAGE}\N{FILM FRAMES}"


@pytest.fixture
def saved(ex, page, tmp_path):
    ex.schedule(f"out.vectorize(x, 16)  # {MARKUP}\nrows.compute_at(out, y).vectorize(x, 16)")
    errors = []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(ex.save_html(tmp_path / "blur.html").as_uri())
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
    saved.get_by_role("button", name="Version 0").click()

    expect(saved.get_by_role("status")).to_contain_text("out, version 0")
    expect(pane(saved, "Conceptual Stmt")).not_to_contain_text("produce rows")
    expect(saved.get_by_role("button", name="Export")).to_have_count(0)


def test_a_directive_lights_up_its_loop(saved):
    toggle(saved, "Schedule")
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
    toggle(saved, "Schedule")
    expect(pane(saved, "Schedule").locator(".hnb-comment")).to_have_text(f"# {MARKUP}")

    x, f = hl.Var("x"), hl.Func(MARKUP)
    f[x] = hl.require(x < 9, x, MARKUP)
    saved.goto(hl.explore(f, size=[4]).save_html(tmp_path / "markup.html").as_uri())
    expect(pane(saved, "Conceptual Stmt")).to_contain_text(MARKUP)
    expect(saved.locator("img[src=x]")).to_have_count(0)
