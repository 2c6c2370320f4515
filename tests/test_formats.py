"""What users stored with a release opens in every later one. Never regenerate the files in tests/frozen."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import encoder
from encoder import Block, BlockToken, KnockOut
from encoder.limits import LOCAL
from encoder.service.lessons import own_lessons
from encoder.service.links import from_fragment
from tests import oracle

FROZEN = Path(__file__).parent / "frozen"
INTERVENTIONS = (KnockOut("head", 0, 1, "mean"), Block([(1, 2), (3, 0)], 0), BlockToken(2, 0, 1))


def thaw_model(folder, version=1):
    """The frozen model, with its weights' names and shapes as saved, and their values from a formula."""
    shutil.copytree(FROZEN / f"model-{version}", folder)
    shapes = json.loads((folder / "shapes.json").read_text())
    weights = {
        name: (torch.arange(torch.Size(shape).numel()) * 1.7 + n).sin().view(shape)
        for n, (name, shape) in enumerate(shapes.items())
    }
    save_file(weights, folder / "model.safetensors")
    return folder


def test_a_version_1_trace_opens_whole():
    trace = encoder.load_trace(FROZEN / "trace-1.safetensors")
    assert (trace.tokens, trace.ids) == (["[CLS]", "3", "1", "[SEP]", "4", "[SEP]", "[PAD]"], [2, 8, 6, 3, 9, 3, 0])
    assert (trace.settings.text, trace.settings.pair, trace.settings.interventions) == ("3 1", "4", INTERVENTIONS)
    assert torch.equal(trace.attention[0] > 0, trace.allowed(0))
    assert trace["layers.0.attention.q"].shape == (2, 7, 2)
    assert trace.predictions()[0].labels[0] == str(int(trace.logits[1].argmax()))


def test_a_version_1_model_opens_and_computes_what_it_did(tmp_path):
    model, then = (
        encoder.load(thaw_model(tmp_path / "model"), "cpu"),
        encoder.load_trace(FROZEN / "trace-1.safetensors"),
    )
    oracle.assert_close(model.run(**vars(then.settings)).logits, then.logits, 1e-5)
    assert model.labels == list("0123456789")


def test_a_version_2_model_of_todays_parts_opens_and_computes_what_it_did(tmp_path):
    model = encoder.load(thaw_model(tmp_path / "model", version=2), "cpu")
    then = json.loads((FROZEN / "model-2" / "logits.json").read_text())
    oracle.assert_close(model.run(then["text"]).logits, torch.tensor(then["logits"]), 1e-5)
    assert (model.config.kv_heads, model.config) == (2, model.config.with_preset("today"))


def test_a_version_2_link_keeps_its_switches():
    request = from_fragment((FROZEN / "link-2-architecture.txt").read_text().strip(), LOCAL).request
    assert request.architecture.over(encoder.Config()) == encoder.Config(
        d_model=32, positions="alibi", norm_kind="rms", gated=True, activation="silu", kv_heads=2, qk_norm=True
    )


def test_a_version_1_link_opens_whole():
    shared = from_fragment((FROZEN / "link-1.txt").read_text().strip(), LOCAL)
    request, view = shared.request, shared.view
    assert (request.model, request.text, request.pair, request.mask) == ("tutorial", '猫 "sat"\n', "b", "window:2")
    assert (request.interventions, request.architecture.heads, request.seed, request.pad_to) == (
        INTERVENTIONS,
        2,
        7,
        12,
    )
    assert (view.tab, view.experiment, view.layer, view.words, shared.pinned.layers) == (
        "experiment",
        "compare",
        1,
        True,
        3,
    )


def test_a_version_1_link_with_a_metric_opens_whole():
    shared = from_fragment((FROZEN / "link-1-metric.txt").read_text().strip(), LOCAL)
    view = shared.view
    assert (view.metric, view.target, view.other, view.similar_to) == ("logit_difference", "paris", "rome", "巴黎")
    assert (shared.request.mask_padding, shared.request.dropout_seed) == (False, 4)


