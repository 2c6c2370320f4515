"""Checkpoints with a setting that a reader of files could miss. Each gives its own library's numbers, or is refused."""

import copy
import json
import shutil

import peft
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

import encoder
from encoder.checkpoints.vocabulary import SPECIAL_TOKENS
from tests import oracle
from tests.checkpoints.test_loading import edit_config, edit_weights
from tests.checkpoints.test_sentence_embeddings import TEXT, assert_embeds_alike, stack
from tests.pictures.oracle import CAT, PROMPTS


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def copy_of(tiny_picture_model, tmp_path):
    return lambda kind: (both := tiny_picture_model(kind), shutil.copytree(both.folder, tmp_path / kind))


@pytest.mark.parametrize("kind", ["vit", "deit-distilled", "dinov2-swiglu", "siglip-classifier", "clip-classifier"])
def test_a_picture_model_of_the_users_own_class_gives_its_encoder_alone(copy_of, kind):
    both, folder = copy_of(kind)
    edit_config(folder, architectures=["MeanOfThePatches"])
    model = encoder.load(folder, "cpu")
    assert model.task is None and model.unused_head.endswith("classifier")
    assert torch.equal(model.run(CAT).attention, both.ours.run(CAT).attention)


@pytest.mark.parametrize("kind", ["dinov2", "vit-bare"])
@pytest.mark.parametrize("output", ["last_hidden_state", "pooler_output"])
def test_a_picture_model_under_sentence_transformers_embeds_as_it_does(tiny_picture_model, tmp_path, kind, output):
    is_pooled = output == "pooler_output"
    body = Transformer(
        str(tiny_picture_model(kind).folder),
        modality_config={"image": {"method": "forward", "method_output_name": output}},
        module_output_name="sentence_embedding" if is_pooled else "token_embeddings",
    )
    theirs = SentenceTransformer(
        modules=[body, *[Pooling(32)] * (not is_pooled), Dense(32, 8), Normalize()], device="cpu"
    )
    theirs.save(str(tmp_path), create_model_card=False)
    for source in (theirs, tmp_path):
        oracle.assert_close(encoder.load(source, "cpu").embed(CAT), torch.tensor(theirs.encode(Image.open(CAT))), 1e-5)


def test_a_sentence_model_that_reads_the_poolers_output(tiny, tmp_path):
    modality = {"text": {"method": "forward", "method_output_name": "pooler_output"}}
    body = Transformer(str(tiny("bert", "").folder), modality_config=modality, module_output_name="sentence_embedding")
    theirs = SentenceTransformer(modules=[body, Normalize()], device="cpu")
    theirs.save(str(tmp_path), create_model_card=False)
    for source in (theirs, tmp_path):
        assert_embeds_alike(encoder.load(source, "cpu"), theirs)


@pytest.fixture
def sentence_folder(tiny, tmp_path):
    stack(tiny, Pooling(32), Dense(32, 8)).save(str(tmp_path), create_model_card=False)
    return tmp_path


@pytest.mark.parametrize(
    "settings",
    [
        {"config_args": {"hidden_act": "relu"}},
        {"config_kwargs": {"layer_norm_eps": 0.5}},
        {"model_args": {"dtype": "float32", "add_pooling_layer": False}},
        {"do_lower_case": True, "max_seq_length": 5},
    ],
)
def test_the_settings_that_a_sentence_model_lays_over_its_encoder_are_honoured(sentence_folder, settings):
    edit_json(sentence_folder / "sentence_bert_config.json", **settings)
    theirs = SentenceTransformer(str(sentence_folder), device="cpu")
    assert_embeds_alike(encoder.load(sentence_folder, "cpu"), theirs, truncate=True)


def test_a_sentence_model_takes_another_tokenizer(sentence_folder, tiny):
    theirs = SentenceTransformer(str(sentence_folder), device="cpu")
    other = transformers.AutoTokenizer.from_pretrained(tiny().folder, do_lower_case=False)
    model = encoder.load(sentence_folder, "cpu", tokenizer=other)
    assert_embeds_alike(model, theirs, TEXT.lower())
    assert model.run("The").ids != model.run("the").ids


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("2_Dense/config.json", {"activation_function": "torch.utils.collect_env.main"}, "collect_env"),
        ("2_Dense/config.json", {"activation_function": "mine.Swish"}, "Swish"),
        ("sentence_bert_config.json", {"tokenizer_name_or_path": "some/other"}, "tokenizer_name_or_path"),
        ("sentence_bert_config.json", {"no_such_setting": 1}, "could not load.*no_such_setting"),
    ],
)
def test_what_a_sentence_model_must_not_be_asked_to_do_spoils_only_its_embedding(sentence_folder, file, changes, cause):
    edit_json(sentence_folder / file, **changes)
    model = encoder.load(sentence_folder, "cpu")
    assert model.run(TEXT).attention.isfinite().all()
    with pytest.raises(encoder.InputError, match=cause):
        model.embed(TEXT)


