"""The page's Python side: what it shows for a state, and how often it runs the model."""

import inspect

import pytest
import torch

import encoder
from encoder.model.network import Network
from encoder.service.host import Host
from tests import oracle
from tests.pages import Visitor, numbers, text_of, walk


def visit(tiny, family="bert", head="MaskedLM", **state):
    return Visitor(Host([str(tiny(family, head).folder)], device="cpu"), **state)


def test_choosing_another_head_does_not_run_the_model_again(tiny, monkeypatch):
    visitor, runs, real = visit(tiny, view__weighted=True), [], Network.forward
    monkeypatch.setattr(Network, "forward", lambda *arguments: runs.append(1) or real(*arguments))
    before = visitor.figure("head")
    assert visitor.send({"do": "select_head", "x": 3, "y": 2}).figure("head") != before
    assert runs == []
    visitor.set(request__text="another")
    assert runs == [1]


@pytest.mark.parametrize("family", [*oracle.FAMILIES, "tutorial"])
def test_every_stage_shows_its_tensor_and_the_line_that_computed_it(tiny, family):
    visitor = (
        Visitor(Host(["tutorial"]), view__tab="inside")
        if family == "tutorial"
        else visit(tiny, family, view__tab="inside")
    )
    stages = [node["attributes"]["data-stage"] for node in walk(visitor.find("diagram")) if node["tag"] == "button"]
    assert (stages[0], stages[-1]) == ("embeddings.tokens", "final")
    assert (stages.index("attention.norm") < stages.index("attention.q")) == (family in ("modernbert", "tutorial"))
    assert ("attention.q_rotated" in stages) == ("feed_forward.gate" in stages) == (family == "modernbert")
    source = "".join(inspect.getsource(module) for module in vars(encoder.model).values() if inspect.ismodule(module))
    for stage in stages:
        assert not visitor.set(view__stage=stage).errors
        line = text_of(next(node for node in walk(visitor.find("source")) if node["tag"] == "mark")).strip()
        assert f'hook("{stage.replace("final", "output").rpartition(".")[2]}"' in line
        assert line in source


def test_heads_show_their_label_names(tiny):
    for head in ("SequenceClassification", "TokenClassification"):
        best = tiny("bert", head).ours.run(oracle.CAPITAL).predictions()[0]
        assert best.labels[0] in text_of(visit(tiny, "bert", head).find("predictions"))


def test_interventions_that_no_longer_apply_are_dropped_and_named(tiny):
    items = encoder.Interventions([encoder.KnockOut("head", 1, 0), encoder.BlockToken(7)]).to_json()
    visitor = visit(tiny, request__interventions=items)
    assert len(visitor.set(request__text="").state["request"]["interventions"]) == 2  # clearing the box loses nothing
    assert visitor.set(request__text="a cat").state["request"]["interventions"] == items[:1]
    assert "Token 7 blocked" in text_of(visitor.find("outcome"))


def test_a_stroke_paints_and_one_that_starts_on_paint_erases(tiny):
    visitor, stroke = visit(tiny), {"do": "paint", "layer": 1, "head": None}
    visitor.send(
        stroke | {"cells": [[2, 0]], "first": True}, stroke | {"cells": [[2, 1], [2, 0], [2, 2]], "first": False}
    )
    visitor.send(stroke | {"cells": [[2, 1]], "first": True}, stroke | {"cells": [[5, 5]], "first": False})
    assert encoder.Interventions(visitor.state["request"]["interventions"]) == (encoder.Block([(0, 2), (2, 2)], 1),)


def test_a_blocked_row_gets_a_notice(tiny):
    assert "attends to all tokens equally" in text_of(visit(tiny, request__mask="blocked").find("outcome"))


def test_runs_of_different_shapes_stand_side_by_side_with_the_reason(tiny):
    visitor = (
        visit(tiny, view__tab="experiment", view__experiment="compare")
        .click("pin")
        .set(request__model="tutorial")
        .wait()
    )
    assert "4 heads in a layer and B has 8" in text_of(visitor.find("incomparable"))
    assert visitor.figure("run-a")["data"] != visitor.figure("run-b")["data"]


