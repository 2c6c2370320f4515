"""Scores by slice, and the paired difference of two models."""

import csv
import io
import json

import numpy as np
import pandas
import pytest
from scipy.stats import binom, bootstrap, spearmanr
from seqeval.metrics import f1_score as entity_f1
from sklearn.metrics import accuracy_score, f1_score

import encoder
from encoder.tasks import differences
from tests import oracle

COLOURS = ("red", "green", "blue")
ROWS = [
    {"text": line, "label": COLOURS[n % 3], "source": ("wire", "blog", "Wire ", None)[n % 4], "year": 1980 + n}
    for n, line in enumerate(oracle.LINES[:40])
]


@pytest.fixture(scope="module")
def model(tiny):
    return tiny("bert", "SequenceClassification").ours


def test_each_slice_has_the_scores_of_its_own_rows_and_the_weakest_is_first(model):
    frame = pandas.DataFrame(ROWS)
    result = model.evaluate(frame, by="SOURCE")
    frame["predicted"] = [case.predicted for case in result.cases]
    groups = dict(list(frame.groupby(frame.source.fillna("").str.strip().str.lower())))
    assert {name.lower() for name in result.slices} == groups.keys() == {"wire", "blog", ""}
    for name, part in result.slices.items():
        rows = groups[name.lower()]
        assert [case.index for case in part.cases] == list(rows.index) and part.count == len(rows)
        assert part.accuracy == pytest.approx(accuracy_score(rows.label, rows.predicted))
        assert part.scores["f1"].value == pytest.approx(f1_score(rows.label, rows.predicted, average="macro"))
        assert f"{len(rows)} of {len(rows)} rows · slice" in part.basis.describe()
    accuracies = [part.accuracy for part in result.slices.values()]
    assert accuracies == sorted(accuracies) and len(set(accuracies)) > 1
    assert json.loads(json.dumps(result.summary()))["slices"]["blog"]["count"] == 10
    assert [row["slice"] for row in csv.DictReader(io.StringIO(result.to_csv().decode("utf-8-sig")))][1] == "blog"


def test_lengths_and_measurements_are_cut_into_ranges_that_hold_their_rows(model):
    lengths = [len(model.plan(row["text"]).tokens) for row in ROWS]
    for by, values in (("length", lengths), ("year", [row["year"] for row in ROWS])):
        slices = model.evaluate(ROWS, by=by).slices
        assert 3 <= len(slices) <= 5
        for name, part in slices.items():
            low, high = int(name.split("–")[0]), int(name.split("–")[-1])
            assert [case.index for case in part.cases] == [at for at, each in enumerate(values) if low <= each <= high]


def test_a_list_puts_its_row_in_several_slices_and_a_column_called_length_wins(model):
    rows = [row | {"topics": ["a", "b"][: 1 + n % 2], "length": "short"} for n, row in enumerate(ROWS)]
    assert {name: part.count for name, part in model.evaluate(rows, by="topics").slices.items()} == {"a": 40, "b": 20}
    assert list(model.evaluate(rows, by="length").slices) == ["short"]
    assert model.evaluate(rows).slices == {}


def test_a_column_that_is_absent_or_is_an_id_is_refused(model):
    with pytest.raises(encoder.InputError, match="label, source, year"):
        model.evaluate_steps(ROWS, by="sauce")
    with pytest.raises(encoder.InputError, match="300 values"):
        model.evaluate([ROWS[0] | {"id": f"row {n}"} for n in range(300)], by="id")


def test_the_difference_is_this_minus_the_baseline_in_the_whole_and_in_each_slice(model):
    result = model.evaluate(ROWS, by="source", layers=1)
    plain = model.evaluate(ROWS, by="source")
    assert result.difference.value == pytest.approx(result.accuracy - plain.accuracy) and result.difference.value
    assert result.difference.low < result.difference.value < result.difference.high and plain.difference is None
    for name, part in result.slices.items():
        assert part.difference.value == pytest.approx(part.accuracy - plain.slices[name].accuracy)
    assert result.difference.signed() in result.report()


def test_two_settings_are_compared_on_the_same_rows_only(model):
    one, two = (model.evaluate(ROWS, layers=layers) for layers in (1, 2))
    both = one.compared_with(two)
    assert both.difference.value == pytest.approx(one.accuracy - two.accuracy)
    assert any("layers: 2" in note for note in both.notes())
    with pytest.raises(encoder.InputError, match="not of the same rows"):
        one.compared_with(model.evaluate(ROWS[::-1]))


