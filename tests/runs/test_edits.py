"""Hooks, listeners and interventions belong to the computation, in every pass that is made from it."""

import copy
import itertools
import os

import pytest
import torch
from captum.attr import LayerIntegratedGradients
from hypothesis import given, settings
from hypothesis import strategies as st

import encoder
from encoder import Block, BlockToken, KnockOut, analysis
from encoder.model.network import Network
from encoder.runs.batch import Batch
from encoder.runs.forward import forward
from tests import oracle
from tests.oracle import CAPITAL, assert_close

SOURCE = "The capital of Italy is [MASK]."
HALVED = {"layers.1.attention.v": lambda value: value / 2, "layers.1.output": lambda value: value.flip(0)}


def with_halved_hooks(theirs):
    edited = copy.deepcopy(theirs)
    layer = edited.bert.encoder.layer[1]
    layer.attention.self.value.register_forward_hook(lambda _module, _inputs, value: value / 2)
    layer.output.register_forward_hook(lambda _module, _inputs, value: value.flip(1))
    return edited


@pytest.mark.parametrize("name", ["embeddings.output", "layers.1.input", "layers.1.output", "output"])
def test_a_hook_that_changes_nothing_changes_no_analysis(tiny, name):
    model = tiny().ours
    for analyse in (
        lambda **options: model.sweep(CAPITAL, **options),
        lambda **options: model.patch(SOURCE, CAPITAL, **options).by_head,
        lambda **options: model.attribute(CAPITAL, steps=4, **options),
        lambda **options: model.attribute(CAPITAL, method="alti", **options),
    ):
        plain = analyse()
        assert plain.abs().max() > 1e-5
        assert_close(analyse(hooks={name: lambda value: value}), plain, 1e-3 * float(plain.abs().max()))


def test_a_sweep_under_hooks_equals_the_oracle_under_the_same_hooks(tiny):
    ours, theirs, _ = tiny("bert", "SequenceClassification")
    trace = ours.run(CAPITAL)
    scores = ours.sweep(CAPITAL, metric=encoder.Logit("red"), hooks=HALVED)

    def logit(*heads):
        return oracle.run(with_halved_hooks(oracle.without_heads(theirs, heads)), trace).logits[0, 0]

    for place in itertools.product(range(3), range(4)):
        assert_close(scores[place], logit(place) - logit(), 1e-5)


def test_integrated_gradients_under_hooks_equal_captums_under_the_same_hooks(tiny):
    ours, theirs, _ = tiny("bert", "SequenceClassification")
    edited = with_halved_hooks(theirs)
    ids = torch.tensor([ours.run("the cat sat").ids])
    method = LayerIntegratedGradients(lambda ids: edited(ids).logits[:, 0], edited.get_input_embeddings())
    expected = method.attribute(ids, ids.index_fill(1, torch.arange(1, 4), 0), n_steps=8)[0].sum(-1).float()
    assert_close(ours.attribute("the cat sat", "red", steps=8, hooks=HALVED), expected, 1e-4)


def test_a_batch_under_hooks_equals_the_oracle_on_each_text(tiny):
    ours, theirs, _ = tiny()
    for trace in ours.run_batch(["a", CAPITAL, "the cat"], hooks=HALVED):
        assert_close(trace.logits, oracle.run(with_halved_hooks(theirs), trace).logits[0], 1e-4)


@pytest.mark.parametrize("step", ["q", "k", "v", "scores", "masked", "weights"])
def test_the_steps_of_a_hooked_cell_give_its_weight(small, step):
    trace = small.run(CAPITAL, mask="causal", hooks={f"layers.1.attention.{step}": torch.rand_like})
    cell = analysis.cell_arithmetic(trace, 1, 2, 4, 3)
    assert_close(cell.weights.float(), trace.attention[1, 2, 4], 1e-6)
    assert_close(cell.weighted_values.sum(0).float(), trace["layers.1.attention.mixed"][2, 4], 1e-5)
    assert cell.replaced == (() if step in "qkv" else (step,))


def test_a_listeners_edit_is_still_there_when_the_trace_is_read_outside_its_block(small):
    with encoder.listen(lambda name, value: value * 0 if name == "layers.0.attention.k" else None):
        trace = small.run(CAPITAL)
    assert not trace["layers.0.attention.scores"].any()


def test_a_listener_does_not_reach_a_trace_that_was_made_before_its_block(small):
    trace = small.run(CAPITAL)
    with encoder.listen(lambda name, value: value * 0):
        scores = trace["layers.0.attention.scores"]
    assert_close(scores.softmax(-1), trace.attention[0], 1e-6)


