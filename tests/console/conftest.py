import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.support import serving
from tests.support import require

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    require(chromium, "Chromium is not installed")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:
        yield browser


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("console") / "data") as server:
        yield server


@pytest.fixture
def page(browser, server):
    """Fails the test after any script error, breach of the content security policy, or request to another host."""
    faults = []
    with browser.new_context(
        base_url=server.url, viewport={"width": 1280, "height": 860}, reduced_motion="reduce"
    ) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda it: it.type == "error" and "status of 4" not in it.text and faults.append(it.text))
        page.on("request", lambda it: it.url.removeprefix("blob:").startswith(server.url) or faults.append(it.url))
        yield page
    assert not faults
