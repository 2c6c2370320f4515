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
from encoder.checkpoints import files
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


def test_pickled_weights_are_refused_with_the_way_to_convert_them(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(encoder.InputError, match=r"pickled.*save_pretrained"):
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


@pytest.mark.parametrize(("head", "name"), [("QuestionAnswering", "qa_outputs"), ("MultipleChoice", "classifier")])
def test_a_head_that_we_do_not_offer_leaves_the_body_and_says_so(tiny, head, name):
    assert (tiny("bert", head).ours.task, tiny("bert", head).ours.unused_head) == (None, name)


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
        monkeypatch.setattr(files.hub, "model_info", api.model_info)
        monkeypatch.setattr(files.hub, "hf_hub_download", api.hf_hub_download)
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
