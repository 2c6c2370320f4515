"""The page while it waits for the server, and while it has nothing to do."""

import pytest
from fastapi import FastAPI
from gradio import mount_gradio_app
from playwright.sync_api import expect

from encoder.service.host import Host
from encoder.ui.web.server import Demo
from tests.live import running
from tests.service.test_sharing import kept_busy


@pytest.mark.thorough
def test_the_page_says_that_it_waits_and_only_the_last_keystroke_is_run(open_page):
    host = Host(["tutorial"], device="cpu")
    demo = Demo(host)
    with running(mount_gradio_app(FastAPI(), demo, "/", **demo.gradio_options({}))) as url:
        page = open_page(f"{url}/")
        first = page.tab.input_value("#sentence textarea")
        with kept_busy(host.compute_thread) as queue:
            queue(host.compute_thread.call, list, visitor="another")
            page.tab.fill("#sentence textarea", "one")
            expect(page.tab.locator("#queue")).to_contain_text("ahead of yours: 2")
            with page.tab.expect_request(lambda sent: sent.url.endswith("update") and "one two" in sent.post_data):
                page.tab.fill("#sentence textarea", "one two")
            expect(page.tab.locator("#tokens")).to_contain_text("two")
        assert page.settle().text("#queue") == page.text("#trouble") == ""
        assert {request.text for request, _ in host.traces.stored()} == {first, "one two"}
        page.leave().tab.goto("about:blank")


@pytest.mark.thorough
def test_an_idle_page_asks_for_no_frames(open_tiny_page):
    tab = open_tiny_page().tab
    tab.evaluate("""() => {
      const requestFrame = requestAnimationFrame;
      window.lastAsked = performance.now();
      window.requestAnimationFrame = (callback) => ((lastAsked = performance.now()), requestFrame(callback));
    }""")
    tab.wait_for_function("performance.now() - lastAsked > 300", polling=100, timeout=10_000)


@pytest.mark.thorough
@pytest.mark.parametrize(("first", "second"), [("update", "tokens"), ("tokens", "update")])
def test_a_reply_that_comes_during_a_click_does_not_take_the_button_away(open_tiny_page, first, second):
    page, held = open_tiny_page(), {}
    tab = page.tab.locator("#tab-inside")

    def hold_the_first(route):
        if held.setdefault(route.request.url.rpartition("/")[2], route) is not route:
            route.continue_()

    page.tab.route("**/explorer/{update,tokens}", hold_the_first)
    page.tab.fill("#sentence textarea", "the cat saw a dog " * 5)  # its tokens will push the tabs down
    while len(held) < 2:
        tab.hover()
    before = tab.bounding_box()
    page.tab.mouse.down()
    with page.tab.expect_response(f"**/explorer/{first}"):
        held[first].continue_()
    page.tab.wait_for_timeout(200)
    assert tab.bounding_box() == before
    page.tab.mouse.up()
    held[second].continue_()
    expect(tab).to_have_attribute("aria-selected", "true")
    assert page.settle().tab.locator("#tab-inside").bounding_box()["y"] > before["y"]
