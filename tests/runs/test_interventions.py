"""Each intervention against `transformers`, changed through its weights, its masks or torch's hooks."""

import copy
import json

import pytest
import torch

import encoder
from encoder import Block, BlockToken, Interventions, KnockOut
from tests import oracle

TEXT = "the cat saw the other cat"


@pytest.mark.parametrize("fill", ["zero", "mean"])
@pytest.mark.parametrize(
    ("part", "index", "module", "columns"),
    [
        ("head", 2, "attention.self", slice(16, 24)),
        ("attention", None, "attention.output.dense", slice(None)),
        ("feed_forward", None, "output.dense", slice(None)),
        ("neuron", 5, "intermediate", slice(5, 6)),
    ],
)
def test_knock_outs(tiny, part, index, module, columns, fill):
    ours, theirs = tiny().ours, copy.deepcopy(tiny().theirs)

    def replace(_module, _inputs, output):
        value = (output[0] if isinstance(output, tuple) else output)[..., columns]
        value.copy_(value.mean(1, keepdim=True) * (fill == "mean"))

    theirs.bert.encoder.layer[1].get_submodule(module).register_forward_hook(replace)
    trace = ours.run(TEXT, interventions=[KnockOut(part, 1, index, fill)])
    oracle.assert_parity(trace, oracle.run(theirs, trace))
    assert not torch.allclose(trace.output, ours.run(TEXT).output, atol=1e-3)
    padded = ours.run(TEXT, interventions=[KnockOut(part, 1, index, fill)], pad_to=12)
    oracle.assert_close(padded.output[:8], trace.output, 1e-5)


@pytest.mark.parametrize(("layer", "head"), [(None, None), (1, None), (1, 2), (None, 3)])
def test_painted_cells_and_blocked_tokens(tiny, layer, head):
    ours, theirs = tiny().ours, copy.deepcopy(tiny().theirs)
    allowed = torch.ones(4, 8, 8)
    for each in range(4) if head is None else [head]:
        allowed[each, 1, 2] = allowed[each, 3, 3] = allowed[each, :, 5] = 0
    for each in range(3) if layer is None else [layer]:
        theirs.bert.encoder.layer[each].attention.self.register_forward_pre_hook(
            lambda _, args, kwargs: (args, kwargs | {"attention_mask": oracle.additive(allowed)}), with_kwargs=True
        )
    trace = ours.run(TEXT, interventions=[Block([(1, 2), (3, 3)], layer, head), BlockToken(5, layer, head)])
    oracle.assert_parity(trace, oracle.run(theirs, trace))


def test_alberts_one_layer_is_knocked_out_at_one_depth_only(tiny):
    model = tiny("albert").ours
    plain, changed = model.run(TEXT), model.run(TEXT, knock_out=[(1, 0)])
    assert torch.equal(plain.hidden[:2], changed.hidden[:2])
    assert not changed["layers.1.attention.mixed"][0].any()
    assert changed["layers.2.attention.mixed"][0].any()


def test_interventions_survive_json():
    items = Interventions([KnockOut("neuron", 1, 7, "mean"), Block([(2, 1), (0, 0)], 1), BlockToken(3)])
    assert Interventions(json.loads(json.dumps(items.to_json()))) == items


def test_those_that_no_longer_apply_are_told_apart(small):
    items = Interventions([KnockOut("head", 1, 0), KnockOut("head", 9, 0), Block([(0, 1), (7, 0)]), BlockToken(6)])
    kept, dropped = items.fit(small.config, 5)
    assert kept == (KnockOut("head", 1, 0), Block([(0, 1)]))
    assert dropped == (KnockOut("head", 9, 0), Block([(7, 0)]), BlockToken(6))


@pytest.mark.parametrize(
    "bad",
    [
        "head",
        [3],
        [{"kind": "x"}],
        [{"kind": "block", "cells": [[-1, 0]]}],
        [{"kind": "knock_out", "part": "head", "layer": 0}],
    ],
)
def test_malformed_interventions_are_refused(bad):
    with pytest.raises(encoder.InputError):
        Interventions(bad)
