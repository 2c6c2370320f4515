"""What a visitor chose stays that very thing: a label, a sentence of a long text, and a second model's weights."""

import shutil
import threading

import pytest

import encoder
from encoder.catalogue import say
from encoder.service.host import Host
from encoder.service.models import ModelStore
from encoder.ui import page
from tests import oracle
from tests.pages import Visitor, shades, text_of, walk
from tests.studies.helpers import ROWS, Report, downloaded, run, upload

LABELS = ["zebra", "crane", "Bee", "crane", *(f"thing {letter}" for letter in "tsrqponmlkjihgfedcba")]


@pytest.fixture(autouse=True)
def uploads_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))


def entries_of(menu):
    return dict(zip(map(text_of, menu["children"]), menu["behaviour"]["choices"], strict=True))


def chosen_in(menu):
    return text_of(menu["children"][int(menu["behaviour"]["value"])])


def test_a_long_menu_of_labels_is_sorted_and_tells_equal_ones_apart(tmp_path):
    oracle.save_tiny(tmp_path, head="SequenceClassification", id2label=dict(enumerate(LABELS)))
    visitor = Visitor(Host([str(tmp_path)], device="cpu"), request__text="a cat", view__tab="explain").wait()
    entries = entries_of(visitor.find("target"))
    assert list(entries)[1:6] == ["Bee", "crane (1)", "crane (3)", "thing a", "thing b"]
    trace = visitor.host.model(page.PageState.parse(visitor.state).request).run("a cat")
    for name, index in (("crane (3)", 3), ("crane (1)", 1), ("zebra", 0)):
        assert chosen_in(visitor.fill("target", entries[name]).type("a dog").type("a cat").find("target")) == name
        expected = encoder.analysis.relevance(trace, target=index).scores[1:3]
        oracle.assert_close(shades(visitor.find("shaded")), expected, 6e-4)
    assert "target='zebra'" in visitor.set(panel="python").find("copied")["behaviour"]["value"]

    upload(visitor.click("tab-corpus"), [{"text": "a cat", "label": "bird"}, {"text": "a dog", "label": "zebra"}])
    menu = next(each for each in walk(visitor.find("label-mapping")) if each["tag"] == "select")
    assert list(entries_of(menu))[1:4] == ["Bee", "crane", "thing a"]


def test_a_long_texts_chosen_sentence_is_found_again_after_an_edit_or_is_said_to_be_lost(tiny):
    sentences = [f"The {first} saw the {second} near the river." for first in ("cat", "dog") for second in "abcde"]
    room = encoder.Limits(trace_bytes=tiny("modernbert").ours.plan(" ".join(sentences)).bytes_needed() // 2)
    host = Host([str(tiny("modernbert").folder)], device="cpu", limits=room)
    visitor = Visitor(host, view__tab="explain", view__method="lrp")

    def shown_for(*edited):
        visitor.type(" ".join([*edited, "A [MASK] ran."])).wait().click("lrp-job").wait()
        return "".join(text_of(visitor.find("shaded")).split())

    usual = shown_for(*sentences)
    index = next(at for at in (3, 4) if sentences[at].replace(" ", "") != usual)
    visitor.click(f"sentence-{index}")
    assert shown_for("An old man sat.", *sentences) == sentences[index].replace(" ", "")
    assert not visitor.find("lost-sentence")
    shown_for(*sentences[:index], "An old man sat.", *sentences[index + 1 :])
    assert text_of(visitor.find("lost-sentence")) == say("document.sentence.lost")
    assert not visitor.click("sentence-0").find("lost-sentence")


def test_a_result_is_outdated_when_either_of_its_models_is_saved_again(tiny, tmp_path):
    both = tiny("bert", "SequenceClassification")
    for name in ("first", "second"):
        shutil.copytree(both.folder, tmp_path / name)
    host = Host([str(tmp_path / "first"), str(tmp_path / "second")], device="cpu")
    visitor = upload(Visitor(host, view__tab="corpus", studies__evaluate__against="second").wait(), ROWS[:4])

    def is_outdated():
        return say("job.outdated") in text_of(visitor.wait().find("evaluate-inputs"))

    run(visitor, "evaluate")
    assert not is_outdated()
    both.theirs.save_pretrained(tmp_path / "second")
    assert is_outdated()
    run(visitor, "evaluate")
    shutil.rmtree(tmp_path / "second")  # as a `Trainer` does with an old checkpoint, which outdates nothing
    assert not is_outdated()

    # Other weights would shade the errors as the evaluated ones never did.
    assert say("report.unshaded.read") not in Report(downloaded(visitor, "results")).text
    both.theirs.save_pretrained(tmp_path / "first")
    assert is_outdated() and say("report.unshaded.read") in Report(downloaded(visitor, "results")).text


@pytest.mark.parametrize("of_pictures", [True, False])
def test_while_a_model_loads_the_sentence_box_is_there_only_if_it_reads_text(
    tiny, tiny_picture_model, monkeypatch, of_pictures
):
    folder = (tiny_picture_model() if of_pictures else tiny()).folder
    may_load, load = threading.Event(), ModelStore._load
    monkeypatch.setattr(ModelStore, "_load", lambda *arguments: may_load.wait(30) and load(*arguments))
    monkeypatch.setattr(page, "LOAD_WAIT_SECONDS", 0)
    visitor = Visitor(Host([str(folder)], device="cpu"), previous_model_took_pictures=not of_pictures)
    assert visitor.find("loading") and bool(visitor.find("sentence")) != of_pictures
    may_load.set()
    assert bool(visitor.wait().find("sentence")) != of_pictures
