import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file

import encoder
from encoder.catalogue import ASSETS
from encoder.checkpoints import hub as our_hub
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
        ({"hidden_size": None}, "d_model"),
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
def test_similarity_uses_the_checkpoints_own_pooling(tmp_path, mode):
    theirs = oracle.save_tiny(tmp_path, head="")
    (tmp_path / "modules.json").write_text(json.dumps([{"type": "models.Transformer"}, {"type": "models.Pooling"}]))
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(
        json.dumps({f"pooling_mode_{mode}": True, "pooling_mode_lasttoken": False})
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


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """A hub on this machine that serves `folder` as any id, but for two. Yields the paths that were asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, headers, body = 200, {"X-Repo-Commit": "a" * 40}, b""
            if "mistyped" in self.path:
                status, headers = 404, {"X-Error-Code": "RepoNotFound"}
            elif self.path.startswith("/api/"):
                body = json.dumps(
                    {"id": "x", "siblings": [{"rfilename": path.name} for path in folder.iterdir()]}
                ).encode()
            elif "gated" in self.path and self.headers.get("Authorization") != "Bearer hf_test":
                status, headers = 401, {"X-Error-Code": "GatedRepo"}
            else:
                name = self.path.rpartition("/")[2]
                body, headers["ETag"] = (folder / name).read_bytes(), f'"{hashlib.sha1(name.encode()).hexdigest()}"'
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        api = huggingface_hub.HfApi(f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(huggingface_hub, "model_info", api.model_info)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", api.hf_hub_download)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_TOKEN", "hf_other")
        yield asked
        server.shutdown()


def test_a_download_reports_progress_and_a_cached_model_asks_for_nothing(hub, folder):
    progress = []
    assert encoder.load("some/model", on_progress=lambda *step: progress.append(step)).task == "fill-mask"
    assert progress[-1] == ((folder / "model.safetensors").stat().st_size,) * 2
    hub.clear()
    assert encoder.load("some/model").task == "fill-mask"
    assert hub == []


@pytest.mark.parametrize(
    "address",
    [
        "https://huggingface.co/some/model",
        " hf.co/some/model/tree/main ",
        "huggingface.co/some/model/blob/main/config.json?x",
    ],
)
def test_a_pasted_address_loads(hub, address):
    assert encoder.load(address).name == "some/model"


def test_an_address_of_another_revision_is_not_taken_for_main(hub):
    with pytest.raises(encoder.InputError, match="v2"):
        encoder.load("https://huggingface.co/some/model/tree/v2")


def test_a_model_cached_under_its_id_without_an_owner_is_found(hub):
    encoder.load("bert-old")
    hub.clear()
    assert encoder.is_cached("google-bert/bert-old")
    assert encoder.load("google-bert/bert-old").task == "fill-mask"
    assert (hub, encoder.is_cached("someone-else/bert-old")) == ([], False)


def test_progress_only_rises_though_xet_reports_through_two_bars_and_each_file_through_its_own(tmp_path):
    seen = []
    progress = our_hub.DownloadProgress(0, lambda done, total: seen.append(done))
    (tmp_path / "part").write_bytes(bytes(100))
    for _ in range(2):
        written, transferred = (progress.bar()(total=100) for _ in range(2))
        for bar, count in ((transferred, 60), (written, 20), (transferred, 90), (written, 100)):
            bar.n = count
            bar.display()
        progress.finish(tmp_path / "part")
    assert seen == sorted(seen)
    assert {60, 90, 160, 200} <= set(seen)


def test_a_hub_models_pickle_is_neither_fetched_nor_opened_for_a_stranger(hub, folder, tiny):
    torch.save(tiny().theirs.state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    for _ in ("not cached", "cached"):
        hub.clear()
        with pytest.raises(encoder.InputError, match="pickle"):
            encoder.load("some/model", allow_paths=False)
        assert not any(path.endswith(".bin") for path in hub)
        assert_same_as_tiny(encoder.load("some/model", "cpu"), tiny)


def test_a_gated_model_needs_the_usual_token(hub, monkeypatch):
    with pytest.raises(encoder.InputError, match="is gated"):
        encoder.load("some/gated")
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    assert encoder.load("some/gated").task == "fill-mask"


@pytest.mark.parametrize("name", ["some/mistyped", "not an id", "a/b/c", ""])
def test_an_unknown_id_is_named(hub, name):
    with pytest.raises(encoder.InputError, match="No model named"):
        encoder.load(name)


@pytest.mark.parametrize("changes", [{"is_decoder": True}, {"hidden_size": 16_384, "num_hidden_layers": 90}])
def test_the_config_is_judged_before_any_weight_is_downloaded(hub, folder, changes):
    edit_config(folder, **changes)
    with pytest.raises(encoder.InputError, match=r"decoder|MB"):
        encoder.load("some/model")
    assert hub
    assert not any("safetensors" in path for path in hub)
