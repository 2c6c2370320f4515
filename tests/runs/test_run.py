import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import encoder
from tests import oracle
from tests.oracle import assert_close

TEXT = "the cat saw the other cat"  # 8 tokens


def test_a_run_repeats_exactly_and_its_rows_sum_to_one(small):
    first, second = small.run(TEXT), small.run(TEXT)
    assert torch.equal(first.output, second.output)
    assert_close(first.attention.sum(-1), torch.ones(3, 4, 8), 1e-6)
    assert (first.hidden.shape, first.output.shape, first.logits) == ((4, 8, 32), (8, 32), None)


def test_dropout_is_on_only_when_asked_and_follows_its_seed(small):
    dropped = small.run(TEXT, dropout_seed=1)
    assert torch.equal(dropped.output, small.run(TEXT, dropout_seed=1).output)
    assert not torch.equal(dropped.output, small.run(TEXT, dropout_seed=2).output)
    assert not torch.equal(dropped.output, small.run(TEXT).output)
    assert torch.equal(dropped["layers.0.output"], dropped.hidden[1])  # a later read drops the same units


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("full", lambda q, k: True),
        (" Causal", lambda q, k: k <= q),
        ("self", lambda q, k: q == k),
        ("window:2", lambda q, k: abs(q - k) <= 2),
        ("segments", lambda q, k: (q < 4) == (k < 4)),
    ],
)
def test_named_masks(tiny, name, rule):
    ours, theirs, _ = tiny()
    trace = ours.run("the cat", "the dog", mask=name)
    allowed = torch.tensor([[rule(q, k) for k in range(7)] for q in range(7)])
    assert [token.segment for token in trace.text.tokens] == [0, 0, 0, 0, 1, 1, 1]
    oracle.assert_parity(trace, oracle.run(theirs, trace, oracle.additive(allowed)))


def test_segments_part_between_two_separators(tiny):
    trace = tiny("roberta").ours.run("a", "a", mask="segments")
    assert trace.tokens == ["<s>", "a", "</s>", "</s>", "a", "</s>"]
    assert trace.allowed(0)[0, 0].tolist() == [True] * 3 + [False] * 3


def test_a_mask_may_be_booleans_integers_floats_or_lists_by_head_or_by_layer(small):
    mask = torch.rand(3, 4, 8, 8, generator=torch.Generator().manual_seed(0)) > 0.4
    mask[..., 0] = True
    trace = small.run(TEXT, mask=mask)
    assert torch.equal(trace.attention > 0, mask)
    for same in (mask.long(), mask.double(), mask.numpy(), mask.tolist()):
        assert torch.equal(small.run(TEXT, mask=same).output, trace.output)
    assert torch.equal(small.run(TEXT, mask=mask[0]).attention[2] > 0, mask[0])
    assert torch.equal(small.run(TEXT, mask=mask, layers=2).attention, trace.attention[:2])


def test_an_additive_mask_is_refused_with_the_convention(small):
    with pytest.raises(encoder.InputError, match=re.escape("1 (may attend) and 0 (blocked)")):
        small.run(TEXT, mask=torch.full((8, 8), -torch.inf).triu(1))


def test_a_wholly_blocked_row_is_uniform_and_reported(small):
    mask = torch.ones(8, 8)
    mask[3] = 0
    trace = small.run(TEXT, mask=mask)
    assert (trace.attention[:, :, 3] == 1 / 8).all()
    assert trace.output.isfinite().all()
    assert trace.blocked_rows() == [3]


def test_under_a_causal_mask_a_later_word_changes_no_earlier_state(small):
    first, second = (small.run(f"the cat saw the {word}", mask="causal").hidden for word in ("cat", "dog"))
    assert torch.equal(first[:, :5], second[:, :5])
    assert not torch.equal(first[:, 5], second[:, 5])


def test_padding_matters_only_when_it_is_not_masked(bert):
    plain = bert.run(TEXT).output
    assert_close(bert.run(TEXT, pad_to=32).output[:8], plain, 1e-4)
    assert (bert.run(TEXT, pad_to=32, mask_padding=False).output[:8] - plain).abs().max() > 0.1


