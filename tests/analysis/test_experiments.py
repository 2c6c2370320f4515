import copy
import itertools

import pytest
import torch

import encoder
from tests import oracle
from tests.oracle import CAPITAL, assert_close

SOURCE, DESTINATION = "Paris is the capital of [MASK].", "Rome is the capital of [MASK]."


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
