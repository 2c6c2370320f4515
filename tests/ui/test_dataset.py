"""The Dataset tab, without a browser."""

import csv
import io
import json
from functools import cache

import pandas
import pytest
import torch

from encoder.catalogue import say
from encoder.service.host import Host
from tests import oracle
from tests.pages import Visitor, text_of, walk
from tests.studies.helpers import PAIRS, ROWS, downloaded, run, upload


@pytest.fixture(scope="module")
def host_of():
    """One server for each set of folders, so that a model is loaded once."""
    return cache(lambda *folders: Host(map(str, folders), device="cpu"))


@pytest.fixture
def bring(host_of, request, tmp_path, monkeypatch):
    """A visitor who has uploaded these rows."""
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))

    def visit(folder, rows, others=(), **state):
        return upload(Visitor(host_of(folder, *others), request.node.name, view__tab="corpus", **state), rows)

    return visit


def listed(visitor):
    ids = [node["attributes"].get("id", "") for node in walk(visitor.find("cases"))]
    return [int(each.removeprefix("row-")) for each in ids if each.startswith("row-")]


def lines_of(cases):
    """Rows in memory count from 1, and the file has a header above them."""
    return [case.row + 1 for case in cases]


def test_nothing_runs_before_the_preview_and_the_columns_can_be_chosen(tiny, bring):
    model, _, folder = tiny("bert", "SequenceClassification")
    visitor = bring(folder, [{"id": n, "review": row["text"], "stars": row["label"]} for n, row in enumerate(ROWS)])
    assert ROWS[-1]["text"][:40] in text_of(visitor.find("preview"))
    assert visitor.find("evaluate-job")["attributes"]["data-status"] == ""
    assert "label's column" in run(visitor, "evaluate").errors[0]
    run(visitor.fill("label-column", "stars"), "evaluate")
    assert f"{model.evaluate(ROWS).accuracy:.3f}" in text_of(visitor.find("score-accuracy"))


def link_of(visitor):
    return {"do": "link", "fragment": visitor.set(panel="link").find("copied")["behaviour"]["value"].partition("#")[2]}


def test_a_link_holds_the_columns_chosen_in_a_sample_and_not_those_of_an_upload(tiny, bring):
    visitor = bring(tiny("bert", "SequenceClassification").folder, ROWS).fill("text-column", "label")
    reader = Visitor(visitor.host, "reader")
    assert reader.send(link_of(visitor)).state["source"]["text"] is None
    visitor.fill("corpus-file", "sample:reviews.tsv").fill("text-column", "label").fill("label-column", "text")
    assert reader.send(link_of(visitor)).state["source"] == visitor.state["source"]
    assert reader.find("text-column") == visitor.find("text-column")


def test_the_examples_are_sorted_searched_and_filtered_by_a_cell(tiny, bring):
    model, _, folder = tiny("bert", "SequenceClassification")
    visitor, expected = run(bring(folder, ROWS), "evaluate"), model.evaluate(ROWS)
    assert listed(visitor) == lines_of(expected.worst_first[:10])
    assert listed(visitor.click("next-page")) == lines_of(expected.worst_first[10:20])
    assert listed(visitor.click("sort-row").click("sort-row")) == list(range(25, 15, -1))
    worst = expected.worst_first[0]
    assert listed(visitor.fill("search", worst.text.upper())) == lines_of([worst])
    visitor.fill("search", "").click("worst-first")
    true, predicted = (expected.labels.index(label) for label in (worst.label, worst.predicted))
    visitor.send({"do": "confusion", "true": true, "predicted": predicted})
    alike = [case for case in expected.worst_first if (case.label, case.predicted) == (worst.label, worst.predicted)]
    assert listed(visitor) == lines_of(alike)
    bright = [series for series in visitor.figure("example-map")["data"] if series.get("showlegend", True)]
    assert sorted(point[0] for series in bright for point in series["customdata"]) == sorted(lines_of(alike))


def test_an_example_opens_under_the_settings_that_it_was_measured_with(tiny, bring):
    model, _, folder = tiny("bert", "SequenceClassification")
    visitor = run(bring(folder, ROWS, request__mask="causal", request__layers=2), "evaluate")
    expected = model.evaluate(ROWS, mask="causal", layers=2)
    assert text_of(visitor.find("fixed")) == say("evaluate.fixed", count=len(expected.fixed))
    assert say("job.outdated") in text_of(visitor.set(request__mask="self").find("evaluate-inputs"))
    request = visitor.click(f"row-{listed(visitor)[0]}").state["request"]
    assert (request["text"], request["mask"], request["layers"]) == (expected.worst_first[0].text, "causal", 2)
    assert visitor.find("shaded")
    exported = json.loads(downloaded(visitor.click("back"), "evaluate_json"))
    assert (exported["accuracy"], exported["settings"]["mask"]) == (expected.accuracy, "causal")
    first = next(csv.DictReader(io.StringIO(downloaded(visitor, "evaluate_csv").decode("utf-8-sig"))))
    assert json.loads(first["settings"]) == exported["settings"] | {"notes": exported["notes"]}


