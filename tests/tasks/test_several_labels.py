"""Classifiers that give a text any number of labels."""

import numpy as np
import pandas
import pytest
import torch
import transformers
from sklearn.metrics import accuracy_score, f1_score

import encoder
from encoder.service import uploads
from encoder.service.host import Host
from tests import oracle
from tests.pages import Visitor, text_of

LABELS = ("red", "green", "blue")
TEXTS = oracle.LINES[:40]
TRUE = np.random.default_rng(0).integers(0, 2, (40, 3))
NAMES = [[label for label, is_on in zip(LABELS, row, strict=True) if is_on] for row in TRUE]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The model, and the answers of `transformers`. Its biases are set so that each label is given half the time."""
    folder = tmp_path_factory.mktemp("several")
    theirs = oracle.save_tiny(folder, head="SequenceClassification", problem_type="multi_label_classification")
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    theirs.classifier.bias -= torch.quantile(theirs(**inputs).logits, 0.5, dim=0)
    theirs.save_pretrained(folder)
    return encoder.load(folder, "cpu"), (theirs(**inputs).logits.sigmoid() > 0.5).int().numpy()


def table(labels):
    return pandas.DataFrame({"text": TEXTS, "labels": labels})


def test_the_scores_are_scikit_learns(pair):
    model, predicted = pair
    result = model.evaluate(table(NAMES))
    assert {name: each.value for name, each in result.scores.items()} == pytest.approx(
        {
            "micro_f1": f1_score(TRUE, predicted, average="micro"),
            "f1": f1_score(TRUE, predicted, average="macro"),
            "exact_match": accuracy_score(TRUE, predicted),
        }
    )
    assert [result.f1[label].value for label in LABELS] == pytest.approx(f1_score(TRUE, predicted, average=None))
    assert result.basis.with_none == NAMES.count([]) > 0 and result.accuracy == result.scores["exact_match"].value
    cut = model.evaluate(table(NAMES), layers=1)
    assert cut.difference.value == pytest.approx(cut.scores["micro_f1"].value - result.scores["micro_f1"].value)


@pytest.mark.parametrize(
    "frame",
    [
        table([names[::-1] for names in NAMES]),
        table([", ".join(names).upper() for names in NAMES]),
        table(["|".join(names) for names in NAMES]),
        table([list(np.flatnonzero(row).tolist()) for row in TRUE]),
        table([",".join(map(str, np.flatnonzero(row))) for row in TRUE]),
        table(list(TRUE)),
        table(list(TRUE.astype(float))),
        table(list(TRUE == 1)),
        table((TRUE == 1).tolist()),
        table([list(row) for row in TRUE]),
        table([row.tolist() if row.any() else None for row in TRUE]),
        pandas.DataFrame(TRUE[:, ::-1], columns=["Blue", "Green", "Red"]).assign(text=TEXTS),
        pandas.DataFrame(np.where(TRUE, "x", None), columns=LABELS).assign(text=TEXTS),
        pandas.DataFrame(TRUE == 1, columns=LABELS).assign(text=TEXTS),
    ],
)
def test_every_form_reads_alike_from_memory_and_from_a_file(pair, frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for data in (frame, tmp_path / "rows.csv"):
        assert [list(case.label) for case in pair[0].evaluate(data).cases] == NAMES


def test_a_list_that_lacks_a_tick_is_not_read_as_the_labels_numbers(pair):
    for short in ([[True, False]] * 40, [*TRUE[:39].tolist(), [0, 1]]):
        with pytest.raises(encoder.InputError, match="a list of 2 where the model has 3 labels"):
            pair[0].evaluate(table(short))


def test_rows_of_minus_one_are_asked_about_and_then_left_out_and_counted(pair, tmp_path):
    model, predicted = pair
    ticks = np.concatenate([np.full((7, 3), -1), TRUE[7:]])
    for frame in (pandas.DataFrame(ticks, columns=LABELS).assign(text=TEXTS), table(ticks.tolist())):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        for data in (frame, tmp_path / "rows.csv"):
            with pytest.raises(encoder.InputError, match=r"labels=\{-1: None\}"):
                model.evaluate(data)
            assert "-1" in model.read_labels(data).rows  # so the page has a menu for it
            result = model.evaluate(data, labels={-1: None})
            assert (result.count, result.basis.skipped_by_label, result.basis.with_none) == (33, 7, NAMES[7:].count([]))
            assert result.scores["micro_f1"].value == pytest.approx(f1_score(TRUE[7:], predicted[7:], average="micro"))


def test_only_the_labels_that_have_a_column_are_judged(pair):
    model, predicted = pair
    frame = pandas.DataFrame({"text": TEXTS, "warm": TRUE[:, 0], "blue": TRUE[:, 2]})
    result = model.evaluate(frame, labels={"warm": "red"})
    assert result.scores["micro_f1"].value == pytest.approx(f1_score(TRUE[:, ::2], predicted[:, ::2], average="micro"))
    assert result.f1.keys() == {"red", "blue"} and "warm → red" in result.notes()[0]


def test_the_other_studies_take_several_labels_and_mistakes_are_named(pair):
    model, rows = pair[0], table(NAMES)
    assert model.stress(rows, "typos")["typos"].flipped and model.words(rows).table()
    assert model.blame(TEXTS[0], rows).similar_rows[0].index == 0 and model.prune(rows).scores.any()
    for data, message in [
        (table([["red", "mauve"]] * 40), "mauve"),
        ([{"text": "a", "red": 0.5}], "1 or 0"),
        ([{"text": "a", "warm": 1}], "none named as one of the model's"),
    ]:
        with pytest.raises(encoder.InputError, match=message):
            model.evaluate(data)


def test_a_column_for_each_label_wins_over_a_usual_name_and_a_missing_one_is_said(pair, tmp_path, monkeypatch):
    model, predicted = pair
    columns = pandas.DataFrame(TRUE, columns=LABELS).assign(text=TEXTS, score=np.arange(40) % 3)
    expected = f1_score(TRUE, predicted, average="micro")
    assert model.evaluate(columns).scores["micro_f1"].value == pytest.approx(expected)
    alone = model.evaluate(columns, label="green")
    assert alone.scores["micro_f1"].value == pytest.approx(f1_score(TRUE[:, 1], predicted[:, 1]))
    assert "not scored: blue, red" in alone.report()
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    (host := Host(device="cpu")).share_model(model)
    path = uploads.keep("mine.csv", columns.to_csv(index=False).encode(), host.limits)
    visitor = Visitor(host, view__tab="corpus").send({"do": "upload", "kind": "corpus", "value": str(path)})
    assert f"{expected:.3f}" in text_of(visitor.click("evaluate-job").wait().find("score-micro_f1"))


def test_a_slice_that_rightly_gets_no_label_is_the_strongest(pair):
    model, predicted = pair
    is_clean = predicted.sum(1) == 0
    rows = table([[] if clean else names for clean, names in zip(is_clean, NAMES, strict=True)])
    slices = model.evaluate(rows.assign(kind=np.where(is_clean, "clean", "other")), by="kind").slices
    assert list(slices) == ["other", "clean"] and slices["clean"].scores["micro_f1"].value == 1
