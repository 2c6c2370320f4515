"""A text too long to keep its attention, on the page."""

import csv
import io
import json
import re

import pytest
import torch
from playwright.sync_api import expect

import encoder
from encoder import analysis
from encoder.catalogue import say
from encoder.service import work
from encoder.service.host import Host
from encoder.ui.page import ready_screen
from encoder.ui.web import downloads
from tests import oracle
from tests.pages import Visitor, shades, text_of, walk
from tests.runs.test_documents import LONG, MODERNBERT
from tests.ui.test_browser import assert_sound


@pytest.fixture
def reader(tiny):
    room = encoder.Limits(trace_bytes=tiny("modernbert").ours.plan(LONG).bytes_needed() * 3 // 4)
    host = Host([str(tiny("modernbert").folder)], device="cpu", limits=room)
    return Visitor(host, request__text=LONG, view__layer=1, view__head=2).wait()


def listed(visitor):
    return [float(text_of(node["children"][1])) for node in walk(visitor.find("targets")) if node["tag"] == "button"]


def test_a_word_shows_what_it_reads_and_the_head_zooms_to_its_cells(tiny, reader):
    full = tiny("modernbert").ours.run(LONG)
    reader.set(view__token=40, view__layer=0)
    words = analysis.shaded_words(full, full.attention[0, 2, 40])[0]
    assert listed(reader) == pytest.approx(sorted((each.score for each in words), reverse=True)[:5], abs=6e-4)
    assert "".join(text_of(reader.find("document")).split()) == "".join(LONG.split())
    edges = analysis.bin_edges(len(full.tokens))
    pooled = reader.drawn("pooled-head")
    assert pooled.max() == pytest.approx(float(full.attention[0, 2].max()), abs=1e-5)
    assert pooled[9, 70] == pytest.approx(
        float(full.attention[0, 2, edges[9] : edges[10], edges[70] : edges[71]].max()), abs=1e-5
    )
    reader.send({"do": "select_cell", "query": 50, "key": 90})
    oracle.assert_close(reader.drawn("head-detail"), full.attention[0, 2, 38:62, 78:102], 1e-5)
    oracle.assert_close(reader.run_copied_python()["row"], full.attention[0, 2, 50], 1e-5)
    assert not reader.errors


def test_typing_starts_no_run_and_the_last_one_stays_flagged(reader):
    before, job = listed(reader), reader.host.jobs.find(reader.name, "document")
    reader.set(request__text=f"{LONG} and")
    assert reader.host.jobs.find(reader.name, "document") is job and not reader.poll
    assert reader.find("document-outdated") and listed(reader) == before
    assert text_of(reader.click("document-job").wait().find("document")).rstrip().endswith("and")
    assert reader.find("document-outdated") is None
    assert text_of(reader.set(request__text=f"Another {LONG} one").wait().find("document")).startswith("Another")
    assert say("document.other_tabs") in text_of(reader.set(view__tab="inside").find("panel"))
    assert reader.set(request__text="a cat").find("tokens") and reader.find("document") is None


@pytest.mark.parametrize("method", ["lrp", "occlusion"])
def test_explain_shades_sentences_and_then_the_chosen_ones_words(tiny, reader, method):
    model = tiny("modernbert").ours
    scores = model.attribute(LONG, method=method, **{"by": "sentence"} if method == "occlusion" else {})
    reader.set(view__tab="explain", view__method=method).click(f"{method}-job").wait()
    (expected,) = analysis.shaded_sentences(model.run(LONG), scores)
    titles = [float(node["attributes"]["title"]) for node in walk(reader.find("document")) if node["tag"] == "button"]
    assert len(titles) > 1 and titles == pytest.approx([each.score for each in expected], abs=6e-4)
    if method == "lrp":
        words = analysis.sentences_in(analysis.shaded_words(model.run(LONG), scores)[0])[1]
        shown = shades(reader.click("sentence-1").find("shaded"))
        oracle.assert_close(shown, torch.tensor([each.score for each in words if each.positions]), 6e-4)
    oracle.assert_close(reader.run_copied_python()[method].scores, scores, 1e-4)


def pressed(visitor):
    return [
        text_of(each) for each in walk(visitor.find("document")) if each["attributes"].get("aria-pressed") == "true"
    ]


def word_button(visitor, word):
    return next(each for each in walk(visitor.find("document")) if each["tag"] == "button" and text_of(each) == word)


def downloaded(visitor, kind):
    return downloads.make(ready_screen(visitor.host, visitor.message()), kind)


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_a_long_text_opens_on_its_mask_wherever_that_has_moved_and_a_link_leads_back_to_it(reader):
    text = LONG.replace("[MASK]", "") + " A zebra is [MASK]."
    for typed in (text, f"The cat sat. {text}"):
        if reader.type(typed).wait().find("document-outdated"):
            reader.click("document-job").wait()
        assert pressed(reader) == ["[MASK]"] and reader.state["view"]["token"] is None
    assert pressed(reader.send(word_button(reader, "zebra")["behaviour"]["on"])) == ["zebra"]
    (link,) = (each for each in walk(reader.find("predictions")) if each["tag"] == "button")
    assert reader.find(link["attributes"]["data-reveals"])["tag"] == "mark"
    assert pressed(reader.send(link["behaviour"]["on"])) == ["[MASK]"]


def test_a_word_that_is_chosen_before_or_after_an_edit_is_the_same_word_in_the_next_run(reader):
    text = f"{LONG} A zebra and a yak."
    reader.type(text).click("document-job").wait().send(word_button(reader, "zebra")["behaviour"]["on"])
    assert pressed(reader.type(f"The cat sat. {text}")) == ["zebra"] and reader.find("earlier-text")
    assert pressed(reader.send(word_button(reader, "yak")["behaviour"]["on"])) == ["yak"]
    assert pressed(reader.click("document-job").wait()) == ["yak"] and not reader.find("earlier-text")


def test_the_pane_shows_a_new_text_and_not_the_one_that_was_explained(reader):
    reader.set(view__tab="explain").click("lrp-job").wait()
    assert text_of(reader.type(f"Another {LONG} one").wait().find("document")).startswith("Another")
    assert say("job.outdated") in text_of(reader.find("lrp-inputs"))


def test_sentences_that_a_stopped_occlusion_did_not_reach_are_not_measured(tiny, reader, monkeypatch):
    real = work.study

    def stopped_early(*arguments):
        for step in real(*arguments):
            if step.done and step.result:
                reader.host.jobs.stop(reader.name)
            yield step

    monkeypatch.setattr(work, "study", stopped_early)
    reader.set(view__tab="explain", view__method="occlusion").click("occlusion-job").wait()
    titles = [each["attributes"]["title"] for each in walk(reader.find("document")) if each["tag"] == "button"]
    reached = titles.index(say("not_measured"))
    assert reached and set(titles[reached:]) == {say("not_measured")} and reader.find("unmeasured")
    assert not re.search(r"\bnan\b", json.dumps(reader.tree))
    whole = tiny("modernbert").ours.attribute(LONG, method="occlusion", by="sentence").tolist()
    cells = [row["score"] for row in rows_of(downloaded(reader, "occlusion_csv"))]
    assert "" in cells
    assert all(float(cell) == pytest.approx(score, abs=1e-4) for cell, score in zip(cells, whole, strict=True) if cell)
    sentences = json.loads(downloaded(reader, "occlusion_json"))["sentences"]
    assert [each["score"] is None for each in sentences] == [title == say("not_measured") for title in titles]


@pytest.mark.parametrize("tab", ["explain", "inside"])
def test_the_copied_python_has_the_long_text_before_anything_is_computed(tiny, reader, tab):
    script = reader.set(view__tab=tab).run_copied_python()
    assert script["text"] == LONG and ("lrp" in script) == (tab == "explain")


def test_a_long_text_has_its_csv_its_trace_and_its_report_each_with_its_basis(tiny, reader, tmp_path):
    full = tiny("modernbert").ours.run(LONG)
    reader.set(view__token=40)
    assert all(reader.find(f"download-{kind}") for kind in ("head", "trace", "report"))
    rows = rows_of(downloaded(reader, "head"))
    oracle.assert_close(torch.tensor([float(row["weight"]) for row in rows]), full.attention[1, 2, 40], 1e-5)
    assert {"text": LONG, "layer": 1, "head": 2, "query": 40}.items() <= json.loads(list(rows[0].values())[-1]).items()
    (tmp_path / "trace").write_bytes(downloaded(reader, "trace"))
    saved = encoder.load_trace(tmp_path / "trace")
    oracle.assert_close(saved.attention_row(1, 2, 40), full.attention[1, 2, 40], 1e-5)
    report = downloaded(reader, "report").decode()
    assert saved.basis.text == LONG and "Computed on" in report and report.count("Plotly.newPlot") >= 2
    assert all(f"{weight:.3f}" in report for weight in listed(reader))


@pytest.mark.thorough
def test_three_thousand_words_under_the_default_limits(open_page, serve):
    oracle.require(MODERNBERT)
    text = " ".join(" ".join(oracle.LINES * 9).split()[:3000]) + " The capital of France is [MASK]."
    page = open_page(serve(MODERNBERT), width=1280, height=800)
    job, pane = page.type(text).tab.locator("#document-job"), page.tab.locator("#document")
    expect(job).to_contain_text("of 22", timeout=60_000)
    page.click("#document-job button")
    expect(job).to_have_attribute("data-status", "stopped", timeout=60_000)
    page.fill("#document-layers", "4").press("Tab").click("#document-job button")  # still too long to keep, and quicker
    expect(pane.locator("[aria-pressed=true]")).to_be_in_viewport(timeout=180_000)
    assert pane.locator(".word").count() > 3000 and pane.bounding_box()["height"] > 450
    page.settle().choose("#document-layer", "3").click("#document .word >> nth=1500")  # a global layer
    page.click("#targets .guess >> nth=4")
    expect(page.tab.locator("#target-5")).to_be_in_viewport()
    page.click_cell("pooled-head", 100, 20, 128, 128)
    tokens = int(re.sub(r"\D", "", page.text("#document-run span")))
    query, _, key, _ = map(int, re.findall(r"\d+", page.text("#head-detail h2")))
    assert (query, key) == pytest.approx((20 * tokens // 128, 100 * tokens // 128), abs=2)
    for _ in ("light", "dark"):
        assert_sound(page, "#page")
        page.click("#theme")
    page.click("#tab-explain").click("#lrp-job button")
    expect(page.tab.locator("#shaded")).to_be_visible(timeout=300_000)
    expect(page.settle().tab.locator(".whole-sentence[aria-pressed=true]")).to_be_in_viewport()
    assert_sound(page, "#page")
