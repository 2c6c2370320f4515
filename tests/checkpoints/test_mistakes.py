"""The mistakes that people make in naming or saving a model each get their own cause and remedy."""

import shutil
import threading

import peft
import pytest
import torch
from sentence_transformers import SentenceTransformer
from torch.nn.utils import prune

import encoder
from encoder.checkpoints import library
from encoder.service.host import Host
from encoder.service.startup import open_host
from tests.checkpoints.test_hub import folder, hub  # noqa: F401  (fixtures)
from tests.checkpoints.test_in_memory import fresh
from tests.checkpoints.test_sentence_embeddings import assert_embeds_alike
from tests.pages import Visitor, text_of


@pytest.mark.usefixtures("hub")
def test_a_place_that_holds_no_model(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny().folder, "out/checkpoint-4")
    shutil.make_archive("zipped", "zip", tiny().folder)
    torch.save({}, "model.pt")
    for place, cause in [
        ("./nope", "no file or folder 'nope'"),
        ("out/mistyped-5", "no file or folder 'out/mistyped-5'"),
        ("out", "the newest, 'out/checkpoint-4'"),
        ("model.pt", "'model.pt' has no config.json beside it"),
        ("zipped.zip", "unzip it"),
    ]:
        with pytest.raises(encoder.InputError, match=cause):
            encoder.load(place)


def test_a_model_that_was_cut_or_pruned_in_memory(tiny):
    cut, pruned = fresh(tiny), fresh(tiny)
    cut.bert.encoder.layer = cut.bert.encoder.layer[:2]
    prune.l1_unstructured(pruned.classifier, "weight", 0.5)
    for theirs, cause in ((cut, "num_hidden_layers to 2"), (pruned, r"prune\.remove")):
        with pytest.raises(encoder.InputError, match=cause):
            encoder.load(theirs)
    cut.config.num_hidden_layers = 2
    prune.remove(pruned.classifier, "weight")
    assert (encoder.load(cut).config.layers, encoder.load(pruned).task) == (2, "classifier")


def test_an_adapter_that_names_no_task_on_a_base_that_has_a_head(tiny, tmp_path):
    theirs = SentenceTransformer(str(tiny().folder), device="cpu")
    theirs.add_adapter(peft.LoraConfig(r=4, init_lora_weights=False))
    theirs.save(str(tmp_path), create_model_card=False)
    assert_embeds_alike(encoder.load(tmp_path, "cpu"), theirs)


def test_an_adapter_whose_head_was_not_saved(tiny, tmp_path):
    theirs = fresh(tiny)
    theirs.add_adapter(peft.LoraConfig("SEQ_CLS"))
    theirs.save_pretrained(tmp_path)
    with pytest.raises(encoder.InputError, match=r"modules_to_save=.*classifier"):
        encoder.load(tmp_path)


def test_the_page_opens_no_path_and_says_how_to(tiny):
    visitor = Visitor(Host(["tutorial"], device="cpu")).send({"do": "model", "value": str(tiny().folder)})
    assert "--model" in visitor.errors[0]


def test_the_page_shows_while_the_first_model_loads_and_names_it_if_it_fails(tiny, tmp_path, monkeypatch, capsys):
    place = shutil.copytree(tiny().folder, tmp_path / "mine", ignore=shutil.ignore_patterns("vocab.txt"))
    go_on, load = threading.Event(), library.Stored.load
    monkeypatch.setattr(library.Stored, "load", lambda stored: go_on.wait(60) and load(stored))
    monkeypatch.setattr("encoder.ui.page.LOAD_WAIT_SECONDS", 0.1)
    host = open_host([str(place)], device="cpu", wait=False)
    visitor = Visitor(host)
    assert "checking our numbers" in text_of(visitor.find("loading"))
    go_on.set()
    host.started.result(60)
    assert "no tokenizer files" in capsys.readouterr().err
    assert visitor.wait().errors[0].startswith("mine could not be opened. This model has no tokenizer")
    assert visitor.state["request"]["model"] == "tutorial"
