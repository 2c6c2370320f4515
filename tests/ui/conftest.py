"""Every test in a browser also checks that the console is clean and that no other host is asked."""

import os

import pytest
from playwright.sync_api import sync_playwright

from tests.live import CHROMIUM, Page, serving


@pytest.fixture(scope="session")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)(
            "Chromium is not on the PATH, nor named by $CHROMIUM"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="session")
def server(browser, bert):
    with serving("--device", "cpu", env={"HF_HUB_OFFLINE": "1"}) as process:
        yield process
        assert "Traceback" not in process.log.read_text()
        assert "encoder/" not in process.log.read_text()


@pytest.fixture
def open_page(browser, server):
    pages = []

    def open_one(url=server.url, **options):
        pages.append(Page(browser, url, **options))
        return pages[-1]

    yield open_one
    for page in pages:
        page.context.close()
        assert page.complaints == []
        assert [url for url in page.requested if not url.startswith(("http://127.0.0.1:", "data:", "blob:"))] == []