def test_the_layer_count_stops_the_stack_and_keeps_the_final_norm(small):
    heard = []
    with encoder.listen(lambda name, _: heard.append(name)):
        trace = small.run(TEXT, layers=1)
    assert not any(name.startswith("layers.1") for name in heard)
    assert torch.equal(trace.output, small.network.encoder.norm_layer(small.run(TEXT).hidden[1]))


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_every_name_can_be_read_later_or_captured_at_once(tiny, family):
    model = tiny(family).ours
    later, at_once = model.run(TEXT).read("*"), model.run(TEXT, capture="*")
    assert list(later) == model.hook_names
    assert all(torch.equal(value, at_once[name]) for name, value in later.items())
    assert_close(later["layers.2.attention.scores"].softmax(-1), at_once.attention[2], 1e-6)


def test_an_unknown_name_suggests_the_nearest(small):
    with pytest.raises(encoder.InputError, match=r"did you mean layers\.2\.attention\.scores"):
        small.run(TEXT)["layers.2.attention.score"]


def test_a_hook_reads_or_replaces_and_is_called_once(small):
    seen = []
    trace = small.run(TEXT, hooks={"layers.*.attention.q": seen.append, "layers.1.attention.k": torch.zeros_like})
    assert (trace.attention[1] == 1 / 8).all()
    assert (trace["layers.1.attention.scores"] == 0).all()
    assert [tuple(value.shape) for value in seen] == [(4, 8, 8)] * 3


def test_a_hook_that_edits_in_place_harms_neither_the_model_nor_earlier_values(small):
    before = small.run(TEXT)
    edited = small.run(
        TEXT,
        capture="*",
        hooks={"embeddings.positions": torch.Tensor.zero_, "layers.0.attention.masked": torch.Tensor.zero_},
    )
    assert edited["layers.0.attention.scores"].any()
    assert torch.equal(small.run(TEXT).output, before.output)


def test_threads_with_different_settings_get_what_they_would_get_alone(small):
    settings = [{"mask": mask, "knock_out": [(n % 3, n % 4)]} for n, mask in enumerate(["full", "causal", "self"] * 12)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda options: small.run(TEXT, **options).output, settings))
    assert all(
        torch.equal(output, small.run(TEXT, **options).output)
        for output, options in zip(together, settings, strict=True)
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mask": "blocked"},
        {"mask": "window:1", "layers": 2},
        {"interventions": [encoder.KnockOut("head", 0, 1, "mean")]},
    ],
)
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_each_trace_of_a_batch_equals_a_run_alone(tiny, family, options):
    model, texts = tiny(family, "SequenceClassification").ours, [*oracle.LINES[:5], "a", ("the cat", "the dog")]
    for text, trace in zip(texts, model.run_batch(texts, capture="*.scores", **options), strict=True):
        alone = model.run(*text, **options) if isinstance(text, tuple) else model.run(text, **options)
        assert trace.tokens == alone.tokens
        for name in ("attention", "hidden", "logits"):
            assert_close(getattr(trace, name), getattr(alone, name), 1e-4)
        assert_close(trace["layers.1.attention.scores"], alone["layers.1.attention.scores"], 1e-4)


def test_attention_too_large_to_keep_is_refused_with_the_length_that_fits(tmp_path):
    oracle.save_tiny(
        tmp_path,
        "modernbert",
        max_position_embeddings=8192,
        num_hidden_layers=22,
        num_attention_heads=12,
        hidden_size=24,
    )
    with pytest.raises(encoder.InputError, match=r"8,192 tokens.* 972 tokens would fit"):
        encoder.load(tmp_path).plan("a " * 8190).check_attention_fits()


def test_the_length_that_is_said_to_fit_does_and_one_more_does_not():
    model = encoder.build(encoder.Config(1, 2, 8, 8), limits=encoder.Limits(trace_bytes=50_000))
    with pytest.raises(encoder.InputError) as refusal:
        _ = model.run("a " * 200).attention
    fits = refusal.value.values["fits"]
    trace = model.run("a " * (fits - 2))
    assert trace.attention.nbytes < trace.nbytes <= 50_000
    with pytest.raises(encoder.InputError):
        _ = model.run("a " * (fits - 1)).attention


