"""A result says what it rests on, and claims no more than it has measured."""

import csv
import io
import json
import subprocess
import sys

import pytest
import torch

import encoder
from encoder import views
from encoder.analysis import Ranking
from encoder.tasks import scores
from tests import oracle
from tests.analysis.test_evaluation import SENTIMENT
from tests.live import ROOT

SQUAD = "distilbert/distilbert-base-cased-distilled-squad"
QUESTION, PASSAGE = "Where did Ida move to?", "Sam was born in Oslo. Ida grew up in Rome, and then she moved to Oslo."


@pytest.fixture
def classifier(tiny):
    return tiny("bert", "SequenceClassification").ours


def outputs_of(result):
    return [result.report(), repr(result), json.dumps(result.to_json()), result.to_csv().decode()]


def test_long_rows_are_cut_by_default_and_every_output_says_how_many(classifier):
    rows = [{"text": "a cat " * (1 if n < 2 else 200), "label": "red"} for n in range(11)]
    cut, whole = classifier.evaluate(rows), classifier.evaluate(rows, truncate=False)
    assert (cut.count, cut.cut_rows, whole.count) == (11, list(range(3, 12)), 2)
    assert cut.cases[-1].confidence == pytest.approx(
        classifier.run(rows[-1]["text"], truncate=True).predictions()[0].values[0], abs=1e-5
    )
    assert all("cut to the model's length: 9" in each for each in outputs_of(cut))
    assert all("left out as too long: 9" in each for each in outputs_of(whole))


