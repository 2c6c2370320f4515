"""The page in Chromium. Every test also checks that the console is clean and that no other host is asked."""

import json
import os

import numpy as np
import pytest
import torch
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import encoder
from encoder.catalogue import say
from encoder.ui.frame import TABS
from encoder.ui.lessons import LESSONS, SUBJECTS
from tests import oracle
from tests.live import CHROMIUM, Page, serving


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)(
            "Chromium is not on the PATH, nor named by $CHROMIUM"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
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


def assert_drawn(page, expected, chart="head"):
    np.testing.assert_allclose(np.nan_to_num(np.array(page.drawn(chart), dtype=float)), expected, atol=1e-5)


def test_type_click_a_head_switch_the_mask_and_move_the_slider(open_page, bert):
    page, text = open_page(), "the cat saw the other [MASK]"
    assert "paris\n0.417" in page.text("#predictions")
    page.type(text).click_cell("overview", 9, 2, 12, 12)
    assert page.text("#tokens").split()[2:4] == ["the", "1996"]
    assert_drawn(page, bert.run(text).attention[2, 9])
    page.choose("#mask", say("mask.causal"))
    assert_drawn(page, bert.run(text, mask="causal").attention[2, 9])
    assert page.drawn("head")[0][1] is None
    rows = len(page.drawn("overview"))
    page.fill("#layers", "4")
    assert len(page.drawn("overview")) * 3 == rows
    best = bert.run(text, mask="causal", layers=4).predictions()[0]
    assert f"{best.labels[0]}\n{best.probabilities[0]:.3f}" in page.text("#predictions")


def test_after_fast_typing_the_view_shows_the_last_text(open_page, bert):
    page, text = open_page().type(""), "the quick brown fox jumps over the lazy dog"
    assert page.text("#prompt") == say("prompt")
    page.tab.locator("#sentence textarea").press_sequentially(text, delay=8)
    assert_drawn(page.settle(), bert.run(text).attention[0, 0])
    assert page.tab.input_value("#sentence textarea") == text


def test_a_reply_does_not_break_off_pinyin_in_mid_word(open_page):
    page = open_page().type("")
    keyboard = page.context.new_cdp_session(page.tab)
    keyboard.send("Input.insertText", {"text": "我"})
    keyboard.send("Input.imeSetComposition", {"text": "xi", "selectionStart": 2, "selectionEnd": 2})
    assert page.settle().tab.input_value("#sentence textarea") == "我xi"
    keyboard.send("Input.insertText", {"text": "喜"})
    assert "bert-base-chinese" in page.settle().text("#input .notice")
    assert page.tab.input_value("#sentence textarea") == "我喜"


def test_bad_input_gets_one_sentence_and_the_page_keeps_its_state(open_page):
    page = open_page().choose("#mask", say("mask.self"))
    for text, cause in (("a " * 511, "513 tokens"), ("a " * 500_000, "1,000,000 characters")):
        assert cause in page.type(text).text(".notice.error")
        assert page.tab.input_value("#sentence textarea") == text
    page.type("a cat").fill("#hub-id", "no such model").click("form.inline button")
    assert "no such model" in page.text("#problem")
    page.tab.reload()
    assert_drawn(page.settle(), torch.eye(4))
    assert len(page.drawn("overview")) == len(page.drawn("overview")[0])  # still BERT's 12 by 12


def test_512_tokens_can_be_read_by_zooming_and_the_zoom_outlasts_a_change_of_head(open_page):
    page = open_page().type("a " * 200 + "red green blue " + "a " * 307)
    assert len(page.drawn("head")) == 512
    page.drag("head", (185, 185), (215, 215), 512).drag("head", (200, 200), (340, 340), 512).choose("#select-head", "3")
    assert "green" in page.tab.locator("#head .ytick").all_text_contents()


def test_markup_is_shown_letter_for_letter(open_page):
    words = ["<b>bold</b>", "<br>", "<img/src=x>", "$x$", "&amp;", "%{z}"]
    page = open_page()
    figure = encoder.views.attribution(words, {"alti": torch.ones(6)})
    page.tab.evaluate(
        "f => Plotly.newPlot(document.body.appendChild(Object.assign(document.createElement('div'), {id: 'own'})), f)",
        json.loads(figure.to_json()),
    )
    assert page.tab.locator("#own .xtick").all_text_contents() == words
    page.tab.evaluate("Plotly.Fx.hover('own', [{curveNumber: 0, pointNumber: 0}])")
    expect(page.tab.locator("#own .hovertext")).to_contain_text("<b>bold</b>")
    typed = "<b>bold</b> <img src=x> $x$ &amp;"
    page.type(typed).click("#tab-experiment").click("#tool-compare").click("#pin")
    assert "".join(page.tab.locator("#tokens .token > span").all_text_contents()[1:-1]).replace(
        "##", ""
    ) == typed.replace(" ", "")
    assert (
        page.tab.locator("#run-b .ytick").all_text_contents()
        == page.tab.locator("#tokens .token > span").all_text_contents()
    )
    assert typed in page.text("#panel")


def test_each_lesson_sets_the_controls_and_leads_to_its_chart(open_page):
    page = open_page(locale="zh-CN")
    for number, (name, lesson) in enumerate(LESSONS.items(), 1):
        page.choose("#lessons", f"{number}. {say(f'lesson.{name}', 'zh')}").click("#show-me")
        assert page.tab.input_value("#sentence textarea") == lesson.request.text
        expect(page.tab.locator(f"#{SUBJECTS[name]}")).to_be_in_viewport()
        expect(page.tab.locator("#lesson")).to_be_in_viewport()


def test_hovering_a_token_isolates_its_lines(open_page):
    page = open_page()
    starts = """plot => [...new Set(plot.data.filter(trace => trace.mode === 'lines')
        .flatMap(trace => trace.y.filter((y, n) => n % 3 === 0 && y !== null)))]"""
    assert len(page.tab.eval_on_selector("#lines .js-plotly-plot", starts)) == 9
    x, y = page.point("lines", 0, 4, 50, 9)
    page.tab.mouse.move(x - 25, y)
    assert page.tab.eval_on_selector("#lines .js-plotly-plot", starts) == [4]


def test_a_click_on_a_cell_shows_the_arithmetic_that_ends_in_its_weight(open_page, bert):
    page = open_page().click_cell("head", 4, 2, 9, 9)
    assert "“capital” → “france”" in page.text("#cell")
    assert page.text("#cell").endswith(f"= {bert.run(oracle.CAPITAL).attention[0, 0, 2, 4]:.4f}")


def test_paint_see_the_prediction_change_and_share_it(open_page, bert):
    page = open_page().click("#tab-experiment").drag("painter", (4, 0), (4, 8), 9)
    expected = bert.run(oracle.CAPITAL, interventions=[encoder.BlockToken(4)])
    best = expected.predictions()[0]
    assert "paris\n0.417" in page.text("#before")
    assert f"{best.labels[0]}\n{best.probabilities[0]:.3f}" in page.text("#predictions")
    assert page.click("#undo").tab.locator("#interventions").count() == 0
    link = page.click("#redo").click("#copy-link").tab.input_value("#copied")
    other = open_page(link)
    assert_drawn(other, expected.attention[0, 0], "painter")
    assert other.text("#predictions") == page.text("#predictions")
    assert "damaged" in open_page(link[:-9]).text("#problem")


def test_the_page_works_by_keyboard(open_page):
    page = open_page()

    def tab_to(selector):
        for _ in range(120):
            page.tab.keyboard.press("Tab")
            if page.tab.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    def press(*keys):
        for key in keys:
            page.tab.keyboard.press(key)
        page.settle()

    tab_to("#overview .plot")
    press("ArrowRight", "ArrowDown", "ArrowDown", "Enter")
    assert page.text("#head h2") == "Layer 2, head 1"
    tab_to("#tab-experiment")
    press("Enter")
    tab_to("#painter .plot")
    press("ArrowRight", "ArrowRight", "Enter")
    assert page.drawn("painter")[0][1] is None
    press("Control+z")
    assert page.drawn("painter")[0][1] > 0


def test_a_sweep_fills_in_and_a_click_applies_the_knock_out(open_page, bert):
    page = open_page().click("#tab-experiment").click("#tool-sweep").run_job("sweep-job")
    scores = bert.sweep(oracle.CAPITAL)
    assert_drawn(page, scores, "sweep")
    page.click_cell("sweep", 10, 8, 12, 12)
    assert "Layer 8, head 10" in page.text("#interventions")
    assert f"paris\n{bert.run(oracle.CAPITAL).predictions()[0].probabilities[0] + scores[8, 10]:.3f}" in page.text(
        "#predictions"
    )
    assert page.click("#interventions button").tab.locator("#before").count() == 0


def test_a_chosen_metric_is_measured_and_named_on_each_tab(open_page, bert):
    metric = encoder.LogitDifference("paris", "rome")
    source = "The capital of Italy is [MASK]."
    page = open_page().click("#tab-explain").choose("#metric", say("metric.logit_difference"))
    assert say("metric.needs_two") in page.text("#panel")
    page.fill("#target", "paris").fill("#other", "rome").tab.keyboard.press("Enter")
    assert metric.describe() in page.settle().text("#lens h2")
    assert page.text("#lens-table").endswith(f"{bert.score(oracle.CAPITAL, metric):.3f}")
    page.click("#tab-experiment").click("#tool-patch").fill("#source-sentence", source).run_job("patch-job")
    assert metric.describe() in page.text("#patch-heads figcaption")
    assert_drawn(page, bert.patch(source, oracle.CAPITAL, metric=metric).by_head, "patch-heads")


def test_integrated_gradients_show_progress_and_can_be_cancelled(open_page):
    page = (
        open_page().type("the cat sat on a mat . " * 8 + "[MASK]").click("#tab-explain").click("#gradients-job button")
    )
    expect(page.tab.locator("#gradients-job")).to_contain_text("of 64", timeout=30_000)
    page.click("#gradients-job button")
    expect(page.tab.locator("#gradients-job")).to_contain_text(say("job.stopped"), timeout=30_000)


def test_downloads(open_page, browser, bert, tmp_path):
    page, expected = open_page(), bert.run(oracle.CAPITAL)
    assert page.download("#head .saves button >> nth=1").read_bytes().startswith(b"\x89PNG")
    assert "Layer 0, head 0" in page.download("#head .saves button >> nth=0").read_text()
    assert "capital" in page.download("#download-head").read_text()
    oracle.assert_close(encoder.load_trace(page.download("#download-trace")).attention, expected.attention, 1e-5)
    (tmp_path / "report.html").write_bytes(
        page.type("</script><b>x [MASK]").click("#tab-explain").download("#download-report").read_bytes()
    )
    offline = browser.new_context(offline=True).new_page()
    offline.goto((tmp_path / "report.html").as_uri())
    expect(offline.locator(".js-plotly-plot")).to_have_count(7)
    assert "</script><b>x [MASK]" in offline.inner_text("dl")


def test_an_uploaded_corpus_is_measured_and_an_example_opens_in_the_explorer(open_page, tmp_path):
    (tmp_path / "mine.csv").write_text("Reviews\nid;Review\n1;A fine film\n2;Too long, too slow\n")
    page = open_page().click("#tab-corpus")
    page.tab.set_input_files("#corpus-upload", tmp_path / "mine.csv")
    expect(page.tab.locator("#corpus-job")).to_contain_text("id, Review", timeout=30_000)
    assert "2 sentences" in page.fill("#column", "review").run_job("corpus-job").text("#corpus-summary")
    assert len(json.loads(page.download("#download-corpus_json").read_text())["heads"]) == 144
    page.click("#head-examples button >> nth=0")
    assert page.tab.input_value("#sentence textarea") in ("A fine film", "Too long, too slow")
    assert page.tab.locator("#cell").is_visible()


def test_train_stop_scrub_download_and_reopen(open_page, tmp_path):
    page = open_page().click("#tab-train").click("#train-job button")
    page.tab.wait_for_function("document.querySelector('#snapshot')?.max > 3", timeout=60_000)
    page.click("#train-job button").tab.wait_for_selector("#open-model")
    latest = page.settle().drawn("snapshot-head")
    assert page.fill("#snapshot", "0").drawn("snapshot-head") != latest
    (tmp_path / "model.zip").write_bytes(page.download("#download-model").read_bytes())
    assert_drawn(page.click("#open-model"), latest)
    other = open_page().click("#tab-train")
    other.tab.set_input_files("#model-upload", tmp_path / "model.zip")
    other.tab.wait_for_selector("#head")
    assert_drawn(other.settle(), latest)


@pytest.mark.parametrize(
    ("language", "options"),
    [("en", {"locale": "en-GB"}), ("zh", {"locale": "zh-CN", "color_scheme": "dark", "width": 390})],
)
def test_every_tab_draws_in_the_browsers_language_with_no_serious_accessibility_finding(open_page, language, options):
    page = open_page(**options)
    charts = dict(
        zip(TABS, ["overview", "tensor", "paths", "lens", "painter", "clusters", "snapshot-heads"], strict=True)
    )
    for tab, chart in charts.items():
        assert page.click(f"#tab-{tab}").text(f"#tab-{tab}") == say(f"tab.{tab}", language)
        if tab == "train":
            page.fill("#steps", "5").tab.keyboard.press("Enter")
        if tab in ("corpus", "train"):
            page.settle().run_job(f"{tab}-job")
        assert page.tab.locator(f"#{chart} .main-svg").first.is_visible()
        assert ("。" in page.text(f"#{chart} figcaption p")) == (language == "zh")
        assert page.tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        findings = Axe().run(page.tab).response["violations"]
        assert [
            (each["id"], each["nodes"][0]["html"]) for each in findings if each["impact"] in ("serious", "critical")
        ] == []
    assert say("error.tokens", language, count=513, model=oracle.BERT, limit=512) == page.type("a " * 511).text(
        ".notice.error"
    )
    assert page.click("#language").text("#tab-train") == say("tab.train", "zh" if language == "en" else "en")


def test_with_no_cache_and_no_network_the_page_opens_on_the_tutorials_encoder(open_page, tmp_path):
    with serving("--device", "cpu", env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}) as bare:
        page = (
            open_page(bare.url).type("我喜欢猫").choose("#heads", "2").fill("#layers", "5").choose("#select-layer", "4")
        )
        assert say("untrained") in page.text("#input")
        assert_drawn(
            page, encoder.build(encoder.Config(layers=5, heads=2), device="cpu").run("我喜欢猫").attention[4, 0]
        )
        assert "could not be downloaded" in page.click("#input .notice button").text("#problem")
        page.tab.goto("about:blank")
