"""Nothing that the page keeps outlives the weights that it was computed with."""

import copy

import pytest
import torch

import encoder
from encoder.limits import LOCAL
from encoder.service.host import Host
from encoder.service.links import to_fragment
from encoder.service.runnable import fit
from encoder.service.state import Request, Shared
from tests import oracle
from tests.oracle import CAPITAL
from tests.pages import Visitor, shades, text_of
from tests.pictures.oracle import CAT, PROMPTS


def visit(model, **state):
    host = Host(["tutorial"], device="cpu")
    return Visitor(host, request__model=host.share_model(model), **state)


def sharpen(ours, theirs):
    ours.network.encoder.encoder_layers[0].self_attention.query.weight.data *= -3
    theirs.bert.encoder.layer[0].attention.self.query.weight.data *= -3


@pytest.fixture
def both(tiny):
    return encoder.load(tiny().folder, "cpu"), copy.deepcopy(tiny().theirs)


def test_the_page_shows_the_attention_and_the_explanation_after_each_edit(both):
    ours, theirs = both
    visitor = visit(ours, request__text=CAPITAL, view__layer=0, view__head=1)  # an example, so it is kept for everybody
    for _ in range(2):
        before = shades(visitor.set(view__tab="explain").find("panel"))
        sharpen(ours, theirs)
        assert not torch.allclose(shades(visitor.send().find("panel")), before, atol=0.01)
        expected = oracle.run(theirs, ours.run(CAPITAL)).attentions[0][0, 1]
        oracle.assert_close(visitor.set(view__tab="attention").weights, expected, 1e-3)


def test_a_jobs_result_is_marked_as_out_of_date(both):
    visitor = visit(both[0], request__text=CAPITAL, view__tab="experiment", view__experiment="sweep")
    visitor.send({"do": "start", "job": "sweep"}).wait()
    assert text_of(visitor.find("sweep-inputs")).startswith("Computed on")
    sharpen(*both)
    assert not text_of(visitor.send().find("sweep-inputs")).startswith("Computed on")
    assert text_of(visitor.send({"do": "start", "job": "sweep"}).wait().find("sweep-inputs")).startswith("Computed on")


def test_an_edit_of_the_text_tower_changes_the_prompts_scores(tiny_picture_model):
    both = tiny_picture_model("clip")
    ours, theirs = encoder.load(both.folder, "cpu"), copy.deepcopy(both.theirs)
    visitor = visit(ours, request__picture="sample:cat.jpg", request__prompts=PROMPTS)
    before = text_of(visitor.find("predictions"))
    ours.text_tower.network.after_pooling.weight.data *= -1
    theirs.text_projection.weight.data *= -1
    best = both._replace(theirs=theirs).logits(both.pixels(CAT))[0].softmax(0).max(0)
    expected = f"{PROMPTS[best.indices]} {best.values:.3f}"
    assert expected not in before and expected in text_of(visitor.send().find("predictions"))


def test_the_stamp_is_no_part_of_a_link(both):
    request = Request(model="mine", text=CAPITAL)
    sharpen(*both)
    stamped = fit(both[0], request).request
    assert stamped != request
    assert to_fragment(Shared(request=stamped), LOCAL) == to_fragment(Shared(request=request), LOCAL)
