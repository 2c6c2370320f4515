import copy
import itertools

import pytest
import torch

import encoder
from tests import oracle
from tests.oracle import CAPITAL, assert_close

SOURCE, DESTINATION = "Paris is the capital of [MASK].", "Rome is the capital of [MASK]."


@pytest.mark.thorough
def test_the_sweep_equals_144_separate_runs(bert):
    def chance(*knock_out):
        trace = bert.run(CAPITAL, knock_out=knock_out)
        return float(trace.batch_output.probabilities(6)[0, 3000])  # paris

    separate = torch.tensor([[chance((layer, head)) for head in range(12)] for layer in range(12)]) - chance()
    assert_close(bert.sweep(CAPITAL, target="paris"), separate, 1e-4)


def test_the_sweep_equals_the_oracle_with_edited_weights_on_top_of_other_knock_outs(tiny, monkeypatch):
    monkeypatch.setattr(encoder.runs.plan, "BATCH_TOKENS", 30)  # a layer's heads in two batches, as on a long text
    ours, theirs, _ = tiny("bert", "SequenceClassification")
    trace, scores = ours.run(CAPITAL), ours.sweep(CAPITAL, "Green", knock_out=[(1, 1)])

    def chance(*heads):
        return oracle.run(oracle.without_heads(theirs, [(1, 1), *heads]), trace).logits[0].softmax(-1)[1]

    for place in itertools.product(range(3), range(4)):
        assert_close(scores[place], chance(place) - chance(), 1e-6)


def test_without_a_head_the_sweep_measures_how_far_the_output_moves(small):
    plain, moved = (
        small.run("a cat", mask="causal").output,
        small.run("a cat", mask="causal", knock_out=[(1, 2)]).output,
    )
    assert_close(small.sweep("a cat", mask="causal")[1, 2], (moved - plain).norm() / plain.norm(), 1e-5)


def test_a_sweep_reports_progress_and_can_be_cancelled(small):
    seen = []

    def stop_halfway(done, total):
        seen.append((done, total))
        if done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        small.sweep("a cat", on_progress=stop_halfway)
    assert seen == [(4, 12), (8, 12)]


def test_patching_every_token_at_a_layer_restores_the_source_exactly(bert):
    source = bert.run(SOURCE)
    assert torch.equal(
        bert.run(DESTINATION, hooks={"layers.5.input": lambda _: source.hidden[5]}).logits, source.logits
    )


def test_patching_equals_the_oracle_with_torch_hooks(tiny):
    ours, theirs, _ = tiny()
    source, destination = ours.run(SOURCE), ours.run(DESTINATION)
    france, italy = ours.run("france italy").ids[1:3]
    result = ours.patch(SOURCE, DESTINATION, ("france", "italy"))

    def difference(model, trace):
        logits = oracle.run(model, trace).logits[0, 6]
        return logits[france] - logits[italy]

    def restored(module, where):
        model, kept = copy.deepcopy(theirs), []

        def copy_over(_module, _inputs, output):
            value = output[0] if isinstance(output, tuple) else output
            kept.append(value.clone())
            value[where] = kept[0][where]

        model.bert.encoder.get_submodule(module).register_forward_hook(copy_over)
        high, low = difference(model, source), difference(theirs, destination)
        return (difference(model, destination) - low) / (high - low)

    assert_close(result.by_token[2, 6], restored("layer.1", (0, 6)), 1e-3)
    assert_close(result.by_head[1, 2], restored("layer.1.attention.self", (..., slice(16, 24))), 1e-3)
    assert_close(result.by_token[0], torch.eye(9)[1], 1e-3)  # at the start, only the one word differs


@pytest.mark.thorough
def test_patching_finds_the_two_answers_by_itself(bert):
    assert bert.patch(SOURCE, DESTINATION, layers=12).answers == ("france", "italy")


def test_unequal_lengths_are_refused_with_the_place_where_they_differ(tiny):
    with pytest.raises(encoder.InputError, match=r"9 tokens.* 10, .* token 4 \('capital' and 'old'\)"):
        tiny().ours.patch(SOURCE, "Paris is the old capital of [MASK].")


def test_padding_or_a_moved_mask_does_not_make_two_sentences_patchable(tiny):
    with pytest.raises(encoder.InputError, match=r"9 tokens.* 10,"):
        tiny().ours.patch(SOURCE, "Paris is the old capital of [MASK].", pad_to=16)
    with pytest.raises(encoder.InputError, match="same place"):
        tiny().ours.patch(SOURCE, "[MASK] is the capital of Italy.")


def test_where_both_give_one_answer_the_other_is_the_runner_up(tiny):
    ours, theirs, _ = tiny("bert", "SequenceClassification")
    source, destination = (oracle.run(theirs, ours.run(text)).logits[0] for text in (SOURCE, DESTINATION))
    first, second = destination.topk(2).indices.tolist()
    assert source.argmax() == first
    assert ours.patch(SOURCE, DESTINATION).answers == (ours.labels[first], ours.labels[second])


def test_a_patchs_metric_without_a_target_is_about_the_sources_answer(tiny):
    ours, theirs, _ = tiny()
    texts = "the cat saw a [MASK]", "paris is in the [MASK]"
    source, destination = (oracle.run(theirs, ours.run(text)).logits[0, 5] for text in texts)
    assert source.argmax() != destination.argmax()
    expected = float((source - destination)[source.argmax()])
    assert ours.patch(*texts, metric=encoder.Logit()).difference == pytest.approx(expected, abs=1e-4)


def test_without_a_head_patching_measures_the_way_towards_the_sources_output(small):
    source, destination = small.run("the cat"), small.run("the dog")

    def copy_head(value):
        value[2] = source["layers.1.attention.mixed"][2]

    moved = small.run("the dog", hooks={"layers.1.attention.mixed": copy_head}).output - destination.output
    line = source.output - destination.output
    assert_close(small.patch("the cat", "the dog").by_head[1, 2], (moved * line).sum() / line.square().sum(), 1e-5)
    with pytest.raises(encoder.InputError, match="position"):
        small.patch("the cat", "the dog", position=99)


def test_masked_padding_changes_no_sweep_or_patch_of_the_output(small):
    assert_close(small.sweep("the cat", pad_to=12), small.sweep("the cat"), 1e-5)
    assert_close(small.patch("the cat", "the dog", pad_to=12).by_head, small.patch("the cat", "the dog").by_head, 1e-5)


@pytest.mark.parametrize("options", [{"layers": 2}, {"pad_to": 12}])
def test_traces_of_different_shapes_are_not_patched(tiny, options):
    traces = tiny().ours.run(SOURCE), tiny().ours.run(DESTINATION, **options)
    for source, destination in itertools.permutations(traces):
        with pytest.raises(encoder.InputError, match="two runs differ"):
            encoder.analysis.patch_steps(source, destination)


def test_runs_with_dropout_are_not_compared(small):
    with pytest.raises(encoder.InputError, match="switch dropout off"):
        small.sweep("the cat", dropout_seed=1)
    with pytest.raises(encoder.InputError, match="switch dropout off"):
        small.patch("the cat", "the dog", dropout_seed=1)
