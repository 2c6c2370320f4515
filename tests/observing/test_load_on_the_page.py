"""The whole page on a student's own encoder."""

import io

import pytest
import torch

import encoder
from encoder.catalogue import say
from encoder.service import uploads
from encoder.service.host import Host
from encoder.ui.frame import TABS
from tests.analysis.test_every_step_has_a_rule import steps_without_a_rule
from tests.observing.encoders import Annotated, Classroom, Head, OnTorch, kept_weights, trained
from tests.pages import Visitor, text_of, walk

WORDS = ["<pad>", "my", "cat", "likes", "warm", "fish", "and", "milk"]


def opened(model):
    host = Host(device="cpu")
    return Visitor(host, request__model=host.share_model(model), picked=True).wait()


@pytest.mark.parametrize(
    ("words", "tokens"),
    [(None, ["0", "1", "2", "3", "4", "5"]), pytest.param(WORDS, WORDS[1:7], marks=pytest.mark.thorough)],
)
def test_the_page_opens_on_the_modules_own_tokens_and_attention(words, tokens):
    module = trained(Annotated()).eval()
    visitor = opened(encoder.load(module, tokenizer=words))
    assert visitor.tokens == tokens
    module.on(torch.tensor([[words.index(token) if words else int(token) for token in tokens]]))
    expected = kept_weights(module)[visitor.selection["layer"], visitor.selection["head"]]
    torch.testing.assert_close(visitor.weights, expected, atol=1e-4, rtol=0)
    for tab in TABS:
        assert visitor.set(view__tab=tab).wait().errors == []
    assert "does not know 'dog'" in visitor.set(view__tab="attention").type("dog").errors[0]


@pytest.mark.parametrize(
    ("make", "norm"), [(Annotated, "(std + ε)"), pytest.param(Classroom, "√(variance + ε)", marks=pytest.mark.thorough)]
)
def test_every_stage_is_drawn_with_the_modules_own_formula(make, norm):
    visitor = opened(encoder.load(make())).set(view__tab="inside")
    stages = [node["attributes"]["data-stage"] for node in walk(visitor.tree) if "data-stage" in node["attributes"]]
    formulas = {stage: text_of(visitor.set(view__stage=stage).find("formula")) for stage in stages}
    assert norm in formulas["attention.norm"]
    assert "training does not change" in text_of(visitor.set(view__stage="embeddings.positions").find("stage"))


def test_a_saved_one_can_be_uploaded_and_is_not_told_that_it_knows_no_chinese(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    encoder.load(Classroom(), tokenizer=["P", "我", "有", "一只", "猫"]).save(file := io.BytesIO())
    visitor = Visitor(Host(device="cpu"), request__model="tutorial")
    path = uploads.keep("mine.zip", file.getvalue(), visitor.host.limits)
    visitor.send({"do": "upload", "kind": "model", "value": str(path)}).wait().type("我有一只猫 P")
    assert visitor.tokens == ["我", "有", "一只", "猫", "P"]
    assert not visitor.weights[:4, 4].nan_to_num().any()
    assert say("unknown.chinese") not in text_of(visitor.tree)


def test_attnlrp_has_a_rule_for_every_step():
    for module in (Annotated(), OnTorch(Head(lambda x, _: x[0]), norm_first=True)):
        assert steps_without_a_rule(encoder.load(module), "1 2 3") == set()
