"""Every family and head against `transformers`, on tiny random models."""

import json

import pytest
import torch

import encoder
from tests import oracle

LONG = " ".join(oracle.LINES[:14])


@pytest.mark.parametrize("head", ["", "MaskedLM", "SequenceClassification", "TokenClassification"])
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_parity(tiny, family, head):
    ours, theirs, _ = tiny(family, head)
    assert ours.unused_head is None
    assert ours.labels == (["red", "green", "blue"] if "Classification" in head else [])
    for trace in (ours.run(oracle.CAPITAL), ours.run("The cat sat.", "The dog ran."), ours.run(LONG)):
        oracle.assert_parity(trace, oracle.run(theirs, trace))
    padded, real = ours.run("The cat sat.", pad_to=20), len(ours.run("The cat sat.").ids)
    oracle.assert_parity(padded, oracle.run(theirs, padded, (torch.arange(20) < real)[None].long()), slice(real))


def test_modernbert_reads_both_spellings_of_its_rotary_settings(tmp_path):
    theirs = oracle.save_tiny(tmp_path, "modernbert", global_rope_theta=50.0, local_rope_theta=7.0)
    config = json.loads((tmp_path / "config.json").read_text())
    older = {key: value for key, value in config.items() if key not in ("rope_parameters", "layer_types")}
    for spelling in (config, older | {"global_rope_theta": 50, "local_rope_theta": 7, "global_attn_every_n_layers": 2}):
        (tmp_path / "config.json").write_text(json.dumps(spelling))
        trace = encoder.load(tmp_path, "cpu").run(LONG)
        oracle.assert_parity(trace, oracle.run(theirs, trace))


@pytest.mark.parametrize(
    ("family", "head", "options"),
    [
        *((family, "MaskedLM", {"tie_word_embeddings": False}) for family in oracle.FAMILIES),
        ("bert", "MaskedLM", {"hidden_act": "silu", "layer_norm_eps": 0.1}),
        (
            "modernbert",
            "MaskedLM",
            {"attention_bias": True, "mlp_bias": True, "norm_bias": True, "decoder_bias": False},
        ),
        ("modernbert", "SequenceClassification", {"classifier_pooling": "cls", "classifier_bias": True}),
    ],
)
def test_options_that_change_the_arithmetic_are_honoured(tmp_path, family, head, options):
    theirs = oracle.save_tiny(tmp_path, family, head, **options)
    trace = encoder.load(tmp_path, "cpu").run(oracle.CAPITAL)
    oracle.assert_parity(trace, oracle.run(theirs, trace))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_half_precision_is_close_and_never_nan(tiny, family, dtype):
    ours, _, folder = tiny(family)
    half = encoder.load(folder, "cpu", dtype)
    oracle.assert_close(half.run(oracle.CAPITAL).attention.float(), ours.run(oracle.CAPITAL).attention, 0.1)
    assert half.run(oracle.CAPITAL, mask="blocked", pad_to=40).logits.isfinite().all()
