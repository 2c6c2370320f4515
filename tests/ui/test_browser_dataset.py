"""The Dataset tab in Chromium."""

import pytest
from playwright.sync_api import expect

from encoder.catalogue import ASSETS, say
from tests import oracle
from tests.analysis.test_evaluation import SENTIMENT
from tests.ui.test_browser import assert_sound


def upload(page, folder, name, content):
    (folder / name).write_text(content, encoding="utf-8")
    page.tab.set_input_files("#corpus-upload", folder / name)
    expect(page.tab.locator("#corpus-file")).to_contain_text(name, timeout=30_000)
    return page.settle()


def press(page, selector):
    page.tab.focus(selector)
    return page.press("Enter")


@pytest.fixture
def sentiment_page(open_page):
    oracle.require(SENTIMENT)
    page = open_page(width=1366, height=768).pick_model(SENTIMENT)
    return page.click("#tab-corpus")


@pytest.mark.thorough
def test_the_worst_error_is_found_explained_and_left_by_keyboard(sentiment_page, tmp_path):
    page, sample = sentiment_page, ASSETS / "samples" / "reviews.tsv"
    expected = oracle.load_or_skip(SENTIMENT).evaluate(sample)
    worst = expected.worst_first[0]
    press(upload(page, tmp_path, "mine.tsv", sample.read_text(encoding="utf-8")), "#evaluate-job button")
    expect(page.tab.locator("#score-accuracy")).to_contain_text(f"{expected.accuracy:.3f}", timeout=120_000)
    page.settle().click_cell("confusion", *map(expected.labels.index, (worst.predicted, worst.label)), 2, 2)
    assert f"{worst.label} read as {worst.predicted}" in page.text("#chosen-cell")
    table = page.fill("#search", "e").text("#cases")
    assert_sound(page, "#main")

    press(page, "#cases .example >> nth=0")
    assert page.tab.input_value("#sentence textarea") == worst.text
    assert worst.predicted in page.text("#shaded-key")
    expect(page.tab.locator("#shaded")).to_be_in_viewport()

    assert press(page, "#back").text("#cases") == table
    assert page.tab.input_value("#search") == "e"
    expect(page.tab.locator(f"#row-{worst.row}")).to_be_in_viewport(ratio=1)


@pytest.mark.thorough
def test_an_encoding_and_the_labels_are_chosen_in_the_preview(sentiment_page, tmp_path):
    page = sentiment_page
    (tmp_path / "excel.csv").write_text("text;verdict\nA lovely café.;good\nAwful.;bad\nSo-so.;?\n", "cp1252")
    page.tab.set_input_files("#corpus-upload", tmp_path / "excel.csv")
    expect(page.tab.locator("#data .notice")).to_contain_text("Encoding menu", timeout=30_000)
    page.tab.select_option("#encoding", label="Western (Windows-1252)")
    assert "café" in page.settle().text("#preview")
    page.choose("#label-column", "verdict")
    for value, label in {"good": "POSITIVE", "bad": "NEGATIVE", "?": say("source.leave_out")}.items():
        page.tab.get_by_label(f"{value} stands for").select_option(label=label)
        page.settle()
    assert "1.000" in page.run_job("evaluate-job").text("#score-accuracy")
    assert "good → POSITIVE" in page.text("#evaluate-result")
    assert_sound(page, "#main")
