import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import encoder
from encoder.catalogue import ASSETS
from scripts import build_tokenizer
from tests import oracle


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny().folder, tmp_path / "model")


def edit_weights(folder, edit):
    weights = {key: value.clone() for key, value in load_file(folder / "model.safetensors").items()}
    save_file(edit(weights), folder / "model.safetensors")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("key", ["encoder.layer.1.attention.self.key.bias", "cls.predictions.transform.dense.weight"])
def test_a_missing_weight_is_named(folder, key):
    edit_weights(folder, lambda weights: {name: value for name, value in weights.items() if not name.endswith(key)})
    with pytest.raises(encoder.InputError, match=key):
        encoder.load(folder)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"is_decoder": True}, "decoder"),
        ({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}, "decoder"),
        ({"model_type": "deberta"}, "supported types"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"hidden_act": "mish"}, "hidden_act"),
        ({"num_hidden_layers": 2}, r"encoder\.layer\.2\."),
        ({"intermediate_size": 50}, "shape"),
        ({"hidden_size": 16_384, "num_hidden_layers": 90}, "MB"),
        ({"hidden_size": None}, "hidden_size"),
        ({"layer_norm_eps": "small"}, "eps"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused(folder, changes, cause):
    edit_config(folder, **changes)
    with pytest.raises(encoder.InputError, match=cause):
        encoder.load(folder)


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "vocab.txt"])
def test_a_damaged_file_is_named(folder, file):
    (folder / file).write_bytes(b"\xff{")
    with pytest.raises(encoder.InputError, match=file):
        encoder.load(folder)


def test_files_saved_on_windows_load_alike(tiny, folder):
    for file in ("config.json", "vocab.txt"):
        (folder / file).write_text((folder / file).read_text(), encoding="utf-8-sig", newline="\r\n")
    assert torch.equal(encoder.load(folder, "cpu").run(oracle.CAPITAL).logits, tiny().ours.run(oracle.CAPITAL).logits)


def test_sharded_half_precision_weights(tmp_path):
    theirs = oracle.save_tiny(tmp_path).half()
    (tmp_path / "model.safetensors").unlink()
    theirs.save_pretrained(tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    trace = encoder.load(tmp_path, "cpu").run(oracle.CAPITAL)
    oracle.assert_parity(trace, oracle.run(theirs.float(), trace))


def test_a_head_that_we_do_not_offer_leaves_the_body_and_says_so(tiny):
    model = tiny("bert", "MultipleChoice").ours
    assert (model.task, model.unused_head) == (None, "classifier")


@pytest.mark.parametrize("name", ["MyClassifier", "BertForRelations", "MyBertForSequenceClassification"])
def test_no_head_is_guessed_for_a_users_own_class(tiny, tmp_path, name):
    folder = shutil.copytree(tiny("bert", "SequenceClassification").folder, tmp_path / "own")
    edit_config(folder, architectures=[name])
    model = encoder.load(folder)
    assert (model.task, model.unused_head) == (None, "classifier")


def assert_same_as_tiny(model, tiny):
    assert torch.equal(model.run(oracle.CAPITAL).logits, tiny().ours.run(oracle.CAPITAL).logits)


@pytest.mark.parametrize("wrapper", ["module.", "_orig_mod.", "module._orig_mod."])
def test_keys_that_a_wrapper_left_its_name_on(tiny, folder, wrapper):
    edit_weights(folder, lambda weights: {wrapper + key: value for key, value in weights.items()})
    assert_same_as_tiny(encoder.load(folder, "cpu"), tiny)


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("missing", [{"model_type"}, {"model_type", "architectures"}])
def test_a_config_with_no_model_type(tiny, tmp_path, family, missing):
    folder = shutil.copytree(tiny(family).folder, tmp_path / "old")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({key: config[key] for key in config.keys() - missing}))
    assert_same_as_tiny(encoder.load(folder, "cpu"), lambda: tiny(family))


def test_a_tied_head_that_is_stored_under_the_decoders_name(tiny, tmp_path):
    folder = shutil.copytree(tiny("roberta").folder, tmp_path / "tied")
    names = {
        "roberta.embeddings.word_embeddings.weight": "lm_head.decoder.weight",
        "lm_head.bias": "lm_head.decoder.bias",
    }
    edit_weights(folder, lambda weights: {names.get(key, key): value for key, value in weights.items()})
    assert_same_as_tiny(encoder.load(folder, "cpu"), lambda: tiny("roberta"))


def test_a_path_to_a_file_loads_that_very_file(tiny, folder):
    shutil.copy(folder / "model.safetensors", folder / "best.safetensors")
    for file in ("model.safetensors", "config.json"):
        assert_same_as_tiny(encoder.load(str(folder / file), "cpu"), tiny)
    edit_weights(folder, lambda weights: {key: value * 2 for key, value in weights.items()})
    assert_same_as_tiny(encoder.load(folder / "best.safetensors", "cpu"), tiny)


