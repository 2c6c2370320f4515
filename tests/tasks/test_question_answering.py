"""Spans of a passage, against a loop over the oracle's start and end logits."""

import pytest
import torch

import encoder
from encoder import Logit, LogitDifference, Probability, analysis
from encoder.service.host import Host
from tests import oracle
from tests.pages import Visitor, text_of

QUESTION = "Who sat?"
PASSAGE = "The cat sat, and the dog ran."
SQUAD = "distilbert/distilbert-base-cased-distilled-squad"


@pytest.fixture(scope="module")
def answering(tmp_path_factory):
    """The usual tiny model happens to prefer no answer, so this one has its head the other way round."""
    theirs = oracle.save_tiny(folder := tmp_path_factory.mktemp("answering"), head="QuestionAnswering")
    theirs.qa_outputs.weight.neg_()
    theirs.save_pretrained(folder)
    return oracle.Pair(encoder.load(folder, "cpu"), theirs, folder)


def spans_by_loop(theirs, trace):
    """Each span's logit, the best first."""
    output = oracle.run(theirs, trace)
    passage = range(trace.tokens.index("[SEP]") + 1, len(trace.tokens) - 1)
    spans = {
        (first, last): float(output.start_logits[0, first] + output.end_logits[0, last])
        for first in passage
        for last in passage
        if 0 <= last - first < 30
    }
    spans[0, 0] = float(output.start_logits[0, 0] + output.end_logits[0, 0])  # no answer
    return dict(sorted(spans.items(), key=lambda item: -item[1]))


@pytest.mark.parametrize("passage", [PASSAGE, PASSAGE * 6, "cat"])
def test_the_best_spans_their_logits_and_their_probabilities(answering, passage):
    ours, theirs, _ = answering
    trace = ours.run(QUESTION, pair=passage)
    spans = spans_by_loop(theirs, trace)
    logits = torch.tensor([*spans.values()])
    (best,) = trace.predictions()
    first, last = best.span
    assert (ours.task, best.span) == ("question-answering", next(iter(spans)))
    assert best.scores == pytest.approx(logits[:5].tolist(), abs=1e-3)
    assert best.probabilities == pytest.approx(logits.softmax(0)[:5].tolist(), abs=1e-4)
    assert best.labels[0] in passage
    assert best.labels[0].lower().replace(" ", "") == "".join(trace.tokens[first : last + 1]).replace("##", "")
    assert analysis.lens(trace).top[-1].labels == best.labels


def test_a_span_is_a_target_for_every_analysis(answering):
    ours, theirs, _ = answering
    trace = ours.run(QUESTION, pair=PASSAGE)
    cat, dog = ((trace.tokens.index(word) - 1, trace.tokens.index(word)) for word in ("cat", "dog"))

    def difference(model):
        spans = spans_by_loop(model, trace)
        return spans[cat] - spans[dog]

    metric = LogitDifference("the  CAT", "the dog")
    assert ours.score(QUESTION, metric, pair=PASSAGE) == pytest.approx(difference(theirs), abs=1e-3)
    expected = difference(oracle.without_heads(theirs, [(1, 2)])) - difference(theirs)
    assert float(ours.sweep(QUESTION, metric=metric, pair=PASSAGE)[1, 2]) == pytest.approx(expected, abs=1e-3)
    *_, gradients = analysis.gradient_steps(trace, metric=Probability("the dog"))
    assert gradients.result.error < 0.01
    patching = ours.patch("Who is?", QUESTION, ("the dog", "the cat"), pair=PASSAGE)
    assert float(patching.by_token[0].sum()) == pytest.approx(1, abs=1e-3)  # only one token differs
    *_, flow = analysis.flow_steps(trace, "rollout")
    ends = sorted(set(trace.predictions()[0].span))
    oracle.assert_close(ours.attribute(QUESTION, method="rollout", pair=PASSAGE), flow.result[ends].mean(0), 1e-6)


def test_refusals_say_what_to_give(answering):
    model = answering.ours
    assert model.run(QUESTION).predictions() == []
    for metric, pair, words in ((Logit(), None, "second sentence"), (Logit("Who"), PASSAGE, "copy the answer")):
        with pytest.raises(encoder.InputError, match=words):
            model.score(QUESTION, metric, pair=pair)


def test_a_real_model_finds_the_answer_and_a_saved_trace_keeps_it(tmp_path):
    passage = "The bridge over the river was built by Roman engineers in the second century."
    trace = oracle.load_or_skip(SQUAD).run("Who built the bridge?", pair=passage)
    encoder.save_trace(trace, tmp_path / "trace")
    (best,) = encoder.load_trace(tmp_path / "trace").predictions()
    assert best.labels[0] == "Roman engineers"
    assert trace.logits[list(best.span), [0, 1]].tolist() == pytest.approx([10.0745, 9.9507], abs=1e-3)


def test_the_page_marks_the_answer_on_every_tab_and_offers_to_cut_the_passage(answering):
    ours, _, folder = answering
    visitor = Visitor(Host([str(folder)], device="cpu"), request__text=QUESTION, request__pair=PASSAGE)
    (best,) = ours.run(QUESTION, pair=PASSAGE).predictions()
    for tab in ("attention", "inside", "activations", "explain", "experiment"):
        assert not visitor.set(view__tab=tab).errors
        assert best.labels[0] in text_of(visitor.find("predictions"))
    marked = [at for at, token in enumerate(visitor.scene["sentence"]["tokens"]) if token["answer"]]
    assert (marked[0], marked[-1]) == best.span
    visitor.set(view__tab="attention", request__pair="cat " * 300 + "<b>dog")
    assert "takes 260" in visitor.errors[0]
    assert not visitor.click("cut").errors
    assert len(visitor.scene["sentence"]["tokens"]) == 260
    assert text_of(visitor.find("cut-text")).endswith("cat <b>dog")