def test_alti_on_a_long_text_is_a_job(tiny):
    visitor = visit(tiny, view__tab="explain", request__text="the cat " * 40 + "[MASK]")
    expected = tiny().ours.attribute("the cat " * 40 + "[MASK]", method="alti")
    assert f"[MASK] {expected[-2]:.3f}" in text_of(visitor.click("alti-job").wait().find("method-alti"))


AWKWARD = "It's a \"cat\" \\ {x}\n''' [MASK]"
QUESTIONS = {
    "usual": {},
    "probability": {"metric": "probability", "target": "cat"},
    "log_probability": {"metric": "log_probability"},
    "logit": {"metric": "logit", "target": "dog"},
    "logit_difference": {"metric": "logit_difference", "target": "cat", "other": "dog"},
    "similarity": {"metric": "similarity", "similar_to": 'it\'s "a" dog'},
}
ASKED = [("tutorial", "usual"), ("tutorial", "similarity"), *(("checkpoint", name) for name in QUESTIONS)]


def with_every_option(tiny, model, **view):
    host = Host([str(tiny().folder) if model == "checkpoint" else model], device="cpu")
    items = encoder.Interventions([encoder.KnockOut("head", 0, 1, "mean"), encoder.Block([(1, 2)], 1)])
    request = {
        "model": host.models.default,
        "architecture": {"d_model": 32, "norm": "post"},
        "seed": 5,
        "text": AWKWARD,
        "pair": "猫",
        "mask": "window:9",
        "layers": 2,
        "pad_to": 30,
        "mask_padding": False,
        "interventions": items.to_json(),
    }
    return Visitor(host, request=request, view={"layer": 1, "head": 2} | view)


def assert_drawn(visitor, chart, expected, axis="z"):
    assert expected.abs().max() > 0
    torch.testing.assert_close(visitor.drawn(chart, axis).nan_to_num(), expected.cpu(), atol=1e-6, rtol=1e-4)


def tinted(node):
    return torch.tensor([float(text_of(each).rstrip("%")) for each in walk(node) if each["tag"] == "small"])


@pytest.mark.parametrize("model", ["checkpoint", "tutorial"])
def test_the_copied_python_gives_the_numbers_of_the_tabs_that_look(tiny, model, capsys):
    visitor = with_every_option(tiny, model, words=True)
    copied = visitor.run_copied_python()
    assert copied["text"] == AWKWARD
    assert "Trace of" in capsys.readouterr().out
    assert_drawn(visitor, "head", copied["head"].weights)
    oracle.assert_close(tinted(visitor.find("moved")), 100 * copied["moved"].cpu(), 0.051)
    visitor.set(view__tab="inside", view__stage="attention.k")
    assert_drawn(visitor, "tensor", visitor.run_copied_python()["value"][2])
    copied = visitor.set(view__tab="activations").run_copied_python()
    assert_drawn(visitor, "hidden", copied["hidden"])
    assert_drawn(visitor, "feed-forward", copied["neurons"])


@pytest.mark.parametrize(("model", "question"), ASKED)
def test_the_copied_python_gives_the_explanations(tiny, model, question):
    visitor = with_every_option(tiny, model, tab="explain", **QUESTIONS[question])
    has_gradients = (model, question) != ("tutorial", "usual")
    if has_gradients:
        visitor.click("gradients-job").wait()
    copied = visitor.run_copied_python()
    assert len(copied["scores"]) == (4 if has_gradients else 3)
    for series, scores in zip(visitor.figure("attribution")["data"], copied["scores"].values(), strict=True):
        oracle.assert_close(torch.tensor(numbers(series["y"])), (scores / scores.abs().sum()).cpu(), 1e-4)
    if model == "checkpoint":
        assert_drawn(visitor, "lens", copied["lens"].values, axis="y")