def test_a_trainers_checkpoint_takes_a_named_tokenizer_or_its_parents(tiny, tmp_path):
    folder = shutil.copytree(tiny().folder, tmp_path / "checkpoint-500", ignore=shutil.ignore_patterns("vocab.txt"))
    with pytest.raises(encoder.InputError, match=r"parent folder.*tokenizer="):
        encoder.load(folder)
    assert_same_as_tiny(encoder.load(folder, "cpu", tokenizer=str(tiny().folder)), tiny)
    shutil.copy(tiny().folder / "vocab.txt", tmp_path)
    assert_same_as_tiny(encoder.load(folder, "cpu"), tiny)


@pytest.mark.parametrize("mode", ["mean_tokens", "cls_token", "max_tokens"])
def test_similarity_uses_the_pooling_that_an_old_checkpoint_names(tmp_path, mode):
    theirs = oracle.save_tiny(tmp_path, head="")
    oracle.add_pooling(
        tmp_path, {f"pooling_mode_{each}": each == mode for each in ("mean_tokens", "cls_token", "max_tokens")}
    )
    ours, texts = encoder.load(tmp_path, "cpu"), ("The cat sat.", "A dog chased the ball.")
    pool = {"mean_tokens": lambda x: x.mean(0), "cls_token": lambda x: x[0], "max_tokens": lambda x: x.amax(0)}[mode]
    first, second = (pool(oracle.run(theirs, ours.run(text)).last_hidden_state[0]) for text in texts)
    assert ours.similarity(*texts) == pytest.approx(float(torch.cosine_similarity(first, second, dim=0)), abs=1e-5)


def test_either_spelling_of_the_mask_works_for_any_model(tiny):
    for model in (tiny("bert").ours, tiny("roberta").ours):
        assert model.run("a [MASK] b").ids == model.run("a <mask> b").ids
        assert [prediction.position for prediction in model.run("a [MASK] b").predictions()] == [2]


def test_the_built_in_tokenizer_can_be_rebuilt():
    assert build_tokenizer.build() == (ASSETS / "tokenizer.json").read_text(encoding="utf-8")


@pytest.mark.parametrize("text", ["我喜欢猫", "привет", "한국어", "naïve", "مرحبا", "こんにちは"])
def test_the_built_in_tokenizer_is_readable_in_any_script(small, text):
    assert "".join(small.run(text).tokens[1:-1]) == text


def test_a_rare_character_is_shown_on_each_of_its_bytes(small):
    assert small.run("饕").tokens[1:-1] == ["饕 1/3", "饕 2/3", "饕 3/3"]


def test_a_vocabulary_that_was_cut_short_is_refused(folder):
    lines = (folder / "vocab.txt").read_text().splitlines()
    (folder / "vocab.txt").write_text("\n".join(lines[: len(lines) // 10]))
    with pytest.raises(encoder.InputError, match=f"{len(lines) // 10} entries and the model has {len(lines)}"):
        encoder.load(folder)
    assert encoder.load(folder, tokenizer=transformers.AutoTokenizer.from_pretrained(folder)).task == "fill-mask"


def test_a_tokenizer_that_holds_only_its_special_tokens_is_refused(folder):
    (folder / "vocab.txt").unlink()
    transformers.BertTokenizer().save_pretrained(folder)
    with pytest.raises(encoder.InputError, match="has 5 entries"):
        encoder.load(folder)


@pytest.mark.parametrize("number", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("key", ["bert.encoder.layer.1.output.dense.weight", "cls.predictions.bias"])
def test_one_weight_that_is_no_number_is_refused_at_loading(folder, key, number):
    def spoil(weights):
        weights[key].view(-1)[7] = number
        return weights

    edit_weights(folder, spoil)
    with pytest.raises(encoder.InputError, match=rf"{key.removeprefix('bert.').removesuffix('bias')}.* holds a NaN"):
        encoder.load(folder)


def test_what_a_config_leaves_out_is_as_in_transformers(tmp_path):
    oracle.save_tiny(tmp_path, "albert")
    config = json.loads((tmp_path / "config.json").read_text())
    left_out = ("hidden_act", "layer_norm_eps", "type_vocab_size")  # ALBERT's activation is not BERT's
    (tmp_path / "config.json").write_text(json.dumps({key: config[key] for key in config if key not in left_out}))
    assert encoder.load(tmp_path, "cpu").config.activation == "gelu_tanh"


def test_a_folder_takes_a_subfolder_and_no_revision(tiny, folder):
    assert_same_as_tiny(encoder.load(folder.parent, "cpu", subfolder=folder.name), tiny)
    with pytest.raises(encoder.InputError, match="revision="):
        encoder.load(folder, revision="v2")
    with pytest.raises(encoder.InputError, match="leads out"):
        encoder.load(folder, subfolder="../model")


@pytest.mark.parametrize("method", ["run_batch", "faithfulness"])
def test_a_dictionary_of_columns_is_not_taken_for_its_keys(tiny, method):
    with pytest.raises(encoder.InputError, match="not a list of texts"):
        getattr(tiny("bert", "SequenceClassification").ours, method)({"text": ["a cat"], "label": [1]})
