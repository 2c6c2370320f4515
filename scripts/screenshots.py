"""Regenerates docs/images: `python -m scripts.screenshots`. It needs Chromium, and downloads five models."""

import io

from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.common import EMBEDDING, SENTIMENT
from encoder.catalogue import say
from encoder.service.models import BERT
from tests.live import CHROMIUM, ROOT, Page, serving
from tests.pictures.oracle import VIT

FOLDER = ROOT / "docs" / "images"
WIDTH = 1366
HEIGHT = 768
# A screenshot leaves the mouse out, so the animation draws a dot where it is.
POINTER = """() => {
  const dot = document.body.appendChild(document.createElement("i"));
  dot.style = "position: fixed; z-index: 99; width: 16px; height: 16px; margin: -8px; border-radius: 50%;"
    + "background: #1b2230cc; border: 2px solid #fff; pointer-events: none; left: -20px";
  addEventListener("mousemove", (move) => Object.assign(dot.style, { left: `${move.x}px`, top: `${move.y}px` }));
}"""


def picture_of(page):
    return Image.open(io.BytesIO(page.settle().tab.screenshot())).convert("RGB")


def save(page, name, height=HEIGHT):
    page.tab.set_viewport_size({"width": WIDTH, "height": height})
    page.tab.mouse.move(0, 0)
    page.tab.evaluate("document.activeElement.blur(); document.querySelector('#panel').scrollTo(0, 0)")
    page.tab.wait_for_timeout(1200)  # for the charts to fit, and the last tooltip to go
    image = picture_of(page)
    has_photograph = page.tab.locator("#picture").count()  # which 256 colours would spoil
    (image if has_photograph else image.quantize(dither=Image.Dither.NONE)).save(FOLDER / f"{name}.png", optimize=True)


def animate(page):
    """Typing, pointing, choosing a head and cutting layers."""
    frames = []

    def hold(milliseconds):
        frames.append((picture_of(page), milliseconds))

    def point(selector, across=0.5, down=0.5):
        box = page.tab.locator(selector).bounding_box()
        page.tab.mouse.move(box["x"] + box["width"] * across, box["y"] + box["height"] * down)

    page.tab.evaluate(POINTER)
    hold(1800)
    page.type("")
    for word in ("The ", "capital ", "of ", "Japan ", "is ", "[MASK]."):
        page.tab.keyboard.insert_text(word)
        hold(380)
    hold(1000)
    for token in (2, 3, 5, 6):
        point(f"#token-{token}", 0.85, 0.9)
        hold(650)
    for head in ("2-0", "3-5"):
        page.click(f"#head-{head}")
        hold(1000)
    point("#layers", down=0.02)
    page.tab.mouse.down()
    for layers in range(12, 6, -1):
        point("#layers", down=0.03 + 0.94 * (12 - layers) / 11)
        hold(750)
    hold(1200)
    page.tab.mouse.up()
    palette = frames[0][0].quantize()  # one for all, so that only what changes is stored
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame, _ in frames)
    first.save(FOLDER / "tour.gif", save_all=True, append_images=rest, duration=[time for _, time in frames], loop=0)


def show_activations(page):
    page.type("The engineer by the river bank said that [MASK] was late.").click("#tab-activations").click("#token-6")
    page.click("#contexts-job button").tab.wait_for_selector("#matches", timeout=300_000)
    save(page.settle().click("#concept-gender").fill("#shared-depth", "8").fill("#steer-by", "2"), "activations", 1300)


def main():
    FOLDER.mkdir(exist_ok=True)
    with serving("--model", BERT) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        animate(Page(browser, server.url, WIDTH, HEIGHT))
        page = Page(browser, server.url, WIDTH, HEIGHT)
        save(page, "attention")
        save(page.click("#tab-inside"), "inside", 1150)
        show_activations(Page(browser, server.url, WIDTH, HEIGHT))
        save(page.click("#tab-train").run_job("train-job"), "train", 1450)
        explained = Page(browser, server.url, WIDTH, HEIGHT).pick_model(SENTIMENT).click("#tab-explain")
        save(explained.click("#shaded button:text-is('never')").run_job("faithfulness-job"), "explain", 1750)
        explained.click("#tab-corpus").choose("#corpus-file", say("corpus.reviews.tsv"))
        save(explained.run_job("evaluate-job"), "dataset", 1500)
        retrieval = Page(browser, server.url, WIDTH, HEIGHT).pick_model(EMBEDDING).click("#tab-explain")
        save(retrieval.click("#passages-example").click("#passage-4"), "retrieval", 1450)
        dark = Page(browser, server.url, WIDTH, 900, color_scheme="dark").click("#tab-experiment")
        save(dark.drag("painter", (4, 0), (4, 8), 9), "experiment", 900)
        seeing = Page(browser, server.url, WIDTH, HEIGHT).pick_model(VIT).click("#first-coffee").click("#tab-explain")
        save(seeing, "pictures", 860)
        chinese = Page(browser, server.url, WIDTH, HEIGHT, locale="zh-CN")
        save(chinese.from_menu("course", "button >> nth=6"), "chinese")


if __name__ == "__main__":
    main()
