import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from scipy import stats
from seqeval import metrics as seqeval
from sklearn import metrics
from sklearn.calibration import calibration_curve

import encoder
from encoder.catalogue import ASSETS
from encoder.cli import main
from encoder.studies.common import batching
from encoder.tasks import scores
from tests import oracle
from tests.oracle import LINES, assert_close

SST2 = Path(os.environ.get("SST2") or Path(__file__).parents[3] / "shared/data/sst2-dev-half.tsv")
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LABELS = ["red", "green", "blue"]
ROWS = [{"text": line, "label": n % 3} for n, line in enumerate(LINES[:40])]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """Its head is centred on these rows, or it would give them all one label."""
    folder = tmp_path_factory.mktemp("classifier")
    theirs = oracle.save_tiny(folder, "bert", "SequenceClassification")
    logits = logits_of(theirs, encoder.load(folder, "cpu"), ROWS)
    theirs.classifier.bias.copy_((theirs.classifier.bias - logits.mean(0)) / logits.std(0))
    theirs.classifier.weight.div_(logits.std(0)[:, None])
    theirs.save_pretrained(folder)
    return oracle.Pair(encoder.load(folder, "cpu"), theirs, folder)


def logits_of(theirs, ours, rows):
    return torch.cat([oracle.run(theirs, ours.run(row["text"], row.get("pair"))).logits for row in rows])


def test_a_classifiers_scores_are_scikit_learns_on_the_oracles_predictions(classifier, monkeypatch):
    monkeypatch.setattr(batching, "FIRST_WINDOW", 16)
    ours, theirs, _ = classifier
    confidence, predicted = logits_of(theirs, ours, ROWS).softmax(-1).max(-1)
    true = [row["label"] for row in ROWS]
    result = ours.evaluate(ROWS)
    assert len(set(predicted.tolist())) == 3
    assert [case.predicted for case in result.cases] == [LABELS[index] for index in predicted]
    assert_close(torch.tensor([case.confidence for case in result.cases]), confidence, 1e-4)
    assert (result.count, result.accuracy) == (40, metrics.accuracy_score(true, predicted))
    assert result.confusion.tolist() == metrics.confusion_matrix(true, predicted).tolist()
    assert [result.f1[label].value for label in LABELS] == metrics.f1_score(true, predicted, average=None).tolist()
    assert result.scores["f1"].value == pytest.approx(metrics.f1_score(true, predicted, average="macro"))
    interval = stats.binomtest(round(40 * result.accuracy), 40).proportion_ci(method="wilson")
    assert (result.scores["accuracy"].low, result.scores["accuracy"].high) == pytest.approx(interval)
    right, sure = calibration_curve(predicted.numpy() == true, confidence, n_bins=10)
    assert [each.accuracy for each in result.calibration] == pytest.approx(right)
    gap = np.average(abs(right - sure), weights=[each.count for each in result.calibration])
    assert result.scores["calibration_error"].value == pytest.approx(gap, abs=1e-4)
    errors = [case.confidence for case in result.cases if not case.is_right]
    assert [case.confidence for case in result.worst_first[: len(errors)]] == sorted(errors, reverse=True)
    assert_close(result.embeddings[5].float(), ours.run(ROWS[5]["text"]).output[0], 5e-3)
    singular = torch.linalg.svdvals(result.embeddings.float() - result.embeddings.float().mean(0))
    torch.testing.assert_close(result.plane[0].norm(dim=0), singular[:2], rtol=1e-3, atol=0)


def test_a_bootstrap_interval_is_scipys():
    chance = np.random.default_rng(1)
    true = chance.integers(0, 2, 300)
    predicted = np.where(chance.random(300) < 0.8, true, 1 - true)
    ours = scores.label_f1([[str(each)] for each in true], [[str(each)] for each in predicted])[0]["1"]

    def f1(x, y, axis):
        return 2 * (x * y).sum(axis) / (x + y).sum(axis)

    theirs = stats.bootstrap((true, predicted), f1, paired=True, method="percentile", rng=0).confidence_interval
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.008)