def test_a_stopped_evaluation_is_marked_and_is_a_fair_sample(classifier):
    rows = [{"text": "cat " * (1 + n // 5), "label": "red" if n < 250 else "blue"} for n in range(500)]
    step = next(step for step in classifier.evaluate_steps(rows) if step.done >= 85)
    assert all("Partial" in each for each in outputs_of(step.result))
    mean_index = sum(case.index for case in step.result.cases) / step.result.count
    assert abs(mean_index - 250) < 50  # three standard errors of a random sample
    assert not any("Partial" in each for each in outputs_of(classifier.evaluate(rows[240:260])))


def test_every_study_is_partial_until_its_last_step(tiny, classifier):
    rows = [{"text": line, "label": ("red", "blue")[n % 2]} for n, line in enumerate(oracle.LINES[:12])]
    pairs = [{"clean": "a cat [MASK]", "corrupt": "a dog [MASK]", "target": "sat", "other": "on"}] * 2
    studies = [classifier.evaluate_steps(rows, layers=2), classifier.prune_steps(rows), classifier.probe_steps(rows)]
    for steps in [*studies, tiny().ours.circuit_steps(pairs)]:
        *_, last = steps = list(steps)
        assert b"Partial" in steps[0].result.to_csv()
        assert last.result.settings["complete"]


def test_a_few_rows_give_no_interval_of_no_width():
    (by_label, mean) = scores.label_f1([["a"], ["a"], ["b"], ["b"]], [["a"], ["a"], ["b"], ["b"]])
    assert (mean.value, mean.high) == (1, pytest.approx(1))
    assert by_label["a"].low < mean.low < 0.6
    found = scores.correlations(torch.tensor([1.0, 2]).numpy(), torch.tensor([3.0, 5]).numpy())["spearman"]
    assert (found.low, found.high) == (-1, 1)


def test_a_circuits_chart_shows_exact_shares_and_calls_the_rest_estimates(tiny):
    pairs = [{"clean": "a cat [MASK]", "corrupt": "a dog [MASK]", "target": "sat", "other": "on"}]
    circuit = tiny().ours.circuit(pairs)
    assert "estimates" in views.circuit(circuit).layout.meta["caption"]
    exact = circuit.verify(3)
    figure = views.circuit(circuit)
    assert [figure.data[0].z[head] for head in exact] == pytest.approx(list(exact.values()), abs=1e-6)
    assert (len(figure.layout.shapes), "Estimated" in figure.data[0].colorbar.title.text) == (3, True)
    assert "Estimated" not in views.circuit(circuit, 3).data[0].colorbar.title.text


def test_words_that_stand_twice_in_a_passage_must_say_which_is_meant():
    model = oracle.load_or_skip(SQUAD)
    (answer,) = model.run(QUESTION, PASSAGE).predictions()
    with pytest.raises(encoder.InputError, match=r"2 times.*Oslo #2"):
        model.score(QUESTION, encoder.Logit("Oslo"), pair=PASSAGE)
    first, second = (model.score(QUESTION, encoder.Logit(f"Oslo #{n}"), pair=PASSAGE) for n in (1, 2))
    assert first < second == pytest.approx(answer.scores[0], abs=1e-4)


def test_a_rejected_answer_is_tested_by_its_logit():
    model, text = oracle.load_or_skip(SENTIMENT), "A dull, lifeless and badly acted film."
    rejected, accepted = (model.faithfulness(text, label, methods=["lrp"]) for label in ("POSITIVE", "NEGATIVE"))
    assert (type(rejected.metric), type(accepted.metric)) == (encoder.Logit, encoder.Probability)
    assert abs(rejected.falls["random"]) > 0.1
    assert type(model.faithfulness(["A fine film.", text], "POSITIVE", methods=["lrp"]).metric) is encoder.Logit


def test_ranks_need_no_table_of_all_pairs_and_equal_scores_share_one():
    basis = encoder.Basis(model="any")
    assert Ranking(list("abcd"), torch.tensor([[1.0, 3, 3, 0]]), None, basis=basis).ranks.tolist() == [[3, 1, 1, 4]]
    many = Ranking([], torch.arange(300_000.0)[None], None, basis=basis)  # whose pairs would take 90 GB
    assert many.ranks[0, [0, -1]].tolist() == [300_000, 1]


@pytest.mark.parametrize("metric", [None, encoder.Logit(target=1)])
def test_a_ranking_says_what_it_was_computed_on_in_every_export(tiny, tmp_path, metric):
    model, _, _ = tiny(head="SequenceClassification" if metric else "MaskedLM")
    passages = ["the dog", "cat " * (model.config.max_tokens + 5), "the cat saw a dog"]
    ranking = model.rank("the cat", passages, metric=metric, layers=2, knock_out=[(1, 0)], truncate=True)
    basis = ranking.basis
    assert (basis.text, basis.pair, basis.layers, len(basis.interventions)) == ("the cat", None, 2, 1)
    assert basis.cut_tokens == (10 if metric else 7)  # the five, the special tokens, and the query of a pair
    assert (basis.metric is None) == (metric is None)
    rows = list(csv.DictReader(io.StringIO(ranking.to_csv().decode("utf-8-sig"))))
    assert [(row["rank"], row["passage"]) for row in rows] == [
        (str(rank), passages[index]) for rank, index in enumerate(ranking.scores.argsort(descending=True), 1)
    ]
    ranking.write_html(tmp_path / "ranking.html")
    drawn = views.ranking(ranking).layout.meta["basis"]
    for export in (rows[0]["settings"], ranking.report(), drawn, (tmp_path / "ranking.html").read_text("utf-8")):
        assert basis.describe() in export


def test_a_report_of_many_labels_lists_the_commonest_confusions(tmp_path):
    oracle.save_tiny(tmp_path, "bert", "SequenceClassification", id2label={n: f"class{n}" for n in range(500)})
    rows = [{"text": oracle.LINES[n % 40], "label": f"class{n}"} for n in range(500)]
    report = encoder.load(tmp_path, "cpu").evaluate(rows).report()
    assert "commonest confusions" in report
    assert len(report) < 5_000


def test_a_result_of_the_wrong_kind_is_refused_by_name(classifier):
    observation = encoder.observe(torch.nn.MultiheadAttention(8, 2), *[torch.ones(3, 8)] * 3)
    evaluation = classifier.evaluate([{"text": "a", "label": "red"}])
    for function, given, kind in [
        (views.matches, classifier.explain_similarity("a", "b"), "Matching"),
        (views.report, evaluation, "Trace"),
        (views.probing, evaluation, "Probing"),
        (encoder.analysis.head_statistics, observation, "Trace"),
    ]:
        with pytest.raises(encoder.InputError, match=f"{function.__name__} takes a result of the class {kind}"):
            function(given)


@pytest.mark.thorough
def test_the_command_ends_quietly_when_its_reader_has_had_enough():
    command = [sys.executable, "-m", "encoder", "run", "cat " * 60, "--model", "tutorial", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert process.stderr.read() == b""
