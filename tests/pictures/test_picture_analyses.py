"""The one set of analyses, on pictures."""

import base64
import copy
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.decomposition import PCA
from torch.nn.functional import normalize

import encoder
from encoder import analysis, cli, views
from tests import oracle
from tests.pictures.oracle import CAT, COFFEE, PROMPTS
from tests.pictures.test_picture_files import SHAPES_ZIP

CELLS = [(row, column) for row in range(4) for column in range(4)]


def test_a_window_is_a_square_of_patches_and_the_class_token_is_in_every_one(tiny_picture_model):
    both = tiny_picture_model()
    allowed = torch.ones(17, 17, dtype=torch.bool)
    allowed[1:, 1:] = torch.tensor([[max(abs(a - c), abs(b - d)) <= 1 for c, d in CELLS] for a, b in CELLS])
    expected = both.theirs(both.pixels(CAT), attention_mask=oracle.additive(allowed), output_attentions=True)
    trace = both.ours.run(CAT, mask="window:1")
    oracle.assert_close(trace.attention, torch.cat(expected.attentions), 1e-4)
    oracle.assert_close(both.ours.embed(CAT, mask="window:1"), trace.output[0], 1e-4)  # which is a fused pass


def test_a_heads_distance_is_measured_on_the_grid(tiny_picture_model):
    trace = tiny_picture_model("dinov2-registers").ours.run(CAT)
    among_patches = trace.attention[:, :, 3:, 3:]
    lengths = torch.tensor([[np.hypot(a - c, b - d) for c, d in CELLS] for a, b in CELLS]).float()
    expected = (among_patches * lengths).sum((2, 3)) / among_patches.sum((2, 3))
    oracle.assert_close(analysis.head_statistics(trace)["distance"], expected, 1e-5)
    oracle.assert_close(
        analysis.head_views(trace, 5).weights[2, 1].flatten(), (row := trace.attention[2, 1, 5, 3:]) / row.max(), 1e-6
    )


def test_hidden_patches_are_grey_or_the_second_pictures(tiny_picture_model):
    both = tiny_picture_model()
    edited, second = (Image.open(each).resize((32, 32), Image.Resampling.BILINEAR) for each in (CAT, COFFEE))
    edited.paste((128, 128, 128), (8, 0, 16, 8))
    edited.paste(second.crop((0, 8, 16, 16)), (0, 8))
    trace = both.ours.run(CAT, pair=COFFEE, interventions=[encoder.Hide([2]), encoder.Hide([5, 6], "pair")])
    assert trace.picture.image.tobytes() == edited.tobytes()
    oracle.assert_close(trace.logits, both.logits(both.pixels(edited))[0], 1e-3)
    with pytest.raises(encoder.InputError, match="pair="):
        both.ours.run(CAT, interventions=[encoder.Hide([5], "pair")])
    with pytest.raises(encoder.InputError, match="token"):
        both.ours.run(CAT, interventions=[encoder.Hide([0])])


def test_occlusion_and_a_sweep_equal_the_edited_oracle(tiny_picture_model):
    both = tiny_picture_model()
    pixels = both.pixels(CAT)
    whole = both.logits(pixels)[0]
    greyed = pixels.repeat(16, 1, 1, 1)
    for each, (row, column) in zip(greyed, CELLS, strict=True):
        each[:, 8 * row : 8 * row + 8, 8 * column : 8 * column + 8] = 128 / 127.5 - 1
    scores = both.ours.attribute(CAT, "square", "occlusion")
    oracle.assert_close(scores[1:], whole[2] - both.logits(greyed)[:, 2], 1e-4)
    edited = copy.deepcopy(both.theirs)
    edited.vit.layers[1].attention.o_proj.weight[:, 16:24] = 0
    change = edited(pixels).logits.softmax(1)[0, 2] - whole.softmax(0)[2]
    oracle.assert_close(both.ours.sweep(CAT, "square")[1, 2], change, 1e-5)


def gamma_rule(x, layer, relevance, gamma):
    """As Montavon and others define it, contribution by contribution."""
    weight = layer.weight.flatten(1)
    parts = torch.cat([x[:, None, :] * weight, layer.bias[:, None].expand(len(x), -1, 1)], dim=2)
    weighed = parts * (1 + gamma * (parts.sign() == parts.sum(2, keepdim=True).sign()))
    return (weighed / weighed.sum(2, keepdim=True) * relevance[..., None]).sum(1)[:, :-1]


def norm_rule(x, norm, relevance):
    """With its deviation held constant, a norm is a linear layer."""
    slope = norm.weight / (x.var(-1, correction=0, keepdim=True) + norm.eps).sqrt()
    share = relevance / norm(x) * slope
    return x * (share - share.mean(-1, keepdim=True))


