import copy

import pytest
import torch
import transformers
from captum.attr import LayerIntegratedGradients

import encoder
from encoder import analysis
from encoder.analysis.attribution import flow
from encoder.progress import finish
from encoder.ui.examples import EXAMPLES
from tests import oracle
from tests.oracle import CAPITAL, assert_close


def brute_force(weights, values, projection, stream, norm, method):
    """One layer's map, cell by cell, from the papers' equations. `norm` is None for a pre-norm layer."""
    heads, count, width = values.shape
    own, result = torch.eye(count), torch.zeros(count, count)
    if method == "rollout":
        return 0.5 * weights.mean(0) + 0.5 * own
    for i in range(count):
        carried = [
            sum(
                weights[h, i, j] * projection.weight[:, h * width : (h + 1) * width] @ values[h, j]
                for h in range(heads)
            )
            for j in range(count)
        ]
        if method == "norm":
            lengths = torch.stack([vector.norm() for vector in carried])
            result[i] = 0.5 * lengths / lengths.sum() + 0.5 * own[i]
            continue
        carried[i] = carried[i] + stream[i]
        output = sum(carried) + (0 if projection.bias is None else projection.bias)
        if norm is not None:
            deviation = (output.var(correction=0) + norm.eps).sqrt()
            carried, output = [norm.weight * (vector - vector.mean()) / deviation for vector in carried], norm(output)
        result[i] = torch.stack(
            [(output.abs().sum() - (output - vector).abs().sum()).clamp(min=0) for vector in carried]
        )
        result[i] /= result[i].sum()
    return result


@pytest.mark.parametrize("method", ["rollout", "norm", "alti"])
@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_flows_equal_a_brute_force_loop_over_the_oracles_weights(tiny, family, method, monkeypatch):
    monkeypatch.setattr(flow, "CHUNK_NUMBERS", 700)  # several chunks, as on a long text
    ours, theirs, _ = tiny(family)
    seen = oracle.run(theirs, ours.run(CAPITAL))
    total = torch.eye(9)
    for index in range(3):
        stream = seen.hidden_states[index][0]
        if family == "bert":
            block = theirs.bert.encoder.layer[index].attention
            values, projection, norm = block.self.value(stream), block.output.dense, block.output.LayerNorm
        else:
            block = theirs.model.layers[index]
            values, projection, norm = block.attn.Wqkv(block.attn_norm(stream))[:, 64:], block.attn.Wo, None
        values = values.view(9, 4, 8).transpose(0, 1)
        total = brute_force(seen.attentions[index][0], values, projection, stream, norm, method) @ total
    assert_close(ours.attribute(CAPITAL, method=method), total[6], 1e-5)


def test_value_weighted_maps_scale_each_weight_by_what_it_carries(tiny):
    ours, theirs, _ = tiny()
    trace, block = ours.run(CAPITAL), theirs.bert.encoder.layer[1].attention
    carried = block.self.value(trace.hidden[1])[:, 16:24] @ block.output.dense.weight[:, 16:24].T
    assert_close(
        analysis.attention_map(trace, 1, 2, weighted=True).weights, trace.attention[1, 2] * carried.norm(dim=-1), 1e-5
    )


@pytest.mark.parametrize("method", ["rollout", "norm", "alti"])
def test_nothing_flows_through_attention_that_is_knocked_out(small, method):
    gone = [encoder.KnockOut("attention", layer) for layer in range(3)]
    assert small.attribute("a cat", method=method, position=1, interventions=gone).tolist() == [0, 1, 0, 0]


def rolled_out(attention):
    total = torch.eye(attention.size(-1))
    for weights in attention:
        step = weights.mean(0) + torch.eye(len(total))
        total = step / step.sum(-1, keepdim=True) @ total
    return total


def test_a_head_filled_with_its_mean_flows_as_its_mean_row(small):
    options = {"interventions": [encoder.KnockOut("head", 1, 2, "mean")], "pad_to": 12}
    trace = small.run(CAPITAL, **options)
    attention = trace.attention.clone()
    attention[1, 2] = attention[1, 2, : trace.text.unpadded_length].mean(0)
    assert_close(small.attribute(CAPITAL, method="rollout", position=3, **options), rolled_out(attention)[3], 1e-6)


@pytest.mark.parametrize("part", ["mixed", "output"])
def test_attention_that_a_hook_halves_carries_half_as_much(small, part):
    hooks = {f"layers.1.attention.{part}": lambda value: value / 2}
    attention = small.run(CAPITAL, hooks=hooks).attention.clone()
    attention[1] /= 2
    assert_close(small.attribute(CAPITAL, method="rollout", position=3, hooks=hooks), rolled_out(attention)[3], 1e-6)