def test_an_edit_of_the_weights_takes_effect_after_a_run_has_packed_them(tiny):
    model = encoder.load(tiny().folder, "cpu")
    theirs = copy.deepcopy(tiny().theirs)
    model.run(CAPITAL)
    weight = model.network.encoder.encoder_layers[1].feed_forward.down.weight
    model.run(CAPITAL)
    weight.data.zero_()
    theirs.bert.encoder.layer[1].output.dense.weight.data.zero_()
    trace = model.run(CAPITAL)
    oracle.assert_parity(trace, oracle.run(theirs, trace))


def test_the_memory_limit_is_for_each_trace_and_also_bounds_each_pass(monkeypatch):
    model = encoder.build(encoder.Config(1, 2, 8, 8), device="cpu", limits=encoder.Limits(trace_bytes=10_000))
    model.run("a")
    rows = []
    real = Network.forward
    monkeypatch.setattr(Network, "forward", lambda *arguments: rows.append(len(arguments[1])) or real(*arguments))
    traces = model.run_batch(["a " * 14 for _ in range(5)])
    assert rows == [2, 2, 1]
    assert 2 * traces[0].nbytes <= 10_000 < 3 * traces[0].nbytes


def test_a_corpus_takes_hooks(small, tmp_path):
    (tmp_path / "a.txt").write_text("the cat\na dog\n")
    report = small.corpus(tmp_path / "a.txt", hooks={"layers.1.attention.k": torch.zeros_like})
    assert_close(report.statistics["entropy"][1].float(), torch.tensor(4.0).log().expand(4), 1e-5)


def test_a_listener_acts_first_then_a_knock_out_then_a_hook(small):
    name = "layers.1.attention.mixed"
    with encoder.listen(lambda heard, value: torch.full_like(value, 5) if heard == name else None):
        trace = small.run(CAPITAL, knock_out=[(1, 0)], hooks={name: lambda value: value + 1})
    assert trace[name][:, 0, 0].tolist() == [1, 6, 6, 6]


def test_a_patch_puts_in_a_finished_value_that_no_hook_edits_again(tiny):
    patching = tiny().ours.patch(SOURCE, CAPITAL, hooks={"layers.0.input": lambda value: value * 2})
    assert_close(patching.by_token[0], torch.eye(9)[4], 1e-3)  # at the start, only the one word differs


def test_a_hook_that_detaches_a_value_stops_the_gradient(tiny):
    assert not tiny().ours.attribute(CAPITAL, steps=2, hooks={"layers.1.output": torch.Tensor.detach}).any()


def test_a_hook_may_run_a_model_of_its_own(small):
    donor = small.run(SOURCE)
    trace = small.run(SOURCE, mask="self", hooks={"layers.1.input": lambda _: small.run(SOURCE).hidden[1]})
    assert torch.equal(trace.hidden[1], donor.hidden[1])


def test_a_hook_on_one_plan_leaves_no_mark_on_another_in_its_pass(small):
    plans = [small.plan(CAPITAL, hooks={"layers.0.attention.scores": torch.zeros_like}), small.plan(CAPITAL)]
    cells = [analysis.cell_arithmetic(trace, 0, 0, 1, 2) for trace in encoder.run_plans(plans)]
    assert [cell.replaced for cell in cells] == [("scores",), ()]


def test_a_listener_never_sees_the_filler_of_a_batch(tiny):
    ours, theirs, _ = tiny()

    def halved(name, value):
        return {"layers.1.attention.v": value / 2, "layers.1.output": value.flip(1)}.get(name)

    with encoder.listen(halved):
        traces = ours.run_batch(["a", CAPITAL, SOURCE])
    for trace in traces:
        assert_close(trace.logits, oracle.run(with_halved_hooks(theirs), trace).logits[0], 1e-4)


def test_a_listeners_replacement_is_broadcast_to_the_values_shape(small):
    name = "layers.0.attention.output"
    with encoder.listen(lambda heard, value: value.mean(1, keepdim=True) if heard == name else None):
        trace = small.run(CAPITAL)
    assert_close(trace[name], small.run(CAPITAL, interventions=[KnockOut("attention", 0, fill="mean")])[name], 1e-6)


@pytest.mark.parametrize("result", [3, torch.zeros(5)])
def test_a_listener_that_returns_something_else_is_refused(small, result):
    with encoder.listen(lambda name, value: result), pytest.raises(encoder.InputError, match="tensor of shape"):
        small.run(CAPITAL)


# The property: one computation, however it is reached.