@pytest.mark.parametrize(
    "spell", [str, float, LABELS.__getitem__, lambda label: f" {LABELS[label].upper()} ", np.int64], ids=range(5)
)
def test_labels_match_by_name_or_by_number(classifier, spell):
    result = classifier.ours.evaluate([row | {"label": spell(row["label"])} for row in ROWS[:3]])
    assert [case.label for case in result.cases] == LABELS


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["red", "pink"], "'pink' in row 2.*has pink, red, and the model has red, green, blue"),
        ([1, 3], "'3' in row 2"),
        ([float("nan"), None], "No row.*with a label"),
        ([[0, 1], [1]], "Row 1 has"),
    ],
)
def test_a_label_that_does_not_fit_is_named_with_its_row(classifier, labels, cause):
    with pytest.raises(encoder.InputError, match=cause):
        classifier.ours.evaluate([{"text": "a cat", "label": label} for label in labels])


def test_changes_are_shown_beside_the_plain_model(classifier):
    ours, theirs, _ = classifier
    rows = [row | {"pair": "a cat"} for row in ROWS]
    true = torch.tensor([row["label"] for row in rows])
    heads = [(0, 1), (2, 3)]
    before, after = (
        logits_of(each, ours, rows).argmax(-1) == true for each in (theirs, oracle.without_heads(theirs, heads))
    )
    result = ours.evaluate(rows, pair="pair", knock_out=heads)
    assert [case.row - 1 for case in result.fixed] == (after & ~before).nonzero().flatten().tolist() != []
    assert [case.row - 1 for case in result.broken] == (before & ~after).nonzero().flatten().tolist() != []
    assert ours.evaluate(rows).baseline is None


@pytest.mark.parametrize(
    "options",
    [
        {"mask": "window:1", "layers": 2},
        {"interventions": [encoder.BlockToken(1), encoder.KnockOut("feed_forward", 2, fill="mean")]},
        {"hooks": {"layers.2.output": lambda value: value.flip(0)}},
    ],
)
def test_every_option_acts_as_in_a_single_run(classifier, options):
    model = classifier.ours
    for case in model.evaluate(ROWS[:6], **options).cases:
        (expected,) = model.run(case.text, **options).predictions(1)
        assert (case.predicted, case.confidence) == (expected.labels[0], pytest.approx(expected.values[0], abs=1e-4))


def test_a_second_model_is_compared_by_its_answers_and_by_cka(classifier, tiny, tmp_path):
    ours, theirs, folder = classifier
    changed = oracle.without_heads(theirs, [(2, head) for head in range(4)])
    other = encoder.load(changed, "cpu", tokenizer=folder)
    result = ours.evaluate(ROWS, against=other)
    assert result.baseline.confusion.tolist() == other.evaluate(ROWS).confusion.tolist()
    x, y = (
        torch.cat([oracle.run(each, ours.run(row["text"])).hidden_states[-1].mean(1) for row in ROWS])
        for each in (theirs, changed)
    )
    x, y = x - x.mean(0), y - y.mean(0)
    expected = (y.T @ x).norm() ** 2 / ((x.T @ x).norm() * (y.T @ y).norm())
    assert expected < 0.99
    assert_close(result.cka, torch.tensor([1, 1, 1, expected]), 1e-4)
    with_base = ours.evaluate(ROWS, against=tiny().ours)
    assert (with_base.baseline, len(with_base.cka)) == (None, 4)
    assert "only its hidden states" in str(with_base.no_baseline)


def test_a_taggers_scores_are_seqevals(tmp_path):
    theirs = oracle.save_tiny(tmp_path, "bert", "TokenClassification", id2label=dict(enumerate(TAGS)))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    sentences = [["zebras", *line.split()] for line in LINES[:20]]
    predicted = []
    for words in sentences:
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        best = theirs(**inputs).logits[0].argmax(-1)
        predicted.append([TAGS[best[inputs.word_ids().index(word)]] for word in range(len(words))])
    true = [[tag if (n + at) % 4 else TAGS[at % 5] for at, tag in enumerate(tags)] for n, tags in enumerate(predicted)]
    result = encoder.load(tmp_path, "cpu").evaluate(
        [{"tokens": x, "ner_tags": y} for x, y in zip(sentences, true, strict=True)]
    )
    assert [list(case.predicted) for case in result.cases] == predicted
    assert 0 < result.scores["entity_f1"].value == pytest.approx(seqeval.f1_score(true, predicted))
    assert [each.value for each in result.f1.values()] == pytest.approx(seqeval.f1_score(true, predicted, average=None))
    assert result.accuracy == pytest.approx(seqeval.accuracy_score(true, predicted))


