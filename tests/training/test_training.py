import zipfile
from dataclasses import replace

import pytest
import torch

import encoder
from encoder.training.loop import SMALL
from encoder.training.tasks import UNSCORED, Digits, MaskedWords
from tests import oracle


@pytest.mark.thorough
@pytest.mark.parametrize(("task", "answer"), [("reverse", reversed), ("sort", sorted), ("copy", list)])
def test_the_defaults_reach_98_percent_on_unseen_sequences(task, answer):
    run = encoder.train(task, device="cpu")
    unseen = Digits(task).draw(500, torch.Generator().manual_seed(9), held_out=True)
    inputs = [[str(digit - 5) for digit in row if digit >= 5] for row in unseen.ids.tolist()]
    traces = run.model.run_batch(["".join(digits) for digits in inputs])
    right = [
        [each.labels[0] for each in trace.predictions()] == list(answer(digits))
        for digits, trace in zip(inputs, traces, strict=True)
    ]
    assert min(run.accuracy, sum(right) / 500) >= 0.98


def test_no_held_out_sequence_is_trained_on():
    task, generator = Digits("copy"), torch.Generator().manual_seed(0)
    seen, unseen = ({tuple(row) for row in task.draw(20_000, generator, held).ids.tolist()} for held in (False, True))
    assert min(len(seen), len(unseen)) > 10_000
    assert not seen & unseen


def test_a_seed_reproduces_a_run_even_with_dropout():
    config = replace(SMALL, dropout=0.1)
    first, again, other = (
        encoder.train("sort", config, seed=seed, steps=8, device="cpu").model.run("312").logits for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_stopping_keeps_the_result():
    def stop(snapshot):
        if snapshot.step > 10:
            raise KeyboardInterrupt

    run = encoder.train("reverse", on_snapshot=stop, device="cpu")
    assert 10 < run.steps < 40
    oracle.assert_close(run.model.run(run.probe).attention, run.snapshots[-1].attention, 1e-5)


def test_masked_words_are_learnt_from_the_users_own_text():
    pairs = [("猫", "鱼"), ("狗", "骨"), ("牛", "草")]
    text = "\n".join(f"{animal}吃{food} {n}" for animal, food in pairs for n in range(40))
    run = encoder.train("words", text=text, steps=200, device="cpu")
    assert [run.model.run(f"{animal}吃[MASK] 7").predictions()[0].labels[0] for animal, _ in pairs] == [
        "鱼",
        "骨",
        "草",
    ]


def test_a_long_line_is_cut_into_pieces_and_every_row_has_a_mask():
    task = MaskedWords("\n".join(f"{n} " + "word " * 99 for n in range(10)))
    assert sum(len(piece) for pieces in task.pieces.values() for piece in pieces) == 1000
    assert (task.draw(200, torch.Generator().manual_seed(0)).targets != UNSCORED).any(1).all()


@pytest.mark.parametrize(
    "bad",
    [
        {"task": "fly"},
        {"steps": 0},
        {"mask": "x"},
        {"task": "words", "text": "one line"},
        {"config": encoder.Config(40, 8, 1024, 64)},
    ],
)
def test_a_bad_recipe_is_refused(bad):
    with pytest.raises(encoder.InputError):
        encoder.train(**{"task": "copy"} | bad)


@pytest.fixture(scope="module")
def trained():
    return encoder.train("copy", steps=5, device="cpu").model


@pytest.mark.parametrize("name", ["folder", "deep/er/folder", "model.zip"])
def test_a_saved_model_reopens_whole(trained, tmp_path, name):
    trained.save(tmp_path / name)
    again = encoder.load(tmp_path / name, "cpu")
    assert torch.equal(again.run("314").logits, trained.run("314").logits)
    assert (again.labels, again.config) == (trained.labels, trained.config)


def test_a_zip_that_would_unpack_too_large_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", b" " * 3_000_000)
    with pytest.raises(encoder.InputError, match="MB"):
        encoder.load(tmp_path / "big.zip", limits=encoder.Limits(model_bytes=1_000_000))
