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


@pytest.fixture(scope="session")
def spare_pages():
    return []


@pytest.fixture
def open_page(browser, server, spare_pages):
    pages = {}  # each with whether another test may use it afterwards

    def open_one(url=server.url, **options):
        is_usual = options.keys() <= {"width", "height"}
        page = spare_pages.pop().reopen(url, **options) if is_usual and spare_pages else Page(browser, url, **options)
        pages[page] = is_usual
        return page

    yield open_one
    for page, is_usual in pages.items():
        page.leave()
        assert page.complaints == []
        assert [url for url in page.requested if not url.startswith(("http://127.0.0.1:", "data:", "blob:"))] == []
        if is_usual:
            spare_pages.append(page)
        else:
            page.context.close()
