"""Regenerates docs/images: `python -m scripts.screenshots`. It needs Chromium and the two BERTs."""

from playwright.sync_api import sync_playwright

from encoder.service.models import BERT, CHINESE_BERT
from tests.live import CHROMIUM, ROOT, Page, serving

FOLDER = ROOT / "docs" / "images"


def save(page, name, top=None, height=940):
    """From the top of the page, or of the tabs."""
    page.tab.mouse.move(0, 0)
    page.tab.evaluate("document.activeElement.blur(); scrollTo(0, 0)")
    page.tab.wait_for_timeout(1200)  # for the last tooltip to go
    box = page.tab.locator(top or "#page").bounding_box()
    clip = {"x": max(0, box["x"] - 8), "y": box["y"], "width": box["width"] + 16, "height": min(height, box["height"])}
    page.tab.screenshot(path=FOLDER / f"{name}.png", clip=clip, full_page=True)


def main():
    FOLDER.mkdir(exist_ok=True)
    with serving("--model", BERT) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = Page(browser, server.url).click_cell("overview", 10, 8, 12, 12)
        save(page, "attention", height=1030)
        save(page.click("#tab-inside"), "inside", "#main", 1180)
        save(page.click("#tab-activations"), "activations", "#main", 1580)
        save(page.click("#tab-explain").run_job("gradients-job"), "explain", "#main", 1130)
        save(page.click("#tab-corpus").run_job("corpus-job"), "corpus", "#main", 2100)
        save(page.click("#tab-train").run_job("train-job"), "train", "#main", 1050)
        dark = Page(browser, server.url, color_scheme="dark").click("#tab-experiment")
        save(dark.drag("painter", (4, 0), (4, 8), 9), "experiment", "#main", 780)
        chinese = (
            Page(browser, server.url, locale="zh-CN").choose("#model", CHINESE_BERT).type("中国的首都是[MASK]京。")
        )
        save(chinese.click_cell("overview", 3, 9, 12, 12), "chinese", height=1030)


if __name__ == "__main__":
    main()
