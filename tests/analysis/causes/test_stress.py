"""The same rows under changes that should not matter."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import encoder
from encoder.studies.stress.changes import change_for, name_groups
from tests import oracle

LINES = [line for line in oracle.LINES if re.search("[a-z]{4}", line)]
COLOURS = ("red", "green", "blue")
ROWS = [{"text": line, "label": COLOURS[n % 3]} for n, line in enumerate(LINES[:30])]
CHINESE = {"text": "这部电影很好看", "label": "red"}


def changed(name, text, seed=0):
    return change_for(name).of(text, seed)


def backwards(text):
    return " ".join(reversed(text.split()))


@pytest.fixture(scope="module")
def model(tiny):
    """Its first layer's answers vary with the text."""
    return tiny("bert", "SequenceClassification").ours


@pytest.mark.parametrize(
    "name, text, expected",
    [
        ("case", "Good film", "GOOD FILM"),
        ("case", "GOOD", "good"),
        ("case", "很好", "很好"),
        ("punctuation", "Well, it's 3.5 stars... really!", "Well it's 3.5 stars really"),
        ("punctuation", "a fine , quiet film .", "a fine quiet film"),
        ("punctuation", "很好，真的。", "很好真的"),
        ("punctuation", "很好", "很好。"),
        ("typos", "很好看的电影", "很好看的电影"),
        ("names", "Johnson will mark it", "Johnson will mark it"),
        ("add:Hi, all:", "fine", "Hi, all: fine"),
        ("ADD： 说实话，", "很好", "说实话，很好"),
        ("remove:cat", "Cat, the cat scattered a cat.", ", the scattered a."),
        ("remove:电影", "这部电影很好，电影院不好", "这部很好，电影院不好"),
        ("remove:iphone", "我的iPhone坏了", "我的坏了"),
        ("remove:don't", "I don’t, so don't-care", "I, so -care"),
        ("remove:!", "wow! no", "wow no"),
        ("remove:a.b", "axb a.b", "axb"),
    ],
)
def test_each_change_does_what_its_name_says(name, text, expected):
    assert changed(name, text) == expected


@given(st.integers(0, 2**32 - 1))
def test_a_typo_keeps_the_ends_of_a_word_and_names_are_swapped_within_their_group(seed):
    text = "the weather in autumn is really lovely"
    (slip,) = [
        pair for pair in zip(text.split(), changed("typos", text, seed).split(), strict=True) if pair[0] != pair[1]
    ]
    assert slip[0][0] + slip[0][-1] == slip[1][0] + slip[1][-1] and abs(len(slip[0]) - len(slip[1])) <= 1
    first, second, third, again = changed("names", "Anna john Mary ANNA", seed).split()
    women, men, _, boys, _ = name_groups()
    assert {first, third} <= set(women) and first not in ("Anna", third) and again == first.upper()
    assert second.islower() and second.title() in set(men) - {"John"}
    assert changed("names", "我和小明去", seed)[2:4] in set(boys) - {"小明"}


def test_a_test_equals_two_evaluations_of_the_rows_that_it_applies_to(model):
    rows = [*ROWS, CHINESE]
    stress = model.stress(rows, ["typos", backwards, "add:no"], layers=1)
    before = model.evaluate(ROWS, layers=1)
    for name in ("typos", backwards):
        test = stress[name]
        now = model.evaluate([row | {"text": changed(name, row["text"])} for row in ROWS], layers=1)
        pairs = list(zip(before.cases, now.cases, strict=True))
        assert (test.count, test.left_out) == (30, 1)
        assert [(each.text, each.predicted) for each in test.cases] == [
            (each.text, each.predicted) for each in now.cases
        ]
        assert {each.index for each in test.flipped} == {a.index for a, b in pairs if a.predicted != b.predicted}
        assert [each.index for each in test.broken] == [a.index for a, b in pairs if a.is_right and not b.is_right]
        assert test.difference.value == pytest.approx(now.accuracy - before.accuracy)
    assert stress["backwards"].flipped and stress["add: no"].left_out == 0
    assert len(stress.table()) == 91 and "add:no" in stress.basis.describe()


def test_the_seed_decides_the_typos_and_the_order_of_the_rows_does_not(model):
    def texts(rows, **options):
        return {each.text for each in model.stress(rows, "typos", **options)["typos"].cases}

    assert texts(ROWS) == texts(ROWS[::-1]) != texts(ROWS, seed=1)


def test_without_labels_it_counts_the_same_flips(model):
    labelled, bare = (
        model.stress(rows, backwards, layers=1)[backwards] for rows in (ROWS, [{"text": row["text"]} for row in ROWS])
    )
    assert [each.index for each in bare.flipped] == [each.index for each in labelled.flipped] != []
    assert (bare.difference, bare.broken, bare.cases[0].label) == (None, [], None)


def test_a_change_that_applies_nowhere_says_so(model):
    stress = model.stress([CHINESE])
    assert list(stress) == ["typos", "case", "punctuation", "names"]
    assert (stress["typos"].count, stress["typos"].flip_rate, stress["typos"].difference) == (0, None, None)
    assert "typos: It applies to none" in stress.report() and stress["punctuation"].count == 1


def test_a_tagger_keeps_its_words_and_a_question_its_passage(tiny):
    rows = [{"tokens": ["dogs", "chase", "cats", "."], "tags": ["red", "blue", "red", "green"]}]
    stress = tiny("bert", "TokenClassification").ours.stress(rows, ["typos", "punctuation", "add:so"])
    assert [test.count for test in stress.tests.values()] == [1, 0, 0]
    asked = [{"question": "which animal", "context": "the animal sat", "answer": "animal"}]
    (case,) = tiny("bert", "QuestionAnswering").ours.stress(asked, "case")["case"].cases
    assert (case.text, case.pair) == ("WHICH ANIMAL", "the animal sat")


def test_two_lambdas_are_two_tests_and_mistakes_are_named(model):
    assert len(model.stress(ROWS[:2], [lambda text: text + " a", lambda text: None]).tests) == 2
    for changes, message in [
        ("typo", "typos, case"),
        ([], "no change"),
        ("add:", "add:PHRASE"),
        (len, "must return a text"),
    ]:
        with pytest.raises(encoder.InputError, match=message):
            model.stress(ROWS[:2], changes)


def test_a_name_stays_in_a_question_whose_passage_has_it(tiny):
    rows = [
        {"question": "where is mary", "context": f"{who} sat on the mat", "answer": "mat"} for who in ("mary", "she")
    ]
    assert [case.index for case in tiny("bert", "QuestionAnswering").ours.stress(rows, ["names"])["names"].cases] == [1]