@pytest.mark.parametrize("changed", [3, 6, 10, 25, 60, 200])
def test_equal_models_are_called_different_about_one_time_in_twenty_at_most(changed):
    """Exactly, as each changed row is as likely to be fixed as broken."""

    def is_called_different(fixed):
        ours = [True] * fixed + [False] * (changed - fixed) + [True] * (436 - changed)
        return differences.of_proportions(ours, [not each for each in ours[:changed]] + ours[changed:]).excludes_zero

    assert sum(binom.pmf(fixed, changed, 0.5) for fixed in range(changed + 1) if is_called_different(fixed)) < 0.06
    assert is_called_different(changed) == (changed >= 6)  # as by the exact sign test


def test_the_intervals_of_means_and_correlations_are_scipys_paired_bootstrap():
    generator = np.random.default_rng(1)
    true, noise, more = generator.normal(size=(3, 300))
    ours, theirs = true + noise, true + noise + 0.8 * more

    def scipys(statistic, *samples):
        found = bootstrap(
            samples, statistic, paired=True, vectorized=False, method="percentile", n_resamples=999, rng=0
        )
        return pytest.approx([statistic(*samples), *found.confidence_interval], abs=0.015)

    of_means = differences.of_ratios([(each, 1) for each in ours], [(each, 1) for each in theirs])
    assert list(vars(of_means).values()) == scipys(lambda a, b: a.mean() - b.mean(), ours, theirs)
    of_ranks = differences.of_correlations(true, ours, theirs)
    expected = scipys(lambda x, a, b: spearmanr(x, a)[0] - spearmanr(x, b)[0], true, ours, theirs)
    assert list(vars(of_ranks).values()) == expected
    assert not differences.of_ratios([(1, 1)] * 3, [(0, 1)] * 3).excludes_zero


def test_a_taggers_difference_is_that_of_its_entity_f1(tmp_path):
    oracle.save_tiny(tmp_path, head="TokenClassification", id2label=dict(enumerate(["O", "B-X", "I-X"])))
    tagger = encoder.load(tmp_path, "cpu")
    rows = [{"tokens": line.split()[:4], "tags": ["B-X", "O", "B-X", "I-X"]} for line in oracle.LINES[:30]]
    result = tagger.evaluate(rows, layers=1)
    now, before = (
        entity_f1([list(each.label) for each in side.cases], [list(each.predicted) for each in side.cases])
        for side in (result, result.baseline)
    )
    assert result.difference.value == pytest.approx(now - before) and now != before


def test_dates_and_decimal_commas_are_cut_into_ranges_and_tiny_slices_get_a_caveat(model):
    frame = pandas.DataFrame(ROWS).assign(price=[f"{n},49" for n in range(40)], id=[f"n{n}" for n in range(40)])
    frame["day"] = pandas.date_range("2024-01-01", periods=40).strftime("%Y-%m-%d")
    for by, first in {"price": "0.49–7.49", "day": "2024-01-01–2024-01-08"}.items():
        result = model.evaluate(frame, by=by)
        assert len(result.slices) == 5 and result.slices[first].count == 8 and not result.caveats()
    assert "only a row or two" in model.evaluate(frame, by="id").report()


def test_a_file_is_compared_with_the_same_rows_in_memory(model, tmp_path):
    pandas.DataFrame(ROWS).to_csv(tmp_path / "rows.csv", index=False)
    compared = model.evaluate(ROWS).compared_with(model.evaluate(tmp_path / "rows.csv"))
    assert compared.paired.count == 40 and compared.difference.value == 0


def test_numbers_that_two_models_would_read_differently_are_asked_about(model, tmp_path):
    oracle.save_tiny(tmp_path, head="SequenceClassification", id2label=dict(enumerate(reversed(COLOURS))))
    other, numbered = encoder.load(tmp_path, "cpu"), [row | {"label": n % 3} for n, row in enumerate(ROWS)]
    with pytest.raises(encoder.InputError, match=r"another order.*labels="):
        model.evaluate(numbered, against=other)
    named = model.evaluate(numbered, against=other, labels=dict(enumerate(COLOURS)))
    assert named.baseline.accuracy == other.evaluate(ROWS).accuracy
    assert "as given" not in model.evaluate(numbered, against=model).report()


def test_a_difference_of_a_few_rows_says_that_they_are_too_few():
    difference = differences.of_ratios([(1, 1)] * 6, [(0, 1)] * 6)
    assert "too few" in difference.reading()
    assert difference.interval(signed=True) == "too few rows"
    assert "1.000 to" not in difference.verdict("accuracy")
