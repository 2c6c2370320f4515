"""Every tab on a real picture model, in Chromium. `$SHOTS` names a folder for screenshots."""

import base64
import os
import re

import pytest
from playwright.sync_api import expect

from tests import oracle
from tests.pictures.oracle import CAT, DINOV2, SIGLIP, VIT
from tests.ui.test_browser_causes import look

LOOKS = [
    {"width": 1280, "height": 800},
    {"width": 390, "height": 844, "locale": "zh", "color_scheme": "dark"},
]
if os.environ.get("SWAP_SIZES"):
    LOOKS = [LOOKS[0] | {"locale": "zh", "color_scheme": "dark"}, {"width": 390, "height": 844}]
SEND_FILE = """([kind, content, name]) => {
  const carried = new DataTransfer();
  carried.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], name, { type: 'image/jpeg' }));
  const common = { bubbles: true, cancelable: true };
  const event = kind === 'drop'
    ? new DragEvent(kind, { ...common, dataTransfer: carried })
    : new ClipboardEvent(kind, { ...common, clipboardData: carried });
  document.querySelector('#panel').dispatchEvent(event);
}"""


@pytest.fixture(scope="module")
def url(serve, tiny_picture_model):
    oracle.require(VIT, SIGLIP, DINOV2[1])
    return serve(VIT, tiny_picture_model("siglip").folder)


def lit(page):
    return page.tab.eval_on_selector_all(
        "#tokens .token", "all => all.map(each => +each.style.getPropertyValue('--lit'))"
    )


@pytest.mark.thorough
@pytest.mark.parametrize("options", LOOKS, ids=["wide", "phone"])
def test_every_tab_works_on_a_picture(open_page, url, tiny_picture_model, options):
    page = open_page(url, **options)
    assert "cat" in page.text("#predictions")
    look(page, "attention", "#header")

    # Pointing at a patch lights its row of the chart, and asks the server nothing.
    weights, before = page.drawn("head")[90], len(page.requested)
    page.tab.hover("#token-90")
    top = max(*weights[1:], 3 / 197)
    assert lit(page)[1:] == pytest.approx([each / top for each in weights[1:]], abs=0.011)
    assert len(page.requested) == before
    tiles = page.tab.locator("#tiles canvas").evaluate("canvas => canvas.toDataURL()")
    page.click("#token-90").press("ArrowDown")
    assert page.tab.get_attribute("#token-104", "aria-selected") == "true"
    assert page.tab.locator("#tiles canvas").evaluate("canvas => canvas.toDataURL()") != tiles
    look(page.click("#head-0-3").choose("#mask", page.tab.inner_text("#mask option >> nth=3")), "window", "#header")
    page.choose("#mask", page.tab.inner_text("#mask option >> nth=0"))

    look(page.click("#tab-inside").click("[data-stage='embeddings.pixels']"), "inside", "#input")
    page.click("#tab-activations").click_cell("patch-cosines", 4, 5, 14, 14)
    assert page.drawn("patch-cosines")[5][4] == pytest.approx(1, abs=1e-5)
    look(page, "activations", "#depth")

    look(page.click("#tab-explain"), "explain", "#questions")
    before, after = map(float, re.findall(r"-?\d+\.\d{3}", page.click("#grey-strongest").text("#without p")))
    assert after < before - 1
    look(page, "greyed", "#attributions")

    page.click("#tab-experiment").drag("painter", (2, 4), (11, 7), 14)
    assert page.tab.locator("#interventions .chip").count() == 1 and page.tab.locator("#moved img").count() == 1
    look(page, "paint", "#tool-paint")
    assert page.press("Control+z").tab.locator("#interventions").count() == 0
    look(page.click("#tool-compare").click("#pin").click("#first-coffee"), "compare", "#tool-compare")

    page.pick_model(SIGLIP).click("#tab-explain").fill("#prompts", "a spoon\na cup of coffee\na cat")
    assert page.text("#predictions .guess >> nth=0").startswith("a cup of coffee")
    look(page, "prompts", "#header")
    page.pick_model(tiny_picture_model("siglip").folder.name)  # the real one would take a minute over the whole set
    page.click("#tab-corpus").run_job("evaluate-job")
    assert page.tab.locator("#cases img").count() == 10
    look(page, "dataset", "#cases")
    page.click("#cases .example >> nth=0")
    assert ".png" in page.text("#credit") and page.tab.locator("#attribution").count() == 1

    look(page.pick_model(DINOV2[1]).click("#first-astronaut").click("#tab-activations"), "registers", "#header")


@pytest.mark.thorough
def test_a_picture_is_chosen_dropped_or_pasted_and_outlives_a_reload_and_a_damaged_file(open_page, url):
    page = open_page(url)
    shown = page.tab.locator("#tokens img")
    page.tab.set_input_files("#picture input[type=file]", CAT.with_name("coffee.jpg"))
    expect(shown).to_have_attribute("alt", "coffee.jpg")
    for kind in ("drop", "paste"):
        page.tab.evaluate(SEND_FILE, [kind, base64.b64encode(CAT.read_bytes()).decode(), f"{kind}.jpg"])
        expect(shown).to_have_attribute("alt", f"{kind}.jpg")
    page.tab.evaluate(SEND_FILE, ["drop", "AAAA", "broken.jpg"])
    expect(page.tab.locator("#problem")).to_contain_text("broken.jpg")
    page.tab.reload()
    expect(page.settle().tab.locator("#tokens img")).to_have_attribute("alt", "paste.jpg")