HOOKS = [
    lambda value: None,
    lambda value: value * 0.5,
    lambda value: value.flip(-2),  # would pull filler in, if a hook could see it
    lambda value: value.add_(value.mean().clamp(-1, 1)),
]
layer_numbers = st.integers(0, 2)
head_numbers = st.integers(0, 3)
early_tokens = st.integers(0, 2)  # which the shortest text has
places = {"layer": st.none() | layer_numbers, "head": st.none() | head_numbers}
interventions = st.one_of(
    st.builds(KnockOut, st.sampled_from(["head", "neuron"]), layer_numbers, head_numbers, st.just("mean")),
    st.builds(KnockOut, st.just("head"), layer_numbers, head_numbers),
    st.builds(KnockOut, st.sampled_from(["attention", "feed_forward"]), layer_numbers),
    st.builds(Block, st.lists(st.tuples(early_tokens, early_tokens), min_size=1, max_size=4), **places),
    st.builds(BlockToken, early_tokens, **places),
)


@st.composite
def plans(draw, model, layers):
    text = draw(st.sampled_from(["a", "the cat", CAPITAL, oracle.LINES[0]]))
    pair = draw(st.sampled_from([None, "a dog"]))
    bare = model.plan(text, pair=pair, layers=layers)
    length = len(bare.tokens) + draw(st.integers(0, 3))
    painted = torch.rand(4, length, length, generator=torch.Generator().manual_seed(draw(st.integers(0, 9)))) > 0.5
    names = st.sampled_from(list(bare.named_values))
    return model.plan(
        text,
        pair=pair,
        layers=layers,
        pad_to=length,
        mask=draw(st.sampled_from(["full", "causal", "self", "segments", "blocked", "window:1", painted])),
        mask_padding=draw(st.booleans()),
        interventions=draw(st.lists(interventions, max_size=3)),
        hooks=draw(st.dictionaries(names, st.sampled_from(HOOKS), max_size=3)),
    )


def assert_same(first, second):
    torch.testing.assert_close(first, second, atol=2e-4, rtol=1e-4)


@settings(max_examples=int(os.environ.get("FUZZ", 0)) or settings().max_examples * 5 // 2)
@given(st.data(), st.sampled_from([*oracle.FAMILIES, "t5", "tutorial"]), st.integers(1, 3))
def test_a_text_gives_the_same_numbers_alone_in_a_batch_resumed_and_read_later(tiny, small, data, family, layers):
    model = small if family == "tutorial" else tiny(family, "SequenceClassification").ours
    chosen = data.draw(st.lists(plans(model, layers), min_size=2, max_size=3))
    assert len(chosen) <= min(plan.batch_size() for plan in chosen)  # so they do share one pass
    together = encoder.run_plans(chosen, capture="*")
    together_uncaptured = encoder.run_plans(chosen)
    for plan, in_batch, uncaptured in zip(chosen, together, together_uncaptured, strict=True):
        (alone,) = encoder.run_plans([plan], capture="*")
        expected = alone.read("*")
        assert_same(in_batch.read("*"), expected)
        assert_same(uncaptured.read("*"), expected)
        assert_same(in_batch.batch_output.embedding(), alone.batch_output.embedding())
        start = uncaptured.start_at(data.draw(st.integers(0, layers - 1)), rows=2)
        for row in forward(Batch.repeating(plan, 2), start=start).output.states:
            assert_same(row, alone.output)


def test_a_changed_plan_keeps_its_hooks_on_every_layer_that_runs(small):
    hooks = {"layers.*.attention.k": torch.zeros_like}
    (longer,) = encoder.run_plans([small.plan("a cat sat", layers=1, hooks=hooks).change(layers=3)])
    assert_close(longer.attention, torch.full_like(longer.attention, 1 / len(longer.tokens)), 1e-6)


def test_the_lens_ends_on_the_traces_own_output_under_a_random_hook(tiny):
    trace = tiny().ours.run(CAPITAL, hooks={"output": torch.randn_like})
    assert_close(analysis.lens(trace).logits[-1], trace.logits[trace.reading_position()], 1e-5)


def test_the_lens_reads_its_metric_and_its_answers_at_one_place(tiny):
    trace = tiny().ours.run(CAPITAL)
    expected = oracle.run(tiny().theirs, trace).logits[0, 2]
    for found in (
        analysis.lens(trace, position=2, metric=encoder.Logit(7)),
        analysis.lens(trace, target=7, metric=encoder.Logit(7, position=2)),
    ):
        assert_close(found.logits[-1], expected, 1e-4)
        assert_close(found.values[-1], expected[7], 1e-4)
    with pytest.raises(encoder.InputError, match="position"):
        analysis.lens(trace, position=3, metric=encoder.Logit(7, position=2))
