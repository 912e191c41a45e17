import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import halide_nb as hl
from tests.explorer.pipelines import make_blur


@pytest.fixture
def photo():
    return np.random.default_rng(0).integers(0, 256, (130, 258), np.uint16)


@pytest.fixture
def blur():
    return make_blur()


@pytest.fixture
def ex(blur, photo):
    out, src = blur
    explorer = hl.explore(out, inputs={src: photo}, size=(256, 128))
    yield explorer
    explorer.close()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "The browser tests need chromium on PATH. Run: make system-packages"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """A page at laptop size. Asking for anything from another machine fails the test."""
    with browser.new_context(viewport={"width": 1366, "height": 860}) as context:
        outside = []
        context.route(
            lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        context.set_default_timeout(60_000)
        yield context.new_page()
        assert outside == []
