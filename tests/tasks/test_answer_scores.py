"""Question answering on a dataset."""

import json

import numpy as np
import pandas
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.functional.text import squad as their_squad

import encoder
from encoder.tasks import squad
from tests import oracle

SQUAD = "distilbert/distilbert-base-cased-distilled-squad"
WORDS = st.lists(st.sampled_from(["The", "a", "an", "cat", "Cat,", "it's", "1,000", "–", "théa", "(dog)"]), max_size=5)
ANSWERS = WORDS.map(" ".join).filter(squad.words_of)
ROWS = [
    {"question": "who was there", "context": line, "answers": [line.split()[1], " ".join(line.split()[:4])]}
    for line in oracle.LINES[:12]
]


def by_torchmetrics(answers, accepted):
    predictions = [{"prediction_text": each, "id": str(n)} for n, each in enumerate(answers)]
    targets = [
        {"answers": {"answer_start": [], "text": list(each) or [""]}, "id": str(n)} for n, each in enumerate(accepted)
    ]
    return pytest.approx([float(each) / 100 for each in their_squad(predictions, targets).values()], abs=1e-6)


def best_span(pair, row):
    """By trying every span of `transformers`' logits. Also gives its lead over no answer."""
    inputs = transformers.AutoTokenizer.from_pretrained(pair.folder)(
        row["question"], row["context"], return_tensors="pt"
    )
    with torch.no_grad():
        output = pair.theirs(**inputs)
    starts, ends = output.start_logits[0], output.end_logits[0]
    inside = [at for at, side in enumerate(inputs.sequence_ids()) if side == 1]
    logit, first, last = max((starts[a] + ends[b], a, b) for a in inside for b in inside if 0 <= b - a < 30)
    return row["context"][inputs.token_to_chars(first).start : inputs.token_to_chars(last).end], logit - starts[
        0
    ] - ends[0]


@given(WORDS.map(" ".join), st.lists(ANSWERS, max_size=3))
def test_exact_match_and_f1_are_squads(predicted, accepted):
    assert [squad.is_exact(predicted, accepted), squad.overlap(predicted, accepted)] == by_torchmetrics(
        [predicted], [accepted]
    )


def test_chinese_is_compared_by_characters():
    assert squad.is_exact("《北京》。", ["北京"]) and squad.overlap("北京市", ["北京"]) == pytest.approx(0.8)


@pytest.mark.parametrize("unanswerable", [0, 5])
def test_the_answers_are_the_best_spans_and_none_is_allowed_only_where_the_data_has_it(tiny, unanswerable):
    pair = tiny("bert", "QuestionAnswering")
    rows = [row | {"answers": []} if n < unanswerable else row for n, row in enumerate(ROWS)]
    result = pair.ours.evaluate(rows)
    expected = [text if lead >= 0 or not unanswerable else "" for text, lead in (best_span(pair, row) for row in rows)]
    assert [case.predicted for case in result.cases] == expected
    found = [result.scores[name].value for name in ("exact_match", "answer_f1")]
    assert found == by_torchmetrics(expected, [row["answers"] for row in rows]) and found[1] > 0
    assert ("no_answer" in result.scores, result.basis.with_none) == (bool(unanswerable), unanswerable)


def test_the_model_says_nothing_when_its_first_token_wins(tiny):
    model = tiny("bert", "QuestionAnswering").ours
    towards = encoder.load(tiny("bert", "QuestionAnswering").folder, "cpu").network.head.output.weight.sum(0)
    hooks = {"output": lambda states: states.index_add(0, torch.tensor([0]), 100 * towards[None])}
    result = model.evaluate([ROWS[0] | {"answers": []}, ROWS[1]], hooks=hooks)
    assert [(case.predicted, case.is_right) for case in result.cases] == [("", True), ("", False)]
    assert (result.scores["no_answer"].value, result.scores["has_answer"].value) == (1, 0)
    assert model.evaluate(ROWS[:2], hooks=hooks).cases[0].predicted


def test_every_form_of_the_answers_reads_alike(tiny, tmp_path):
    rows = [ROWS[0] | {"answers": []}, ROWS[1] | {"answers": ["it's ]", "1984"]}, *ROWS[2:4]]
    paragraphs = [
        {
            "context": row["context"],
            "qas": [{"question": row["question"], "answers": [{"text": each} for each in row["answers"]]}],
        }
        for row in rows
    ]
    for name, indent in (("one line.json", None), ("indented.json", 1)):
        (tmp_path / name).write_text(
            json.dumps({"version": "v2.0", "data": [{"paragraphs": paragraphs}]}, indent=indent)
        )
    pandas.DataFrame(rows).to_csv(tmp_path / "lists.csv")
    for name, kind in (("hub", list), ("arrays", lambda texts: np.array(texts, dtype=object))):
        frame = pandas.DataFrame(
            [row | {"answers": {"answer_start": [0], "text": kind(row["answers"])}} for row in rows]
        )
        frame.to_csv(tmp_path / f"{name}.csv")
        frame.to_parquet(tmp_path / f"{name}.parquet")
    model = tiny("bert", "QuestionAnswering").ours
    for file in tmp_path.iterdir():
        assert [list(case.label) for case in model.evaluate(file).cases] == [row["answers"] for row in rows], file.name
    assert model.evaluate([{"Question": "when", "Context": "in 1984", "Answer": 1984.0}]).cases[0].label == ("1984",)
    (tmp_path / "broken.json").write_text('{"data": [{"paragraphs": [{"qas": []}, 3]}]}')
    for data, message in [
        (tmp_path / "broken.json", "needs a context"),
        ([{"text": "a", "answer": "b"}], "question and context"),
    ]:
        with pytest.raises(encoder.InputError, match=message):
            model.evaluate(data)


def test_an_answer_is_found_anywhere_in_a_passage_longer_than_the_model_takes():
    model = oracle.load_or_skip(SQUAD)
    filler = ["Nothing of note happened on that day either."] * 130
    rows = [
        {"question": "Where is the key hidden?", "answer": "under the blue vase"}
        | {"context": " ".join([*filler[:at], "The key is hidden under the blue vase.", *filler[at:]])}
        for at in (0, 55, 130)
    ]
    result = model.evaluate(rows)
    assert [case.predicted.removeprefix("under the ") for case in result.cases] == ["blue vase"] * 3
    assert result.basis.cut == 0
    with pytest.raises(encoder.InputError):
        model.evaluate(rows, truncate=False)


def test_heads_can_be_ranked_by_the_accepted_answers_loss(tiny):
    found = tiny("bert", "QuestionAnswering").ours.prune(ROWS, halves=True)
    assert found.curve.score == "exact_match" and (found.scores > 0).all()
