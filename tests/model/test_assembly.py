"""Assembly knows no family: two that are not shipped, with their norms in other places, need only a description."""

from dataclasses import replace

import pytest

import encoder
from encoder.checkpoints.families import FAMILIES, bert, roberta
from tests import oracle

PROJECTIONS = {ours: theirs for ours, theirs in bert.FAMILY.in_layer.items() if not ours.endswith(".norm")}


def pre_norm(family, prefix, body, first_norm, second_norm, **config):
    return replace(
        family,
        prefix=prefix,
        read_config=lambda json: replace(family.read_config(json), norm="pre", final_norm=True, **config),
        body=family.body | body,
        in_layer=PROJECTIONS | {"sublayers.0.norm": first_norm, "sublayers.1.norm": second_norm},
        heads=lambda json: [],
    )


UNSHIPPED = {
    "megatron-bert": pre_norm(
        bert.FAMILY, "bert.", {"encoder.norm_layer": "encoder.ln"}, "attention.ln", "ln", embedding_norm=False
    ),
    "roberta-prelayernorm": pre_norm(
        roberta.FAMILY,
        "roberta_prelayernorm.",
        {"encoder.norm_layer": "LayerNorm"},
        "attention.LayerNorm",
        "intermediate.LayerNorm",
    ),
}


@pytest.mark.parametrize("family", UNSHIPPED)
def test_a_pre_norm_family_with_its_first_norm_equals_the_oracle(tmp_path, monkeypatch, family):
    monkeypatch.setitem(FAMILIES, family, UNSHIPPED[family])
    monkeypatch.setitem(oracle.CONFIGS, family, oracle.SIZES)
    theirs = oracle.save_tiny(tmp_path, family, head="")
    model = encoder.load(tmp_path, "cpu")
    trace = model.run("the cat sat")
    expected = oracle.run(theirs, trace)
    oracle.assert_close(trace.output, expected.last_hidden_state[0], 1e-4)
    oracle.assert_close(trace.attention[0], expected.attentions[0][0], 1e-5)
    assert ("embeddings.norm" in model.hook_names) == (family == "roberta-prelayernorm")


@pytest.mark.parametrize("family", [*oracle.FAMILIES, "t5", "tutorial"])
def test_every_named_value_has_the_axes_that_it_declares(tiny, small, family):
    model = small if family == "tutorial" else tiny(family).ours
    trace = model.run("the cat sat on a cat")
    count = len(trace.tokens)
    lengths = {"token": count, "query": count, "key": count, "head": 4, "neuron": 48}
    for name, value in trace.read("*").items():
        for axis, size in zip(trace.axes(name), value.shape, strict=True):
            assert size in (6, 8, 16, 30, 32) if axis == "unit" else size == lengths[axis], (name, axis)
        assert model.named_values[name].size(count) == value.numel()
