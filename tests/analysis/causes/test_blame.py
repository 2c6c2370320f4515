"""The training rows behind an answer."""

import gc
import pickle
from dataclasses import replace

import pytest
import torch
import transformers

import encoder
from encoder.limits import LOCAL
from encoder.model.network import Network
from tests import oracle, shortcut
from tests.shared_data import FOLDER, needs

COLOURS = ("red", "green", "blue")
ROWS = [{"text": line, "label": COLOURS[n % 3]} for n, line in enumerate(oracle.LINES[:20])]
ASKED = "the old man saw the dog"


def by_transformers(folder, text, label):
    """The loss's gradient with respect to the whole word table, less the special tokens' rows; and the mean state."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    output = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
    label = output.logits.argmax(-1) if label is None else torch.tensor([COLOURS.index(label)])
    (gradient,) = torch.autograd.grad(
        torch.nn.functional.cross_entropy(output.logits, label), model.get_input_embeddings().weight
    )
    gradient[[tokenizer.cls_token_id, tokenizer.sep_token_id]] = 0
    return gradient.flatten(), output.hidden_states[-1][0].mean(0).detach()


@pytest.fixture
def passes(monkeypatch):
    """The number of rows in each pass of any network."""
    counts = []
    forward = Network.forward
    monkeypatch.setattr(
        Network, "forward", lambda self, ids, *rest: counts.append(len(ids)) or forward(self, ids, *rest)
    )
    return counts


def test_both_scores_are_the_cosines_that_transformers_gives(tiny):
    model, _, folder = tiny("bert", "SequenceClassification")
    blame = model.blame(ASKED, ROWS)
    asked = by_transformers(folder, ASKED, None)
    theirs = [by_transformers(folder, *row.values()) for row in ROWS]
    for side, rows in enumerate([blame.rows, blame.similar_rows]):
        assert [row.score for row in rows] == sorted((row.score for row in rows), reverse=True) and len(rows) == 20
        for row in rows:
            assert (row.text, row.label) == tuple(ROWS[row.index].values())
            assert row.score == pytest.approx(
                float(torch.cosine_similarity(asked[side], theirs[row.index][side], 0)), abs=2e-3
            )
    assert blame.answer == model.run(ASKED).predictions()[0].labels[0] and "evidence, not proof" in blame.notes()[0]


def test_a_row_that_the_model_is_sure_of_still_has_a_direction(tiny):
    model = encoder.load(tiny("bert", "SequenceClassification").folder, "cpu")
    with torch.no_grad():
        output = model.network.head.output
        first, second, _ = model.run(ASKED).logits.sort(descending=True).values
        for weight in (output.weight, output.bias):
            weight *= 25 / (first - second)
    answer = model.run(ASKED).predictions()[0]
    assert answer.probabilities[0] == 1
    assert model.blame(ASKED, [{"text": ASKED, "label": answer.labels[0]}]).rows[0].score == pytest.approx(1, abs=1e-3)


def test_the_table_is_run_once_until_it_or_a_setting_changes(tiny, passes):
    model = encoder.load(tiny("bert", "SequenceClassification").folder, "cpu")

    def rows_run(*arguments, **options):
        passes.clear()
        result = model.blame(*arguments, **options)
        return sum(passes), result

    model.run("a")  # a model's first pass finds its values' names
    first, kept = rows_run("a cat", ROWS)
    second, again = rows_run(ASKED, [dict(row) for row in ROWS])
    assert (first - second, second) == (20, 2)
    relabelled = [ROWS[0] | {"label": "blue"}, *ROWS[1:]]
    assert rows_run(ASKED, relabelled)[0] == rows_run(ASKED, ROWS, layers=2)[0] == 22
    assert rows_run(ASKED, ROWS)[0] == 2  # as a result of it is still held
    assert pickle.loads(pickle.dumps(again)).rows == again.rows
    expected = again.rows
    del kept, again
    gc.collect()
    count, afresh = rows_run(ASKED, ROWS)
    assert (count, afresh.rows) == (22, expected)
    with torch.no_grad():
        model.network.embeddings.table.weight.mul_(2)
    assert rows_run(ASKED, ROWS)[1].rows != expected


def test_a_stopped_run_ranks_what_it_reached_and_is_not_kept(tiny):
    model = encoder.load(tiny("bert", "SequenceClassification").folder, "cpu")
    part = next(model.blame_steps(ASKED, ROWS, batch_tokens=60)).result
    assert 0 < len(part.rows) < 20 and not part.basis.complete
    assert len(model.blame(ASKED, ROWS).rows) == 20


def test_mistakes_and_a_table_too_large_to_keep_are_refused(tiny, passes):
    folder = tiny("bert", "SequenceClassification").folder
    model = encoder.load(folder, "cpu", limits=replace(LOCAL, index_bytes=100_000))
    for arguments, message in [
        ((ASKED, ROWS * 50), "random sample of about"),
        (((ASKED, "a dog"), ROWS), "both be pairs"),
        (("", ROWS), None),
        ((ROWS, ASKED), None),
        ((ASKED, [{"text": "a"}]), "label"),
    ]:
        with pytest.raises(encoder.InputError, match=message):
            model.blame(*arguments)
    assert sum(passes) < 40


@pytest.mark.thorough
@needs("sst2-train-part.tsv", "sst2-dev-half.tsv")
def test_a_planted_name_is_found_tested_traced_and_its_removal_proved():
    oracle.load_or_skip(shortcut.TINY_BERT)
    found = shortcut.hunt(
        *(shortcut.reviews(FOLDER / name) for name in ("sst2-train-part.tsv", "sst2-dev-half.tsv")), 0
    )
    assert shortcut.NAME in found["top words"] and found["flipped"] > 0.5
    assert len(found["planted in the top ten"]) == 20 and min(found["planted in the top ten"]) >= 8
    assert found["difference"].low > 0
