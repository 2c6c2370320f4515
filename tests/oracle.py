"""The independent side of the tests: `transformers`, on tiny random models or on real ones."""

import copy
import json
import os
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from string import ascii_lowercase, digits, punctuation
from typing import NamedTuple

import pytest
import tokenizers
import torch
import transformers

import encoder
from encoder.catalogue import ASSETS
from encoder.checkpoints import hub

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

BERT = "google-bert/bert-base-uncased"
CAPITAL = "The capital of France is [MASK]."
LINES = (ASSETS / "samples" / "sentences.txt").read_text().splitlines()
SIZES = {"num_hidden_layers": 3, "num_attention_heads": 4, "hidden_size": 32, "intermediate_size": 48}
LLAMA = SIZES | {"num_key_value_heads": 2, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
LOCAL_ABOVE = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
CONFIGS = {
    "bert": SIZES,
    "distilbert": {"n_layers": 3, "n_heads": 4, "dim": 32, "hidden_dim": 48},
    "roberta": SIZES | {"type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "xlm-roberta": SIZES | {"type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "mpnet": SIZES,
    "albert": SIZES | {"embedding_size": 16},
    "modernbert": SIZES
    | {"local_attention": 8, "global_attn_every_n_layers": 2, "classifier_pooling": "mean", "pad_token_id": 0}
    | dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 2),
    "camembert": SIZES | {"type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "electra": SIZES | {"embedding_size": 16},
    "ernie": SIZES | {"use_task_id": True},
    # As v3 is published, but for its sizes.
    "deberta-v2": SIZES
    | {"relative_attention": True, "position_buckets": 8, "pos_att_type": "p2c|c2p", "share_att_key": True}
    | {"norm_rel_ebd": "layer_norm", "position_biased_input": False},
    "t5": {"num_layers": 3, "num_heads": 4, "d_model": 30, "d_kv": 6, "d_ff": 48, "feed_forward_proj": "gated-gelu"},
    "llama": LLAMA,
    "mistral": LLAMA | {"sliding_window": 5},
    "qwen2": LLAMA | LOCAL_ABOVE,
    "qwen3": LLAMA | LOCAL_ABOVE | {"head_dim": 16},
    "gemma3_text": LLAMA
    | {"head_dim": 16, "query_pre_attn_scalar": 20, "use_bidirectional_attention": True}
    | {"sliding_window": 8, "sliding_window_pattern": 2},
    "eurobert": LLAMA | {"mask_token_id": 4},
    "ultrabert": LLAMA | {"sliding_window": 4, "prediction_head_size": 24},
    "nomic_bert": SIZES,
    "gte": SIZES | {"pad_token_id": 0},
    "jina_embeddings_v3": SIZES | {"pad_token_id": 0},
    "esm": SIZES | {"position_embedding_type": "rotary", "token_dropout": True, "pad_token_id": 0, "mask_token_id": 4},
}
CAUSAL = ["llama", "mistral", "qwen2", "qwen3"]
MADE_AS_DECODERS = [*CAUSAL, "gemma3_text"]
HEADS = ["", "MaskedLM", "SequenceClassification", "TokenClassification", "QuestionAnswering"]
LACKING = {  # the heads that a family does not have; T5's read its decoder
    "t5": ["MaskedLM", "SequenceClassification", "QuestionAnswering"],
    **{family: ["MaskedLM"] for family in CAUSAL},
    "gemma3_text": ["MaskedLM", "TokenClassification", "QuestionAnswering"],
    **{family: ["QuestionAnswering"] for family in ("eurobert", "nomic_bert", "gte", "esm")},
}


def families_with(head):
    return [family for family in CONFIGS if head not in LACKING.get(family, ())]


# One of each arithmetic, for tests that are not about names.
FAMILIES = ["bert", "distilbert", "roberta", "mpnet", "albert", "modernbert", "ernie", "deberta-v2"]
SMALL = encoder.Config(layers=3, heads=4, d_model=32, d_ff=48)
SWITCHES = {  # of the tutorial's encoder
    "tutorial": {},
    "post-norm": {"norm": "post"},
    "no positions": {"positions": False},
    "learned": {"positions": "learned"},
    "rotary": {"positions": "rotary"},
    "alibi": {"positions": "alibi"},
    "rms": {"norm_kind": "rms"},
    "post-rms": {"norm_kind": "rms", "norm": "post"},
    "gated": {"gated": True},
    "shared keys": {"kv_heads": 2},
    "normed q and k": {"qk_norm": True},
    "today": {"positions": "rotary", "norm_kind": "rms", "gated": True, "activation": "silu", "kv_heads": 1}
    | {"qk_norm": True},
}
EVERY_TEXT_MODEL = [*CONFIGS, *SWITCHES]


class Pair(NamedTuple):
    ours: encoder.Model
    theirs: torch.nn.Module
    folder: Path | None = None


@contextmanager
def downloading(name):
    """A developer may be offline. CI may not, since a skip there would hide a checkpoint that no longer loads."""
    try:
        yield
    except encoder.InputError as error:
        if error.key not in ("download", "hub_refused") or os.environ.get("REQUIRE_DOWNLOADS"):
            raise
        pytest.skip(f"{name} cannot be downloaded here")


@lru_cache(4)
def load_or_skip(name):
    """Tests share the model, so none may edit it."""
    with downloading(name):
        return encoder.load(name, "cpu")


def require(*names):
    """For a test that loads these models in its own way. It downloads those that the cache lacks."""
    for name in names:
        if not encoder.is_cached(name):
            load_or_skip(name)


def quick(cases, *these):
    """The cases of a parametrised test, of which a plain `pytest` runs only these. `--thorough` runs them all."""
    assert set(these) <= set(cases)
    return [
        pytest.param(*case if isinstance(case, tuple) else [case], marks=[] if case in these else pytest.mark.thorough)
        for case in cases
    ]


def cached_folder(name):
    return hub.cached_model(hub.Repository(name))


def save_tokenizer(folder, family):
    if family in ("roberta", "xlm-roberta", "camembert", "mpnet", "qwen2", "qwen3"):
        tokenizer = tokenizers.ByteLevelBPETokenizer()
        special = ["<|endoftext|>"] if "qwen" in family else ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        tokenizer.train_from_iterator(LINES, 500, special_tokens=special, show_progress=False)
        tokenizer.save_model(str(folder))
        return tokenizer.get_vocab_size()
    words = sorted({word.strip(punctuation) for line in LINES for word in line.lower().split()})
    letters = [*ascii_lowercase, *digits, *punctuation, *(f"##{letter}" for letter in ascii_lowercase + digits)]
    pieces = list(dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *words]))
    if family == "esm":  # so that the tests of every family can type English
        (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n")
    return len(pieces)


def save_tiny(folder, family="bert", head="MaskedLM", **options):
    labels = ["start", "end"] if head == "QuestionAnswering" else ["red", "green", "blue"]
    options = {"max_position_embeddings": 260, "id2label": dict(enumerate(labels))} | options
    config = transformers.AutoConfig.for_model(
        family, vocab_size=save_tokenizer(folder, family), **CONFIGS[family] | options
    )
    torch.manual_seed(0)
    head = "TextEncoding" if family == "t5" and head in ("", "MaskedLM") else head
    head = "" if family in MADE_AS_DECODERS and head == "MaskedLM" else head
    maker = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    model = maker.from_config(config, attn_implementation="eager").eval().requires_grad_(False)
    for name, weight in model.named_parameters():  # biases and norms too, or a dropped one would go unseen
        weight.normal_(1 if "norm" in name.lower() and name.endswith("weight") else 0, 0.2)
    model.save_pretrained(folder)
    return model


def add_pooling(folder, settings):
    """Makes a tiny model's folder one of sentence-transformers, as its older releases wrote them."""
    places = {"Transformer": "", "Pooling": "1_Pooling"}
    listed = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (kind, path) in enumerate(places.items())
    ]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({"word_embedding_dimension": 32, **settings}))


