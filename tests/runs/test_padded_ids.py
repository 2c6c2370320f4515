"""Token ids that come with padding, against the oracle under the tokenizer's own attention mask."""

import pytest
import tokenizers
import torch
import transformers

import encoder
from encoder.checkpoints.tokenizer import Tokenizer
from tests import oracle
from tests.pictures.oracle import PROMPTS

TEXT = "the cat sat on the mat"


def padded(folder, *texts, length=24, **options):
    return transformers.AutoTokenizer.from_pretrained(folder)(
        *texts, padding="max_length", max_length=length, **options
    )


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("texts", [[TEXT], [TEXT, "a dog"]])
def test_padding_is_masked_unless_told_otherwise(tiny, family, texts):
    ours, theirs, folder = tiny(family)
    given = padded(folder, *texts)
    trace, unmasked = ours.run(given.input_ids), ours.run(given.input_ids, mask_padding=False)
    assert trace.ids == given.input_ids
    oracle.assert_parity(trace, oracle.run(theirs, trace, torch.tensor([given.attention_mask])))
    oracle.assert_parity(unmasked, oracle.run(theirs, unmasked))
    assert "padded to 24, unmasked" in unmasked.basis.describe()
    assert (trace.basis.pad_to, trace.basis.mask_padding) == (24, True)


def test_padding_is_left_out_of_an_embedding_and_survives_a_change_of_plan(tiny):
    ours, theirs, folder = tiny("bert", "")
    ids = padded(folder, TEXT).input_ids
    oracle.assert_close(ours.embed(ids), oracle.run(theirs, ours.run(TEXT)).last_hidden_state[0].mean(0), 1e-5)
    changed = ours.plan(ids, pad_to=30).change(pad_to=None, mask="causal")
    assert [token.id for token in changed.text.tokens] == ids


@pytest.mark.parametrize("length", [5, 12])
def test_truncate_cuts_the_padding_before_the_text(tiny, length):
    ours, _, folder = tiny()
    trace = ours.run(padded(folder, TEXT, length=300).input_ids, truncate=length)
    assert trace.ids == padded(folder, TEXT, length=length, truncation=True).input_ids
    assert trace.truncated == max(0, 8 - length)


def test_padding_before_the_text_is_refused_unless_it_is_to_be_read(tiny):
    ours, theirs, folder = tiny()
    ids = padded(folder, TEXT, padding_side="left").input_ids
    with pytest.raises(encoder.InputError, match=r"begin with 16 padding tokens.*mask_padding=False"):
        ours.run(ids)
    trace = ours.run(ids, mask_padding=False)
    oracle.assert_parity(trace, oracle.run(theirs, trace))


@pytest.mark.parametrize("ids", [[0, 1, 2, 3], [0, 0], [2, 7, 0, 7, 3]])
def test_a_padding_id_that_pads_nothing_is_read(tiny, ids):
    trace = tiny().ours.run(ids)
    oracle.assert_parity(trace, oracle.run(tiny().theirs, trace))


def test_the_first_of_the_end_tokens_that_pad_a_text_belongs_to_the_text():
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<s>": 0, "</s>": 1, "a": 2}))
    backend.post_processor = tokenizers.processors.BertProcessing(("</s>", 1), ("<s>", 0))
    tokenizer = Tokenizer(backend, {"pad_token": "</s>"})
    assert [tokenizer.padding_of(ids) for ids in ([0, 2, 1], [0, 2, 1, 1, 1])] == [(0, 0), (0, 2)]


def test_siglip_reads_the_padding_that_it_was_trained_with(tiny_picture_model):
    both = tiny_picture_model("siglip")
    ids = both.prompt_ids(PROMPTS[:1])
    oracle.assert_close(both.ours.text_tower.embed(ids), both.theirs.text_model(ids).pooler_output[0], 1e-4)
