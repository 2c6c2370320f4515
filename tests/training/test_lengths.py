"""A run is scored on unseen inputs of several lengths, some longer than any that it was trained on."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cross_entropy

import encoder
from encoder import views
from encoder.catalogue import say
from encoder.service.host import Host
from encoder.training import judging
from encoder.training.tasks import UNSCORED, Digits, MaskedWords
from tests.pages import Visitor

TINY = encoder.Config(layers=1, heads=2, d_model=16, d_ff=16, dropout=0.0)
ANSWERS = {"reverse": reversed, "sort": sorted, "copy": list}
LINES = "\n".join(f"{n} the [PAD] cat" + " sat" * (n % 5) for n in range(30))


def trained(task="sort", steps=2, text=None, **changes):
    return encoder.train(task, replace(TINY, **changes), steps=steps, text=text, device="cpu")


def rows_of(batches):
    return [(ids, targets) for each in batches for ids, targets in zip(each.ids, each.targets, strict=True)]


@pytest.mark.parametrize("task", ANSWERS)
def test_sequences_of_any_length_have_the_right_answers(task):
    source = Digits(task)
    for length, batches in judging.batches_by_length(source, 512).items():
        assert len(rows_of(batches)) == 128
        for ids, targets in rows_of(batches)[:5]:
            assert (len(ids), ids[0], ids[-1]) == (length + 2, source.start, source.end)
            assert targets.tolist() == [UNSCORED, *ANSWERS[task]((ids[1:-1] - source.zero).tolist()), UNSCORED]


def test_no_sequence_that_is_scored_by_length_is_trained_on():
    source, generator = Digits("copy"), torch.Generator().manual_seed(0)
    seen = {tuple(row[:6]) for row in source.draw(20_000, generator).ids.tolist() if row[5] == source.end}
    scored = {tuple(row) for row in source.of_length(4, 500, generator).ids.tolist()}
    assert min(len(seen), len(scored)) > 300
    assert not seen & scored


def test_long_rows_of_words_are_made_of_held_out_lines_alone():
    source = MaskedWords("\n".join(f"{chr(0x4E00 + n)} a" for n in range(40)))
    held_out = {id_ for piece in source.pieces[True] for id_ in piece}
    rows = source.of_length(9, 50, torch.Generator().manual_seed(0))
    assert (source.longest, rows.ids.shape, len(held_out)) == (2, (50, 11), 5)
    assert set(rows.ids.where(rows.targets == UNSCORED, rows.targets)[:, 1:-1].flatten().tolist()) == held_out


def test_each_score_is_the_share_of_digits_that_the_trained_model_gets_right():
    run = trained(steps=6, positions="rotary")
    source = Digits("sort")
    assert (run.longest, list(run.by_length)) == (10, [4, 6, 8, 10, 12, 14, 16, 18, 20])
    inputs = [(ids[1:-1] - source.zero).tolist() for ids, _ in rows_of(judging.batches_by_length(source, 512)[12])]
    traces = run.model.run_batch(["".join(map(str, digits)) for digits in inputs])
    given = torch.stack([trace.logits[1:-1].argmax(-1) for trace in traces])
    assert run.by_length[12] == float((given == torch.tensor(inputs).sort().values).double().mean())


@pytest.mark.parametrize(("task", "text"), [("copy", None), ("words", LINES)])
def test_a_snapshots_scores_are_the_saved_models_on_all_the_held_out_inputs_at_once(task, text):
    run = trained(task, 2 if text else 45, text)
    source = MaskedWords(text) if text else Digits(task)
    whole = source.draw(512, torch.Generator().manual_seed(0), held_out=True)
    network, visible = run.model.network, (whole.ids != source.tokenizer.pad_id)[:, None, None, :]
    logits = network.head(network(whole.ids, whole.ids, visible))
    assert run.snapshots[-1].loss == pytest.approx(float(cross_entropy(logits.mT, whole.targets)), abs=1e-5)
    right, scored = logits.argmax(-1) == whole.targets, whole.targets != UNSCORED
    assert run.accuracy == float((right[scored] if text else (right | ~scored).all(1)).double().mean())
    assert text or 0.02 < run.accuracy < 0.98  # or any way of counting rows would agree


@pytest.mark.parametrize("positions", [True, "learned"])
def test_no_scored_input_is_longer_than_the_encoder_takes(positions):
    run = trained(
        "words", text="\n".join(f"{n} " + "word " * 40 for n in range(10)), positions=positions, max_tokens=42
    )
    assert (run.longest, list(run.by_length)[-3:]) == (32, [32, 38, 40])


def test_learned_positions_beyond_the_longest_input_stay_as_they_were_drawn():
    short, long = (trained(steps=steps, positions="learned").model.run("0" * 20) for steps in (1, 12))
    moved = (short["embeddings.positions"] - long["embeddings.positions"]).abs().amax(1)
    assert moved[12:].max() < moved[:12].min() / 3  # weight decay shrinks every row a little


def test_the_chart_dots_the_longer_inputs_and_keeps_each_runs_colour():
    stopped = next(encoder.training_steps(encoder.Recipe("sort", TINY), "cpu")).result
    runs = {"stopped": stopped, "waves": trained(), "learned": trained(positions="learned")}
    figure = views.by_length(runs)
    within, beyond, *_ = figure.data
    assert (stopped.by_length, len(figure.data)) == ({}, 4)
    assert (within.x, within.line.dash, beyond.x[0], beyond.line.dash) == ((4, 6, 8, 10), "solid", 10, "dot")
    assert [*within.y, *beyond.y[1:]] == list(runs["waves"].by_length.values())
    assert within.line.color == views.curves(runs).data[1].line.color
    assert say("note.untrained_positions") in figure.layout.meta["caption"]
    assert say("note.untrained_positions") not in views.by_length({"waves": runs["waves"]}).layout.meta["caption"]


def test_the_train_tab_compares_runs_by_length():
    visitor = Visitor(Host(["tutorial"]), view__tab="train", view__steps=1, request__architecture={"d_model": 16})
    visitor.click("train-job").wait().click("preset-today").fill("architecture-positions", "alibi")
    lines = visitor.click("train-job").wait().figure("length-curves")["data"]
    assert [line["name"] for line in lines[::2]] == [
        "1. Reverse digits · d_model=16",
        "2. Reverse digits · Today’s · positions=alibi · d_model=16",
    ]
    run = encoder.train("reverse", encoder.Recipe.config.with_preset("today", positions="alibi", d_model=16), steps=1)
    assert lines[3]["y"] == list(run.by_length.values())[3:]