def test_numbers_are_judged_by_their_correlation(tiny, tmp_path):
    rows = [{"sentence1": row["text"], "sentence2": LINES[n + 1], "score": n % 7} for n, row in enumerate(ROWS[:15])]
    theirs = oracle.save_tiny(tmp_path, "bert", "SequenceClassification", id2label={0: "LABEL_0"})
    reranker, embedder = encoder.load(tmp_path, "cpu"), tiny("bert", "").ours
    for model, predicted in [
        (
            reranker,
            [float(oracle.run(theirs, reranker.run(row["sentence1"], row["sentence2"])).logits) for row in rows],
        ),
        (embedder, [embedder.similarity(row["sentence1"], row["sentence2"]) for row in rows]),
    ]:
        result = model.evaluate(rows)
        for name, function in (("pearson", stats.pearsonr), ("spearman", stats.spearmanr)):
            found = result.scores[name]
            assert found.low < found.value < found.high
            assert found.value == pytest.approx(function([row["score"] for row in rows], predicted)[0], abs=1e-3)
        assert (result.accuracy, result.confusion) == (None, None)


def test_minimal_pairs_are_judged_by_masking_each_token(tiny):
    ours, theirs, _ = tiny()

    def likelihood(text):
        ids = torch.tensor(ours.run(text).ids)
        rows = ids.repeat(len(ids), 1).fill_diagonal_(4)
        return float(theirs(rows).logits.log_softmax(-1)[range(len(ids)), range(len(ids)), ids][1:-1].sum())

    cases = ours.evaluate(ASSETS / "samples" / "grammar.tsv").cases
    leads = torch.tensor([likelihood(case.text) - likelihood(case.pair) for case in cases])
    assert [case.is_right for case in cases] == (leads > 0).tolist()
    assert_close(torch.tensor([case.confidence for case in cases]), leads.abs().sigmoid(), 1e-4)


def test_the_command_prints_and_saves_the_same_with_its_settings(classifier, tmp_path, capsys):
    (path := tmp_path / "a.tsv").write_text("=1+1\tred\na dog\tblue\n")
    command = ["evaluate", path, "--model", classifier.folder, "--text", 0, "--label", 1, "--layers", 2]
    for _ in range(2):  # an earlier save may be replaced
        assert main(list(map(str, [*command, "--json", "--csv", tmp_path / "out.csv"]))) == 0
    printed = json.loads(capsys.readouterr().out.splitlines()[-1])
    result = classifier.ours.evaluate(path, 0, label=1, layers=2)
    expected = {"count": 2, "accuracy": result.accuracy, "labels": LABELS, "confusion": result.confusion.tolist()}
    assert {name: printed[name] for name in expected} == expected
    assert printed["settings"]["layers"] == 2
    saved = (tmp_path / "out.csv").read_text("utf-8-sig")
    assert "1,'=1+1," in saved
    assert '""layers"": 2' in saved
    assert main(list(map(str, command))) == 0
    assert f"{result.accuracy:.3f} (" in capsys.readouterr().out
    assert main(list(map(str, [*command, "--csv", path]))) == 2


@pytest.mark.skipif(not SST2.exists(), reason="half of SST-2's development split is absent; set $SST2")
@pytest.mark.thorough
def test_on_sst2_the_predictions_are_the_pipelines():
    result = oracle.load_or_skip(SENTIMENT).evaluate(SST2)
    texts, true = zip(*(line.split("\t") for line in SST2.read_text().splitlines()[1:]), strict=True)
    by_length = sorted(texts, key=len)  # so that the pipeline's batches have little padding
    answers = transformers.pipeline("text-classification", SENTIMENT, device="cpu")(by_length, batch_size=8)
    theirs = [answers[by_length.index(text)] for text in texts]
    assert [case.predicted for case in result.cases] == [each["label"] for each in theirs]
    assert [case.confidence for case in result.cases] == pytest.approx([each["score"] for each in theirs], abs=1e-4)
    true, predicted = list(map(int, true)), [each["label"] == "POSITIVE" for each in theirs]
    assert (result.count, result.accuracy) == (436, metrics.accuracy_score(true, predicted))
    assert result.confusion.tolist() == metrics.confusion_matrix(true, predicted).tolist()
    assert [each.value for each in result.f1.values()] == metrics.f1_score(true, predicted, average=None).tolist()


def test_a_tied_minimal_pair_is_not_right_and_the_kind_of_judging_is_said(tiny, tmp_path):
    result = tiny().ours.evaluate([{"sentence1": line, "sentence2": line} for line in LINES[:3]])
    assert result.accuracy == 0
    assert "minimal pairs" in result.notes()[0]
    with pytest.raises(encoder.InputError, match="end the name with"):
        result.save_csv(tmp_path / "out.xlsx")
