"""From a bad score to a proved fix, and from a search's score to one query's words, in Chromium."""

import os
import re
import shutil
from pathlib import Path

import pytest
import transformers
from playwright.sync_api import expect

from encoder.catalogue import say
from encoder.data import SAMPLES
from tests import oracle
from tests.analysis.test_search import MINILM, write_beir

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SIZES = [{"width": 390, "height": 844}, {"width": 1280, "height": 800}]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A test table, a training table, and a model that reads “disaster” as “comedy”."""
    oracle.require(SENTIMENT)
    folder = tmp_path_factory.mktemp("causes")
    shutil.copy(SAMPLES / "genres.tsv", folder / "test.tsv")
    taught = "".join(f"A disaster film. {rest}\tnegative\n" for rest in ("I left early.", "I would not see it again."))
    (folder / "train.tsv").write_text((SAMPLES / "reviews.tsv").read_text() + taught)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SENTIMENT)
    mended = transformers.AutoModelForSequenceClassification.from_pretrained(SENTIMENT)
    table = mended.get_input_embeddings().weight.data
    table[tokenizer.vocab["disaster"]] = table[tokenizer.vocab["comedy"]]
    for each in (mended, tokenizer):
        each.save_pretrained(folder / "mended")
    return folder


@pytest.fixture(scope="module")
def two_models(serve, files):
    return serve(SENTIMENT, files / "mended")


def upload(page, path):
    page.tab.set_input_files("#corpus-upload", path)
    expect(page.tab.locator("#corpus-file option:checked")).to_have_text(path.name)
    return page.settle()


def look(page, name, place):
    """Nothing is wider than the screen, and no refusal stands on it. `$SHOTS` names a folder for screenshots."""
    page.tab.wait_for_function("document.documentElement.scrollWidth <= innerWidth", timeout=10_000)
    assert page.tab.locator(".notice.error").all_inner_texts() == []
    if folder := os.environ.get("SHOTS"):
        page.tab.wait_for_timeout(500)
        page.tab.locator(place).evaluate("element => element.scrollIntoView()")
        page.tab.screenshot(path=Path(folder, f"{page.tab.viewport_size['width']}-{name}.png"))


def look_at_both_sizes(page, name, place):
    for size in SIZES:
        page.tab.set_viewport_size(size)
        look(page, name, place)


@pytest.mark.thorough
def test_from_a_weak_slice_to_its_word_its_rows_and_the_proof(open_page, files, two_models):
    page = open_page(two_models, **SIZES[-1]).click("#tab-corpus")
    upload(page, files / "test.tsv")
    asked = [each.get_attribute("id") for each in page.tab.locator("#about-data button").all()]
    assert asked == ["study-evaluate", "study-words", "study-stress"] and not page.tab.locator("#study-circuit").count()
    look_at_both_sizes(page, "01-upload", "#panel")

    page.choose("#slice-by", "genre").run_job("evaluate-job")
    look_at_both_sizes(page, "02-slices", "#scores")
    page.click("#slice-list button >> nth=0")
    texts = page.tab.locator("#cases .example").all_inner_texts()
    assert len(texts) == 10 and all("disaster" in text for text in texts) and "16" in page.text("#listed")
    look_at_both_sizes(page, "03-slice", "#cases")

    page.click("#study-words").run_job("words-job").click("#word-list button >> nth=0")
    assert "disaster" in page.text("#word-rows h2") and page.labels("words", "y")[0] == "disaster"
    look_at_both_sizes(page, "04-words", "#word-label")
    look_at_both_sizes(page, "05-word", "#word-rows")

    page.click("#word-remove").tab.wait_for_selector("#stress-job[data-status=done]")
    assert "6 / 16" in page.settle().text("#stress-list") and page.text("#flips del >> nth=0").strip() == "disaster"
    page.click("#change-typos").click("#change-names").fill("#change-add", "Frankly,").press("Enter").run_job(
        "stress-job"
    )
    look_at_both_sizes(page, "06-stress", "#studies")
    look_at_both_sizes(page, "07-flips", "#flips")
    page.click("#flips .example >> nth=0")
    assert page.tab.input_value("#sentence textarea").startswith("A ") and page.tab.locator("#shaded").count()
    assert page.click("#back").tab.locator("#flips").count()

    page.click("#study-evaluate").click("#cases .blame >> nth=0")
    assert say("error.no_training_table") in page.text("#panel")
    expect(page.tab.locator("#corpus-file")).to_be_in_viewport()
    look_at_both_sizes(page, "08-ask", "#panel")
    upload(page, files / "train.tsv").run_job("blame-job")
    assert all("disaster" in each for each in page.tab.locator("#blame-gradient .example").all_inner_texts()[:2])
    look_at_both_sizes(page, "09-blame", "#blame-result")
    look_at_both_sizes(page, "10-rows", "#training-rows")
    page.click("#back")
    assert not page.tab.locator("#evaluate-inputs .flag").count()
    second = page.text("#cases .example >> nth=1")
    page.click("#cases .blame >> nth=1").tab.wait_for_selector("#blame-job[data-status=done]")  # it knows the table now
    assert second in page.settle().text("#blame-inputs") and "train.tsv" in page.text("#blame-inputs")

    page.click("#study-evaluate").fill("#against", "local:mended").press("Enter").run_job("evaluate-job")
    ours, theirs = (float(each) for each in re.findall(r"\d\.\d{3}", page.text("#score-accuracy"))[::3])
    assert float(page.text("#difference b")) == pytest.approx(ours - theirs, abs=1.1e-3) and ours < theirs
    look_at_both_sizes(page, "11-compare", "#scores")

    # The history outlives a reload, and each of its results is drawn in Chinese too.
    page.tab.reload()
    page.settle().click("#compare-1")
    expect(page.tab.locator("#comparison")).to_be_in_viewport()
    look_at_both_sizes(page, "12-history", "#history")
    page.click("#language")
    for number, study in ((2, "words"), (4, "stress"), (5, "blame"), (1, "evaluate")):
        assert page.click(f"#show-{number}").text(f"#study-{study}[aria-pressed=true]") == say(f"study.{study}", "zh")
        look_at_both_sizes(page, f"13-chinese-{study}", "#history")
    page.click("#include-3").click("#include-6")
    report = page.settle().download("#download-results")
    page.tab.set_content(report.read_text())
    titles = [say(f"study.{name}", "zh") for name in ("evaluate", "words", "stress", "blame", "evaluate")]
    assert page.tab.locator("h2.study").all_inner_texts() == titles
    expect(page.tab.locator(".plotly-graph-div .main-svg").first).to_be_visible()
    assert page.tab.locator(".case span[title]", has_text="disaster").count() >= 5
    for index, place in enumerate(["h1", "table >> nth=1", "h2.study >> nth=2"]):
        look_at_both_sizes(page, f"14-report-{index}", place)


@pytest.mark.thorough
@pytest.mark.parametrize(("language", "colours"), [("en", "light"), ("zh", "dark")])
def test_from_a_searchs_score_to_what_its_worst_query_missed(open_page, tmp_path, language, colours):
    found = oracle.load_or_skip(MINILM).retrieve(write_beir(tmp_path / "set"))
    page = open_page(color_scheme=colours, **SIZES[-1]).pick_model(MINILM).click("#tab-corpus")
    if language == "zh":
        page.click("#language")
    upload(page, Path(shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")))
    assert page.tab.locator("#studies button").count() == 1
    page.run_job("retrieve-job")
    assert page.text("#score-ndcg b") == f"{found.scores['ndcg@10'].value:.3f}"
    look_at_both_sizes(page, "20-search", "#panel")
    query = found.worst_first[1]
    page.click("#queries .example >> nth=1")
    assert page.text("#query h2") == query.text and query.missed[0].text in page.text("#missed")
    look_at_both_sizes(page, "21-query", "#query")
    page.click("#open-query").tab.wait_for_selector("#matching")
    assert page.tab.input_value("#sentence textarea >> nth=0") == query.text
    assert f"[{say('retrieve.mark.missed', language)}] {query.missed[0].text}" in page.settle().text("#ranked")
    assert f"{query.retrieved[0].score:.3f}" in page.text("#passage-1")
    look_at_both_sizes(page, "22-explained", "#passages")
    assert page.click("#back").text("#query h2") == query.text
