"""Presets and switches give the same encoder in Python, on the page, in links and lessons, by HTTP and by command."""

import json
from dataclasses import replace

import pytest
import torch

import encoder
from encoder import Config, InputError, Recipe, api
from encoder.cli import main
from encoder.model.presets import PRESETS
from encoder.service.host import Host
from encoder.service.state import Request
from tests.pages import Visitor, text_of

SIZES = {"layers": 1, "heads": 4, "d_model": 16, "d_ff": 16}
TINY = Config(**SIZES, dropout=0.0)
TODAY = {"positions": "rotary", "norm_kind": "rms", "gated": True, "activation": "silu", "kv_heads": 2, "qk_norm": True}
SWITCHED = [{name: value} for name, value in TODAY.items()] + [{"positions": each} for each in ("learned", "alibi")]


@pytest.fixture(scope="module")
def host():
    return Host(["tutorial"], device="cpu")


@pytest.fixture
def visitor(host, request):
    return Visitor(host, request.node.name, request__text="a cat", request__architecture=SIZES)


def lit_presets(visitor):
    return [name for name in PRESETS if visitor.find(f"preset-{name}")["attributes"]["aria-pressed"] == "true"]


def config_of(visitor):
    return Request.parse(visitor.state["request"]).architecture.over(Config())


def count_of(model):
    return sum(weight.numel() for weight in model.network.parameters())


def test_a_preset_sets_every_switch_and_no_size():
    assert TINY.with_preset("today") == replace(TINY, **TODAY)
    assert TINY.with_preset("today").with_preset("bert") == replace(
        TINY, positions="learned", norm="post", activation="gelu"
    )
    assert Config().with_preset("today").with_preset("tutorial") == Config()
    odd = TINY.with_preset("today", heads=3, d_model=12, positions="alibi")
    assert (odd.kv_heads, odd.positions) == (1, "alibi")


@pytest.mark.parametrize(("name", "changes"), [("gpt", {}), (["bert"], {}), ("today", {"heads": "4"})])
def test_a_bad_preset_is_refused(name, changes):
    with pytest.raises(InputError):
        Config().with_preset(name, **changes)


@pytest.mark.parametrize("switches", [*SWITCHED, TODAY], ids=str)
def test_every_part_is_trained_and_saved(switches, tmp_path):
    config = replace(TINY, **switches)
    steps = encoder.training_steps(recipe := Recipe("sort", config, steps=1), "cpu")
    start, end = next(steps).result.model, encoder.finish(steps).model
    before, after = (dict(each.network.named_parameters()) for each in (start, end))
    unchanged = [name for name in before if (before[name] - after[name]).abs().max() < 1e-5]  # more than decay does
    assert set(unchanged) <= {"encoder.encoder_layers.0.self_attention.key.bias"}  # which softmax cannot see
    assert count_of(end) == recipe.parameters
    end.save(tmp_path / "model.zip")
    again = encoder.load(tmp_path / "model.zip", "cpu")
    assert again.config == replace(config, vocab_size=15)
    torch.testing.assert_close(again.run("314").logits, end.run("314").logits, atol=1e-5, rtol=0)


def test_the_panel_lights_the_preset_that_the_switches_make_and_counts_the_weights(visitor):
    assert lit_presets(visitor) == ["tutorial"]
    for name in ("today", "bert", "tutorial"):
        assert lit_presets(visitor.click(f"preset-{name}")) == [name]
        assert config_of(visitor) == Config(**SIZES).with_preset(name)
        assert text_of(visitor.find("weight-count")) == f"{count_of(encoder.build(config_of(visitor))):,} weights"
    assert lit_presets(visitor.fill("architecture-gated", True)) == []
    for name, value in TODAY.items():
        visitor.fill(f"architecture-{name}", value)
    assert lit_presets(visitor) == ["today"]
    assert lit_presets(visitor.fill("architecture-kv_heads", None)) == []


def test_shared_keys_follow_the_number_of_heads(visitor):
    visitor.fill("architecture-heads", 8).fill("architecture-kv_heads", 4).fill("architecture-heads", 2)
    assert (visitor.errors, config_of(visitor).heads_per_key) == ([], 1)
    assert lit_presets(visitor.fill("architecture-heads", 1).click("preset-today")) == ["today"]