def test_a_classifier_that_averages_its_tokens_reads_the_mean_row_without_padding(tiny):
    ours, theirs, _ = tiny("modernbert", "SequenceClassification")
    expected = rolled_out(torch.cat(oracle.run(theirs, ours.run(CAPITAL)).attentions)).mean(0)
    assert_close(ours.attribute(CAPITAL, method="rollout", pad_to=12)[:9], expected, 1e-5)


def test_alti_holds_the_tutorials_own_deviation_fixed():
    model = encoder.build(encoder.Config(1, 4, 32, 48, norm="post"), device="cpu")
    trace = model.run(CAPITAL)
    projection = model.network.encoder.encoder_layers[0].self_attention.output

    def norm(x):
        return (x - x.mean()) / x.std()

    norm.weight, norm.eps = (31 / 32) ** 0.5, 0  # turns the loop's biased deviation into the unbiased one
    expected = brute_force(trace.attention[0], trace["layers.0.attention.v"], projection, trace.hidden[0], norm, "alti")
    assert_close(finish(analysis.flow_steps(trace, "alti")), expected, 1e-5)


def by_captum(theirs, trace, target, steps):
    ids = torch.tensor([trace.ids])
    ordinary = torch.tensor([[token.role == "text" for token in trace.text.tokens]])

    def logit(ids):
        logits = theirs(ids).logits
        return (logits if logits.dim() == 2 else logits[:, target.position])[:, target.index]

    method = LayerIntegratedGradients(logit, theirs.get_input_embeddings())
    return method.attribute(ids, ids.masked_fill(ordinary, 0), n_steps=steps)[0].sum(-1).float()


@pytest.mark.parametrize("head", ["MaskedLM", "SequenceClassification", "TokenClassification"])
@pytest.mark.parametrize("family", ["bert", "distilbert", "albert", "modernbert"])
def test_integrated_gradients_equal_captums(tiny, family, head):
    ours, theirs, _ = tiny(family, head)
    label, trace = "paris" if head == "MaskedLM" else "green", ours.run(CAPITAL)
    assert_close(ours.attribute(CAPITAL, label), by_captum(theirs, trace, trace.batch_output.target(label), 64), 1e-4)


def test_gradients_add_up_to_the_oracles_change_under_a_mean_in_the_last_layer(tiny):
    ours, theirs = tiny().ours, copy.deepcopy(tiny().theirs)
    theirs.bert.encoder.layer[2].output.dense.register_forward_hook(
        lambda _module, _inputs, value: value.mean(1, keepdim=True).expand_as(value)
    )
    trace = ours.run(CAPITAL, interventions=[encoder.KnockOut("feed_forward", 2, fill="mean")])
    target = trace.batch_output.target("paris")
    result = finish(analysis.gradient_steps(trace, "paris"))
    assert_close(result.scores, by_captum(theirs, trace, target, 64), 1e-4)
    baseline = ours.run("[PAD] [PAD] [PAD] [PAD] [PAD] [MASK] [PAD]")
    high, low = (float(oracle.run(theirs, each).logits[0, 6, target.index]) for each in (trace, baseline))
    assert result.change == pytest.approx(high - low, abs=1e-4)
    assert result.error < 0.01


@pytest.mark.thorough
def test_integrated_gradients_equal_captums_on_bert(bert):
    theirs, trace = transformers.AutoModelForMaskedLM.from_pretrained(oracle.BERT), bert.run(CAPITAL)
    assert_close(
        bert.attribute(CAPITAL, "paris", steps=16),
        by_captum(theirs, trace, trace.batch_output.target("paris"), 16),
        1e-3,
    )


@pytest.mark.thorough
@pytest.mark.parametrize(
    "example", [example for example in EXAMPLES if "[MASK]" in example.text], ids=lambda example: ascii(example.text)
)
def test_the_completeness_error_is_under_five_percent_on_the_examples(bert, example):
    model = bert if example.text.isascii() else oracle.load_or_skip("google-bert/bert-base-chinese")
    trace = model.run(example.text)
    assert finish(analysis.gradient_steps(trace)).error < 0.05


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_gradients_do_not_depend_on_the_callers_mode(tiny, mode):
    expected = tiny("mpnet").ours.attribute(CAPITAL, steps=4)
    with mode():
        assert_close(tiny("mpnet").ours.attribute(CAPITAL, steps=4), expected, 1e-6)


def test_a_target_that_cannot_be_is_refused(tiny, small):
    for model, text, target, cause in [
        (tiny().ours, CAPITAL, "zebra", "not one token"),
        (tiny().ours, "no mask here", "paris", r"put \[MASK\]"),
        (tiny("bert", "SequenceClassification").ours, CAPITAL, "pink", "red, green, blue"),
        (small, CAPITAL, None, "no prediction head"),
    ]:
        with pytest.raises(encoder.InputError, match=cause):
            model.attribute(text, target)