def test_the_gamma_rule_equals_relevance_that_is_handed_down_layer_by_layer(tiny_picture_model):
    both = tiny_picture_model()
    theirs, pixels = copy.deepcopy(both.theirs).double(), both.pixels(CAT).double()
    body = theirs.vit
    given, made = {}, {}
    for module in body.modules():
        module.register_forward_hook(
            lambda part, inputs, output: given.update({part: inputs}) or made.update({part: output})
        )
    attentions = theirs(pixels, output_attentions=True).attentions

    def through(layer, relevance):
        return gamma_rule(given[layer][0][0], layer, relevance, 0.05)

    stream = given[body.layernorm][0][0]
    relevance = torch.zeros_like(stream)
    relevance[0] = made[body.layernorm][0, 0] * theirs.classifier.weight[1]
    relevance = norm_rule(stream, body.layernorm, relevance)
    for layer, weights in zip(reversed(body.layers), reversed(attentions), strict=True):
        attention, mlp = layer.attention, layer.mlp
        entering, middle = (given[norm][0][0] for norm in (layer.layernorm_before, layer.layernorm_after))
        share = relevance / stream
        fed = through(mlp.fc1, through(mlp.fc2, share * made[mlp.fc2][0]))
        share = (share * middle + norm_rule(middle, layer.layernorm_after, fed)) / middle
        blends = through(attention.o_proj, share * made[attention.o_proj][0]) / given[attention.o_proj][0][0]
        values = torch.einsum("hqk,qhd->khd", weights[0], blends.view(17, 4, 8)).flatten(1) * made[attention.v_proj][0]
        relevance = share * entering + norm_rule(entering, layer.layernorm_before, through(attention.v_proj, values))
        stream = entering
    projection = body.embeddings.patch_embeddings.projection
    patches = torch.nn.functional.unfold(pixels, 8, stride=8)[0].T
    expected = gamma_rule(patches, projection, (relevance / stream)[1:] * made[projection][0].flatten(1).T, 0.25).sum(1)
    model = encoder.load(both.folder, "cpu", "float64")
    oracle.assert_close(model.attribute(CAT, "pentagon")[1:], expected.float(), 1e-5)
    oracle.assert_close(both.ours.attribute(CAT, "pentagon")[1:], expected.float(), 1e-4)


def test_gradient_weighted_rollout_equals_the_papers_product(tiny_picture_model):
    both = tiny_picture_model()
    result = both.theirs(both.pixels(CAT).requires_grad_(), output_attentions=True)
    flow = torch.eye(17)
    for weights, gradient in zip(
        result.attentions, torch.autograd.grad(result.logits[0, 3], result.attentions), strict=True
    ):
        flow = (torch.eye(17) + (weights * gradient)[0].clamp(min=0).mean(0)) @ flow
    oracle.assert_close(both.ours.attribute(CAT, "triangle", "gradient_rollout")[1:], flow[0, 1:].detach(), 1e-5)
    oracle.assert_close(
        both.ours.attribute(CAT, method="attention"), result.attentions[-1][0, :, 0].mean(0).detach(), 1e-5
    )


def test_siglips_last_attention_is_its_probes(tiny_picture_model):
    both = tiny_picture_model("siglip")
    body = both.theirs.vision_model
    states = body(both.pixels(CAT)).last_hidden_state
    _, weights = body.head.attention(body.head.probe, states, states)
    oracle.assert_close(both.ours.attribute(CAT, method="attention", prompts=PROMPTS), weights[0, 0], 1e-5)


@pytest.mark.parametrize("kind", ["siglip", "clip"])
def test_one_pass_forward_explains_any_prompt(tiny_picture_model, kind):
    model = tiny_picture_model(kind).ours
    trace = model.run(CAT, prompts=PROMPTS[:1])
    ascent = analysis.ascend(trace.plan, "gamma_lrp")
    found = [analysis.relevance_from(ascent, trace.with_prompts([prompt])).scores for prompt in PROMPTS]
    for prompt, scores in zip(PROMPTS, found, strict=True):
        against_neutral = {"metric": encoder.LogitDifference(prompt, "a photo"), "prompts": [prompt, "a photo"]}
        oracle.assert_close(scores, model.attribute(CAT, **against_neutral), 1e-5)
    both = tiny_picture_model(kind)
    own, *rivals = both.logits(both.pixels(CAT), [*PROMPTS, "a photo"])[0].tolist()
    lead = encoder.Lead(PROMPTS[0])(trace.with_prompts(PROMPTS).batch_output)
    assert float(lead) == pytest.approx(own - np.mean(rivals), abs=1e-4)
    assert (found[0] - found[1]).abs().max() > 1e-3


