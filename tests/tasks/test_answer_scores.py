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


@pytest.mark.thorough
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


@pytest.mark.parametrize(
    ("predicted", "answer", "exact", "f1"),
    [
        ("1984", "《1984》", True, 1),
        ("“1984”", "1984", True, 1),
        ("30", "3.0", False, 0),  # CMRC keeps a full stop
        ("a", "维生素A", False, 2 / 5),  # and an article
        ("京北", "北京", False, 1 / 2),  # and counts only the longest run in common
        ("光荣和ω-force", "光荣", False, 2 / 3),
    ],
)
def test_the_answers_to_a_chinese_question_are_compared_as_cmrc_defines(predicted, answer, exact, f1):
    assert squad.is_exact(predicted, [answer], "是什么") == exact
    assert squad.overlap(predicted, [answer], "是什么") == pytest.approx(f1)


def test_the_rules_follow_the_question_and_its_answers_and_not_the_prediction(tiny):
    assert squad.is_exact("1984", ["《1984》"]) and not squad.is_exact("“1984”", ["1984"], "Which book?")
    assert [False, squad.overlap("the Yuan (元)", ["Yuan"])] == by_torchmetrics(["the Yuan (元)"], [["Yuan"]])
    rows = [{"question": "哪本书", "context": "a", "answer": "“a”"}]
    assert tiny("bert", "QuestionAnswering").ours.evaluate(rows).accuracy == 1


def answers_read(tiny, data, **columns):
    return [case.label for case in tiny("bert", "QuestionAnswering").ours.evaluate(data, **columns).cases]


def test_an_answer_is_kept_as_it_was_written(tiny, tmp_path):
    written = ["500.000", "3.0", "007", "[1, 2]", "[sic]", "{'a'"]
    rows = [{"question": "what", "context": f"it is {each}", "answer": each} for each in written]
    pandas.DataFrame(rows).to_csv(tmp_path / "a.csv")
    for data in (rows, tmp_path / "a.csv"):
        assert answers_read(tiny, data) == [(each,) for each in written]
    (tmp_path / "a.jsonl").write_text('{"question": "what", "context": "a", "answer": 500.000}')
    assert answers_read(tiny, tmp_path / "a.jsonl") == [("500.000",)]
    assert answers_read(tiny, [rows[1] | {"answer": 3.0}]) == [("3.0",)]


def test_a_cell_that_spells_out_its_answers_is_read_as_in_memory_or_refused(tiny, tmp_path):
    cells = [[{"answer_start": 19, "text": "1887"}], {"answer_start": 3, "text": "1887"}, ("1887",), [1887]]
    frame = pandas.DataFrame([{"question": "when", "context": "in 1887", "answers": cell} for cell in cells])
    frame.to_csv(tmp_path / "a.csv")
    assert answers_read(tiny, tmp_path / "a.csv") == answers_read(tiny, frame) == [("1887",)] * 4
    for cell in ("[{'answer_start': 19, 'text': '18...", "{'value': '1887'}"):
        with pytest.raises(encoder.InputError, match="as its answer"):
            answers_read(tiny, frame.assign(answers=cell))


def test_a_label_beside_the_answers_is_asked_about(tiny):
    rows = [{"question": "when", "context": "in 1887", "label": "history", "answers": ["1887"]}]
    with pytest.raises(encoder.InputError, match=r"\(label, answers\).*label="):
        answers_read(tiny, rows)
    assert answers_read(tiny, rows, label="answers") == [("1887",)]


def test_questions_that_no_prediction_can_answer_are_counted(tiny):
    answers = [
        ["cat " * 30],
        ["cat " * 31],
        ["cat " * 31, "cat"],
        ["cat " * 32, "cat " * 33],
        ["dog"],
        ["The CAT."],
        [],
    ]
    result = tiny("bert", "QuestionAnswering").ours.evaluate(
        [{"question": "who", "context": "cat " * 35, "answers": each} for each in answers]
    )
    assert result.basis.counts == {"long_answer": 2, "answer_not_in_passage": 1}
    assert "longer than the 30 tokens that a prediction may have: 2." in result.report()
