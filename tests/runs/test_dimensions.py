"""`dimensions=N` gives what `truncate_dim=N` gives, wherever a run's options are taken."""

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

import encoder
from encoder import api
from encoder.cli import main
from encoder.limits import LOCAL
from encoder.service.host import Host
from encoder.service.links import from_fragment
from tests import oracle
from tests.pages import Visitor, text_of
from tests.pictures.oracle import CAT

TEXTS = oracle.LINES[:8]


@pytest.fixture(scope="module", params=[("bert", "mean"), ("qwen3", "lasttoken")], ids="-".join)
def pair(request, tiny, tmp_path_factory):
    """A dense layer widens the embedding, and a dot product shows whether it is scaled before or after the cut."""
    torch.manual_seed(0)
    family, pooling = request.param
    modules = [Transformer(str(tiny(family, "").folder)), Pooling(32, pooling), Dense(32, 40), Normalize()]
    theirs = SentenceTransformer(modules=modules, device="cpu", similarity_fn_name="dot")
    theirs.save(folder := str(tmp_path_factory.mktemp("embedder")), create_model_card=False)
    return oracle.Pair(encoder.load(folder, "cpu"), theirs, folder)


def test_every_comparison_of_embeddings_is_the_librarys_at_that_truncate_dim(pair):
    ours, theirs, _ = pair
    vectors = theirs.encode(TEXTS, truncate_dim=6, convert_to_tensor=True)
    alike = pytest.approx(float(vectors[0] @ vectors[1]), abs=1e-5)
    oracle.assert_close(ours.embed(TEXTS, dimensions=np.int64(6)), vectors, 1e-5)
    assert ours.similarity(*TEXTS[:2], dimensions=6) == alike
    assert ours.score(TEXTS[0], encoder.Similarity(TEXTS[1]), dimensions=6) == alike
    assert float(ours.explain_similarity(*TEXTS[:2], dimensions=6).sum()) == alike
    ours.rank(TEXTS[0], TEXTS[1:2])  # whose embeddings are kept, and must not be taken for these
    assert float(ours.rank(TEXTS[0], TEXTS[1:2], dimensions=6).scores) == alike
    traces = encoder.run_plans([ours.plan(TEXTS[0], dimensions=count) for count in (6, None, 40)])
    assert [each.batch_output.embedding().size(1) for each in traces] == [6, 40, 40] and ours.dimensions == 40


@pytest.mark.parametrize("option", [{"dimensions": 6}, {"truncate": 4}])
def test_an_evaluation_has_the_uncut_model_as_its_baseline(pair, option):
    rows = [{"text": TEXTS[n], "pair": TEXTS[n + 1], "label": float(n)} for n in range(7)]
    result = pair.ours.evaluate(rows, pair="pair", **option)
    for side, options in ((result, option), (result.baseline, {})):
        expected = [pair.ours.similarity(each["text"], each["pair"], **options) for each in rows]
        assert [case.predicted for case in side.cases] == pytest.approx(expected, abs=1e-5)
        assert side.scores["spearman"].value == pytest.approx(spearmanr(expected, range(7)).statistic)
    assert option.items() <= result.settings.items() and "no prefixes" in result.basis.describe()


def test_a_saved_trace_and_the_flag_keep_the_number(tiny, tmp_path):
    assert main(["run", "a cat", "--model", str(tiny().folder), "--dimensions=6", "--save", str(tmp_path / "t")]) == 0
    assert "dimensions: 6" in encoder.load_trace(tmp_path / "t").basis.describe()


def test_http_takes_it_after_the_fields_that_were_there_before(tiny):
    assert api.FIELDS.index("dimensions") > api.FIELDS.index("knock_out")
    with pytest.raises(encoder.InputError, match="from 1 to 32"):
        api.answer(Host([str(tiny().folder)], device="cpu"), text="a cat", dimensions=33)


@pytest.mark.parametrize("pair", [("bert", "mean")], ids="-".join, indirect=True)
def test_the_pages_boxes_cut_the_run_and_reach_its_link_and_its_script(pair, tiny):
    ours, _, folder = pair
    classifier = tiny("bert", "SequenceClassification").folder
    visitor = Visitor(Host([folder, str(classifier)], device="cpu"), request__text=TEXTS[0], request__pair=TEXTS[1])
    visitor.send(visitor.find("cutting")["behaviour"]["on"]).fill("dimensions", 6).fill("most-tokens", 5)
    expected = ours.similarity(*TEXTS[:2], dimensions=6, truncate=5)
    assert text_of(visitor.find("cosine")) == f"{expected:.4f}"
    assert float(visitor.run_copied_python()["similarity"]) == pytest.approx(expected, abs=1e-6)
    link = visitor.set(panel="link").find("copied")["behaviour"]["value"]
    shared = from_fragment(link.partition("#")[2], LOCAL).request
    assert (shared.dimensions, shared.truncate) == (6, 5)
    assert "from 1 to 40" in visitor.fill("dimensions", 41).errors[0]
    assert not (visitor.pick(classifier).errors or visitor.find("dimensions"))
    visitor.pick(folder).fill("most-tokens", None)
    assert text_of(visitor.find("cosine")) == f"{ours.similarity(*TEXTS[:2], dimensions=6):.4f}"
    assert text_of(visitor.click("cutting").find("cosine")) == f"{ours.similarity(*TEXTS[:2]):.4f}"


def test_a_picture_and_its_prompts_are_cut_alike(tiny_picture_model):
    model, prompts = tiny_picture_model("clip").ours, ["a cat", "a dog", "the sun"]
    picture, texts = model.embed(CAT), model.text_tower.embed(prompts)
    whole, cut = (torch.cosine_similarity(picture[:count], texts[:, :count]) for count in (None, 3))
    scale = model.run(CAT, prompts=prompts).logits / whole
    oracle.assert_close(model.run(CAT, prompts=prompts, dimensions=3).logits, scale * cut, 1e-3)
    assert model.score(CAT, encoder.Similarity("a cat"), dimensions=3) == pytest.approx(float(cut[0]), abs=1e-5)


@pytest.mark.parametrize("value", [0, -1, 33, 8.0, "8", True, [8]])
def test_what_is_no_width_of_the_embedding_is_refused(tiny, value):
    with pytest.raises(encoder.InputError, match="dimensions must be a whole number from 1 to 32"):
        tiny().ours.embed("a cat", dimensions=value)


@pytest.mark.parametrize("head", ["SequenceClassification", "TokenClassification", "QuestionAnswering"])
def test_a_model_that_gives_no_embedding_refuses_it_by_name(tiny, head):
    model = tiny("bert", head).ours
    for attempt in (lambda **cut: model.run("a", "b", **cut), lambda **cut: model.evaluate([{"text": "a"}], **cut)):
        with pytest.raises(encoder.InputError, match="dimensions cuts an embedding"):
            attempt(dimensions=8)
    assert model.dimensions is None


def test_two_texts_are_matched_only_at_one_width(tiny):
    with pytest.raises(encoder.InputError, match="same dimensions"):
        tiny().ours.explain_similarity("a cat", "a dog", second_options={"dimensions": 8})
