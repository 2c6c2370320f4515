"""Every family and head against `transformers`, on tiny random models."""

import json

import pytest
import torch
import transformers

import encoder
from tests import oracle

LONG = " ".join(oracle.LINES[:14])
STRETCHED = [
    {"rope_type": "linear", "factor": 4.0},
    {"rope_type": "dynamic", "factor": 2.0},
    {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 65},
    {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64}
    | {"low_freq_factor": 1.0, "high_freq_factor": 4.0},
]
EVERY_HEAD = [(family, head) for head in oracle.HEADS for family in oracle.families_with(head)]
BODIES_AND_BERTS_HEADS = [(family, head) for family, head in EVERY_HEAD if family == "bert" or not head]


@pytest.mark.parametrize(("family", "head"), oracle.quick(EVERY_HEAD, *BODIES_AND_BERTS_HEADS))
def test_parity_from_a_folder_and_from_memory(tiny, family, head):
    ours, theirs, folder = tiny(family, head)
    for model in (ours, encoder.load(theirs, "cpu", tokenizer=folder)):
        assert model.unused_head is None
        assert model.labels == (["red", "green", "blue"] if "Classification" in head else [])
        for trace in (model.run(oracle.CAPITAL), model.run("The cat sat.", "The dog ran."), model.run(LONG)):
            oracle.assert_parity(trace, oracle.run(theirs, trace))
    padded, real = ours.run("The cat sat.", pad_to=20), len(ours.run("The cat sat.").ids)
    oracle.assert_parity(padded, oracle.run(theirs, padded, (torch.arange(20) < real)[None].long()), slice(real))


def test_electra_says_which_tokens_were_replaced(tiny):
    ours, theirs, _ = tiny("electra", "PreTraining")
    trace = ours.run("The cat sat.")
    expected = oracle.run(theirs, trace).logits[0]
    oracle.assert_close(trace.logits[:, 0], expected, 1e-3)
    assert (ours.task, ours.labels) == ("tagger", ["replaced"])
    chances = [each.probabilities[0] for each in trace.predictions()]
    assert chances == pytest.approx(expected[1:-1].sigmoid().tolist(), abs=1e-4)


def test_a_whole_t5_gives_its_encoder_and_says_so(tiny):
    ours, theirs, folder = tiny("t5", "Seq2SeqLM")
    for model in (ours, encoder.load(theirs, "cpu", tokenizer=folder)):
        trace = model.run(LONG)
        oracle.assert_parity(trace, oracle.run(theirs.encoder, trace))
        assert (model.task, model.unused_head) == (None, "decoder")


def test_a_loaded_trace_keeps_its_models_scale(tiny, tmp_path):
    for family in ("t5", "deberta-v2"):
        trace = tiny(family).ours.run(oracle.CAPITAL, capture="layers.1.attention.*")
        encoder.save_trace(trace, tmp_path / "trace")
        cell = encoder.analysis.cell_arithmetic(encoder.load_trace(tmp_path / "trace"), 1, 2, 3, 4)
        assert cell.weight == pytest.approx(float(trace.attention[1, 2, 3, 4]), abs=1e-5)


def test_modernberts_sliding_window_is_read_as_the_oracle_reads_it(tmp_path):
    oracle.save_tiny(tmp_path, "modernbert")
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"sliding_window": 2}))
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path, attn_implementation="eager")
    trace = encoder.load(tmp_path, "cpu").run(LONG)
    oracle.assert_parity(trace, oracle.run(theirs, trace))


@pytest.mark.parametrize("option", [{"conv_kernel_size": 3}, {"embedding_size": 16}])
def test_a_deberta_option_that_is_not_implemented_is_named(tmp_path, option):
    oracle.save_tiny(tmp_path, "deberta-v2", **option)
    with pytest.raises(encoder.InputError, match=next(iter(option))):
        encoder.load(tmp_path)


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
        *((family, "MaskedLM", {"tie_word_embeddings": False}) for family in oracle.families_with("MaskedLM")),
        ("deberta-v2", "MaskedLM", {"legacy": False}),
        ("deberta-v2", "", {"share_att_key": False, "norm_rel_ebd": "none", "position_buckets": -1}),
        ("deberta-v2", "", {"pos_att_type": ["c2p"], "max_relative_positions": 20, "type_vocab_size": 2}),
        ("deberta-v2", "", {"pos_att_type": ["p2c"], "position_buckets": -1, "max_relative_positions": 5}),
        ("deberta-v2", "", {"relative_attention": False, "position_biased_input": True}),
        ("deberta-v2", "SequenceClassification", {"pooler_hidden_act": "relu"}),
        ("electra", "MaskedLM", {"embedding_size": 32}),
        ("ernie", "MaskedLM", {"use_task_id": False}),
        ("t5", "", {"feed_forward_proj": "relu", "relative_attention_num_buckets": 10}),
        ("t5", "", {"relative_attention_max_distance": 20}),
        ("llama", "", {"attention_bias": True, "mlp_bias": True, "head_dim": 6, "num_key_value_heads": 1}),
        *(("llama", "", {"rope_parameters": {"rope_theta": 50.0, **each}}) for each in STRETCHED),
        ("modernbert", "", {"rope_scaling": {"rope_type": "linear", "factor": 3.0}}),
        ("gemma3_text", "", {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "attention_bias": True}),
        ("gemma3_text", "", {"use_bidirectional_attention": False}),
        ("gemma3_text", "", {"use_bidirectional_attention": False, "is_causal": False}),
        *((family, "SequenceClassification", {"is_causal": False}) for family in oracle.CAUSAL),
        ("mistral", "TokenClassification", {"sliding_window": None, "token_classification_bias": False}),
        ("qwen3", "", {"attention_bias": True, "use_sliding_window": False}),
        *(("eurobert", "SequenceClassification", {"classifier_pooling": each}) for each in ("bos", "mean")),
        *((family, "MaskedLM", {"tie_word_embeddings": True}) for family in ("eurobert", "ultrabert")),
        ("eurobert", "MaskedLM", {"mlp_bias": True}),
        ("ultrabert", "SequenceClassification", {"classifier_pooling": "mean"}),
        ("gte", "", {"type_vocab_size": 0}),
        ("esm", "MaskedLM", {"position_embedding_type": "absolute", "emb_layer_norm_before": True}),
        ("esm", "", {"token_dropout": False, "rope_theta": 30.0}),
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
    trace = encoder.load(tmp_path, "cpu").run(f"{oracle.CAPITAL} {LONG}")
    oracle.assert_parity(trace, oracle.run(theirs, trace))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_half_precision_is_close_and_never_nan(tiny, family, dtype):
    ours, _, folder = tiny(family)
    half = encoder.load(folder, "cpu", dtype)
    oracle.assert_close(half.run(oracle.CAPITAL).attention.float(), ours.run(oracle.CAPITAL).attention, 0.1)
    assert half.run(oracle.CAPITAL, mask="blocked", pad_to=40).logits.isfinite().all()
