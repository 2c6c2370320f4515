"""Every test in a browser also checks that the console is clean and that no other host is asked."""

import os

import pytest
from playwright.sync_api import sync_playwright

from tests.live import CHROMIUM, Page, serving
from tests.pages import Visitor
from tests.ui.many_models import serve_many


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


@pytest.fixture(scope="session")
def many_models(tiny, tiny_picture_model, tmp_path_factory):
    return serve_many(tiny, tiny_picture_model, tmp_path_factory.mktemp("many"))


@pytest.fixture
def visit_many(many_models, request, tmp_path, monkeypatch):
    """`visit_many("vit")` is a new visitor on that model, whose `go("bert")` chooses another."""
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    host, names = many_models

    def visit(model, **state):
        visitor = Visitor(host, request.node.name, request__model=names[model], **state).wait()
        visitor.go = lambda other: visitor.pick(names[other])
        return visitor

    return visit
