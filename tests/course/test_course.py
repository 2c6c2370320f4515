"""The shape of the built-in course, and the guard that keeps its claims checked."""

from importlib import import_module

import pytest

from encoder.service.lessons import course, plain_text
from tests.course.claims import CheckedStep

LANGUAGES = ("en", "zh")
NAMES = [
    *("tokens", "embeddings", "positions", "cell", "softmax", "masks"),
    *("heads", "feed-forward", "residuals", "depth", "learning", "rotary", "today"),
    *("context", "senses", "bias", "circuit", "shortcut", "patches", "distance"),
]
# What fits the panel, as a body and as a response: words in English, characters in Chinese.
ROOM = {"en": (55, 40), "zh": (110, 80)}


def size(blocks, language):
    text = " ".join(map(plain_text, blocks))
    return len(text.split() if language == "en" else text.replace(" ", ""))


def test_both_languages_have_the_same_lessons_and_steps():
    english, chinese = ([(name, len(lesson.steps)) for name, lesson in course(each).items()] for each in LANGUAGES)
    assert english == chinese
    assert [name for name, _ in english] == NAMES


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("name", NAMES)
def test_every_step_points_asks_and_responds(language, name):
    steps = course(language)[name].steps
    body_room, response_room = ROOM[language]
    assert {bool(step.choices) for step in steps} == {True, False}
    for index, step in enumerate(steps):
        assert step.look_at
        assert step.choices or step.goal or step.job
        assert 0 < size(step.body, language) <= body_room
        for response in [choice.response for choice in step.choices] or [step.response]:
            assert 0 < size(response, language) <= response_room
        if step.goal:
            assert step.is_reached(step.ending) and not step.is_reached(step.page)
        assert "**" not in CheckedStep(language, name, index).prose  # emphasis can fail beside Chinese punctuation


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_lesson_has_its_claims_checked(language):
    tests = vars(import_module(f"tests.course.test_claims_{language}"))
    assert {f"test_{name.replace('-', '_')}" for name in course(language)} <= set(tests)


def test_the_guard_finds_what_is_unchecked():
    step = CheckedStep("en", "cell", 2)
    with pytest.raises(AssertionError, match="has no claim"):
        step.check_complete()
    with pytest.raises(AssertionError, match="does not say"):
        step.says("more than 0.5")
    with pytest.raises(AssertionError, match="is wrong to say"):
        step.claim("more than 0.99", False)
    step.says("more than 0.9")  # a part of a number does not cover it
    step.says("only about 2.3")
    assert step.unclaimed_numbers() == ["0.99", "0.001"]
    with pytest.raises(AssertionError, match="no claim on what the page shows"):
        step.check_complete()
    with pytest.raises(AssertionError, match="does not look at predictions"):
        step.shown.bars()
    with pytest.raises(AssertionError, match="unchecked numbers"):
        step.check_complete()
