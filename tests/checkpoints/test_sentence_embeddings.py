"""`embed` against `SentenceTransformer.encode`."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, LayerNorm, Normalize, Pooling, Transformer

import encoder
from encoder.checkpoints import hub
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
    prompted = stack(tiny, Pooling(32), prompts={"query": "query: "}, default_prompt_name="query")
    stack(tiny, Pooling(32), Normalize()).save(str(tmp_path), create_model_card=False)
    listed = json.loads((tmp_path / "modules.json").read_text())
    listed[-1]["type"] = "my_code.Normalize"
    (tmp_path / "modules.json").write_text(json.dumps(listed))
    for source, cause in ((prompted, "default_prompt_name"), (tmp_path, "my_code")):
        model = encoder.load(source, "cpu")
        assert model.run(TEXT).attention.isfinite().all()
        with pytest.raises(encoder.InputError, match=cause):
            model.embed(TEXT)


def test_minilm_and_a_cached_copy_that_lacks_its_modules(tmp_path, monkeypatch):
    theirs = SentenceTransformer(str(hub.cached_folder(oracle.load_or_skip(MINILM).name)), device="cpu")
    assert float(encoder.load(MINILM, "cpu").embed("The cat sat.").norm()) == pytest.approx(1, abs=1e-6)
    cached = hub.cached_folder(MINILM).parents[1]
    left_out = shutil.ignore_patterns("modules.json", "1_Pooling", "sentence_bert_config.json", "blobs", ".no_exist")
    shutil.copytree(
        cached, tmp_path / cached.name, ignore=left_out, copy_function=lambda old, new: Path(new).symlink_to(old)
    )
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with monkeypatch.context() as offline:
        offline.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(encoder.InputError, match=r"lacks modules\.json"):
            encoder.load(MINILM, "cpu").embed(TEXT)
    assert_embeds_alike(encoder.load(MINILM, "cpu"), theirs)