def test_a_version_1_link_from_the_middle_of_a_lesson_opens_whole():
    view = from_fragment((FROZEN / "link-1-course.txt").read_text().strip(), LOCAL).view
    assert (view.lesson, view.step, view.choice) == ("masks", 3, 1)
    assert (view.to, view.colour, view.side) == (2, "entropy", 1)
    assert view.auto_head and view.ids and view.pair_open and view.padding_open


def test_a_version_1_link_to_a_cut_text_keeps_all_of_it():
    request = from_fragment((FROZEN / "link-1-truncated.txt").read_text().strip(), LOCAL).request
    assert (request.text, request.truncate) == ("a " * 600, True)


def test_a_version_1_link_keeps_its_sample_corpus():
    assert from_fragment((FROZEN / "link-1-sample.txt").read_text().strip(), LOCAL).sample == "sentences.txt"


def test_a_version_1_trace_with_declared_axes_and_a_hooks_value_opens_whole():
    trace = encoder.load_trace(FROZEN / "trace-1-hooked.safetensors")
    assert trace.axes("layers.0.feed_forward.activations") == ("token", "neuron")
    assert list(trace.replaced) == ["layers.0.attention.k"]
    assert not trace["layers.0.attention.k"].any()
    best = trace.predictions()[0]
    assert best.scores[0] == float(trace.logits[best.position].max())


def test_a_newer_model_asks_for_an_update(tmp_path):
    config = thaw_model(tmp_path / "model") / "config.json"
    config.write_text(config.read_text().replace('"version": 1', '"version": 3'))
    with pytest.raises(encoder.InputError, match=r"version 3.*update"):
        encoder.load(config.parent)


def test_a_trace_survives_saving_twice_and_says_what_needs_the_model(tiny, tmp_path):
    trace = tiny("modernbert").ours.run(oracle.CAPITAL, capture="*.v")
    encoder.save_trace(trace, tmp_path / "first")
    encoder.save_trace(encoder.load_trace(tmp_path / "first"), tmp_path / "second")
    again = encoder.load_trace(tmp_path / "second")
    assert all(torch.equal(again[name], trace[name]) for name in again.names)
    assert torch.equal(again.logits, trace.logits)
    assert torch.equal(again.allowed(1), trace.allowed(1))
    assert (repr(again), again.text) == (repr(trace), trace.text)
    with pytest.raises(encoder.InputError, match="no model behind it"):
        encoder.analysis.lens(again)
    with pytest.raises(encoder.InputError, match="not a whole saved trace"):
        encoder.load_trace(tiny().folder / "model.safetensors")


def test_a_version_1_lesson_opens_whole_and_a_newer_one_asks_for_an_update(tmp_path):
    (lesson,) = own_lessons(FROZEN / "lessons-1").values()
    predict, change, typing, measure = lesson.steps
    assert (lesson.title, len(predict.choices), predict.ending.request.text) == ("A frozen lesson", 2, "The cat sat.")
    assert (change.ending.request.mask, typing.ending.request.text) == ("causal", "猫坐下了。")
    assert (measure.job, measure.ending.request.interventions) == ("sweep", INTERVENTIONS)
    text = (FROZEN / "lessons-1" / "lesson.md").read_text(encoding="utf-8")
    (tmp_path / "a.md").write_text(f"Version: 1\n{text}", encoding="utf-8")
    assert own_lessons(tmp_path)["own/a"].title == lesson.title
    (tmp_path / "a.md").write_text(f"Version: 2\n{text}", encoding="utf-8")
    with pytest.raises(encoder.InputError, match=r"version 2.*update"):
        own_lessons(tmp_path)


def test_a_version_2_trace_opens_whole():
    trace = encoder.load_trace(FROZEN / "trace-2.safetensors")
    assert (trace.settings.text, trace.settings.prompt, trace.settings.truncate) == ("3 1 4 1", "5 ", True)
    assert (trace.tokens, trace.text.prefix, trace.text.cut_text) == (["[CLS]", "5", "3", "1", "[SEP]"], "5 ", ("4 1",))
    assert trace.axes("layers.0.attention.q") == ("head", "token", "unit")
    assert trace.predictions()[0].scores[0] == float(trace.logits[1].max())


def test_a_version_1_link_with_a_prompt_keeps_it():
    assert from_fragment((FROZEN / "link-1-prompt.txt").read_text().strip(), LOCAL).request.prompt == "query"


