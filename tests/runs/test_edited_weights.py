"""A trace never mixes its own numbers with weights that were edited after it."""

import pytest
import torch

import encoder
from tests import oracle


@pytest.fixture(params=["first", "later"])
def edited(request, tiny):
    """A model, its network, and a trace that was made before or after the network was first handed out."""
    model = encoder.load(tiny("bert", "SequenceClassification").folder, "cpu")
    if request.param == "later":
        model.network.head.output.bias.data += 1
    trace = model.run(oracle.CAPITAL)
    return model, model.network, trace


def test_a_trace_works_as_long_as_nothing_is_edited(edited):
    model, _, trace = edited
    oracle.assert_close(trace["layers.1.attention.q"], model.run(oracle.CAPITAL)["layers.1.attention.q"], 1e-5)
    assert trace.predictions()[0].labels == model.run(oracle.CAPITAL).predictions()[0].labels


def test_after_an_edit_of_the_head_old_predictions_are_refused(edited):
    _, network, trace = edited
    weight = network.head.output.weight.data
    weight[[1, 2]] = weight[[2, 1]]  # which changes no total
    with pytest.raises(encoder.InputError, match="edited since"):
        trace.predictions()
    assert "edited since" in repr(trace)


def test_after_an_edit_of_a_layer_a_trace_keeps_its_answer_and_runs_no_more(edited):
    model, network, trace = edited
    before = model.run(oracle.CAPITAL).logits
    network.encoder.encoder_layers[0].feed_forward.up.weight.data.mul_(2)
    oracle.assert_close(trace.logits, before, 1e-5)
    for read in (lambda: trace["layers.1.attention.q"], lambda: list(encoder.analysis.sweep_steps(trace))):
        with pytest.raises(encoder.InputError, match="edited since"):
            read()
    (resumed,) = encoder.run_plans([trace.plan.change(knock_out=[(2, 0)])], known=[trace])
    assert torch.equal(resumed.logits, model.run(oracle.CAPITAL, knock_out=[(2, 0)]).logits)