def test_a_second_model_brings_the_likeness_of_their_layers(tiny, bring):
    tuned, base = tiny("bert", "SequenceClassification"), tiny()
    visitor = run(
        bring(tuned.folder, ROWS, [base.folder], studies__evaluate__against=f"local:{base.folder.name}"), "evaluate"
    )
    expected = tuned.ours.evaluate(ROWS, against=base.ours).cka
    oracle.assert_close(visitor.drawn("cka", "y"), expected, 1e-5)


def test_a_point_of_the_pruning_curve_becomes_knock_outs(tiny, bring):
    model, _, folder = tiny("bert", "SequenceClassification")
    visitor = run(bring(folder, ROWS), "prune")
    *_, last = model.prune_steps(ROWS)
    oracle.assert_close(torch.tensor(visitor.scene["tiles"]["values"]), last.result.scores.flatten(), 1e-5)
    assert [each["customdata"][2] for each in visitor.figure("pruning-curve")["data"]] == [[4, 0], [4, 0]]
    applied = visitor.click("prune-4").state["request"]["interventions"]
    assert [(each["layer"], each["index"]) for each in applied] == last.result.order[:4]
    assert say("job.outdated") not in text_of(visitor.find("prune-inputs"))
    assert visitor.click("prune-0").state["request"]["interventions"] == []


def test_a_circuit_is_drawn_on_the_map(tiny, bring):
    model, _, folder = tiny()
    visitor = bring(folder, PAIRS)
    assert visitor.state["view"]["study"] == "circuit"
    *_, last = model.circuit_steps(PAIRS)
    values = run(visitor, "circuit").fill("kept", 3).scene["tiles"]["values"]
    assert {divmod(at, 4) for at, value in enumerate(values) if value is not None} == set(last.result.heads(3))
    assert visitor.figure("circuit-curve")["data"][1]["y"] == pytest.approx(last.result.curve.restored, abs=1e-4)


def test_a_probe_is_drawn_beside_its_control(tiny, bring):
    model, _, folder = tiny()
    probe, control, _ = run(bring(folder, ROWS), "probe").figure("probing")["data"]
    expected = model.probe(ROWS)
    assert probe["y"] == [each.value for each in expected.accuracy]
    assert control["y"] == [each.value for each in expected.control]


def test_the_mapping_of_labels_is_shown_asked_for_and_changed(tiny, bring):
    model, _, folder = tiny("bert", "SequenceClassification")
    rows = [row | {"label": 1 + n % 2} for n, row in enumerate(ROWS)]
    visitor = bring(folder, rows)
    assert "still open: 2" in text_of(visitor.find("label-mapping"))
    assert "from 0 or from 1" in run(visitor, "evaluate").errors[0]
    for found, index in (("1", 2), ("2", -1)):
        visitor.send({"do": "map_label", "found": found, "value": index})
    expected = model.evaluate(rows, labels={1: "blue", 2: None})
    shown = text_of(run(visitor, "evaluate").find("evaluate-result"))
    assert all(text in shown for text in (f"{expected.accuracy:.3f}", "1 → blue", "as asked: 12"))
    visitor.send({"do": "map_label", "found": "2", "value": 0})
    assert say("job.outdated") in text_of(visitor.find("evaluate-inputs"))


def test_a_sheet_and_an_encoding_can_be_chosen(tiny, bring):
    visitor = bring(tiny("bert", "SequenceClassification").folder, ROWS)
    with pandas.ExcelWriter(content := io.BytesIO()) as book:
        for title, rows in (("Train", ROWS), ("Test", ROWS[:7])):
            pandas.DataFrame(rows).to_excel(book, sheet_name=title, index=False)
    assert "several sheets" in upload(visitor, content.getvalue(), "a.xlsx").errors[0]
    run(visitor.fill("sheet", "Test"), "evaluate")
    assert len(listed(visitor)) == 7
    assert "Test" in text_of(visitor.find("evaluate-inputs"))
    assert "Encoding menu" in upload(visitor, "文本,标签\n很好看,red\n".encode("gbk"), "a.csv").errors[0]
    assert "很好看" in text_of(run(visitor.fill("encoding", "gb18030"), "evaluate").find("cases"))


def test_a_table_that_cannot_be_used_is_told_why(tiny, bring):
    def refusal(study):
        return text_of(visitor.click(f"study-{study}").click(f"{study}-job").wait().find(f"{study}-job"))

    visitor = bring(tiny("bert", "SequenceClassification").folder, b"text,label\ngood,\nbad,\n")
    assert "is left with a label" in refusal("evaluate")
    upload(visitor, b"text,label\ngood,Red\nfine,Red\n", "alike.csv")
    assert "Every label is 'Red'" in refusal("probe")
    assert say("evaluation.one_class", label="red") in text_of(run(visitor, "evaluate").find("panel"))
    upload(visitor, b"clean,corrupt,target,other\nthe cat,the dog,1,0\ncat,the cat,1,0\n", "pairs.csv")
    assert "In row 3 the clean sentence has 3 tokens and the corrupt one 4" in refusal("circuit")
