"""A result says when its pooling is a guess, what scale its scores are on, and that positions were stretched."""

import logging
from dataclasses import replace

import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

import encoder
from encoder import Similarity, finish, views
from encoder.service.host import Host
from tests import oracle
from tests.pages import Visitor, text_of
from tests.pictures.oracle import CAT

QUERY, PASSAGES = "who sat", ["the cat sat", "a dog ran", "the old house"]
PAIRS = [{"text": QUERY, "pair": passage, "label": number} for number, passage in enumerate(PASSAGES)]
JUDGED = [{"query": QUERY, "passage": PASSAGES[0]}]
GUESS = "mean pooling (our guess)"


@pytest.fixture(scope="module")
def embedder(tiny):
    modules = [Transformer(str(tiny("bert", "").folder)), Pooling(32)]
    return encoder.load(SentenceTransformer(modules=modules, device="cpu"), "cpu")


def results_of_embeddings(model):
    alike = {"metric": Similarity("a dog"), "layers": 1}
    yield model.rank(QUERY, PASSAGES)
    yield model.rank(QUERY, PASSAGES, **alike)
    yield model.retrieve(JUDGED)
    yield model.evaluate(PAIRS, pair="pair")
    yield model.stress(PAIRS, ["case"], pair="pair")
    yield model.faithfulness(QUERY, methods=["lrp"], **alike)
    yield model.patch("the cat", "the dog", **alike)
    yield finish(model.explain_similarity_steps(QUERY, "a dog"))
    yield finish(model.sweep_steps(QUERY, **alike))
    for method in ("lrp", "occlusion", "rollout"):
        yield finish(model.attribute_steps(QUERY, method=method, **alike))


@pytest.mark.parametrize("head", ["MaskedLM", ""])
def test_every_result_of_a_guessed_pooling_says_so(tiny, head):
    for result in results_of_embeddings(tiny("bert", head).ours):
        assert (result.settings["guessed_pooling"], GUESS in result.basis.describe()) == ("mean", True), type(result)
        assert any("our guess" in each for each in result.caveats()) and "猜测" in result.basis.describe("zh")


def test_no_other_result_says_so(tiny, embedder):
    model = tiny().ours
    others = (
        finish(model.sweep_steps("a [MASK]", layers=1)),
        model.evaluate([{"text": "a cat", "b": "cat a"}], pair="b"),
    )
    for result in (*others, *results_of_embeddings(embedder)):
        assert result.settings["guessed_pooling"] is None and "guess" not in " ".join(result.notes())


def test_a_baseline_says_so_for_itself(tiny, embedder):
    bare = tiny("bert", "").ours
    for result in (embedder.retrieve(JUDGED, against=bare), embedder.evaluate(PAIRS, pair="pair", against=bare)):
        assert (result.basis.guessed_pooling, result.baseline.basis.guessed_pooling) == (None, "mean")
        assert any(each.startswith(f"{bare.name} does not say") for each in result.caveats())


def test_a_bare_number_has_no_basis_so_the_guess_is_logged_once(tiny, embedder, caplog):
    model = encoder.load(tiny().folder, "cpu")
    with caplog.at_level(logging.WARNING, "encoder"):
        embedder.embed(QUERY), model.score("a [MASK]", encoder.Logit())
        assert not caplog.messages
        model.similarity(QUERY, "a dog"), model.embed(QUERY), model.score(QUERY, Similarity("a dog"))
    assert ["our guess" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("tab", ["explain", "experiment"])
def test_the_page_says_so_beside_the_metric(tiny, tab):
    state = {"view__tab": tab, "view__experiment": "sweep", "view__similar_to": "a dog"}
    visitor = Visitor(Host([str(tiny().folder)], device="cpu"), request__text="a [MASK]", **state)
    assert "our guess" not in text_of(visitor.tree)
    assert "our guess" in text_of(visitor.set(view__metric="similarity").find("panel"))


@pytest.fixture(scope="module")
def rerankers(tmp_path_factory):
    """By the name of its scale: one reranker as a folder and as a `CrossEncoder`, with the library's scores."""
    folder = tmp_path_factory.mktemp("reranker")
    oracle.save_tiny(folder, head="SequenceClassification", id2label={0: "LABEL_0"})
    theirs, pairs = CrossEncoder(str(folder), device="cpu"), [(QUERY, each) for each in PASSAGES]
    raw = theirs.predict(pairs, activation_fn=torch.nn.Identity())
    return {
        "raw logit": (encoder.load(folder, "cpu"), raw.tolist()),
        "sigmoid of the logit": (encoder.load(theirs, "cpu"), theirs.predict(pairs).tolist()),
    }


@pytest.mark.parametrize(("scale", "words"), [("logit", "raw logit"), ("sigmoid", "sigmoid of the logit")])
def test_every_result_that_shows_a_score_names_its_scale(rerankers, scale, words, tmp_path):
    model, expected = rerankers[words]
    encoder.save_trace(model.run(QUERY, PASSAGES[0]), tmp_path / "trace")
    trace = encoder.load_trace(tmp_path / "trace")
    assert f"{expected[0]:.3f} ({words})" in repr(trace)
    assert trace.predictions()[0].scale == trace.to_json()["predictions"][0]["scale"] == scale
    ranking, evaluation = model.rank(QUERY, PASSAGES), model.evaluate(PAIRS, pair="pair")
    for result, scores in (
        (ranking, ranking.scores.tolist()),
        (evaluation, [each.predicted for each in evaluation.cases]),
    ):
        assert scores == pytest.approx(expected, abs=1e-5)
        assert result.settings["scale"] == scale and f"scores: {words}" in result.to_csv().decode()
    assert words in views.ranking(ranking).to_json()


def test_what_uses_the_raw_logit_of_a_cross_encoder_says_so(rerankers, embedder):
    model, raw = rerankers["sigmoid of the logit"][0], rerankers["raw logit"][1]
    found = embedder.retrieve(JUDGED, reranker=model)
    assert found.queries[0].similarities[0] == pytest.approx(raw[0], abs=1e-5)
    assert "the reranker's scores: raw logit" in found.basis.describe()
    explanation = finish(model.attribute_steps(QUERY, method="lrp", pair=PASSAGES[0]))
    assert "the score (raw logit)" in explanation.basis.describe()


@pytest.mark.parametrize("words", ["raw logit", "sigmoid of the logit"])
def test_the_page_names_the_scale_of_a_score_and_of_a_ranking(rerankers, words):
    (model, expected), host = rerankers[words], Host(["tutorial"], device="cpu")
    texts = {"request__text": QUERY, "request__pair": PASSAGES[0], "view__passages": "\n".join(PASSAGES)}
    visitor = Visitor(host, request__model=host.share_model(model), view__tab="explain", **texts)
    assert f"Score {expected[0]:.3f} Scale: {words}." in text_of(visitor.find("predictions"))
    assert words in text_of(visitor.find("passages"))


def test_stretched_positions_are_in_the_basis_of_a_run_a_saved_trace_and_a_study(tiny_picture_model, tmp_path):
    plain = tiny_picture_model().ours
    checkpoint = plain.plan(CAT).checkpoint
    model = encoder.Model(replace(checkpoint, config=replace(checkpoint.config, trained_grid=(14, 14))))
    encoder.save_trace(trace := model.run(CAT), tmp_path / "trace")
    for each in (
        trace,
        encoder.load_trace(tmp_path / "trace"),
        model.evaluate(encoder.data.SAMPLES / "shapes.zip", layers=1),
    ):
        assert "positions stretched from a grid of 14 × 14" in each.basis.describe()
    assert "stretched" not in plain.run(CAT).basis.describe()
