"""Embeddings and scores, against sentence-transformers' own."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer, SparseEncoder
from sentence_transformers.sentence_transformer.modules import Dense, LayerNorm, Normalize, Pooling, Transformer

import encoder
from tests import oracle

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXT = "The cat sat on the mat."


def assert_embeds_alike(ours, theirs, text=TEXT, **options):
    oracle.assert_close(ours.embed(text, **options), torch.tensor(theirs.encode(text)), 1e-5)


def stack(tiny, *modules, **options):
    torch.manual_seed(0)
    body = Transformer(str(tiny("bert", "").folder), max_seq_length=20)
    return SentenceTransformer(modules=[body, *modules], device="cpu", **options)


@pytest.mark.parametrize(
    ("modules", "options"),
    [
        (lambda: [Pooling(32, "cls"), Dense(32, 8), Normalize()], {}),
        (lambda: [Pooling(32, "mean_sqrt_len_tokens")], {"truncate_dim": 5}),
        (lambda: [Pooling(32, "weightedmean"), LayerNorm(32)], {}),
        (lambda: [Pooling(32, ("lasttoken", "max")), Dense(64, 8, False, torch.nn.Identity())], {}),
    ],
)
def test_embed_equals_encode_from_memory_and_from_a_folder(tiny, tmp_path, modules, options):
    theirs = stack(tiny, *modules(), **options)
    theirs.save(str(tmp_path), create_model_card=False)
    for source in (theirs, torch.nn.DataParallel(theirs), tmp_path):
        ours = encoder.load(source, "cpu")
        assert_embeds_alike(ours, theirs)
        assert_embeds_alike(ours, theirs, pad_to=30)
        assert_embeds_alike(ours, theirs, TEXT * 9, truncate=True)
        with pytest.raises(encoder.InputError, match="first 20; pass truncate=True"):
            ours.embed(TEXT * 9)
        assert len(ours.run(TEXT * 9).ids) > 20
        cosine = float(theirs.similarity(theirs.encode(TEXT), theirs.encode("A dog ran.")))
        assert ours.score(TEXT, encoder.Similarity("A dog ran.")) == pytest.approx(cosine, abs=1e-5)


def test_what_is_not_implemented_is_named_when_an_embedding_is_asked_for(tiny, tmp_path):
    limited = stack(tiny, Pooling(32))
    limited[0].query_length = 8
    stack(tiny, Pooling(32), Normalize()).save(str(tmp_path), create_model_card=False)
    listed = json.loads((tmp_path / "modules.json").read_text())
    listed[-1]["type"] = "my_code.Normalize"
    (tmp_path / "modules.json").write_text(json.dumps(listed))
    for source, cause in ((limited, "query_length"), (tmp_path, "my_code")):
        model = encoder.load(source, "cpu")
        assert model.run(TEXT).attention.isfinite().all()
        with pytest.raises(encoder.InputError, match=cause):
            model.embed(TEXT)


@pytest.mark.thorough
def test_minilm_and_a_cached_copy_that_lacks_its_modules(tmp_path, monkeypatch):
    theirs = SentenceTransformer(str(oracle.cached_folder(oracle.load_or_skip(MINILM).name)), device="cpu")
    assert float(encoder.load(MINILM, "cpu").embed("The cat sat.").norm()) == pytest.approx(1, abs=1e-6)
    cached = oracle.cached_folder(MINILM).parents[1]
    left_out = shutil.ignore_patterns("modules.json", "1_Pooling", "sentence_bert_config.json", "blobs", "trees")
    shutil.copytree(
        cached, tmp_path / cached.name, ignore=left_out, copy_function=lambda old, new: Path(new).symlink_to(old)
    )
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with monkeypatch.context() as offline:
        offline.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(encoder.InputError, match=r"lacks modules\.json"):
            encoder.load(MINILM, "cpu").embed(TEXT)
    assert_embeds_alike(encoder.load(MINILM, "cpu"), theirs)


def test_e5_equals_its_own_library():
    ours = oracle.load_or_skip("intfloat/e5-small-v2")
    theirs = SentenceTransformer(str(oracle.cached_folder(ours.name)), device="cpu")
    assert_embeds_alike(ours, theirs)
    oracle.assert_close(ours.embed(TEXT, prompt="query: "), torch.tensor(theirs.encode(TEXT, prompt="query: ")), 1e-5)
    for name in ("query", "passage"):  # its files name no prompts, though it was trained with these
        with pytest.raises(encoder.InputError, match=f"no prompt named '{name}'.*'{name}: '"):
            ours.embed(TEXT, prompt=name)


def from_memory_and_a_folder(theirs, folder):
    theirs.save(str(folder), create_model_card=False)
    return [encoder.load(source, "cpu") for source in (theirs, folder)]


PROMPTS = {"query": "who sat: ", "document": "the dog: ", "topic": "a ball "}
PASSAGES = ["A dog ran.", "The cat slept on the old mat.", "No."]


@pytest.mark.parametrize("default", [None, "topic"])
@pytest.mark.parametrize("function", ["cosine", "dot", "euclidean", "manhattan"])
def test_every_route_gives_the_librarys_score(tiny, tmp_path, function, default):
    theirs = stack(tiny, Pooling(32), prompts=PROMPTS, default_prompt_name=default, similarity_fn_name=function)
    theirs.max_seq_length = 60
    alike = pytest.approx(float(theirs.similarity(theirs.encode(TEXT), theirs.encode(PASSAGES[0]))), abs=1e-4)
    ranked = theirs.similarity(theirs.encode_query(TEXT), theirs.encode_document(PASSAGES))[0]
    for ours in from_memory_and_a_folder(theirs, tmp_path):
        assert (ours.prompts, ours.similarity_function) == (PROMPTS, function)
        assert_embeds_alike(ours, theirs)
        assert ours.similarity(TEXT, PASSAGES[0]) == alike
        assert ours.score(TEXT, encoder.Similarity(PASSAGES[0])) == alike
        oracle.assert_close(ours.rank(TEXT, PASSAGES).scores, ranked, 1e-4)
        first = pytest.approx(float(ranked[0]), abs=1e-4)
        roles = {"prompt": "query", "second_prompt": "document"}
        assert ours.similarity(TEXT, PASSAGES[0], **roles) == first
        assert ours.score(PASSAGES[0], encoder.Similarity(TEXT, prompt="query"), prompt="document") == first
        if function in ("cosine", "dot"):
            assert float(ours.explain_similarity(TEXT, PASSAGES[0], **roles).sum()) == first
        else:
            with pytest.raises(encoder.InputError, match=f"{function} distance"):
                ours.explain_similarity(TEXT, PASSAGES[0])


@pytest.mark.parametrize("mode", ["mean", "cls", "max", "weightedmean", "lasttoken", "mean_sqrt_len_tokens"])
def test_a_prompt_that_is_left_out_of_the_pooling(tiny, tmp_path, mode):
    theirs = stack(tiny, Pooling(32, mode, include_prompt=False), prompts=PROMPTS)
    for ours in from_memory_and_a_folder(theirs, tmp_path):
        assert_embeds_alike(ours, theirs)
        oracle.assert_close(ours.embed(TEXT, prompt="query"), torch.tensor(theirs.encode_query(TEXT)), 1e-5)
        metric = encoder.Similarity("No.")
        knocked_out = ours.score(TEXT, metric, prompt="query", knock_out=[(2, 1)])
        expected = knocked_out - ours.score(TEXT, metric, prompt="query")
        assert float(ours.sweep(TEXT, metric=metric, prompt="query")[2, 1]) == pytest.approx(expected, abs=1e-5)


def test_a_text_past_the_models_length_has_one_score_by_every_route(tiny):
    theirs = stack(tiny, Pooling(32))
    ours, long = encoder.load(theirs, "cpu"), TEXT * 9
    expected = pytest.approx(float(theirs.similarity(theirs.encode(long), theirs.encode(TEXT))), abs=1e-5)
    routes = [
        lambda **options: ours.similarity(long, TEXT, **options),
        lambda **options: ours.score(long, encoder.Similarity(TEXT), **options),
        lambda **options: ours.score(TEXT, encoder.Similarity(long), **options),
        lambda **options: ours.rank(TEXT, [long], **options).scores[0],
        lambda **options: ours.rank(long, [TEXT], **options).scores[0],
        lambda **options: ours.explain_similarity(TEXT, long, **options).sum(),
    ]
    for route in routes:
        assert float(route(truncate=True)) == expected
    for route in (*routes, lambda: ours.attribute(long, method="lrp", metric=encoder.Similarity(TEXT))):
        with pytest.raises(encoder.InputError, match="first 20; pass truncate=True"):
            route()


@pytest.mark.parametrize("activation", [None, torch.nn.Identity(), torch.nn.Tanh()])
def test_a_cross_encoders_scores_are_those_of_predict(tmp_path, activation):
    oracle.save_tiny(tmp_path, head="SequenceClassification", id2label={0: "LABEL_0"})
    options = {"prompts": PROMPTS, "default_prompt_name": "query", "max_length": 30, "activation_fn": activation}
    theirs = CrossEncoder(str(tmp_path), device="cpu", **options)
    passages = [*PASSAGES, TEXT * 9]
    expected = torch.tensor(theirs.predict([(TEXT, each) for each in passages]))
    for ours in from_memory_and_a_folder(theirs, tmp_path / "saved"):
        oracle.assert_close(ours.rank(TEXT, passages, truncate=True).scores, expected, 1e-5)
        assert ours.run(TEXT, passages[0]).predictions()[0].values[0] == pytest.approx(float(expected[0]), abs=1e-5)
        with pytest.raises(encoder.InputError, match="first 30"):
            ours.rank(TEXT, passages)


def test_a_sparse_encoder_is_refused_by_name(tiny, tmp_path):
    theirs = SparseEncoder(str(tiny().folder), device="cpu")
    with pytest.raises(encoder.InputError, match="SparseEncoder"):
        encoder.load(theirs)
    theirs.save(str(tmp_path), create_model_card=False)
    with pytest.raises(encoder.InputError, match="SparseEncoder"):
        encoder.load(tmp_path).embed(TEXT)


def test_a_setfit_models_classifier_is_named_and_never_opened(tiny, tmp_path):
    theirs = stack(tiny, Pooling(32))
    theirs.save(str(tmp_path), create_model_card=False)
    (tmp_path / "model_head.pkl").write_text("not a pickle")
    ours = encoder.load(tmp_path, "cpu")
    assert ours.unused_head == "model_head.pkl"
    assert_embeds_alike(ours, theirs)


def test_a_saved_trace_keeps_its_prompt(tiny, tmp_path):
    trace = encoder.load(stack(tiny, Pooling(32), prompts=PROMPTS), "cpu").run(TEXT, prompt="query")
    encoder.save_trace(trace, tmp_path / "trace")
    again = encoder.load_trace(tmp_path / "trace")
    assert (again.settings.text, again.settings.prompt, again.text.prefix) == (TEXT, "query", "who sat: ")