def test_a_version_3_trace_without_its_attention_opens_whole():
    trace = encoder.load_trace(FROZEN / "trace-3.safetensors")
    assert (trace.settings.text, trace.settings.mask, trace.layers, trace.heads) == ("3 1 4 1", "causal", 1, 2)
    row = trace.attention_row(0, 1, query=2)
    assert row.tolist() == pytest.approx([0.59437, 0.13498, 0.27065, 0.0, 0.0, 0.0], abs=1e-5)


def test_a_version_4_trace_of_a_picture_opens_whole():
    trace = encoder.load_trace(FROZEN / "trace-4.safetensors")
    assert (trace.picture.name, trace.grid, trace.tokens[:3]) == ("cat.jpg", (4, 4), ["[CLS]", "0,0", "0,1"])
    assert (trace.settings.prompts, trace.settings.interventions) == (("a cat", "a dog"), (encoder.Hide([2]),))
    assert (trace.picture.pixels[:8, 8:16] == 128).all() and trace.picture.pixels[8:].float().std() > 10
    assert torch.equal(trace.attention[0] > 0, trace.allowed(0)) and not trace.allowed(0)[0, 1, 3]
    assert trace.predictions()[0].scores[0] == float(trace.logits.max())


def test_a_version_5_trace_keeps_the_length_that_it_was_cut_to():
    trace = encoder.load_trace(FROZEN / "trace-5.safetensors")
    assert (trace.settings.truncate, trace.truncated, trace.tokens) == (4, 2, ["[CLS]", "3", "1", "[SEP]"])
    assert "at most 4 tokens" in trace.basis.describe()


def test_a_version_1_link_to_a_picture_opens_whole():
    shared = from_fragment((FROZEN / "link-1-picture.txt").read_text().strip(), LOCAL)
    request = shared.request
    assert (request.picture, request.second_picture) == ("sample:rocket.jpg", "sample:cat.jpg")
    assert (request.prompts, request.interventions) == (("a rocket", "", "火箭"), (encoder.Hide([3, 4], "pair"),))
    assert (shared.view.method, shared.sample, shared.sample_source.cut) == ("gamma_lrp", "shapes.zip", False)


def test_a_version_1_link_gives_each_study_the_settings_that_its_view_held():
    shared = from_fragment((FROZEN / "link-1-studies.txt").read_text().strip(), LOCAL)
    assert (shared.view.study, shared.view.class_prompt, shared.sample) == ("stress", "a drawing of a {}", "genres.tsv")
    assert shared.studies.model_dump(exclude_defaults=True) == {
        "evaluate": {"by": "genre", "against": "other/model"},
        "words": {"label": 1, "word": "灾难"},
        "stress": {"typos": False, "case": False, "names": False, "add": "Frankly,", "remove": "disaster"},
        "retrieve": {"reranker": "a/reranker", "against": "other/model"},
        "circuit": {"kept": 7},
        "corpus": {"statistic": "distance"},
        **{name: {} for name in ("blame", "prune", "probe")},
    }


def test_a_version_2_link_opens_whole():
    shared = from_fragment((FROZEN / "link-2.txt").read_text().strip(), LOCAL)
    stress = shared.studies["stress"]
    assert (shared.request.text, shared.view.study, shared.sample) == ("a cat", "stress", "genres.tsv")
    assert (stress.typos, stress.case, stress.remove) == (False, True, "灾难")
    assert (shared.studies["evaluate"].by, shared.studies["circuit"].kept) == ("genre", 7)


def test_a_lesson_that_names_a_studys_setting_in_the_view_still_sets_it(tmp_path):
    page = {"request.model": "tutorial", "view.study": "stress", "view.remove": "cat", "view.typos": False}
    goal = {"view.kept": 3}
    (tmp_path / "old.md").write_text(f"# Old\n## One\nPage: `{json.dumps(page)}`\n\nGoal: `{json.dumps(goal)}`\n")
    (step,) = own_lessons(tmp_path)["own/old"].steps
    assert (step.page.studies["stress"].remove, step.page.studies["stress"].typos) == ("cat", False)
    assert step.goal == {"studies.circuit.kept": 3}
