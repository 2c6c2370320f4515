"""Which of the model's labels a table's values stand for: by stated rules, and never by a guess."""

import ast
import json
import re
from types import SimpleNamespace

import pandas
import pyarrow
import pytest
from pyarrow import parquet

import encoder
from encoder.catalogue import ASSETS
from encoder.cli import main
from tests import oracle
from tests.analysis.test_evaluation import SENTIMENT

SENTIMENTS = ("POSITIVE", "NEGATIVE")
TOPICS = ("World", "Sports", "Business", "Science")
STARS = tuple("12345")
UNNAMED = ("LABEL_0", "LABEL_1")


@pytest.fixture(scope="module")
def model_with(tmp_path_factory):
    models = {}

    def make(labels):
        if labels not in models:
            folder = tmp_path_factory.mktemp("labels")
            oracle.save_tiny(folder, "bert", "SequenceClassification", id2label=dict(enumerate(labels)))
            models[labels] = encoder.load(folder, "cpu")
        return models[labels]

    return make


class Table(list):
    """As `datasets` holds one."""


def table(values, class_names=None):
    rows = Table({"text": line, "label": value} for line, value in zip(oracle.LINES, values, strict=False))
    rows.features = {"label": SimpleNamespace(names=class_names)}
    return rows


def labels_of(result):
    return [case.label for case in result.cases]


@pytest.mark.parametrize(
    ("labels", "values", "class_names", "given", "expected", "rule"),
    [
        (STARS, [1.0, 2.0, 4.0], None, None, ["1", "2", "4"], "names"),
        (STARS, ["1.0", "2", " 4"], None, None, ["1", "2", "4"], "names"),
        (STARS, [0, 1, 3], list(STARS), None, ["1", "2", "4"], "names"),
        (SENTIMENTS, [0, 1], ["negative", "positive"], None, ["NEGATIVE", "POSITIVE"], "names"),
        (SENTIMENTS, [0, 1], None, None, ["POSITIVE", "NEGATIVE"], "positions"),
        (SENTIMENTS, [True, True], None, None, ["NEGATIVE", "NEGATIVE"], "positions"),
        (SENTIMENTS, [0, 1], ["0", "1"], None, ["POSITIVE", "NEGATIVE"], "positions"),
        (UNNAMED, [0, 1], ["neg", "pos"], None, list(UNNAMED), "positions"),
        (TOPICS, [1, 2, 3, 4], None, None, list(TOPICS), "positions"),
        (TOPICS, [1, 2.0, "3"], None, {"1": "world", 2: "Sports", 3.0: None}, ["World", "Sports"], "given"),
        (SENTIMENTS, [0, 1], ["neg", "pos"], {"neg": "NEGATIVE", 1: "POSITIVE"}, ["NEGATIVE", "POSITIVE"], "given"),
        (SENTIMENTS, [0, 1], ["1", "2"], {"1": "NEGATIVE", "2": "POSITIVE"}, ["NEGATIVE", "POSITIVE"], "given"),
        (SENTIMENTS, ["meh", "positive"], None, {"meh": "NEGATIVE"}, ["NEGATIVE", "POSITIVE"], "given"),
        (SENTIMENTS, [0, 1, -1], None, {-1: None}, ["POSITIVE", "NEGATIVE"], "positions"),
        (SENTIMENTS, ["+", "-"], None, {"+": "POSITIVE", "-": "NEGATIVE"}, ["POSITIVE", "NEGATIVE"], "given"),
    ],
)
def test_the_rules_in_their_order(model_with, labels, values, class_names, given, expected, rule):
    result = model_with(labels).evaluate(table(values, class_names), labels=given)
    assert (labels_of(result), result.settings["labels"]["rule"]) == (expected, rule)


@pytest.mark.parametrize(
    ("labels", "values", "class_names", "given", "cause"),
    [
        (SENTIMENTS, [0, 1], ["neg", "pos"], None, r"0 \(neg\), 1 \(pos\).*POSITIVE, NEGATIVE.*labels=\{0: 'NEGATIVE'"),
        (TOPICS, [1, 2, 3], None, None, r"labels=\{1: 'Sports'.* or labels=\{1: 'World'"),
        (STARS, [0, 1, 4], None, None, r"labels=\{0: '1', 1: '2', 4: '5'\}"),
        (("1 star", "2 stars", "3 stars"), [0, 2], None, None, r"labels=\{0: '1 star'"),
        (UNNAMED, [0, 1], ["yes", "maybe", "no"], None, "labels="),
        (SENTIMENTS, [-1, 1], None, None, "'-1' in row 1"),
        (SENTIMENTS, ["+", "-"], None, None, r"has \+, -"),
        (SENTIMENTS, [0, 1], None, {0: "NEGATIVE"}, "'1' in row 2"),
        (SENTIMENTS, [0, 1], None, {0: "bad"}, "'bad', which is not the model's"),
        (SENTIMENTS, [0, 1], None, {"NEGATIVE": 0, "POSITIVE": 1}, "keys must be the table's values"),
        (SENTIMENTS, [0, 1], None, ["NEGATIVE"], "give a dictionary"),
    ],
)
def test_what_no_rule_settles_is_asked(model_with, labels, values, class_names, given, cause):
    with pytest.raises(encoder.InputError, match=cause):
        model_with(labels).evaluate(table(values, class_names), labels=given)


