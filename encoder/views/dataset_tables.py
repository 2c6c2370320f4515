"""The tables of a dataset's results, as plain cells. The page and the report both show these."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from re import findall
from typing import Any

from encoder.analysis.causes.blame import TrainingRow
from encoder.analysis.causes.stress import Stress
from encoder.analysis.causes.words import Word
from encoder.analysis.datasets.evaluation import Evaluation
from encoder.analysis.retrieval.retrieval import Document, Query, Retrieval
from encoder.catalogue import say
from encoder.tasks.scoring import Case, Scoring
from encoder.views.causes import change_name, slice_name

SHOWN_CHARACTERS = 240
CONTEXT_CHARACTERS = 60
NO_BREAK = "\N{NO-BREAK SPACE}"


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]


def header(language: str, *keys: str) -> list[str]:
    return [say(key, language) for key in keys]


def shortened(text: str) -> str:
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 1]}…"


def answer(scoring: Scoring, case: Case, value: Any, language: str, other: Any = None) -> str:
    """A label or a prediction. Of a sentence's tags, only those that differ from `other`, or else the wrong ones."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.3f}"
    if scoring.labels_words:
        sides = (value, other) if other else (case.label or value, case.predicted)
        words = zip(case.text.split(" "), value, *sides, strict=False)
        return shortened(", ".join(f"{word}: {tag}" for word, tag, first, second in words if first != second))
    if not scoring.needs_labels:
        return say(f"listing.{value}", language)
    return shortened(scoring.spelt(value)) or say("listing.none", language)


def kept_together(estimate: str) -> str:
    """A narrow column may break the line before the interval, and not within it."""
    value, _, interval = estimate.partition(" ")
    return f"{value} {interval.replace(' ', NO_BREAK)}"


def slices_table(result: Evaluation, language: str) -> Table:
    rows = [
        [
            slice_name(name, language),
            f"{part.count:,}",
            next((kept_together(each.describe(language)) for each in part.scores.values()), "–"),
        ]
        + ([kept_together(part.difference.signed(language)) if part.difference else "–"] if result.baseline else [])
        for name, part in result.slices.items()
    ]
    names = [*header(language, "slices.slice", "table.rows"), result.chief_name(language)]
    return Table(names + (header(language, "difference") if result.baseline else []), rows)


def words_table(words: list[Word], language: str) -> Table:
    def split(word: Word) -> str:
        commonest = sorted(word.label_counts.items(), key=lambda each: -each[1])
        return " · ".join(f"{label} {count:,}" for label, count in commonest[:4]) + (" …" if commonest[4:] else "")

    rows = [[each.text, f"{each.relevance:.3f}", f"{each.count:,}", split(each)] for each in words]
    count = 4 if any(each.label_counts for each in words) else 3
    names = header(language, "words.word", "words.relevance", "table.rows", "words.labels")
    return Table(names[:count], [row[:count] for row in rows])


def stress_table(result: Stress, language: str) -> Table:
    rows = [
        [
            change_name(name, language),
            f"{len(test.flips):,} / {test.count:,}" if test.count else "–",
            f"{test.left_out:,}",
            test.difference.signed(language) if test.difference else "–",
        ]
        for name, test in result.tests.items()
    ]
    names = header(language, "stress.change", "stress.flips", "stress.not_applied")
    if chief := next((name for test in result.tests.values() for name in test.scores), None):
        return Table([*names, say("stress.moved", language, score=say(f"score.{chief}", language))], rows)
    return Table(names, [row[:3] for row in rows])


def texts_of(row: Case | TrainingRow) -> str:
    return " ‖ ".join(map(shortened, filter(None, [row.text, row.pair])))


def cases_table(cases: list[Case], scoring: Scoring, language: str) -> Table:
    sides = ["label", "predicted"] if cases and cases[0].label is not None else ["predicted"]
    names = header(language, "listing.row", "listing.text.column", *(f"listing.{side}.column" for side in sides))
    rows = [
        [str(each.row), texts_of(each), *(answer(scoring, each, getattr(each, side), language) for side in sides)]
        for each in cases
    ]
    return Table(names, rows)


def queries_table(queries: list[Query], result: Retrieval, language: str) -> Table:
    chief = next(iter(result.scores))

    def row(query: Query) -> list[str]:
        before = [f"{result.before[query.id].scores[chief]:.3f}" if query.id in result.before else "–"]
        own = [query.id, shortened(query.text), *(f"{value:.3f}" for value in query.scores.values())]
        return own + (before if result.baseline else [])

    keys = [*(f"score.{name}" for name in result.scores), *(["listing.baseline"] if result.baseline else [])]
    return Table(header(language, "retrieve.id", "retrieve.query", *keys), list(map(row, queries)))


def blame_table(rows: list[TrainingRow], scoring: Scoring, language: str) -> Table:
    names = header(language, "listing.row", "listing.text.column", "listing.label.column", "blame.cosine")
    cells = [[str(each.row), texts_of(each), scoring.spelt(each.label), f"{each.score:.3f}"] for each in rows]
    return Table(names, cells)


def documents_table(documents: list[Document], language: str) -> Table:
    def row(each: Document) -> list[str]:
        grade = "–" if each.grade is None else f"{'✓' if each.grade > 0 else '✗'} {each.grade:g}"
        text = shortened(each.text) or say("retrieve.absent", language)
        return [str(each.rank or "> 100"), f"{each.id}: {text}", grade]

    return Table(header(language, "retrieve.rank", "retrieve.document", "retrieve.grade"), list(map(row, documents)))


def edits(before: str, after: str) -> list[tuple[str, str]]:
    """The changed text in stretches, each `"same"`, `"del"` or `"ins"`. A long unchanged one keeps only its ends."""
    first, second = (
        findall(r"[A-Za-zÀ-ӿ0-9]+|.", text[: 10 * SHOWN_CHARACTERS].replace("\n", " ")) for text in (before, after)
    )
    if before.lower() == after.lower():  # every word differs, and the new text says it all
        return [("same", shortened(after))]
    stretches = []
    for how, start, end, new_start, new_end in SequenceMatcher(None, first, second, autojunk=False).get_opcodes():
        old, new = "".join(first[start:end]), "".join(second[new_start:new_end])
        if how == "equal" and len(old) > 3 * CONTEXT_CHARACTERS:
            old = f"{old[:CONTEXT_CHARACTERS]} … {old[-CONTEXT_CHARACTERS:]}"
        stretches += [("same", old)] if how == "equal" else [("del", old), ("ins", new)]
    return [(how, text) for how, text in stretches if text]