@pytest.mark.parametrize("kind", ["vit", "deit-distilled", "dinov2-registers", "siglip", "clip"])
def test_every_method_is_tested_and_patching_restores_the_source(tiny_picture_model, kind):
    both = tiny_picture_model(kind)
    model, options = both.ours, both.options()
    result = model.faithfulness([CAT, str(COFFEE)], **options)
    assert result.falls.keys() == {*model.reader.explanations, "random"} and not result.skipped
    gradients = encoder.finish(model.attribute_steps(CAT, method="integrated_gradients", steps=64, **options)).gradients
    assert float(gradients.scores.sum()) == pytest.approx(gradients.change, abs=0.01)
    patched = model.patch(COFFEE, CAT, metric=encoder.Logit(1), **options)
    low, high = (float(model.run(each, **options).logits[1]) for each in (CAT, COFFEE))
    token = len(patched.tokens) - 1
    mixed = model.run(CAT, pair=COFFEE, interventions=[encoder.Hide([token], "pair")], **options).logits[1]
    assert float(patched.by_token[0, token]) == pytest.approx((float(mixed) - low) / (high - low), abs=2e-3)
    oracle.assert_close(analysis.lens(trace := model.run(CAT, **options)).logits[-1], trace.logits, 1e-4)


def test_patches_are_coloured_by_their_principal_components_and_compared_across_pictures(tiny_picture_model):
    model = tiny_picture_model("dinov2").ours
    cat, coffee = model.run(CAT), model.run(COFFEE)
    colours, shares = analysis.patch_colours(cat, 2)
    fitted = PCA(3).fit(points := normalize(cat.hidden[2, 1:]).numpy())
    assert shares.tolist() == pytest.approx(fitted.explained_variance_ratio_.tolist(), abs=1e-4)
    for ours, theirs in zip(colours.flatten(0, 1).T, fitted.transform(points).T, strict=True):
        assert abs(np.corrcoef(ours, theirs)[0, 1]) > 0.995  # but for the clipped ends
    expected = torch.cosine_similarity(cat.hidden[3, 7], coffee.hidden[3, 1:]).view(4, 4)
    oracle.assert_close(torch.tensor(views.patch_cosines(cat, 7, 3, coffee).data[0].z), expected, 1e-6)
    assert model.similarity(CAT, COFFEE) == pytest.approx(
        float(torch.cosine_similarity(cat.output[:1], coffee.output[:1])), abs=1e-5
    )
    assert model.attribute(CAT, metric=encoder.Similarity(COFFEE)).abs().sum() > 0


def image_in(address):
    return Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))


def test_exports_hold_the_picture_as_the_model_saw_it(tiny_picture_model, tmp_path):
    both = tiny_picture_model("clip")
    trace = both.ours.run(CAT, prompts=PROMPTS, interventions=[encoder.Hide([3])])
    encoder.save_trace(trace, tmp_path / "trace.safetensors")
    opened = encoder.load_trace(tmp_path / "trace.safetensors")
    assert opened.picture == trace.picture and opened.basis.describe() == trace.basis.describe()
    assert (
        opened.predictions() == trace.predictions()
        and str(CAT.parent).encode() not in (tmp_path / "trace.safetensors").read_bytes()
    )
    address = views.seen(opened).layout.images[0].source
    assert image_in(address).tobytes() == trace.picture.image.tobytes()
    assert address.replace("/", "\\u002f") in views.report(opened)
    assert '"grid"' in views.interactive(opened).html
    scores = both.ours.attribute(CAT, prompts=PROMPTS)
    assert views.overlay(opened, scores).data[0].z.tolist() == scores[1:].view(4, 4).tolist()


def test_a_set_is_pruned_probed_and_reported_with_its_errors_as_pictures(tiny_picture_model, tmp_path):
    model = tiny_picture_model("siglip").ours
    result = model.evaluate(SHAPES_ZIP, by="folder")
    assert result.basis.prompts[0] == "a photo of a circle" and len(result.slices) == 4
    result.write_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count('<img alt="" src="data:image/jpeg') == 20
    assert model.prune(SHAPES_ZIP).scores.abs().sum() > 0
    assert len(tiny_picture_model("dinov2").ours.probe(SHAPES_ZIP).accuracy) == 4
    with pytest.raises(encoder.InputError, match="done with words"):
        model.words(SHAPES_ZIP)


def test_the_commands_take_a_picture_and_a_set(tiny_picture_model, capsys):
    both = tiny_picture_model("clip")
    model = ["--model", str(both.folder), "--json"]
    assert cli.main(["run", str(CAT), *model, "--prompts", *PROMPTS]) == 0
    (printed,) = json.loads(capsys.readouterr().out)["predictions"]
    assert printed["labels"] == list(both.ours.run(CAT, prompts=PROMPTS).predictions()[0].labels)
    assert cli.main(["evaluate", str(SHAPES_ZIP), *model, "--prompts", "a {}"]) == 0
    assert "a circle" in capsys.readouterr().out
    assert cli.main(["run", str(CAT), "--model", "tutorial"]) == 2 and "not a picture" in capsys.readouterr().err
