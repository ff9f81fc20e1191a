"""Headless Chromium, and what every page must keep to."""

import shutil
from contextlib import ExitStack
from io import BytesIO

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

PHONE, DESKTOP = {"width": 360, "height": 640}, {"width": 1280, "height": 720}
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
THEMES = "light", "dark"
_LEAST_CONTRAST = """() => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(x => x / 255)
        .map(x => x <= 0.04045 ? x / 12.92 : ((x + 0.055) / 1.055) ** 2.4)
        .reduce((sum, x, place) => sum + x * [0.2126, 0.7152, 0.0722][place], 0.05);
    const behind = node => (colour => colour.startsWith('rgba') ? behind(node.parentElement) : colour)(
        getComputedStyle(node).backgroundColor);
    return Math.min(...[...document.querySelectorAll('body *')]
        .filter(node => [...node.childNodes].some(child => child.nodeType === 3 && child.data.trim()))
        .filter(node => !node.matches('style, script'))
        .map(node => light(getComputedStyle(node)[node.closest('svg') ? 'fill' : 'color']) / light(behind(node)))
        .map(ratio => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def browser():
    """No wider in scope, because Playwright keeps an event loop running in this thread."""
    with sync_playwright() as playwright:
        yield (launched := playwright.chromium.launch(executable_path=CHROMIUM))
        launched.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a URL or some HTML. The test fails if a page logs an error, or asks for anything from elsewhere."""
    faults = []

    def open_page(source, viewport=PHONE, **options):
        if source.startswith("<"):
            (file := tmp_path / "page.html").write_text(source, "utf-8")
            source = file.as_uri()
        page = stack.enter_context(browser.new_context(viewport=viewport, **options)).new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith((source, "data:")) or faults.append(request.url))
        page.goto(source)
        if options.get("java_script_enabled", True):
            wait_for_tables(page)
        return page

    with ExitStack() as stack:
        yield open_page
    assert faults == []


def least_contrast(page):
    """Of any text against what is behind it, in either theme."""
    found = []
    for theme in THEMES[::-1]:
        page.emulate_media(color_scheme=theme)
        found.append(page.evaluate(_LEAST_CONTRAST))
    return min(found)


def assert_on_first_screen(page, texts):
    """The header must show each text without scrolling, on a phone and on a desktop."""
    for viewport in (PHONE, DESKTOP):
        page.set_viewport_size(viewport)
        for text in texts:
            box = page.locator("header").get_by_text(text).first.bounding_box()
            assert box["y"] + box["height"] <= viewport["height"], text
        assert page.evaluate("(bar => bar.scrollWidth - bar.clientWidth)(document.querySelector('.bar div'))") == 0


def printed(page):
    """The text of each sheet of A4."""
    return [" ".join(sheet.extract_text().split()) for sheet in PdfReader(BytesIO(page.pdf(format="A4"))).pages]


def wait_for_tables(page):
    for explorer in page.locator(".explorer").all():
        explorer.locator("output").wait_for(state="attached")  # some are folded away