def test_no_setting_leads_a_library_to_a_pickle_where_none_is_allowed(sentence_folder, tiny, monkeypatch):
    for place in (sentence_folder, sentence_folder / "2_Dense"):
        torch.save(load_file(place / "model.safetensors"), place / "pytorch_model.bin")
    shutil.copy(sentence_folder / "pytorch_model.bin", sentence_folder / "adapter_model.bin")
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("A pickle was opened."))
    settings = sentence_folder / "sentence_bert_config.json"

    def embed():
        return encoder.load(sentence_folder, "cpu", allow_pickles=False).embed(TEXT)

    expected = embed()
    edit_json(settings, model_args={"use_safetensors": False, "weights_only": False, "variant": "x"})
    assert torch.equal(embed(), expected)
    edit_json(settings, model_args={}, config_args={"transformers_weights": "adapter_model.bin"})
    with pytest.raises(encoder.InputError, match="pickle"):
        embed()
    edit_json(settings, config_args={})
    (sentence_folder / "2_Dense" / "model.safetensors").unlink()
    with pytest.raises(encoder.InputError, match="pickle"):
        embed()


def test_a_weight_that_a_sentence_model_lacks_is_never_made_up(sentence_folder):
    edit_weights(sentence_folder, lambda weights: {key: weights[key] for key in weights if "1.output.dense" not in key})
    with pytest.raises(encoder.InputError, match=r"no weight named encoder\.layer\.1\.output\.dense"):
        encoder.load(sentence_folder)


def test_a_sentence_model_with_an_adapter(tiny, tmp_path):
    theirs = stack(tiny, Pooling(32))
    torch.manual_seed(0)
    theirs.add_adapter(peft.LoraConfig("FEATURE_EXTRACTION", init_lora_weights=False))
    theirs.save(str(tmp_path), create_model_card=False)
    for source in (theirs, tmp_path):
        assert_embeds_alike(encoder.load(source, "cpu"), theirs)


def test_a_new_processor_file_comes_before_an_old_one(copy_of):
    both, folder = copy_of("siglip")
    newer = both.processor.to_dict() | {"image_mean": [0.1, 0.2, 0.3]}
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": newer}))
    theirs = transformers.SiglipImageProcessorPil.from_pretrained(folder)
    expected = both.logits(theirs(Image.open(CAT), return_tensors="pt")["pixel_values"])[0]
    assert (expected - both.logits(both.pixels(CAT))[0]).abs().max() > 0.01
    oracle.assert_close(encoder.load(folder, "cpu").run(CAT, prompts=PROMPTS).logits, expected, 1e-3)


@pytest.mark.parametrize("changes", [{}, {"is_causal": False}, {"eos_token_id": 2}])
def test_clips_text_tower_pools_and_masks_as_its_config_says(copy_of, changes):
    both, folder = copy_of("clip")
    edit_config(folder, text_config=json.loads((folder / "config.json").read_text())["text_config"] | changes)
    theirs = transformers.CLIPModel.from_pretrained(folder, attn_implementation="eager")
    ids = both.prompt_ids(["the old dog"])
    padded = torch.cat([ids, ids[:, -1:].expand(1, 4)], dim=1)
    expected = theirs.get_text_features(padded).pooler_output[0].detach()
    oracle.assert_close(encoder.load(folder, "cpu").text_tower.embed(padded), expected, 1e-4)


def test_siglip_2_reads_its_prompts_in_lower_case(tiny_picture_model):
    both = tiny_picture_model("siglip")
    pieces = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *"▁aActC", *SPECIAL_TOKENS]
    gemmas = transformers.GemmaTokenizer(vocab={piece: id_ for id_, piece in enumerate(pieces)}, merges=[])
    assert gemmas("A Cat").input_ids != gemmas("a cat").input_ids
    tower = encoder.load(both.theirs, "cpu", processor=both.processor, tokenizer=gemmas).text_tower
    expected = gemmas("a cat").input_ids
    assert tower.run("A Cat").ids[: len(expected)] == expected


