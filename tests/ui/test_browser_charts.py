"""Charts' labels, zoom and exported images, in Chromium."""

import math
from itertools import combinations

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import encoder
from encoder import views
from encoder.catalogue import say
from tests import oracle

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FIFTEEN_TOKENS = "the old man saw a small dog near his house and gave [MASK]"
FORTY_TOKENS = (
    "after the long winter the farmer walked down to the river with his two sons to see whether the old stone "
    "bridge had survived the flood and could still carry a heavy cart to the market in town",
    "when spring came a woman and her three children went along the stream to find out if the wooden crossing was "
    "still standing after the storm so that they might bring their horse and wagon into the village",
)
BASIS = '<b>bold</b> <a href="x">$x$</a> &nbsp; &lt; ' + "w" * 120 + " 在全部句子上计算，未截断任何词元。" * 8
BOXES = "all => all.map(each => each.getBoundingClientRect().toJSON())"


def assert_readable(page, chart, axis):
    """Its labels are at least 9 pixels in size, and at least that far apart."""
    labels = page.tab.locator(f"#{chart} .{axis}tick text")
    (size,) = set(labels.evaluate_all("all => all.map(each => parseFloat(each.style.fontSize))"))
    places = labels.evaluate_all(f"all => all.map(each => each.transform.baseVal[0].matrix.{'fe'[axis == 'x']})")
    assert 9 <= size <= np.diff(sorted(places)).min()


def test_an_ordinary_sentence_keeps_every_label_beside_an_open_cell(open_page, bert):
    page = open_page(width=1280, height=800)
    for text, count in ((FIFTEEN_TOKENS, 15), (" ".join(FORTY_TOKENS[0].split()[:30]), 32)):
        tokens = bert.plan(text).tokens
        page.type(text).click_cell("head", 4, 2, count, count)
        assert page.tab.locator("#cell").is_visible() and len(tokens) == count
        for axis in "xy":
            assert page.labels("head", axis) == tokens
            assert_readable(page, "head", axis)


@pytest.mark.thorough
def test_which_tokens_match_labels_all_of_40_tokens_and_the_strongest_of_more(open_page):
    model = oracle.load_or_skip(MINILM)
    page = open_page(width=1280, height=800).pick_model(MINILM).click("#tab-explain")

    def match(first, second):
        page.type(first).fill("#pair textarea", second).run_job("matching-job")
        page.tab.locator("#match-links").scroll_into_view_if_needed()
        return model.plan(first).tokens, model.plan(second).tokens

    rows, columns = match(*FORTY_TOKENS)
    assert len(rows) == len(columns) == 40
    for chart, axis, tokens in (("matches", "y", rows), ("matches", "x", columns), ("match-links", "y2", columns)):
        assert page.labels(chart, axis) == tokens
        assert_readable(page, chart, axis)

    rows, columns = match("and so on " * 17 + "a tiger", "or else " * 13 + "the tiger" + " or else" * 13)
    scores = np.abs(page.drawn("matches"))
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    assert rows[row] == columns[column] == "tiger"
    for chart, axis in (("matches", "y"), ("match-links", "y"), ("match-links", "y2")):
        assert "tiger" in page.labels(chart, axis) and len(page.labels(chart, axis)) < len(rows)
        assert_readable(page, chart, axis)


@pytest.mark.thorough
def test_a_long_text_labels_its_strongest_cell_and_a_hover_names_any_other(open_page, bert):
    text = " ".join(map(str, range(150)))
    tokens = bert.plan(text).tokens
    page = open_page(height=1100).type(text).click("#head-2-0")
    query, key = divmod(int(np.argmax(page.drawn("head"))), 152)
    chosen = next(at for at in range(1, 40) if min(abs(at - query), abs(at - key)) > 9)  # its label goes before all
    assert tokens[chosen] in page.click(f"#token-{chosen}").labels("head", "y")
    assert tokens[query] in page.labels("head", "y") and tokens[key] in page.labels("head", "x")
    for axis in "xy":
        assert_readable(page, "head", axis)
    page.tab.evaluate(
        "cell => Plotly.Fx.hover(document.querySelector('#head .js-plotly-plot'), cell)",
        {"xval": key ^ 1, "yval": query ^ 1},
    )
    expect(page.tab.locator("#head .hovertext")).to_contain_text(f"{tokens[query ^ 1]} → {tokens[key ^ 1]}")


def test_a_double_click_shows_the_whole_of_the_text_that_is_there_now(open_page):
    page = open_page().type(FIFTEEN_TOKENS).drag("head", (1, 1), (5, 5), 15)
    assert page.span("head") < 5
    page.tab.mouse.dblclick(*page.point("head", 1, 1, 3, 3))
    expect(page.tab.locator("#head .ytick")).to_have_count(15)
    assert page.click("#head-0-0").span("head") == 15


@pytest.mark.thorough
def test_the_wheel_zooms_a_large_painter_and_a_stroke_keeps_the_zoom(open_page):
    page = open_page(height=1100).type(FORTY_TOKENS[0]).click("#tab-experiment")
    page.tab.mouse.move(*page.point("painter", 20, 20, 40, 40))
    page.tab.mouse.wheel(0, -100)
    expect(page.tab.locator("#painter .ytick")).not_to_have_count(40)
    page.drag("painter", (4, 4), (4, 8), 32)
    assert page.span("painter") == 32
    assert sum(row.count(None) for row in page.drawn("painter")) >= 5