def test_each_mapping_that_a_refusal_offers_works_in_python_and_in_the_command(model_with, tmp_path, capsys):
    pandas.DataFrame(table([1, 2, 3])).to_csv(path := tmp_path / "a.csv", encoding="utf-16")
    oracle.save_tiny(tmp_path, "bert", "SequenceClassification", id2label=dict(enumerate(TOPICS)))
    question = model_with(TOPICS).read_labels(path, encoding="utf-16").question
    offers = re.findall(r"labels=(\{.*?\})", str(question))
    for offer, first in zip([*offers, "1=World,2=Sports,3=Business"], (1, 0, 0), strict=True):
        command = ["evaluate", str(path), "--model", str(tmp_path), "--encoding", "utf-16", "--json", "--labels", offer]
        assert main(command) == 0
        mapping = json.loads(capsys.readouterr().out)["settings"]["labels"]["mapping"]
        assert list(mapping.values()) == list(TOPICS[first : first + 3])
    assert model_with(TOPICS).evaluate(path, labels=ast.literal_eval(offers[0]), encoding="utf-16").count == 3


def test_a_reading_by_position_is_stated_in_every_output(model_with):
    model, rows = model_with(SENTIMENTS), table([0, 1] * 6)
    result = model.evaluate(rows)
    for text in (result.report(), repr(result), result.summary()["notes"][-2], model.prune(rows).notes()[0]):
        assert "by position: 0 → POSITIVE, 1 → NEGATIVE" in text
    assert "(text, label)" in result.report()
    assert "按位置" in result.report("zh")
    assert '""rule"": ""positions""' in result.to_csv().decode()


def test_a_reading_that_would_score_far_higher_is_named_first():
    model = oracle.load_or_skip(SENTIMENT)
    frame = pandas.read_csv(ASSETS / "samples" / "reviews.tsv", sep="\t", quoting=3)
    right = model.evaluate(frame.assign(label=(frame.label == "positive").astype(int)))
    wrong = model.evaluate(frame.assign(label=(frame.label == "negative").astype(int)))
    assert right.better_reading is None
    for text in (wrong.notes()[0], wrong.report().splitlines()[0], repr(wrong).splitlines()[0]):
        assert f"labels={{0: 'POSITIVE', 1: 'NEGATIVE'}}, the accuracy would be {right.accuracy:.3f}" in text


def test_a_second_model_reads_each_row_as_the_first_does(model_with):
    said = dict(enumerate(SENTIMENTS))
    result = model_with(SENTIMENTS).evaluate(table([0, 1]), against=model_with(SENTIMENTS[::-1]), labels=said)
    assert labels_of(result.baseline) == labels_of(result) == list(SENTIMENTS)
    unnamed = model_with(SENTIMENTS).evaluate(table([0, 1]), against=model_with(UNNAMED))
    assert "0 → LABEL_0" in unnamed.report()


def test_rows_without_a_label_are_left_out_and_counted(model_with):
    model = model_with(SENTIMENTS)
    rows = table([None, "", "-", float("nan"), -1, *[0, 1] * 10], ["positive", "negative"])
    result, probing = model.evaluate(rows), model.probe(rows)
    assert (result.count, result.unlabelled, probing.count) == (20, 5, 20)
    for each in (result, probing, model.prune(rows)):
        assert "Rows left out for having no label: 5." in each.notes()


def test_a_parquet_files_class_names_count_as_in_memory(model_with, tmp_path):
    about = {"info": {"features": {"label": {"names": ["negative", "positive"], "_type": "ClassLabel"}}}}
    content = pyarrow.Table.from_pylist(table([0, 1, -1])).replace_schema_metadata({"huggingface": json.dumps(about)})
    parquet.write_table(content, tmp_path / "a.parquet")
    assert labels_of(model_with(SENTIMENTS).evaluate(tmp_path / "a.parquet")) == ["NEGATIVE", "POSITIVE"]


def test_a_probe_takes_a_cell_of_tags_for_one_tag_a_word_and_can_join_classes(tiny):
    tags = [" ".join("LONG" if len(word) > 3 else "SHORT" for word in line.split()) for line in oracle.LINES[:20]]
    assert tiny().ours.probe(table(tags)).of_words
    assert not tiny().ours.probe(table(["very good", "very bad"] * 10)).of_words
    with pytest.raises(encoder.InputError, match="Every label is 'x'"):
        tiny().ours.probe(table(["a", "b", "c"] * 7), labels={"a": "x", "b": "x", "c": None})


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "json", "frame"])
def test_a_cases_index_is_its_position_in_pandas(model_with, tmp_path, ending):
    frame = pandas.DataFrame({"text": ["a", None, "b\nc", "d", "e"], "label": [0, None, 1, None, 0]}, [9, 7, 5, 3, 1])
    data = frame if ending == "frame" else tmp_path / f"a.{ending}"
    if ending != "frame":
        getattr(frame.reset_index(drop=True), {"xlsx": "to_excel"}.get(ending, f"to_{ending}"))(data)
    cases = model_with(SENTIMENTS).evaluate(data).cases
    assert [frame.iloc[case.index].text for case in cases] == [case.text for case in cases] == ["a", "b\nc", "e"]


def test_every_study_takes_a_sheet_and_refuses_labels_that_it_would_not_read(tiny, model_with, tmp_path):
    pairs = [{"clean": "a cat [MASK]", "corrupt": "a dog [MASK]", "target": "sat", "other": "on"}]
    with pandas.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        for title, rows in {"Train": table([0, 1]), "Test": table([0, 1] * 6), "A": pairs, "B": pairs * 2}.items():
            pandas.DataFrame(rows).to_excel(book, sheet_name=title, index=False)
    model = model_with(SENTIMENTS)
    assert model.corpus(path, sheet="Test").sentences == model.probe(path, sheet="Test").count == 12
    assert model.prune(path, sheet="Train").measure(path, [0], sheet="Test").count == 12
    assert tiny().ours.circuit(path, sheet="B").count == 2
    with pytest.raises(encoder.InputError, match="leave labels= out"):
        model.corpus(path, sheet="Test", labels={0: None})
