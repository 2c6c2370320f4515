"""Real models against `transformers`: a small BERT always, three with `--thorough`, all with `--all-checkpoints`."""

import copy

import pytest
import torch
import transformers

import encoder
from tests import oracle

BERTS = ["google/bert_uncased_L-2_H-128_A-2", oracle.BERT, "google-bert/bert-base-chinese"]
HEADS = dict.fromkeys(BERTS, "AutoModelForMaskedLM") | {
    "sentence-transformers/all-MiniLM-L6-v2": "AutoModel",
    "dslim/bert-base-NER": "AutoModelForTokenClassification",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "AutoModelForSequenceClassification",
    "distilbert/distilbert-base-uncased": "AutoModelForMaskedLM",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "AutoModelForSequenceClassification",
    "FacebookAI/roberta-base": "AutoModelForMaskedLM",
    "FacebookAI/xlm-roberta-base": "AutoModelForMaskedLM",
    "sentence-transformers/all-mpnet-base-v2": "AutoModel",
    "albert/albert-base-v2": "AutoModelForMaskedLM",
    "answerdotai/ModernBERT-base": "AutoModelForMaskedLM",
    "distilbert/distilbert-base-cased-distilled-squad": "AutoModelForQuestionAnswering",
    "google-t5/t5-small": "AutoModelForTextEncoding",
    "google/flan-t5-small": "AutoModelForTextEncoding",
}
TEXTS = [oracle.CAPITAL, "Naïve café 🙂, 我喜欢猫; unaffable!", " ".join(oracle.LINES[:18])]


def pytest_generate_tests(metafunc):
    if "real" in metafunc.fixturenames:
        everything = metafunc.config.getoption("--all-checkpoints") and "bert" not in metafunc.function.__name__
        metafunc.parametrize(
            "real", list(HEADS) if everything else oracle.quick(BERTS, BERTS[0]), indirect=True, scope="module"
        )


@pytest.fixture(scope="module")
def real(request):
    ours = oracle.load_or_skip(request.param)
    theirs = (
        getattr(transformers, HEADS[request.param]).from_pretrained(request.param, attn_implementation="eager").eval()
    )
    if "albert" in request.param:  # the oracle reads the file's all-zero copy of this bias
        from safetensors.torch import load_file

        real_bias = load_file(transformers.utils.cached_file(request.param, "model.safetensors"))["predictions.bias"]
        theirs.predictions.decoder.bias.data = real_bias
    return oracle.Pair(ours, theirs)


def test_tokens_are_the_oracles(real):
    tokenizer = transformers.AutoTokenizer.from_pretrained(real.ours.name)
    for text in TEXTS:
        typed = text.replace("[MASK]", tokenizer.mask_token or "[MASK]")
        assert real.ours.run(text, "A second one.", layers=1).ids == tokenizer(typed, "A second one.").input_ids


def test_sentences_pairs_and_padding(real):
    for trace in (*map(real.ours.run, TEXTS), real.ours.run("The cat sat.", "The dog ran.")):
        oracle.assert_parity(trace, oracle.run(real.theirs, trace))
    assert len(real.ours.run(TEXTS[-1], layers=1).ids) > 130  # past ModernBERT's local window
    padded, length = real.ours.run(oracle.CAPITAL, pad_to=32), len(real.ours.run(oracle.CAPITAL).ids)
    oracle.assert_parity(
        padded, oracle.run(real.theirs, padded, (torch.arange(32) < length)[None].long()), slice(length)
    )


@pytest.mark.thorough
def test_berts_under_masks_knock_outs_and_at_512_tokens(real):
    ours, theirs, _ = real
    count = len(ours.run(oracle.CAPITAL).ids)
    custom = torch.rand(ours.config.heads, count, count, generator=torch.Generator().manual_seed(0)) > 0.3
    for mask, allowed in (("causal", torch.ones(count, count).tril()), (custom, custom)):
        trace = ours.run(oracle.CAPITAL, mask=mask)
        oracle.assert_parity(trace, oracle.run(theirs, trace, oracle.additive(allowed)))
    trace = ours.run(oracle.CAPITAL, knock_out=[(0, 1), (1, 0)])
    oracle.assert_parity(trace, oracle.run(oracle.without_heads(theirs, [(0, 1), (1, 0)]), trace))
    trace = ours.run("the cat on a car . " * 85)
    assert len(trace.ids) == 512
    oracle.assert_parity(trace, oracle.run(theirs, trace))


@pytest.mark.thorough
def test_it_is_proved_in_bfloat16_and_from_memory_too(real):
    half = encoder.load(real.ours.name, "cpu", "bfloat16")
    assert (half.dtype, half.task, half.proof) == (torch.bfloat16, real.ours.task, real.ours.proof)
    theirs = copy.deepcopy(real.theirs).to(torch.bfloat16)
    assert encoder.load(theirs, "cpu", "bfloat16").task == real.ours.task


def test_labels_are_readable(real):
    assert not set("".join(real.ours.run(TEXTS[1], layers=1).tokens)) & set("ĠÃ▁�")


def test_the_capital_of_france(bert):
    (prediction,) = bert.run(oracle.CAPITAL).predictions()
    assert (prediction.labels[0], round(prediction.probabilities[0], 3)) == ("paris", 0.417)


def test_pieces_repeats_and_unknown_characters(bert):
    assert bert.run("unaffable").tokens[1:-1] == ["una", "##ffa", "##ble"]
    assert bert.run("the cat saw the other cat").attention.shape[2:] == (8, 8)
    assert bert.run("我喜欢猫").tokens[1:-1] == ["我", "喜 [UNK]", "欢 [UNK]", "猫 [UNK]"]
    assert oracle.load_or_skip(BERTS[2]).run("我喜欢猫").tokens[1:-1] == ["我", "喜", "欢", "猫"]


def test_too_much_text_is_refused_with_its_count_and_the_limit(bert):
    with pytest.raises(encoder.InputError, match=r"513 tokens.*512"):
        bert.run("a " * 511)
    with pytest.raises(encoder.InputError, match=r"1,000,000 characters.*512 tokens"):
        bert.run("a " * 500_000)


@pytest.mark.thorough
def test_a_comparison_keeps_a_chinese_word_that_a_mask_has_split():
    model = oracle.load_or_skip("google-bert/bert-base-chinese")
    runs = (model.run(text, layers=1) for text in ("太阳从东方升起", "太阳从[MASK]方升起"))
    assert encoder.analysis.compare(*runs).labels == ["[CLS]", "太阳", "从", "东 → [MASK]", "方", "升起", "[SEP]"]