def assert_nothing_overlaps(browser, file, parts):
    """In an exported SVG. Returns the text of its title, its caption and its footnote."""
    with browser.new_context() as context:
        tab = context.new_page()
        tab.goto(file.rename(file.with_suffix(".svg")).as_uri())
        (whole,) = tab.locator("svg").evaluate_all(BOXES)
        boxes = tab.locator(".annotation-text, .legend, .gridlayer, .hm, .xtitle").evaluate_all(BOXES)
        boxes = [box for box in boxes if box["width"]]
        assert len(boxes) == parts
        for one, other in combinations(boxes, 2):
            assert one["bottom"] <= other["top"] or other["bottom"] <= one["top"], (one, other)
        assert all(0 <= box["top"] < box["bottom"] <= whole["bottom"] for box in boxes)
        assert all(0 <= box["left"] < box["right"] <= whole["right"] for box in boxes)
        assert tab.locator("a, .annotation-text tspan:not(.line), .scrollbar[height]:not([height='0'])").count() == 0
        return tab.locator(".annotation-text").all_text_contents()


@pytest.mark.thorough
def test_the_faithfulness_charts_legend_is_exported_between_its_caption_and_its_curves(open_page, browser):
    page = open_page().type("a cat [MASK]").click("#tab-explain").run_job("faithfulness-job")
    title, caption, basis = assert_nothing_overlaps(browser, page.download("#faithfulness .saves button >> nth=0"), 6)
    assert basis == page.tab.get_attribute("#faithfulness", "data-basis")
    assert (title, caption) == (page.text("#faithfulness h2"), page.text("#faithfulness figcaption p"))


@pytest.mark.thorough
@pytest.mark.parametrize("count", [2, 60])
def test_a_legend_of_any_length_is_exported_whole(open_page, browser, count):
    figure = views.attribution(["a", "b"], {"alti": torch.ones(2), "lrp": torch.ones(2)})
    figure.add_traces([{"type": "bar", "y": [1], "name": f"series number {n}"} for n in range(count - 2)])
    page = open_page()
    with page.tab.expect_download() as started:
        page.tab.evaluate(
            """async figure => {
              const { saveFigure } = await import(new URL("explorer/web/chart_images.js", document.baseURI));
              await saveFigure(JSON.parse(figure), "svg", "chart");
            }""",
            figure.to_json(),
        )
    assert_nothing_overlaps(browser, started.value.path(), 5)


@pytest.mark.thorough
def test_an_export_prints_what_the_result_was_computed_on_as_text(open_page, browser):
    page = open_page()
    saves = [f"#head .saves button >> nth={index}" for index in range(3)]
    page.tab.eval_on_selector("#head", "figure => figure.removeAttribute('data-basis')")
    plain = [np.array(Image.open(page.download(save)).convert("L")) for save in saves[1:]]
    page.tab.eval_on_selector("#head", "(figure, basis) => figure.dataset.basis = basis", BASIS)
    *_, footnote = assert_nothing_overlaps(browser, page.download(saves[0]), 5)
    assert footnote.replace("\N{WORD JOINER}", "") == BASIS
    png, slide = (np.array(Image.open(page.download(save)).convert("L")) for save in saves[1:])
    assert len(png) > len(plain[0]) and slide.shape == (1080, 1920)
    for without, image in zip(plain, (png, slide), strict=True):  # only a footnote reaches the bottom left corner
        assert image[-90:, :120].min() < 200 < without[-90:, :120].min()


@pytest.mark.thorough
def test_the_untrained_encoders_summary_is_said_to_be_an_average_beside_a_peaked_row(open_page):
    page = open_page().pick_model("tutorial")
    trace = encoder.load("tutorial", "cpu").run(page.tab.input_value("#sentence textarea"))
    weights = torch.tensor(page.drawn("head"))
    entropies = torch.special.entr(weights).sum(-1) / math.log(len(weights))
    query = int(page.tab.get_attribute("#tokens [data-query]", "id").removeprefix("token-"))
    assert entropies[query] < 0.85 < entropies.mean()  # the head is broad, and the row that is shown is not
    weight, key = weights[query].max(0)
    reads = say("head.reads", query=trace.tokens[query], key=trace.tokens[key], weight=f"{weight:.2f}")
    assert page.text("#head-line").endswith(f"spreads its attention widely, on average over the tokens. {reads}")


@pytest.mark.thorough
def test_zero_on_a_signed_map_is_as_dark_as_the_page_but_white_in_a_saved_image(open_tiny_page):
    page = open_tiny_page().click("#tab-activations")
    plot = page.tab.locator("#hidden .js-plotly-plot")
    lightness = "plot => Math.max(...plot._fullData[0].colorscale.find(([at]) => at === 0.5)[1].match(/\\d+/g))"
    assert plot.evaluate(lightness) > 240
    page.click("#theme").tab.wait_for_function(f"plot => ({lightness})(plot) < 70", arg=plot.element_handle())
    assert "rgb(247, 247, 247)" in page.download("#hidden .saves button >> nth=0").read_text()
    assert "rgb(39, 46, 60)" in page.click("#tab-explain").tab.get_attribute("#legend i", "style")  # the map's too
