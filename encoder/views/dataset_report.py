"""A dataset's results as one HTML page that works offline, for somebody who does not have the model."""

from collections.abc import Iterator, Sequence
from functools import singledispatch
from html import escape
from typing import Any, TypeAlias

from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs
from torch import Tensor

from encoder.analysis.attribution.shading import stretches_of
from encoder.analysis.causes.blame import Blame
from encoder.analysis.causes.stress import Stress
from encoder.analysis.causes.words import Words
from encoder.analysis.datasets.circuits import CircuitCurve, HeadScores
from encoder.analysis.datasets.corpus import CorpusReport
from encoder.analysis.datasets.evaluation import Evaluation
from encoder.analysis.datasets.probes import Probing
from encoder.analysis.datasets.pruning import Importance, PruningCurve
from encoder.analysis.results import Result, as_text, with_header
from encoder.analysis.retrieval.measures import NAMES
from encoder.analysis.retrieval.retrieval import Retrieval
from encoder.catalogue import ASSETS, say, wording
from encoder.checkpoints.tokenizer import Encoded
from encoder.errors import expect
from encoder.inputs.picture_files import StoredPicture
from encoder.views import causes, corpus, evaluation, model_parts, pictures
from encoder.views import dataset_tables as tables
from encoder.views.attributions import shaded_lines
from encoder.views.dataset_tables import Table
from encoder.views.exports import embedded

SHOWN = 10  # examples, words or rows in a list
SHOWN_QUERIES = 5
SHOWN_LABELS = 8
TABLE_ROWS = 200
Part: TypeAlias = str | Figure | Table  # a string is HTML already
TITLES = {
    Evaluation: "evaluate",
    Words: "words",
    Stress: "stress",
    Blame: "blame",
    Retrieval: "retrieve",
    Importance: "prune",
    PruningCurve: "prune",
    HeadScores: "circuit",
    CircuitCurve: "circuit",
    Probing: "probe",
    CorpusReport: "corpus",
}


def dataset_report(*results: Result, language: str = "en") -> str:
    """A section for each result, under what it was computed on."""
    sections = []
    for result in results:
        expect("dataset_report", result, Result)
        title = next((say(f"study.{name}", language) for kind, name in TITLES.items() if isinstance(result, kind)), "")
        basis = result.basis.describe(language)
        notes = [tag("p", each, "notice") for each in dict.fromkeys([basis, *result.notes(language)])]
        parts = parts_of(result, language) if result.basis.measured or not result.basis.data else ()
        sections.append(f"<section>{tag('h2', title, 'study')}{''.join(map(as_html, [*notes, *parts]))}</section>")
    template = (ASSETS / "report.html").read_text(encoding="utf-8")
    content = f"<script>{get_plotlyjs()}</script>{''.join(sections)}"
    return template.format(language=language, basis="", facts="", caution="", charts=content)


def tag(name: str, text: object, kind: str = "") -> str:
    return f'<{name} class="{kind}" dir="auto">{escape(str(text))}</{name}>'


def as_html(part: Part) -> str:
    if isinstance(part, Table):
        rows = [[tag("th", name) for name in part.header], *([tag("td", cell) for cell in row] for row in part.rows)]
        body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
        return f'<div class="scroll"><table>{body}</table></div>'
    return part if isinstance(part, str) else embedded(part, with_library=False, is_in_section=True)


def heading(key: str, language: str, **values: object) -> str:
    """With the sentence that says how to read what follows."""
    return tag("h3", say(key, language, **values)) + tag("p", say(f"{key}.read", language, **values))


def scores_of(result: Evaluation | Retrieval, language: str) -> Iterator[Part]:
    before = result.baseline.scores if result.baseline else {}
    names = tables.header(language, "report.score", "report.value", *(["listing.baseline"] if before else []))
    rows = [
        [
            say(f"score.{name}", language),
            each.describe(language),
            before[name].describe(language) if name in before else "",
        ]
        for name, each in result.scores.items()
    ]
    yield Table(names, [row[: len(names)] for row in rows])
    if result.difference:
        yield tag("p", result.difference.verdict(rows[0][0], language), "verdict")


@singledispatch
def parts_of(result: Result, language: str) -> Iterator[Part]:
    """Any result has its table."""
    if rows := with_header(result.table()[:TABLE_ROWS]):
        yield Table(rows[0], [list(map(as_text, row)) for row in rows[1:]])


