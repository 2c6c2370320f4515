"""Models from a hub that runs on this machine."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

import encoder
from encoder.checkpoints.hub import reporting_bar
from tests import oracle
from tests.checkpoints.test_loading import assert_same_as_tiny, edit_config

COMMITS = {"main": "a" * 40, "v2": "b" * 40, "refs/pr/1": "b" * 40}


@pytest.fixture
def folder(tiny, tmp_path):
    """The main branch. The other commit is the folder `b` beside it."""
    return shutil.copytree(tiny().folder, tmp_path / "a")


def answer(path, token, root):
    """A status, headers and a body. Like some mirrors, it refuses a request for a file that it lacks."""
    if "mistyped" in path:
        return 404, {"X-Error-Code": "RepoNotFound"}, b""
    if "/tree/" in path:
        top = root / path.rpartition("/")[2][0]
        files = [each for each in top.rglob("*") if each.is_file()]
        tree = [{"type": "file", "path": str(f.relative_to(top)), "size": f.stat().st_size, "oid": "0"} for f in files]
        return 200, {}, json.dumps(tree).encode()
    if path.startswith("/api/"):
        revision = path.partition("/revision/")[2] or "main"
        if revision not in (*COMMITS, *COMMITS.values()):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        return 200, {}, json.dumps({"id": "x", "sha": COMMITS.get(revision, revision)}).encode()
    if "gated" in path and token != "Bearer hf_test":
        return 401, {"X-Error-Code": "GatedRepo"}, b""
    revision, _, name = path.partition("/resolve/")[2].partition("/")
    commit = COMMITS.get(revision, revision)
    if not (file := root / commit[0] / name).is_file():
        return 403, {}, b""
    return 200, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(file.read_bytes()).hexdigest()}"'}, file.read_bytes()


class Asked(list):
    """The paths that were asked for."""

    is_down = False


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    asked = Asked()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(path := unquote(urlsplit(self.path).path))
            if asked.is_down:
                return
            status, headers, body = answer(path, self.headers.get("Authorization"), tmp_path)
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
        for name in ("model_info", "snapshot_download", "hf_hub_download"):
            monkeypatch.setattr(huggingface_hub, name, getattr(api, name))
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
        "https://hf-mirror.com/some/model",
        " hf.co/some/model/tree/main ",
        "huggingface.co/some/model/blob/main/config.json?x",
    ],
)
def test_a_pasted_address_loads(hub, address):
    assert encoder.load(address).name == "some/model"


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


@pytest.mark.parametrize(
    ("source", "options", "name"),
    [
        ("some/model", {"revision": "v2", "subfolder": "my encoder"}, "some/model/my encoder@v2"),
        ("https://huggingface.co/some/model/tree/v2/my%20encoder", {}, "some/model/my encoder@v2"),
        ("https://hf-mirror.com/some/model/tree/v2", {"subfolder": "my encoder/"}, "some/model/my encoder@v2"),
        ("hf.co/some/model/blob/refs%2Fpr%2F1/my%20encoder/config.json", {}, "some/model/my encoder@refs/pr/1"),
    ],
)
def test_a_revision_and_a_subfolder_choose_the_files(hub, tiny, tmp_path, source, options, name):
    shutil.copytree(tiny("roberta").folder, tmp_path / "b" / "my encoder")
    assert_same_as_tiny(encoder.load("some/model", "cpu"), tiny)
    for _ in ("not cached", "cached"):
        hub.clear()
        model = encoder.load(source, "cpu", **options)
        assert_same_as_tiny(model, lambda: tiny("roberta"))
    assert (model.name, hub) == (name, [])


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("some/model", {"revision": "v9"}, "no branch, tag or commit named 'v9'"),
        ("some/model", {"subfolder": "nothing"}, "some/model/nothing has no config.json"),
        ("hf.co/some/model/tree/v2", {"revision": "main"}, "give only one"),
        ("hf.co/some/model/tree/..%2F..%2Fx", {}, "no branch"),
        ("hf.co/some/model/tree/main/..%2F..", {}, "leads out"),
    ],
)
def test_a_place_that_is_not_there_is_named(hub, source, options, cause):
    with pytest.raises(encoder.InputError, match=cause):
        encoder.load(source, **options)


def test_only_the_files_that_are_needed_are_fetched(hub, folder):
    (folder / "onnx").mkdir()
    for name in ("pytorch_model.bin", "onnx/config.json", "modeling.py", "model_head.pkl"):
        (folder / name).write_text("unused")
    assert encoder.load("some/model").unused_head == "model_head.pkl"
    fetched = {path.split("/", 5)[5] for path in hub if "/resolve/" in path}
    assert fetched == {"config.json", "model.safetensors", "vocab.txt"}


def test_a_download_that_was_cut_off_is_finished_by_the_next(hub, tiny, tmp_path):
    encoder.load("some/model")
    next((tmp_path / "cache").rglob("model.safetensors")).unlink()
    assert not encoder.is_cached("some/model")
    assert_same_as_tiny(encoder.load("some/model", "cpu"), tiny)


def test_a_failure_of_xet_says_how_to_go_without_it(hub, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("Data processing error: CAS service error")

    monkeypatch.setattr(huggingface_hub.file_download, "http_get", fail)
    with pytest.raises(encoder.InputError, match="HF_HUB_DISABLE_XET"):
        encoder.load("some/model")


def test_progress_only_rises_though_the_client_reports_through_several_bars():
    seen = []
    bar = reporting_bar(seen.append)
    written, transferred, files = bar(unit="B"), bar(unit="B"), bar(total=900)
    for each, count in ((transferred, 60), (written, 20), (files, 800), (transferred, 90), (written, 100)):
        each.n = count
        each.display()
    assert seen == [60, 90, 100]


@pytest.mark.parametrize("architecture", ["BertModel", "BertForMaskedLM"])
@pytest.mark.parametrize("also_cached", [[], ["modules.json"]])
def test_a_sentence_model_that_automodel_cached_gives_its_own_pooling_or_none(
    hub, tiny, folder, architecture, also_cached
):
    theirs = SentenceTransformer(modules=[Transformer(str(tiny("bert", "").folder)), Pooling(32, "cls")], device="cpu")
    theirs.save(str(folder), create_model_card=False)
    edit_config(folder, architectures=[architecture])
    for file in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", *also_cached):
        huggingface_hub.hf_hub_download("some/model", file)
    hub.clear()
    hub.is_down = True
    model = encoder.load("some/model", "cpu")
    assert len(hub) == 1  # no retries
    assert model.run("a cat").attention.isfinite().all()
    with pytest.raises(
        encoder.InputError, match="lacks 1_Pooling/config.json" if also_cached else "lacks modules.json"
    ):
        model.embed("a cat")
    hub.is_down = False
    for _ in ("completed", "cached"):
        hub.clear()
        oracle.assert_close(
            encoder.load("some/model", "cpu").embed("a cat"), torch.tensor(theirs.encode("a cat")), 1e-5
        )
    assert hub == []


def test_a_cache_that_lacks_clips_tokenizer_is_completed(hub, folder, tiny_picture_model):
    shutil.rmtree(folder)
    shutil.copytree(tiny_picture_model("clip").folder, folder)
    for file in ("config.json", "model.safetensors", "preprocessor_config.json"):
        huggingface_hub.hf_hub_download("some/model", file)
    assert not encoder.is_cached("some/model")
    assert encoder.load("some/model", "cpu").takes_prompts and encoder.is_cached("some/model")


def test_a_cache_that_lacks_the_tokenizers_settings_is_completed(hub, folder):
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))
    for file in ("config.json", "model.safetensors", "vocab.txt"):
        huggingface_hub.hf_hub_download("some/model", file)
    model = encoder.load("some/model", "cpu")
    assert model.run("The").ids != model.run("the").ids
