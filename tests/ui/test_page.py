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


@pytest.mark.parametrize(
    "view",
    [{"tab": tab} for tab in ("attention", "inside", "activations", "explain")]
    + [{"tab": "experiment", "experiment": tool} for tool in ("sweep", "patch")],
)
@pytest.mark.parametrize("model", ["checkpoint", "tutorial"])
def test_the_copied_python_reproduces_the_numbers_on_the_screen(tiny, model, view, capsys):
    text = "It's a \"cat\" \\ {x}\n''' [MASK]"
    items = encoder.Interventions([encoder.KnockOut("head", 0, 1, "mean"), encoder.Block([(1, 2)], 1)]).to_json()
    request = {
        "text": text,
        "pair": "猫",
        "mask": "window:3",
        "layers": 2,
        "pad_to": 40,
        "interventions": items,
        "seed": 5,
    }
    host = Host([str(tiny().folder) if model == "checkpoint" else model], device="cpu")
    request |= {"model": host.shelf.default, "architecture": {"d_model": 32, "norm": "post"}}
    visitor = Visitor(
        host, request=request, view={"layer": 1, "head": 2, "words": True, "source": text.replace("cat", "dog")}
    )
    drawn = torch.tensor(numbers(visitor.figure("head")["data"][0]["z"])).nan_to_num()
    script = visitor.set(panel="python", **{f"view__{name}": value for name, value in view.items()}).find("copied")[
        "attributes"
    ]["value"]
    names = {}
    exec(script, names)
    assert names["text"] == text
    oracle.assert_close(names["head"].weights.cpu(), drawn, 1e-5)
    assert "Trace of" in capsys.readouterr().out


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
    assert (request["model"], request["text"]) == (visitor.host.shelf.default, "mine")


def test_a_failed_training_run_does_not_hide_the_earlier_ones(tiny):
    visitor = visit(tiny, view__tab="train", view__steps=2).click("train-job").wait()
    assert visitor.set(view__task="words", training_text="short").click("train-job").wait().errors
    assert visitor.find("download-model")


def test_a_comparison_shows_blocked_cells_and_its_script_runs_both_sides(tiny):
    visitor = visit(tiny, view__tab="experiment", view__experiment="compare", panel="python").click("pin")
    visitor.set(request__mask="causal")
    a, b = (torch.tensor(numbers(visitor.figure(name)["data"][0]["z"])) for name in ("run-a", "run-b"))
    assert (a.isnan().sum(), b.isnan().sum()) == (0, 36)
    names = {}
    exec(visitor.find("copied")["attributes"]["value"], names)
    oracle.assert_close(names["pinned"].attention[0, 0].cpu(), a, 1e-5)