@parts_of.register
def _(result: Evaluation, language: str) -> Iterator[Part]:
    yield from scores_of(result, language)
    if any(part.scores for part in result.slices.values()):
        yield from (causes.slices(result, language=language), tables.slices_table(result, language))
    if result.confusion is not None:
        yield evaluation.confusion(result, language=language)
    elif result.accuracy is None:
        yield evaluation.predicted_numbers(result, language=language)
    if result.f1:
        rows = [[label, each.describe(language)] for label, each in result.f1.items()]
        yield from (heading("evaluate.f1", language), Table([say("source.label", language), "F1"], rows))
    if not (worst := [case for case in result.worst_first[:SHOWN] if not case.is_right]):
        return
    shading = result.shade.value(worst) if result.shade.value else {}
    key = "report.unshaded" if not shading else "report.numbers" if result.accuracy is None else "report.errors"
    yield heading(wording(key, isinstance(worst[0].text, StoredPicture)), language)
    for case in worst:
        label, predicted = (
            tables.answer(result.scoring, case, each, language) for each in (case.label, case.predicted)
        )
        facts = tag("small", say("report.case", language, row=case.row, label=label, predicted=predicted))
        shown = [shaded(*each) for each in shading.get(case.row, ())]
        plain = [tag("p", text) for text in (case.text, case.pair) if text]
        yield f'<div class="case">{facts}{"".join(shown or plain)}</div>'


def shaded(text: Encoded, scores: Tensor) -> str:
    if text.picture is None:
        return shaded_lines(stretches_of(text, scores))
    images = text.picture.image, pictures.tinted(text.picture, scores)
    return tag("p", text.picture.name) + "".join(f'<img alt="" src="{pictures.data_address(each)}">' for each in images)


@parts_of.register
def _(result: Words, language: str) -> Iterator[Part]:
    for label in result.labels:
        if top := result.top(label, causes.MOST_WORDS):
            has_room = len(result.labels) <= SHOWN_LABELS
            yield causes.words(result, label, language=language) if has_room else tag("h3", label)
            yield tables.words_table(top, language)


@parts_of.register
def _(result: Stress, language: str) -> Iterator[Part]:
    if any(test.count for test in result.tests.values()):
        yield causes.stress(result, language=language)
    yield tables.stress_table(result, language)
    for name, test in result.tests.items():
        if test.flips:
            yield heading("stress.examples", language, change=causes.change_name(name, language))
        for then, now in test.flips[:SHOWN_QUERIES]:
            first = tables.answer(result.scoring, then, then.predicted, language, now.predicted)
            second = tables.answer(result.scoring, now, now.predicted, language, then.predicted)
            texts = [(old, new) for old, new in ((then.text, now.text), (then.pair, now.pair)) if old and new]
            facts = tag("small", say("report.flip", language, row=now.row, before=first, now=second))
            yield f'<div class="case">{facts}{"".join(marked(*each) for each in texts)}</div>'


def marked(before: str, after: str) -> str:
    stretches = (escape(text) if how == "same" else tag(how, text) for how, text in tables.edits(before, after))
    return f'<p dir="auto">{"".join(stretches)}</p>'


@parts_of.register
def _(result: Blame, language: str) -> Iterator[Part]:
    yield f'<div class="case">{tag("p", " ‖ ".join(filter(None, [result.asked.text, result.asked.pair])))}</div>'
    yield tag("p", say("blame.answer", language, **result.summary()), "verdict")
    for name, rows in (("gradient", result.rows), ("state", result.similar_rows)):
        yield from (heading(f"blame.{name}", language), tables.blame_table(rows[:SHOWN], result.scoring, language))
    yield causes.blame(result, language=language)


@parts_of.register
def _(result: Retrieval, language: str) -> Iterator[Part]:
    yield from scores_of(result, language)
    yield causes.queries(result, language=language)
    for query in result.worst_first[:SHOWN_QUERIES]:
        yield tag("h3", f"{query.id}: {query.text}") + tag("p", f"nDCG@10 {query.scores[NAMES[0]]:.3f}")
        for name in ("retrieved", "missed"):
            if documents := getattr(query, name)[:SHOWN_QUERIES]:
                yield from (tag("h4", say(f"retrieve.{name}", language)), tables.documents_table(documents, language))


@parts_of.register(Importance)
@parts_of.register(PruningCurve)
@parts_of.register(HeadScores)
@parts_of.register(CircuitCurve)
@parts_of.register(Probing)
@parts_of.register(CorpusReport)
def _(result: Result, language: str) -> Iterator[Part]:
    """A study of the model's parts has its charts, and then its table."""
    drawn: Sequence[object] = [getattr(result, "curve", None), result]
    yield from (
        view(each, language=language) for each in drawn for kind, view in CHARTS.items() if isinstance(each, kind)
    )
    yield from parts_of.dispatch(Result)(result, language)


CHARTS: dict[type, Any] = {
    Importance: model_parts.importance,
    PruningCurve: model_parts.pruning_curve,
    HeadScores: model_parts.circuit,
    CircuitCurve: model_parts.circuit_curve,
    Probing: model_parts.probing,
    CorpusReport: corpus.clusters,
}