def inputs(theirs, trace):
    """Both sides get the same ids and segments."""
    found = {"input_ids": torch.tensor([trace.ids])}
    if getattr(theirs.config, "type_vocab_size", 1) > 1:
        found["token_type_ids"] = torch.tensor([[token.segment for token in trace.text.tokens]])
    return found


def additive(allowed):
    allowed = allowed.reshape((1,) * (4 - allowed.dim()) + allowed.shape)
    return torch.zeros(allowed.shape).masked_fill(allowed == 0, torch.finfo(torch.float32).min)


@torch.no_grad()
def run(theirs, trace, mask=None):
    return theirs(**inputs(theirs, trace), attention_mask=mask, output_attentions=True, output_hidden_states=True)


def without_heads(theirs, heads):
    """A copy of a BERT with these heads' columns of the output projection zeroed."""
    edited = copy.deepcopy(theirs)
    width = edited.config.hidden_size // edited.config.num_attention_heads
    for layer, head in heads:
        edited.base_model.encoder.layer[layer].attention.output.dense.weight.data[
            :, head * width : (head + 1) * width
        ] = 0
    return edited


def assert_close(ours, theirs, within):
    torch.testing.assert_close(ours, theirs, atol=within, rtol=0)


def assert_parity(trace, expected, rows=slice(None)):
    """Attention within 1e-4 (2e-4 past 128 tokens), states within 1e-4 of the layer's largest, logits within 1e-3."""
    attention = torch.cat(expected.attentions)
    assert_close(trace.attention[:, :, rows], attention[:, :, rows], 1e-4 if len(trace.ids) <= 128 else 2e-4)
    # The oracle's last state is taken after any final norm.
    for ours, theirs in zip([*trace.hidden[:-1], trace.output], expected.hidden_states, strict=True):
        assert_close(ours[rows], theirs[0, rows], 1e-4 * float(theirs.abs().max()))
    if "start_logits" in expected:
        logits = torch.stack([expected.start_logits[0], expected.end_logits[0]], dim=-1)
        assert_close(trace.logits[rows], logits[rows], 1e-3)
    elif "logits" in expected:
        rows = rows if trace.logits.dim() == 2 else slice(None)
        assert_close(trace.logits[rows], expected.logits[0][rows], 1e-3)
    else:
        assert trace.logits is None
