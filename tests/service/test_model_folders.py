"""`--model FOLDER` on a folder of checkpoints, which may be saved while the server runs."""

import shutil

import pytest
import torch

import encoder
from encoder.service.host import Host
from encoder.service.startup import open_host
from encoder.service.state import Request
from tests.pages import Visitor, text_of

CONFIG = encoder.Config(layers=1, heads=2, d_model=16, d_ff=16)
TEXT = "a cat sat"


def save(path, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    model = encoder.train("copy", CONFIG, steps=1, seed=seed, device="cpu").model
    model.save(path)
    return model


def local(host):
    return [name for name in host.models.offered if name.startswith("local:")]


def shows(visitor, model):
    return torch.allclose(visitor.weights, model.run(TEXT).attention[0, 0], atol=1e-4)


def choose(visitor, name):
    return visitor.send({"do": "model", "value": name}).wait().set(view__auto_head=False, view__head=0)


@pytest.mark.parametrize("public", [False, True])
def test_a_model_that_is_trained_after_the_start_is_offered(tmp_path, public):
    (runs := tmp_path / "runs").mkdir()
    host = Host([str(runs)], public=public, device="cpu")
    visitor = Visitor(host, request__text=TEXT, request__architecture={"d_model": 16})
    assert (host.models.default, local(host)) == ("tutorial", [])
    model = save(runs / "first")
    assert "local:runs/first" in text_of(visitor.send().find("model"))
    assert shows(choose(visitor, "local:runs/first"), model)
    assert not public or str(tmp_path) not in str(visitor.set(panel="python").tree)


def test_each_checkpoint_is_listed_in_order_and_no_part_of_one(tiny, tmp_path):
    runs = tmp_path / "runs"
    for name in ("a/checkpoint-1000", "a/checkpoint-500", "b/1_Pooling", "b/checkpoint-2", ".draft", "c/d/too-deep"):
        shutil.copytree(tiny().folder, runs / name)
    shutil.copytree(tiny().folder, runs / "b", dirs_exist_ok=True)
    shutil.make_archive(runs / "notes", "zip", runs / "c" / "d" / "too-deep", "vocab.txt")
    save(runs / "mine.zip")
    host = Host([str(runs)], device="cpu")
    names = ["a/checkpoint-500", "a/checkpoint-1000", "b", "b/checkpoint-2", "mine.zip"]
    assert (local(host), host.models.default) == ([f"local:runs/{each}" for each in names], "local:runs/mine.zip")
    assert local(Host([str(runs / "b")])) == ["local:b", "local:b/checkpoint-2"]


@pytest.mark.parametrize(
    ("served", "saved", "name"), [("", "m", "runs/m"), ("m", "m", "m"), ("m.zip", "m.zip", "m.zip")]
)
def test_a_checkpoint_that_was_saved_again_is_not_served_stale(tmp_path, served, saved, name):
    runs = tmp_path / "runs"
    old = save(runs / saved)
    host = Host([str(runs / served)], device="cpu")
    visitor = choose(Visitor(host, request__text=TEXT), f"local:{name}")
    visitor.set(view__tab="experiment", view__experiment="sweep").click("sweep-job").wait()
    loaded = host.model(Request(model=f"local:{name}"))
    (runs / served.removesuffix("m.zip") / "train.log").write_text("A log is no reason to load again.")
    assert host.model(Request(model=f"local:{name}")) is loaded
    assert shows(visitor.send(), old) and "Out of date" not in text_of(visitor.find("sweep-inputs"))
    new = save(runs / saved, seed=1)
    assert shows(visitor.wait(), new) and not shows(visitor, old)
    assert "Out of date" in text_of(visitor.find("sweep-inputs"))


def test_a_deleted_checkpoint_leaves_the_menu_and_its_visitor_goes_on(tmp_path):
    model = save(tmp_path / "runs" / "old")
    host = Host([str(tmp_path / "runs")], public=True, device="cpu")
    visitor = choose(Visitor(host, request__text=TEXT), "local:runs/old")
    shutil.rmtree(tmp_path / "runs" / "old")
    assert local(host) == [] and shows(visitor.send(), model)
    host.clear()
    with pytest.raises(encoder.InputError, match="is not offered here"):
        host.model(Request(model="local:runs/old"))


def test_a_visitor_opens_no_path_and_is_told_what_to_do(tmp_path):
    for name in ("runs/first", "runs/second", "elsewhere"):
        save(tmp_path / name)
    local_user, stranger = (Visitor(Host([str(tmp_path / "runs")], public=each)).wait() for each in (False, True))
    assert choose(local_user, f"{tmp_path}/runs/first/").state["request"]["model"] == "local:runs/first"
    for visitor, path in ((local_user, "elsewhere"), (local_user, "nothing"), (stranger, "runs/first")):
        (error,) = visitor.send({"do": "model", "value": str(tmp_path / path)}).errors
        assert "--model FOLDER" in error
    for name in ("local:runs/../elsewhere", "local:runs", "local:elsewhere"):
        with pytest.raises(encoder.InputError, match="is not offered here"):
            local_user.host.model(Request(model=name))


def test_the_named_tokenizer_serves_each_checkpoint_and_an_empty_folder_is_pointed_out(tiny, tmp_path, capsys):
    host = open_host([str(tmp_path)], tokenizer=str(tiny().folder), device="cpu")
    assert "holds no model yet" in capsys.readouterr().err
    shutil.copytree(tiny().folder, tmp_path / "bare", ignore=shutil.ignore_patterns("vocab.txt", "tokenizer*"))
    assert host.model(Request(model=local(host)[0])).run(TEXT).tokens == tiny().ours.run(TEXT).tokens