@pytest.mark.parametrize(("model", "question"), ASKED)
def test_the_copied_python_gives_the_sweep_and_the_patching(tiny, model, question):
    visitor = with_every_option(tiny, model, tab="experiment", experiment="sweep", **QUESTIONS[question])
    visitor.click("sweep-job").wait()
    assert_drawn(visitor, "sweep", visitor.run_copied_python()["sweep"])
    visitor.set(view__experiment="patch", view__source=AWKWARD.replace("cat", "dog")).click("patch-job").wait()
    patching = visitor.run_copied_python()["patching"]
    assert_drawn(visitor, "patch-tokens", patching.by_token)
    assert_drawn(visitor, "patch-heads", patching.by_head)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_chart_of_a_metric_names_it(tiny, language):
    words = encoder.LogitDifference("cat", "dog").describe(language)
    view = QUESTIONS["logit_difference"] | {"source": oracle.CAPITAL.replace("France", "Italy")}
    visitor = visit(tiny, view=view, language=language)
    for place, job, charts in [
        ({"view__tab": "explain"}, "gradients-job", ["lens", "attribution"]),
        ({"view__tab": "experiment", "view__experiment": "sweep"}, "sweep-job", ["sweep"]),
        ({"view__experiment": "patch"}, "patch-job", ["patch-tokens", "patch-heads"]),
    ]:
        visitor.set(**place).click(job).wait()
        assert [chart for chart in charts if words not in text_of(visitor.find(chart))] == []


def test_the_page_shows_a_score_where_the_head_gives_one(tmp_path):
    theirs = oracle.save_tiny(tmp_path, "bert", "SequenceClassification", id2label={0: "LABEL_0"})
    visitor = Visitor(Host([str(tmp_path)], device="cpu"), view__tab="explain")
    score = float(oracle.run(theirs, encoder.load(tmp_path).run(oracle.CAPITAL)).logits)
    assert text_of(visitor.find("predictions")).endswith(f"Score {score:.3f}")
    assert "yaxis2" not in visitor.figure("lens")["layout"]


def test_a_stroke_past_the_limit_is_refused_and_the_page_stands(tiny):
    host = Host([str(tiny().folder)], limits=encoder.Limits(interventions=2))
    stroke = {"do": "paint", "cells": [[0, 0], [1, 0], [2, 0]], "layer": None, "head": None, "first": True}
    visitor = Visitor(host, view__brush="token").send(stroke)
    assert "limit is 2" in visitor.errors[0]
    assert visitor.find("overview")


def test_a_click_on_the_sweep_applies_the_knock_out_that_was_measured(tiny):
    visitor = visit(tiny, view={"tab": "experiment", "experiment": "sweep", "fill": "mean"})
    assert visitor.send({"do": "knock_out_head", "x": 1, "y": 0}).state["request"]["interventions"][0]["fill"] == "zero"


def test_the_layer_count_is_reset_only_once_another_model_has_loaded(tiny):
    visitor = visit(tiny, request__layers=2).send({"do": "model", "value": "not an id"}).wait()
    assert (visitor.state["request"]["layers"], len(visitor.errors)) == (2, 1)
    assert visitor.send({"do": "model", "value": "tutorial"}).wait().state["request"]["layers"] is None


def test_a_tab_left_open_follows_a_restart_on_another_model(tiny):
    visitor = visit(tiny, request__text="mine")
    visitor.host = Host([str(tiny("albert").folder)])
    request = visitor.wait().state["request"]
    assert (request["model"], request["text"]) == (visitor.host.models.default, "mine")


def test_a_failed_training_run_does_not_hide_the_earlier_ones(tiny):
    visitor = visit(tiny, view__tab="train", view__steps=2).click("train-job").wait()
    assert visitor.set(view__task="words", training_text="short").click("train-job").wait().errors
    assert visitor.find("download-model")


def test_a_comparison_shows_blocked_cells_and_its_script_runs_both_sides(tiny):
    visitor = visit(tiny, view__tab="experiment", view__experiment="compare", panel="python").click("pin")
    visitor.set(request__mask="causal")
    assert (visitor.drawn("run-a").isnan().sum(), visitor.drawn("run-b").isnan().sum()) == (0, 36)
    assert_drawn(visitor, "run-a", visitor.run_copied_python()["pinned"].attention[0, 0])