@pytest.mark.parametrize("tab", ["attention", "train"])
def test_any_number_of_keys_that_is_offered_suits_both_encoders(host, tab):
    visitor = Visitor(host, view__tab=tab, request__architecture={"d_model": 16, "layers": 1})
    offered = visitor.find("architecture-kv_heads")["behaviour"]["choices"]
    assert offered == {"attention": [None, 4, 2, 1], "train": [None, 2, 1]}[tab]
    assert [visitor.fill("architecture-kv_heads", each).errors for each in offered] == [[]] * len(offered)


def test_whichever_choice_makes_a_rotary_heads_width_odd_is_refused_and_the_rest_is_kept(visitor):
    before = config_of(visitor.click("preset-today"))
    assert "even" in visitor.fill("architecture-heads", 16).errors[0]
    assert config_of(visitor) == before
    assert not visitor.fill("architecture-d_model", 32).fill("architecture-heads", 16).errors
    assert visitor.fill("architecture-d_model", 16).errors and config_of(visitor).d_model == 32
    assert not visitor.click("preset-bert").fill("architecture-d_model", 16).errors
    assert visitor.fill("architecture-positions", "rotary").errors
    assert visitor.click("preset-today").errors and lit_presets(visitor) == ["bert"]


@pytest.mark.parametrize("impossible", [{"kv_heads": 3}, {"heads": 16, "d_model": 16}])
def test_a_state_with_impossible_sizes_keeps_its_other_switches(visitor, impossible):
    assert visitor.set(request__architecture={"layers": 1, "preset": "today", **impossible}).errors
    assert (config_of(visitor).positions, visitor.set(view__tab="train").errors) == ("rotary", [])


def test_a_link_a_copied_script_and_an_http_call_give_the_pages_encoder(visitor, host):
    expected = encoder.build(Config(**SIZES, **TODAY), device="cpu").run("a cat")
    link = visitor.click("preset-today").set(panel="link").find("copied")["behaviour"]["value"]
    other = Visitor(host, "other", request__architecture=SIZES).send({"do": "link", "fragment": link.partition("#")[2]})
    assert config_of(other) == Config(**SIZES, **TODAY)
    assert torch.equal(other.run_copied_python()["trace"].attention, expected.attention)
    assert api.answer(host, text="a cat", architecture={"preset": "today", **SIZES}) == expected.to_json()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"architecture": {"preset": "gpt"}}, "choose from tutorial, bert, today"),
        ({"architecture": {"preset": "today", "kv_heads": 3}}, "3"),
        ({"architecture": {"gated": True}, "model": "some/model"}, "Only the tutorial's encoder"),
    ],
)
def test_an_http_call_with_an_architecture_that_cannot_be_honoured_is_refused(host, given, cause):
    with pytest.raises(InputError, match=cause):
        api.answer(host, text="a cat", **given)


def test_a_lessons_goal_may_be_a_preset_and_its_button_meets_it(tmp_path):
    page = json.dumps({"request.model": "tutorial", "request.text": "a cat", "request.architecture": SIZES})
    (tmp_path / "a.md").write_text(f'# T\n## A\nPage: {page}\nGoal: {{"request.architecture.preset": "today"}}')
    reader = Visitor(Host(["tutorial"], lessons=tmp_path), request__architecture=SIZES)
    reader.send({"do": "lesson", "lesson": "own/a"})
    verdicts = [reader.click(f"preset-{name}").find("response")["attributes"]["data-verdict"] for name in PRESETS]
    assert verdicts[1:] == ["wrong", "right"]


def test_the_commands_switches_go_before_its_preset(tmp_path, capsys):
    command = ["train", "sort", "--out", str(tmp_path / "m"), "--steps", "1", "--d-model", "16", "--device", "cpu"]
    switches = ["--positions", "alibi", "--no-qk-norm", "--preset", "today", "--kv-heads", "1"]
    assert main([*command, *switches, "--json"]) == 0
    config = replace(Recipe.config, **TODAY | {"positions": "alibi", "qk_norm": False, "kv_heads": 1}, d_model=16)
    run, printed = encoder.train("sort", config, steps=1, device="cpu"), json.loads(capsys.readouterr().out)
    assert encoder.load(tmp_path / "m").config == run.model.config
    assert (printed["longest"], printed["by_length"]) == (10, json.loads(json.dumps(run.by_length)))
    assert main([*command, *switches]) == 0
    assert f"20  {run.by_length[20]:6.1%}" in capsys.readouterr().out
    assert main([*command, "--kv-heads", "3"]) == 2
