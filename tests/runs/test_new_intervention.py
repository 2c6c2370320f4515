"""A new kind of intervention is one class. Nothing else has to know of it."""

import json
from dataclasses import dataclass

import pytest
import torch

import encoder
from encoder.model.layers import EncoderLayer
from encoder.service import links
from encoder.service.host import Host
from encoder.service.state import Request, Shared
from tests import oracle
from tests.pages import Visitor, text_of

TEXT = "The cat sat on the mat."
ROWS = [{"text": line, "label": "red"} for line in oracle.LINES[:5]]


@dataclass(frozen=True)
class Scale(encoder.Intervention, kind="scale"):
    name: str
    by: float

    def describe(self, tokens, language):
        return f"{self.name} × {self.by}"

    def edited_values(self, config):
        return [self.name]

    def apply(self, value, real_tokens):
        value.mul_(self.by)


NAMES = ["embeddings.output", "layers.1.attention.scores", "layers.1.attention.mixed", "layers.2.output", "output"]


@pytest.fixture
def model(tiny):
    return tiny("bert", "SequenceClassification").ours


def as_hook(name):
    return {"hooks": {name: lambda value: 0.3 * value}}


@pytest.mark.parametrize("name", NAMES)
def test_a_resumed_run_honours_it_whether_it_is_added_or_taken_away(model, name):
    scale = {"interventions": [Scale(name, 0.3)]}
    plain, scaled = model.run(TEXT), model.run(TEXT, **as_hook(name))
    assert not torch.allclose(plain.logits, scaled.logits)
    (added,) = encoder.run_plans([model.plan(TEXT, **scale)], known=[plain])
    (taken_away,) = encoder.run_plans([model.plan(TEXT)], known=[added])
    oracle.assert_close(added.logits, scaled.logits, 1e-5)
    oracle.assert_close(taken_away.logits, plain.logits, 1e-5)


@pytest.mark.parametrize("name", ["layers.2.attention.output", "layers.1.output"])
def test_a_resumed_run_starts_at_the_layer_that_it_changes(model, monkeypatch, name):
    plain, ran, forward = model.run(TEXT), [], EncoderLayer.forward
    monkeypatch.setattr(EncoderLayer, "forward", lambda *given: ran.append(1) or forward(*given))
    encoder.run_plans([model.plan(TEXT, interventions=[Scale(name, 0.3)])], known=[plain])
    assert len(ran) == 1


@pytest.mark.parametrize("name", NAMES)
def test_studies_and_explanations_honour_it(model, name):
    scale = {"interventions": [Scale(name, 0.3)]}
    found, expected = (model.evaluate(ROWS, **options) for options in (scale, as_hook(name)))
    assert [case.confidence for case in found.cases] == pytest.approx([case.confidence for case in expected.cases])
    assert f"{name} × 0.3" in found.basis.describe()
    for method in ("integrated_gradients", "lrp", "norm"):
        target = {} if method == "norm" else {"target": "red"}
        found, expected = (model.attribute(TEXT, method=method, **target, **each) for each in (scale, as_hook(name)))
        oracle.assert_close(found, expected, 1e-5)
    oracle.assert_close(model.sweep(TEXT, "red", **scale), model.sweep(TEXT, "red", **as_hook(name)), 1e-5)


def test_it_travels_in_json_a_link_a_trace_and_to_the_pages_studies(tiny, model, tmp_path):
    items = encoder.Interventions([Scale("layers.1.output", 0.3), encoder.BlockToken(2)])
    assert encoder.Interventions(json.loads(json.dumps(items.to_json()))) == items
    encoder.save_trace(model.run(TEXT, interventions=items), tmp_path / "trace")
    assert encoder.load_trace(tmp_path / "trace").settings.interventions == items
    host = Host([str(tiny("bert", "SequenceClassification").folder)], device="cpu")
    request = Request(model=host.models.default, text=TEXT, interventions=items)
    link = links.to_fragment(Shared(request=request), host.limits)
    assert links.from_fragment(link, host.limits).request.interventions == items
    assert request.for_any_text().interventions == items[:1]
    visitor = Visitor(host, request__text=TEXT).wait().set(request__interventions=items.to_json())
    assert "layers.1.output × 0.3" in text_of(visitor.find("interventions"))


@pytest.mark.parametrize("name", ["layers.1.input", "layers.1.nothing", "layers.9.output"])
def test_a_value_that_cannot_be_edited_is_refused(model, name):
    with pytest.raises(encoder.InputError, match=name):
        model.run(TEXT, interventions=[Scale(name, 0.3)])


def test_marks_move_with_their_tokens_or_are_gone():
    moved = {1: 2, 2: 3}
    assert encoder.BlockToken(1, 0).moved(moved) == encoder.BlockToken(2, 0)
    assert encoder.Block(((1, 2), (1, 4))).moved(moved) == encoder.Block(((2, 3),))
    assert encoder.Hide((2, 4)).moved(moved) == encoder.Hide((3,))
    assert encoder.BlockToken(4).moved(moved) is encoder.Block(((4, 1),)).moved(moved) is None
    assert encoder.KnockOut("head", 0, 1).moved({}) == encoder.KnockOut("head", 0, 1)
