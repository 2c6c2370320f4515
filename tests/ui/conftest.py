"""Every test in a browser also checks that the console is clean, no fault is logged and no other host is asked."""

import os
from collections import defaultdict
from contextlib import ExitStack
from functools import partial

import pytest
from playwright.sync_api import sync_playwright

from encoder.service.host import Host
from tests import oracle
from tests.live import CHROMIUM, CHROMIUM_FLAGS, Page, hosting, serving
from tests.pages import Visitor
from tests.ui.many_models import serve_many


@pytest.fixture(scope="session")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)(
            "Chromium is not on the PATH, nor named by $CHROMIUM"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="session")
def server(browser):
    """`python app.py`, which opens on BERT."""
    oracle.require(oracle.BERT)
    with serving("--device", "cpu", env={"HF_HUB_OFFLINE": "1"}) as process:
        yield process
        assert "Traceback" not in process.log.read_text()
        assert "encoder/" not in process.log.read_text()


@pytest.fixture(scope="module")
def serve(browser, tmp_path_factory):
    """`serve(*models)` gives the address of a server in this process, which lasts until the module's tests end."""

    def start(*models, **options):
        host = Host(map(str, models), device="cpu", **options)
        servers.callback(host.clear)
        return servers.enter_context(hosting(host)).url

    with pytest.MonkeyPatch.context() as patch, ExitStack() as servers:
        patch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("uploads")))
        yield start


@pytest.fixture(scope="module")
def tiny_url(serve, tiny):
    return serve(tiny().folder)


@pytest.fixture(scope="session")
def spare_pages():
    """The tabs that earlier tests have left, by the options of their context."""
    return defaultdict(list)


@pytest.fixture
def open_page(browser, spare_pages, request, caplog):
    pages = {}  # each with the list to which it returns

    def open_one(url=None, width=1440, height=900, color_scheme="light", **options):
        url = url or request.getfixturevalue("server").url
        if spare := spare_pages[repr(options)]:
            spare[-1].tab.emulate_media(color_scheme=color_scheme)
            page = spare.pop().reopen(url, width, height)
        else:
            page = Page(browser, url, width, height, color_scheme=color_scheme, **options)
        pages[page] = spare
        return page

    yield open_one
    for page, spare in pages.items():
        page.leave()
        assert page.complaints == []
        assert [url for url in page.requested if not url.startswith(("http://127.0.0.1:", "data:", "blob:"))] == []
        spare.append(page)
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"] == []


@pytest.fixture
def open_tiny_page(open_page, tiny_url):
    """As `open_page`, on a tiny random BERT."""
    return partial(open_page, tiny_url)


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