@pytest.mark.parametrize(
    "bad",
    [
        {"text": "  "},
        {"text": None},
        {"text": "\ud83d"},
        {"layers": 0},
        {"layers": 4},
        {"mask": "window:-1"},
        {"mask": torch.ones(7, 7)},
        {"knock_out": [(0, 4)]},
        {"knock_out": (1, 0)},
        {"knock_out": torch.tensor([[1, 0]])},
        {"pad_to": 3},
        {"hooks": {"output": lambda value: value[0]}},
    ],
)
def test_bad_input_gets_one_sentence(small, bad):
    with pytest.raises(encoder.InputError, match=r"^[^\n]+\.$"):
        small.run(**{"text": TEXT} | bad)


def test_a_trace_describes_itself_as_text(tiny):
    trace = tiny().ours.run("<b> [MASK]")
    assert "attention [3, 4, 6, 6]" in repr(trace)
    assert trace.predictions()[0].labels[0] in repr(trace)
    assert "&lt; b &gt;" in trace._repr_html_()


def test_a_model_loaded_in_inference_mode_runs_and_explains(tiny):
    with torch.inference_mode():
        model = encoder.load(tiny().folder, "cpu")
    assert torch.equal(model.attribute(oracle.CAPITAL, steps=2), tiny().ours.attribute(oracle.CAPITAL, steps=2))


def test_plans_that_cannot_share_a_pass_each_get_what_they_would_get_alone(small):
    settings = [{"layers": 1}, {}, {"dropout_seed": 1}, {"dropout_seed": 1}, {"dropout_seed": 2}]
    traces = encoder.run_plans(small.plan(TEXT, **options) for options in settings)
    for trace, options in zip(traces, settings, strict=True):
        assert_close(trace.output, small.run(TEXT, **options).output, 1e-5)


def test_a_plan_with_another_pair_is_tokenised_again(tiny):
    assert tiny().ours.plan("a cat").change(pair="dog").tokens == ["[CLS]", "a", "cat", "[SEP]", "dog", "[SEP]"]


def test_a_batchs_pair_goes_with_each_text_that_has_none(tiny):
    traces = tiny().ours.run_batch(["a", ("a", "cat")], pair="dog")
    assert [trace.tokens[-2] for trace in traces] == ["dog", "cat"]


def test_none_stands_for_an_options_default(small):
    assert not small.run(TEXT, pad_to=12, mask=None, mask_padding=None).attention[..., 8:].any()


def test_a_seed_may_be_numpys(small):
    assert torch.equal(small.run(TEXT, dropout_seed=np.int64(3)).output, small.run(TEXT, dropout_seed=3).output)


def test_dropout_scales_up_what_it_keeps(small):
    plain, dropped = (small.run(TEXT, dropout_seed=seed).hidden[0] for seed in (None, 1))
    assert (dropped == 0).any()
    assert_close(dropped[dropped != 0], plain[dropped != 0] / 0.8, 1e-5)


def test_the_callers_autocast_changes_no_number(tiny):
    model = tiny().ours

    def results():
        return [
            model.run(oracle.CAPITAL).logits,
            model.sweep(oracle.CAPITAL),
            model.attribute(oracle.CAPITAL, steps=2),
            model.attribute(oracle.CAPITAL, method="alti"),
        ]

    with torch.autocast("cpu"):
        found = results()
    assert_close(found, results(), 0)


def test_arguments_of_the_wrong_kind_are_refused_by_name(small):
    calls = {
        "'3'": lambda: small.run("a", capture=3),
        "list of texts": lambda: small.run_batch(None),
        "place to save": lambda: small.save(None),
        "not a config": lambda: encoder.build({"layers": 2}),
        "same number of layers": lambda: encoder.analysis.patch_steps(small.run("a"), small.run("b", layers=1)),
    }
    for words, call in calls.items():
        with pytest.raises(encoder.InputError, match=words):
            call()


def test_a_loaded_trace_gives_fewer_predictions_than_it_stores(tiny, tmp_path):
    trace = tiny().ours.run("a [MASK]")
    encoder.save_trace(trace, tmp_path / "trace.safetensors")
    assert encoder.load_trace(tmp_path / "trace.safetensors").predictions(3) == trace.predictions(3)


def test_a_model_that_could_not_be_opened_again_is_not_saved(tmp_path):
    model = encoder.build(encoder.Config(layers=1, heads=1, d_model=8), device="cpu")
    next(model.network.parameters()).data[0] = torch.nan
    with pytest.raises(encoder.InputError, match="not a number"):
        model.save(tmp_path / "model.zip")
    assert list(tmp_path.iterdir()) == []
