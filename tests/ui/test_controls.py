"""Each control does what it says, and each summary agrees with the numbers beside it."""

import pytest
from sentence_transformers.sentence_transformer.modules import Pooling

import encoder
from encoder.catalogue import catalogue, say
from encoder.service.host import Host
from encoder.service.lessons import course
from tests import oracle
from tests.checkpoints.test_sentence_embeddings import stack
from tests.pages import Visitor, text_of


@pytest.fixture
def visitor(tiny):
    return Visitor(Host([str(tiny().folder)], device="cpu"), request__text="the zebra sat [MASK]")


@pytest.mark.parametrize("switches", [["mean"], ["words"], ["weighted"], ["mean", "words", "weighted", "hide_special"]])
def test_a_cells_steps_end_on_the_number_in_the_chart(visitor, switches):
    visitor.send({"do": "select_cell", "query": 2, "key": 1}).set(**{f"view__{name}": True for name in switches})
    first = 0 if "hide_special" in switches else 1
    assert float(text_of(visitor.find("cell"))[-6:]) == pytest.approx(
        float(visitor.weights[first + 1, first]), abs=1e-4
    )


def test_the_knock_out_button_says_when_it_would_put_the_head_back(visitor):
    assert text_of(visitor.click("knock-head").find("knock-head")) == say("knock.head.undo")
    assert text_of(visitor.send({"do": "select", "layer": 2, "head": 3}).find("knock-head")) == say("knock.head")


def test_a_click_on_a_special_tokens_bar_says_why_nothing_is_taken_out(visitor):
    assert say("without.special") in text_of(
        visitor.set(view__tab="explain").set(view__without=[0]).find("attribution")
    )


@pytest.mark.parametrize("brush", ["cells", "token"])
def test_paint_for_all_layers_is_erased_from_within_one(visitor, brush):
    stroke = {"do": "paint", "cells": [[1, 2]], "first": True}
    assert visitor.set(view__brush=brush).send(stroke).state["request"]["interventions"]
    assert visitor.set(view__scope="layer").send(stroke).state["request"]["interventions"] == []


def test_compare_shows_both_similarities_of_an_embedding_model(tiny, tmp_path):
    stack(tiny, Pooling(32)).save(str(tmp_path), create_model_card=False)
    state = {"request__text": "the cat", "request__pair": "a dog", "view__tab": "experiment"}
    visitor = Visitor(Host([str(tmp_path)], device="cpu"), view__experiment="compare", **state).click("pin")
    visitor.set(request__pair="the old mat")
    for name, second in (("A", "a dog"), ("B", "the old mat")):
        expected = encoder.load(tmp_path, "cpu").similarity("the cat", second)
        assert float(text_of(visitor.find(f"similarity-{name}")).split()[-1]) == pytest.approx(expected, abs=1e-4)
    assert visitor.run_copied_python()["pinned"].tokens == visitor.tokens


def test_chinese_has_one_word_for_a_score_and_one_for_a_segment():
    about_attention = ("stage.", "formula.", "cell.", "check.")
    words = " ".join(text for key, text in catalogue("zh").items() if key.startswith(about_attention))
    assert [each in words for each in ("得分", "句段", "分段")] == [True, True, False]
    assert [key for key, text in catalogue("zh").items() if "分数" in text] == []


def test_a_lesson_accepts_a_slider_on_its_way_and_a_trailing_space(bert):
    visitor = Visitor(Host([oracle.BERT], device="cpu")).wait()
    visitor.send({"do": "lesson", "lesson": "depth", "step": 1})
    for layers, verdict in ((7, ""), (9, ""), (10, "right"), (2, "wrong")):
        assert visitor.set(request__layers=layers).find("response")["attributes"]["data-verdict"] == verdict
    step = course("en")["tokens"].steps[1]
    visitor.send({"do": "lesson", "lesson": "tokens", "step": 1}).set(request__text=f"{step.ending.request.text} ")
    assert visitor.find("response")["attributes"]["data-verdict"] == "right"
