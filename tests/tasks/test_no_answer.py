"""A model that prefers no answer says so, in a prediction and on the page, as it does in `evaluate`."""

import copy
import json

import pytest
import torch

import encoder
from encoder import Logit, finish, views
from encoder.service.host import Host
from tests import oracle
from tests.pages import Visitor, text_of
from tests.tasks.test_question_answering import PASSAGE, QUESTION, SQUAD, spans_by_loop


@pytest.fixture(scope="module")
def abstaining(tiny):
    """Ours and the oracle, with a head that points at the first token."""
    ours, theirs, folder = tiny("bert", "QuestionAnswering")
    theirs, states = copy.deepcopy(theirs), ours.run(QUESTION, PASSAGE).output
    theirs.qa_outputs.weight += 8 * torch.linalg.pinv(states)[:, 0]
    return encoder.load(theirs, "cpu", tokenizer=folder), theirs


def test_the_prediction_is_no_answer_and_the_best_spans_follow(abstaining, tmp_path):
    ours, theirs = abstaining
    trace = ours.run(QUESTION, PASSAGE)
    spans = spans_by_loop(theirs, trace)
    assert next(iter(spans)) == (0, 0)
    encoder.save_trace(trace, tmp_path / "trace")
    for (best,) in (trace.predictions(), encoder.load_trace(tmp_path / "trace").predictions()):
        assert (best.labels[0], best.span, best.abstains, best.labels[1] in PASSAGE) == ("No answer", None, True, True)
        assert best.probabilities == pytest.approx(torch.tensor([*spans.values()]).softmax(0)[:5].tolist(), abs=1e-4)
    assert json.dumps("无答案") in views.interactive(trace, language="zh").html


def test_evaluate_agrees_and_takes_the_best_span_where_every_question_has_an_answer(abstaining):
    ours, _ = abstaining
    best_span = ours.run(QUESTION, PASSAGE).predictions()[0].labels[1]
    rows = [{"question": QUESTION, "context": PASSAGE, "answer": answer} for answer in ("cat", "")]
    assert [ours.evaluate(each).cases[0].predicted for each in (rows, rows[:1])] == ["", best_span]


def test_an_explanation_is_about_no_answer_but_a_ranking_goes_by_the_best_span(abstaining):
    ours, theirs = abstaining
    none, best_span, *_ = spans_by_loop(theirs, ours.run(QUESTION, PASSAGE)).values()
    for target in (None, "No answer", "无答案"):
        assert ours.score(QUESTION, Logit(target), pair=PASSAGE) == pytest.approx(none, abs=1e-3)
    basis = finish(ours.attribute_steps(QUESTION, method="lrp", pair=PASSAGE)).basis
    assert "“No answer”" in basis.describe() and "“无答案”" in basis.describe("zh")
    assert float(ours.rank(QUESTION, [PASSAGE]).scores) == pytest.approx(best_span, abs=1e-3)


def test_a_passage_that_has_those_very_words_is_told_apart(abstaining):
    output = abstaining[0].run(QUESTION, "there was no answer").batch_output
    words = output.target("no answer #1")
    assert (output.target("no answer").index, words.index > 0) == (0, True)
    assert output.readout.spelling(words.index, output.texts[0]) == "no answer #1"


@pytest.mark.parametrize(("language", "words"), [("en", "No answer"), ("zh", "无答案")])
def test_the_page_says_no_answer_marks_no_span_and_explains_why(abstaining, language, words):
    host = Host(["tutorial"], device="cpu")
    texts = {"request__text": QUESTION, "request__pair": PASSAGE}
    visitor = Visitor(host, request__model=host.share_model(abstaining[0]), language=language, **texts)
    shown = text_of(visitor.find("predictions"))
    assert shown.split(" ", 1)[1].startswith(words) and "SQuAD 2" in shown
    assert not any(token["answer"] for token in visitor.scene["sentence"]["tokens"])
    assert words in text_of(visitor.set(view__tab="explain").find("why-0"))
    assert not visitor.click("why-not").errors
    assert language == "en" or "No answer" not in text_of(visitor.tree)


def test_a_squad_1_model_gives_a_span_even_for_an_unrelated_passage():
    model = oracle.load_or_skip(SQUAD)
    for passage in ("The bridge was built by Roman engineers.", "Penguins eat krill, and live in Antarctica."):
        assert model.run("Who built the bridge?", passage).predictions()[0].span
