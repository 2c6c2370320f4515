"""The sum or the difference of two metrics is a metric."""

import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

import encoder
from encoder import Logit, LogitDifference, Similarity
from encoder.progress import finish
from tests import oracle

QUERY, RIGHT, WRONG = oracle.LINES[:3]


@pytest.mark.parametrize("method", ["lrp", "occlusion", "integrated_gradients"])
def test_the_explanation_of_a_difference_is_the_difference_of_the_explanations(tiny, method):
    def explained(metric):
        return tiny().ours.attribute(QUERY, method=method, metric=metric)

    right, wrong = Similarity(RIGHT), Similarity(WRONG)
    oracle.assert_close(explained(right - wrong), explained(right) - explained(wrong), 1e-5)


@pytest.mark.parametrize("method", ["lrp", "integrated_gradients", "rollout"])
def test_one_logit_minus_another_is_the_logit_difference(tiny, method):
    found, expected = (
        tiny().ours.attribute("the [MASK] sat", method=method, metric=metric)
        for metric in (Logit("cat") - Logit("dog"), LogitDifference("cat", "dog"))
    )
    oracle.assert_close(found, expected, 1e-4)


def test_any_metrics_and_functions_combine_in_any_order(tiny):
    def size(output):
        return output.states.norm(dim=(1, 2))

    model, alike, logit = tiny().ours, Similarity(RIGHT), Logit("cat", position=1)
    a, b, c = (model.score(QUERY, each) for each in (size, alike, logit))
    assert model.score(QUERY, size - (alike - logit)) == pytest.approx(a - (b - c), abs=1e-4)
    assert model.score(QUERY, size + alike + logit - size) == pytest.approx(b + c, abs=1e-4)
    assert (size - (alike + size)).describe() == f"size minus ({alike.describe()} plus size)"
    with pytest.raises(encoder.InputError, match="2 is not a metric"):
        alike - 2


def test_parts_that_are_read_at_two_tokens_are_both_followed_or_refused(tiny):
    def explained(metric, method="integrated_gradients"):
        return tiny().ours.attribute(QUERY, method=method, metric=metric)

    first, second = Logit("cat", position=1), Logit("cat", position=2)
    oracle.assert_close(explained(first + second), explained(first) + explained(second), 1e-4)
    with pytest.raises(encoder.InputError, match="read at different ones"):
        explained(first + second, "rollout")


def test_a_model_that_pools_its_last_token_is_explained_from_there(tiny):
    modules = [Transformer(str(tiny("bert", "").folder)), Pooling(32, "lasttoken")]
    model = encoder.load(SentenceTransformer(modules=modules, device="cpu"), "cpu")
    last = len(model.plan(QUERY).tokens) - 1
    found = model.attribute(QUERY, method="rollout", metric=Similarity(RIGHT) - Similarity(WRONG))
    oracle.assert_close(found, model.attribute(QUERY, method="rollout", position=last), 1e-6)


def test_the_other_text_goes_through_the_changed_model_if_asked(tiny):
    model, changes = tiny().ours, {"layers": 2, "knock_out": [(0, 1)], "mask": "causal"}
    expected = pytest.approx(model.similarity(QUERY, RIGHT, **changes), abs=1e-6)
    assert model.score(QUERY, Similarity(RIGHT, same_model=True), **changes) == expected
    assert model.score(QUERY, Similarity(RIGHT), **changes) != expected


@pytest.mark.parametrize(
    ("prompt", "second", "words"),
    [
        (None, None, "no prefixes"),
        ("q: ", "", "prompt: “q: ” · no prefix for the documents"),
        (None, "d: ", "no prefix for the query · documents' prompt: “d: ”"),
    ],
)
def test_a_result_names_its_prefixes_or_says_that_it_had_none(tiny, prompt, second, words):
    model, metric = tiny().ours, Similarity(RIGHT, prompt=second) - Similarity(WRONG, prompt=second)
    for result in (
        finish(model.attribute_steps(QUERY, method="lrp", metric=metric, prompt=prompt)),
        finish(model.explain_similarity_steps("a cat", "a dog", prompt=prompt, second_prompt=second)),
        model.rank(QUERY, [RIGHT], prompt=prompt, passage_prompt=second),
        model.retrieve([{"query": QUERY, "passage": RIGHT}], prompt=prompt, passage_prompt=second),
    ):
        assert f" · {words} · " in f"{result.basis.describe()} · " and result.basis.guessed_pooling == "mean"