@pytest.mark.parametrize("kind", ["vit", "deit-distilled", "siglip", "clip-classifier"])
def test_a_processor_of_another_size_stretches_the_positions_and_the_basis_says_so(tiny_picture_model, kind):
    both = tiny_picture_model(kind)
    larger = transformers.ViTImageProcessorPil(size={"height": 48, "width": 40})
    model = encoder.load(both.folder, "cpu", processor=larger)
    inputs = dict(larger(Image.open(CAT), return_tensors="pt"), interpolate_pos_encoding=True)
    if model.takes_prompts:
        expected = both.theirs(**inputs, input_ids=both.prompt_ids(PROMPTS)).logits_per_image
    else:
        expected = both.theirs(**inputs).logits
    trace = model.run(CAT, **both.options())
    oracle.assert_close(trace.logits, expected[0], 1e-3)
    assert (trace.grid, model.config.trained_grid) == ((6, 5), (4, 4))
    assert "stretched" in trace.plan.basis.describe()


def test_an_adapter_for_the_old_names_of_a_vits_modules(tiny_picture_model, tmp_path):
    both = tiny_picture_model("vit")
    base = copy.deepcopy(both.theirs)
    base.config.name_or_path = base.name_or_path = str(both.folder)
    names = {"query": "attention.attention.query", "value": "attention.attention.value"}
    torch.manual_seed(0)
    theirs = peft.get_peft_model(
        base, peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    ).eval()
    theirs.save_pretrained(tmp_path)
    edit_json(tmp_path / "adapter_config.json", target_modules=list(names))

    def older(key):
        key = key.replace("attention.q_proj", names["query"]).replace("attention.v_proj", names["value"])
        return key.replace("vit.layers.", "vit.encoder.layer.")

    file = tmp_path / "adapter_model.safetensors"
    save_file({older(key): value.clone() for key, value in load_file(file).items()}, file)
    expected = theirs(pixel_values=both.pixels(CAT)).logits[0].detach()
    oracle.assert_close(encoder.load(tmp_path, "cpu").run(CAT).logits, expected, 1e-3)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"architecture": "resnet18", "num_classes": 1000, "pretrained_cfg": {}}, "timm model"),
        (transformers.MT5Config().to_dict(), "type 'mt5'.*only T5's encoder"),
        (transformers.WhisperConfig().to_dict(), "type 'whisper'.*only T5's encoder"),
        ({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}, "decoder"),
    ],
)
def test_what_is_not_read_is_named_and_leads_to_observe(tmp_path, config, cause):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(encoder.InputError, match=rf"{cause}.*encoder\.observe"):
        encoder.load(tmp_path)


def test_colbert_opens_and_is_never_scored_by_one_vector(tiny, tmp_path):
    folder = shutil.copytree(tiny("bert", "").folder, tmp_path / "colbert")
    edit_config(folder, architectures=["HF_ColBERT"])
    projection = {"linear.weight": torch.ones(8, 32)}
    edit_weights(folder, lambda weights: {f"bert.{key}": value for key, value in weights.items()} | projection)
    model = encoder.load(folder, "cpu")
    assert (model.run(TEXT).attention.isfinite().all(), model.unused_head) == (True, "linear")
    for score in (lambda: model.rank("a", ["b"]), lambda: model.retrieve([{"query": "a", "passage": "b"}])):
        with pytest.raises(encoder.InputError, match="ColBERT"):
            score()


@pytest.mark.parametrize("head", ["MaskedLM", "SequenceClassification", "TokenClassification", "QuestionAnswering"])
@pytest.mark.parametrize("stated", [None, ["BertModel"], ["BertForMaskedLM"]])
def test_a_head_is_found_whatever_the_config_says_of_it(tiny, tmp_path, head, stated):
    folder = shutil.copytree(tiny("bert", head).folder, tmp_path / "model")
    edit_config(folder, architectures=stated, id2label=None, label2id=None)
    pair = (oracle.CAPITAL, TEXT)
    assert torch.equal(encoder.load(folder, "cpu").run(*pair).logits, tiny("bert", head).ours.run(*pair).logits)
