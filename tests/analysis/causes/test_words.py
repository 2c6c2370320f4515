"""The words that a classifier leans on."""

from collections import Counter, defaultdict

import pytest

import encoder
from encoder import analysis
from tests import oracle

COLOURS = ("red", "green", "blue")
ROWS = [{"text": line, "label": COLOURS[n % 3]} for n, line in enumerate(oracle.LINES[:20])]


def one_by_one(model, rows, **options):
    """From the single-text AttnLRP, which other tests hold to an independent one."""
    sums, holders = defaultdict(Counter), defaultdict(set)
    for index, row in enumerate(rows):
        trace = model.run(row["text"], **options)
        answer, runner_up = trace.predictions()[0].labels[:2]
        scores = analysis.relevance(trace, metric=encoder.LogitDifference(answer, runner_up)).scores
        for word in analysis.shaded_words(trace, scores)[0]:
            if word.positions:
                text = word.text.strip().lower()
                sums[text].update({answer: word.score, runner_up: -word.score})
                holders[text].add(index)
    return sums, holders


@pytest.mark.parametrize(
    "family, options",
    [
        ("bert", {}),
        ("bert", {"knock_out": [(2, 1)], "mask": "causal"}),
        ("modernbert", {}),
        ("deberta-v2", {}),
        ("albert", {"layers": 2}),
    ],
)
def test_a_words_relevance_is_the_sum_of_its_rows_over_their_count_plus_ten(tiny, family, options):
    model = tiny(family, "SequenceClassification").ours
    words = model.words(ROWS, **options)
    sums, holders = one_by_one(model, ROWS, **options)
    assert words.tallies.keys() == sums.keys()
    for label in COLOURS:
        expected = {text: sums[text][label] / (len(holders[text]) + 10) for text in sums}
        for text in sums:
            assert words.word(text, label).relevance == pytest.approx(expected[text], abs=1e-4)
        top = words.top(label.upper(), 3)
        assert [each.text for each in top] == sorted(
            (each for each in expected if expected[each] > 0), key=expected.get
        )[::-1][:3]
        for each in top:
            labels = [ROWS[index]["label"] for index in holders[each.text]]
            assert (each.count, each.label_counts) == (len(labels), Counter(labels))
            assert each.label_share == labels.count(label) / len(labels)
    assert [case.index for case in words.rows("The")] == sorted(holders["the"])


def test_chinese_is_counted_in_whole_words_and_needs_no_labels(tiny):
    words = tiny("bert", "SequenceClassification").ours.words([{"text": "我喜欢这部电影。"}, {"text": "电影很难看"}])
    assert {"喜欢", "电影", "难看"} <= words.tallies.keys() and "电" not in words.tallies
    assert (found := words.word("电影", "red")).count == 2 and found.label_share is None
    assert [case.label for case in words.rows("电影")] == [None, None]


def test_a_label_may_be_the_tables_value_and_mistakes_are_named(tiny):
    model = tiny("bert", "SequenceClassification").ours
    words = model.words([row | {"label": COLOURS.index(row["label"])} for row in ROWS])
    assert words.top(2) == words.top("blue") != words.top("red")
    for call, message in [
        (lambda: words.top("mauve"), "red, green, blue"),
        (lambda: words.rows("zebra"), "No row holds"),
        (lambda: tiny().ours.words(ROWS), "load a classifier"),
    ]:
        with pytest.raises(encoder.InputError, match=message):
            call()
