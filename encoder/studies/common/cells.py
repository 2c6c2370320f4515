"""The pieces of blocks that several studies show: scores beside a baseline, a row's cells, and a page of rows."""

from collections.abc import Sequence
from typing import Any, TypeVar

from encoder.analysis.blocks import Button, Choose, Row, Score, Text
from encoder.catalogue import say
from encoder.tasks.estimates import Estimate
from encoder.tasks.scoring import Case, Scoring

SHOWN_CHARACTERS = 240
PAGE_ROWS = 10
Listed = TypeVar("Listed")


def header(language: str, *keys: str) -> list[str]:
    return [say(key, language) for key in keys]


def shortened(text: str) -> str:
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 1]}…"


def texts_of(row: Any) -> str:
    """A row's text and any second text, in one cell."""
    return " ‖ ".join(map(shortened, filter(None, [row.text, row.pair])))


def answer(scoring: Scoring, case: Case, value: Any, language: str, other: Any = None) -> str:
    """A label or a prediction as text.

    A sentence's tags are shown only where they differ from `other`, or else only where they are wrong.
    """
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.3f}"
    if scoring.labels_words:
        sides = (value, other) if other else (case.label or value, case.predicted)
        words = zip(case.text.split(" "), value, *sides, strict=False)
        return shortened(", ".join(f"{word}: {tag}" for word, tag, first, second in words if first != second))
    if scoring.masks_positions:
        return say(f"listing.{value}", language)
    return shortened(scoring.spelt(value)) or say("listing.none", language)


def page_of(rows: Sequence[Listed], page: int, language: str) -> tuple[Sequence[Listed], Row]:
    """The rows on this page, and the line that says where the page is and turns it."""
    last_page = max(0, len(rows) - 1) // PAGE_ROWS
    page = min(page, last_page)
    first = page * PAGE_ROWS
    shown = rows[first : first + PAGE_ROWS]
    place = say("listing.place", language, first=first + 1, last=first + len(shown), count=len(rows))

    def turn(name: str, to: int) -> Button:
        action = Choose({"page": min(max(to, 0), last_page)})
        return Button(say(f"listing.{name}", language), action, id=f"{name}-page", is_disabled=not 0 <= to <= last_page)

    status = Text(place if rows else say("listing.nothing", language), "status")
    turns = [turn("previous", page - 1), turn("next", page + 1)] if last_page else []
    return shown, Row([status, *turns], style="row navigation")


def interval(estimate: Estimate, language: str) -> str:
    return estimate.interval(language)


def baseline_name(result: Any, language: str, otherwise: str = "evaluate.plain") -> str:
    """The other model's name, or the words of the key `otherwise` if the baseline is this model's own."""
    if result.baseline and result.basis.against:
        return result.baseline.basis.model.rstrip("/").split("/")[-1]
    return say(otherwise, language)


def scores_beside_baseline(result: Any, baseline: str, language: str) -> list[Score]:
    """Each of a result's `scores` beside its `baseline`'s, and then the paired `difference` of the chief one."""
    before = result.baseline.scores if result.baseline else {}
    shown = [
        Score(
            say(f"score.{name}", language),
            f"{estimate.value:.3f}",
            interval(estimate, language),
            say("evaluate.before", language, model=baseline, value=before[name].value) if name in before else None,
            id=f"score-{name.partition('@')[0]}",
        )
        for name, estimate in result.scores.items()
    ]
    if difference := result.difference:
        name = say("difference.of", language, score=shown[0].name)
        reach = difference.interval(language, signed=True)
        shown.append(Score(name, f"{difference.value:+.3f}", reach, difference.reading(language), id="difference"))
    return shown
