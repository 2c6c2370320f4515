"""Every family of picture model against eager `transformers`."""

import copy
import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from PIL import Image

import encoder
from encoder.model.network import Network
from tests import oracle
from tests.pictures.oracle import CAT, COFFEE, DINOV2, KINDS, PROMPTS, SIGLIP, VIT, assert_parity, real


@pytest.mark.parametrize("kind", KINDS)
def test_a_family_equals_transformers_from_a_folder_and_from_memory(tiny_picture_model, kind):
    both = tiny_picture_model(kind)
    in_memory = encoder.load(both.theirs, "cpu", processor=both.processor, tokenizer=both.tokenizer)
    for model in (both.ours, in_memory):
        trace = model.run(CAT, **both.options())
        assert_parity(both, trace, CAT)
        assert trace.grid == (4, 4) and not model.unused_head


@pytest.mark.parametrize("name", [VIT, *DINOV2, SIGLIP])
@pytest.mark.thorough
def test_a_real_checkpoint_equals_transformers_from_a_file(name):
    both = real(name)
    prompts = ["a photo of a cat", "A cup of COFFEE, on a table!", "火箭"]
    trace = both.ours.run(str(CAT), **({"prompts": prompts} if name == SIGLIP else {}))
    assert_parity(both, trace, CAT, prompts)
    assert trace.grid == ((16, 16) if name in DINOV2 else (14, 14))
    if name in DINOV2:
        pooled = both.theirs(both.pixels(CAT)).pooler_output[0]
        oracle.assert_close(both.ours.embed(Image.open(CAT)), pooled, 1e-4 * float(pooled.abs().max()))
    else:
        assert "cat" in trace.predictions()[0].labels[0]
    if name == VIT:  # two of its classes are called crane
        assert len(set(both.ours.labels)) == 1000


@pytest.mark.parametrize("kind", ["siglip", "clip"])
def test_the_text_tower_is_a_text_model_and_a_prompt_runs_through_it_once(tiny_picture_model, kind, monkeypatch):
    both = tiny_picture_model(kind)
    tower, ids = both.ours.text_tower, both.prompt_ids(PROMPTS[1:2])
    expected = both.theirs.text_model(ids, output_attentions=True)
    trace = tower.run(PROMPTS[1])
    assert trace.ids == ids[0].tolist()
    oracle.assert_close(trace.attention, torch.cat(expected.attentions), 1e-4)
    oracle.assert_close(tower.embed(PROMPTS[1]), both.theirs.get_text_features(ids).pooler_output[0], 1e-4)

    first, rows = both.ours.run(CAT, prompts=PROMPTS), []
    first.predictions()
    later, forward = [*PROMPTS, f"one more {kind}"], Network.forward
    monkeypatch.setattr(
        Network, "forward", lambda network, tokens, *rest: rows.append(tokens) or forward(network, tokens, *rest)
    )
    logits = first.with_prompts(later).logits
    assert [each.tolist() for each in rows] == [both.prompt_ids(later[-1:]).tolist()]
    oracle.assert_close(logits, both.logits(both.pixels(CAT), later)[0], 1e-3)
    shown = first.predictions()[0]
    chances = first.logits.sigmoid() if kind == "siglip" else first.logits.softmax(0)
    assert list(shown.probabilities) == pytest.approx(chances.sort(descending=True).values.tolist(), abs=1e-6)


@pytest.mark.parametrize("kind", ["vit", "dinov2-swiglu", "clip-classifier"])
def test_an_adapter_equals_peft_from_its_folder_and_from_memory(tiny_picture_model, kind, tmp_path):
    both = tiny_picture_model(kind)
    base = type(both.theirs).from_pretrained(both.folder, attn_implementation="eager")
    settings = {"target_modules": ["q_proj", "v_proj", "o_proj", "query"], "modules_to_save": ["classifier"]}
    torch.manual_seed(0)
    adapted = peft.get_peft_model(base, peft.LoraConfig(init_lora_weights=False, **settings)).eval()
    adapted.save_pretrained(tmp_path)
    expected = adapted(pixel_values=both.pixels(CAT)).logits[0].detach()
    assert (expected - both.ours.run(CAT).logits).abs().max() > 0.01
    for source in (tmp_path, adapted):
        oracle.assert_close(encoder.load(source, "cpu").run(CAT).logits, expected, 1e-3)


def test_a_pipeline_brings_its_processor(tiny_picture_model):
    both = tiny_picture_model()
    pipeline = transformers.pipeline("image-classification", copy.deepcopy(both.theirs), image_processor=both.processor)
    assert_parity(both, encoder.load(pipeline, "cpu").run(COFFEE), COFFEE)


def test_a_model_without_its_processor_asks_for_it_and_a_wrong_one_is_refused(tiny_picture_model, tmp_path):
    both = tiny_picture_model()
    folder = shutil.copytree(both.folder, tmp_path / "model")
    settings = json.loads((folder / "preprocessor_config.json").read_text())
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(encoder.InputError, match="pass processor="):
        encoder.load(folder)
    assert_parity(both, encoder.load(folder, "cpu", processor=both.folder).run(CAT), CAT)
    for change, refusal in [({"do_resize": False}, "one size"), ({"image_processor_type": "Mine"}, "Mine")]:
        (folder / "preprocessor_config.json").write_text(json.dumps(settings | change))
        with pytest.raises(encoder.InputError, match=refusal):
            encoder.load(folder)


def test_each_kind_of_model_says_what_it_takes(tiny_picture_model, tiny):
    vit, bert = tiny_picture_model().ours, tiny().ours
    for text in ("a cat sat on the mat", "http://127.0.0.1:9/cat.jpg", [1, 2, 3], torch.zeros(3, 32, 32), [CAT, CAT]):
        with pytest.raises(encoder.InputError, match="takes a picture, and not a text"):
            vit.run(text)
    for picture in (CAT, Image.open(CAT)):
        with pytest.raises(encoder.InputError, match="takes a text, and not a picture"):
            bert.run(picture)
    with pytest.raises(encoder.InputError, match="takes a text, and not a picture"):
        bert.evaluate(encoder.data.SAMPLES / "shapes.zip")
    as_bytes = np.array(Image.open(CAT))
    assert torch.equal(vit.embed([as_bytes, str(CAT)]), vit.embed([CAT, CAT])) and vit.embed(as_bytes).dim() == 1
    with pytest.raises(encoder.InputError, match=r"missing\.jpg"):
        vit.run("missing.jpg")
    for options, refusal in [
        ({"prompts": ["a"]}, "no text tower"),
        ({"pad_to": 20}, "pad_to"),
        ({"prompt": "a"}, "prompts="),
    ]:
        with pytest.raises(encoder.InputError, match=refusal):
            vit.run(CAT, **options)
    with pytest.raises(encoder.InputError, match="Prompt 2 has 32 tokens"):
        tiny_picture_model("clip").ours.run(CAT, prompts=["a", "a " * 30])
