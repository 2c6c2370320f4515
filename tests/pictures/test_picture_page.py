"""The page on a picture model, without a browser."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch

import encoder
from encoder import analysis, api
from encoder.limits import LOCAL
from encoder.model.network import Network
from encoder.service import uploads, work
from encoder.service.gpu_seconds import gpu_seconds
from encoder.service.host import Host
from encoder.service.job_messages import JobMessage, read_report
from encoder.service.links import from_fragment
from encoder.ui import page
from encoder.ui.frame import TABS
from encoder.ui.study_inputs import call_of
from encoder.ui.web import downloads
from tests import oracle
from tests.pages import Visitor, text_of, walk
from tests.pictures.oracle import CAT, COFFEE, KINDS, PROMPTS
from tests.pictures.test_picture_files import SHAPES_ZIP

TOOLS = ("paint", "knock_out", "sweep", "patch", "compare")
ROCKET = CAT.with_name("rocket.jpg")


@pytest.fixture
def visit(tiny_picture_model, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))

    def open_on(kind="vit", **state):
        both = tiny_picture_model(kind)
        host = Host([str(both.folder), str(tiny().folder)], device="cpu")
        return Visitor(
            host, **({"request__prompts": PROMPTS} if both.ours.takes_prompts else {}) | state
        ).wait(), both.ours

    return open_on


def upload(visitor, content, name="mine.jpg", kind="picture"):
    return visitor.send({"do": "upload", "kind": kind, "value": str(uploads.keep(name, content, LOCAL))})


def copied(visitor, what):
    return visitor.set(panel=what).find("copied")["behaviour"]["value"]


@pytest.mark.parametrize("kind", oracle.quick(KINDS, "siglip", "dinov2-registers"))
def test_every_tab_tool_and_quick_method_draws_and_can_be_exported_and_copied(visit, kind):
    visitor, model = visit(kind, view__key=3)
    views = [{"view__tab": tab} for tab in TABS] + [
        {"view__tab": "experiment", "view__experiment": each} for each in TOOLS
    ]
    views += [
        {"view__tab": "inside", "view__stage": name} for name in model.named_values if name.startswith("embeddings.")
    ]
    question = {"view__tab": "explain", "view__metric": "" if model.task else "similarity"}
    views += [question | {"view__method": method, "view__without": [7]} for method in model.reader.explanations]
    visitor.send({"do": "pin"}).set(request__mask="window:1", request__layers=2)
    for view in views:
        assert visitor.set(**view).errors == [], view
        assert visitor.find("picture") and not visitor.find("sentence")
        if kind in ("vit", "siglip", "dinov2"):
            visitor.run_copied_python()
    report = downloads.make(page.ready_screen(visitor.host, visitor.message()), "report").decode()
    assert "cat.jpg, as the model sees it" in report


def test_the_page_shows_the_models_numbers_on_the_picture(visit):
    visitor, model = visit(view__token=6, view__layer=1, view__head=2)
    trace = model.run(CAT)
    oracle.assert_close(visitor.weights, trace.attention[1, 2], 1e-4)
    assert "Stefan van der Walt" in text_of(visitor.find("credit")) and "token" in visitor.follows
    scores = model.attribute(CAT, "square")
    visitor.set(view__tab="explain", view__target="square")
    oracle.assert_close(visitor.drawn("attribution"), scores[1:].view(4, 4), 1e-6)
    oracle.assert_close(visitor.run_copied_python()["scores"], scores, 1e-6)
    strongest = sorted((scores[1:].topk(4).indices + 1).tolist())
    greyed = model.run(CAT, interventions=[encoder.Hide(strongest)]).logits[2]
    assert f"to {greyed:.3f}" in text_of(visitor.click("grey-strongest").find("without"))
    visitor.set(view__tab="activations").click("second-rocket")
    cosines = analysis.cosines_from(trace, 6, 3, model.run(ROCKET))
    oracle.assert_close(visitor.drawn("second-cosines"), cosines[1:].view(4, 4), 1e-6)
    basis = visitor.find("second-cosines")["attributes"]["data-basis"]
    assert "cat.jpg" in basis and "rocket.jpg" in basis


def test_paint_hides_patches_or_brings_them_from_the_second_picture(visit):
    visitor, model = visit(view__tab="experiment")
    visitor.send({"do": "paint", "cells": [[0, 0], [0, 1], [1, 1]], "first": True})
    visitor.fill("brush", "pair").send({"do": "paint", "cells": [[1, 1], [3, 3]], "first": True})
    painted = [encoder.Hide([1, 2]), encoder.Hide([6, 16], "pair")]
    expected = model.run(CAT, pair=COFFEE, interventions=painted)
    oracle.assert_close(visitor.run_copied_python()["trace"].logits, expected.logits, 1e-6)
    assert f"{expected.predictions()[0].values[0]:.3f}" in text_of(visitor.find("changed"))
    assert f"{model.run(CAT).predictions()[0].values[0]:.3f}" in text_of(visitor.find("plain"))
    visitor.send({"do": "paint", "cells": [[3, 3], [1, 1]], "first": True})
    assert list(encoder.Interventions(visitor.state["request"]["interventions"])) == painted[:1]


def test_the_scores_and_the_explanation_follow_a_prompt_without_running_the_picture_again(visit, monkeypatch):
    visitor, model = visit("siglip", view__tab="explain", view__target=PROMPTS[1])
    typed = [PROMPTS[0], "the old cat", "", PROMPTS[2]]
    expected = model.attribute(CAT, typed[1], prompts=filter(None, typed))
    given, forward = [], Network.forward
    monkeypatch.setattr(
        Network, "forward", lambda network, tokens, *rest: given.append(tokens) or forward(network, tokens, *rest)
    )
    visitor.fill("prompts", "\n".join(typed[:2] + typed[3:])).fill("prompts", "\n".join(typed))
    assert [each.dtype for each in given] == [torch.long] and visitor.state["view"]["target"] == typed[1]
    assert visitor.find("prompts")["behaviour"]["value"] == "\n".join(typed)
    oracle.assert_close(visitor.drawn("attribution"), expected.view(4, 4), 1e-5)
    assert "Type a prompt" in text_of(visitor.fill("prompts", "").find("panel")) and not visitor.errors


def test_a_prompt_opens_in_the_text_tower_and_the_picture_waits(visit):
    visitor, model = visit("clip")
    visitor.click("first-rocket").set(request__interventions=[{"kind": "hide", "tokens": [2]}])
    visitor.click("open-prompt").wait()
    expected = model.text_tower.run(PROMPTS[0]).attention[visitor.selection["layer"], visitor.selection["head"]]
    oracle.assert_close(visitor.weights.nan_to_num(), expected, 1e-4)
    assert visitor.find("sentence") and "text_tower" in copied(visitor, "python") and not visitor.errors
    assert visitor.click("back").wait().scene["sentence"]["grid"]["name"] == "rocket.jpg"
    assert visitor.find("prompts")["behaviour"]["value"] == "\n".join(PROMPTS)
    assert "Patches hidden: 1" in text_of(visitor.find("interventions"))
    assert not visitor.click("first-cat").find("interventions")


def test_a_damaged_upload_is_named_and_the_last_picture_stays(visit):
    visitor, _ = visit()
    upload(visitor, ROCKET.read_bytes())
    upload(visitor, b"no picture", "broken.png")
    assert "broken.png" in visitor.errors[0] and visitor.scene["sentence"]["grid"]["name"] == "mine.jpg"


def test_a_link_holds_a_sample_and_says_that_it_cannot_hold_an_upload(visit, tmp_path):
    visitor, _ = visit()
    assert (
        from_fragment(copied(visitor.click("first-rocket"), "link").partition("#")[2], LOCAL).request.picture
        == "sample:rocket.jpg"
    )
    assert "cannot hold an upload" not in text_of(visitor.find("copied-panel"))
    upload(upload(visitor, CAT.read_bytes()), CAT.read_bytes(), kind="second_picture").send({"do": "pin"})
    assert "cannot hold an upload" in text_of(visitor.find("copied-panel"))
    reader = Visitor(visitor.host, "reader").send({"do": "link", "fragment": copied(visitor, "link").partition("#")[2]})
    assert "This is a sample" in text_of(reader.find("picture"))
    for model in visitor.host.models.offered[:2]:
        link = copied(visitor.send({"do": "model", "value": model}).wait(), "link")
        assert "mine" not in from_fragment(link.partition("#")[2], LOCAL).model_dump_json()
        assert str(tmp_path) not in copied(visitor, "python")


def test_no_text_from_a_visitor_names_a_file_on_the_server(visit, tmp_path):
    secret = str(shutil.copy(ROCKET, tmp_path / "secret.jpg"))
    texts = {"request__text": secret, "request__pair": secret, "view__source": secret, "view__similar_to": secret}
    visitor, _ = visit(view__tab="experiment", view__experiment="patch", view__metric="similarity", **texts)
    assert "coffee.jpg" in text_of(visitor.click("patch-job").wait().find("patch-inputs"))
    assert "secret" not in json.dumps([visitor.tree, visitor.scene])
    for chosen in (
        {"picture": secret},
        {"picture": "sample:../samples/shapes.zip"},
        {"picture": str(tmp_path), "member": "secret.jpg"},
    ):
        visitor.set(**{f"request__{name}": value for name, value in chosen.items()})
        assert visitor.errors and visitor.scene is None
    with pytest.raises(encoder.InputError, match="takes only texts"):
        api.answer(visitor.host, text=secret)


def test_a_text_model_refuses_a_picture_and_keeps_its_own_page(visit):
    visitor, _ = visit(request__text="my own words")
    visitor.send({"do": "model", "value": visitor.host.models.offered[1]}).wait()
    assert "takes a text, and not a picture" in upload(visitor, CAT.read_bytes()).errors[0]
    assert not visitor.find("picture") and visitor.state["request"]["text"] == "my own words"
    assert visitor.state["corpus_file"] == "sample:treebank.conllu"


@pytest.mark.parametrize("kind", ["vit", "siglip"])
def test_a_zips_errors_are_thumbnails_that_open_in_the_explorer(visit, kind):
    visitor, model = visit(kind, view__tab="corpus")
    upload(visitor, SHAPES_ZIP.read_bytes(), "mine.zip", "corpus").click("evaluate-job").wait()
    offered = [node["attributes"]["id"] for node in walk(visitor.find("studies")) if node["tag"] == "button"]
    assert offered == ["study-evaluate", "study-prune", "study-probe"]
    expected = model.evaluate(SHAPES_ZIP)
    assert f"{expected.accuracy:.3f}" in text_of(visitor.find("score-accuracy"))
    assert sum(node["tag"] == "img" for node in walk(visitor.find("cases"))) == 10
    report = downloads.make(page.ready_screen(visitor.host, visitor.message()), "results").decode()
    assert report.count('<img alt="" src="data:image/jpeg') == 20
    worst = expected.worst_first[0]
    visitor.click(f"row-{worst.row}")
    assert visitor.scene["sentence"]["grid"]["name"] == worst.text and not visitor.errors
    assert worst.predicted in visitor.figure("attribution")["layout"]["title"]["text"]
    assert Path(visitor.state["request"]["picture"]).name == "mine.zip"


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["evaluate", "prune", "probe", "occlusion", "faithfulness", "sweep", "patch"])
def test_a_job_goes_to_another_process_and_back_as_on_zero_gpu(visit, name):
    visitor, model = visit("siglip", view__tab="corpus")
    visitor.click("evaluate-job").wait().click("row-" + str(model.evaluate(SHAPES_ZIP).worst_first[0].row))
    call = call_of(page.ready_screen(visitor.host, visitor.set(view__metric="logit").message()), name)
    message = JobMessage(work.study, call.request.model, visitor.host.models.opener(call.request.model), (call,))
    *_, last = pickle.loads(pickle.dumps(message)).reports({}, "cpu")
    assert read_report(last).result.basis.complete and gpu_seconds(work.study, model, call) < 60
