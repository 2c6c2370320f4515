"""Token ids as input, and texts that are cut to fit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import encoder
from encoder.limits import LOCAL
from encoder.runs.options import Settings
from encoder.runs.plan import make_plan
from tests import oracle

FROZEN = Path(__file__).parents[1] / "frozen"
LONG = "the cat sat on the mat " * 50 + "and then it left"


@pytest.fixture(scope="module")
def model(tiny):
    return tiny().ours


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return transformers.AutoTokenizer.from_pretrained(tiny().folder)


@pytest.mark.parametrize(
    "form", [list, tuple, np.array, torch.tensor, lambda ids: torch.tensor([ids]), lambda ids: list(torch.tensor(ids))]
)
def test_ids_run_as_their_text_does(model, form):
    typed = model.run("the zqx [MASK] sat", "on the mat")
    trace = model.run(form(typed.ids))
    assert trace.settings.text == tuple(typed.ids)
    assert (trace.text, trace.text.sentences) == (typed.text, typed.text.sentences)
    assert torch.equal(trace.logits, typed.logits)


def test_ids_are_used_as_they_are(tiny, tokenizer):
    pair = tokenizer("the cat", "sat")
    for ids, segments in [(pair.input_ids, pair.token_type_ids), (pair.input_ids[1:3], [0, 0])]:
        trace = tiny().ours.run(ids)
        assert (trace.ids, [token.segment for token in trace.text.tokens]) == (ids, segments)
        oracle.assert_parity(trace, oracle.run(tiny().theirs, trace))


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_target_is_spelt_for_its_place_among_ids(tiny, family):
    model, text = tiny(family).ours, "saw [MASK] cat"
    assert model.score(model.run(text).ids, encoder.Logit("the")) == model.score(text, encoder.Logit("the"))


@pytest.mark.parametrize(
    ("ids", "options", "key"),
    [
        ([2, 10**6, 3], {}, "token_id"),
        ([2, -100, 3], {}, "token_id"),
        ([2, 7, 3], {"pair": "a"}, "ids_with_pair"),
        ([2.0, 7.0], {}, "token_ids"),
        ([True], {}, "token_ids"),
        (["the", "cat"], {}, "token_ids"),
        (torch.ones(2, 3, dtype=torch.long), {}, "token_ids"),
        (torch.tensor(5), {}, "token_ids"),
        ([], {}, "empty"),
        ([7] * 261, {}, "tokens"),
        ([7] * 100_001, {"truncate": True}, "tokens_here"),
        (LONG, {}, "tokens"),
        ("a " * 50_001, {"truncate": True}, "characters"),
        ("a", {"truncate": "false"}, "truncate"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_wrong_input_is_refused(model, ids, options, key):
    with pytest.raises(encoder.InputError) as refusal:
        model.run(ids, **options)
    assert refusal.value.key == key


@pytest.mark.parametrize("pair", [None, "a dog", LONG])
def test_truncate_cuts_as_the_oracle_does_and_keeps_what_was_cut(model, tokenizer, pair):
    text = model.plan(LONG, pair=pair, truncate=True).text
    whole = tokenizer(LONG, pair).input_ids
    assert [token.id for token in text.tokens] == tokenizer(LONG, pair, truncation=True, max_length=260).input_ids
    assert text.truncated == len(whole) - 260
    assert sum(len(tokenizer.tokenize(cut)) for cut in text.cut_text) == text.truncated
    assert all(sentence.endswith(cut) for sentence, cut in zip(text.sentences, text.cut_text, strict=True))
    assert model.plan(whole, truncate=True).tokens == [token.label for token in text.tokens]


def test_only_the_passage_of_a_question_is_cut(model, tokenizer):
    checkpoint = replace(model.plan("a").checkpoint, limits=replace(LOCAL, tokens=12))
    checkpoint = replace(checkpoint, task=replace(checkpoint.task, kind="question-answering"))
    question = "who sat on the cat ?"
    text = make_plan(checkpoint, Settings(question, pair=LONG, truncate=True)).text
    expected = tokenizer(question, LONG, truncation="only_second", max_length=12)
    assert [token.id for token in text.tokens] == expected.input_ids
    with pytest.raises(encoder.InputError, match="the limit here is 12"):
        make_plan(checkpoint, Settings(LONG, pair="a cat", truncate=True))


def test_a_plan_is_tokenised_again_when_truncate_changes(model):
    plan = model.plan(LONG, truncate=True)
    assert plan.change(layers=1).text == plan.text
    with pytest.raises(encoder.InputError, match="takes 260"):
        plan.change(truncate=False)


def test_a_trace_of_cut_ids_survives_saving(model, tokenizer, tmp_path):
    trace = model.run(tokenizer(LONG).input_ids, truncate=True, layers=1)
    encoder.save_trace(trace, tmp_path / "trace")
    again = encoder.load_trace(tmp_path / "trace")
    assert (again.settings.text, again.settings.truncate, again.text) == (trace.settings.text, True, trace.text)
    assert again.text.cut_text[0].endswith("and then it left")


def test_a_version_1_trace_of_cut_ids_opens_whole():
    trace = encoder.load_trace(FROZEN / "trace-1-truncated.safetensors")
    assert (trace.settings.text, trace.settings.truncate) == ((2, 8, 6, 9, 6, 10, 3), True)
    assert (trace.tokens, trace.text.truncated, trace.text.cut_text) == (["[CLS]", "3", "1", "4", "[SEP]"], 2, ("1 5",))
