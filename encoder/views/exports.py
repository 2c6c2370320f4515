"""Files to take away."""

import csv
import io
from collections.abc import Iterable, Sequence
from html import escape

from plotly.graph_objects import Figure

from encoder.analysis.datasets.survey import CorpusReport
from encoder.analysis.one_trace.words import attention_map
from encoder.catalogue import ASSETS, say
from encoder.runs.interventions import Block, Intervention, KnockOut
from encoder.runs.trace import Trace
from encoder.views import activations, attention

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "＝", "＋", "－", "＠")


def spreadsheet(rows: Iterable[Iterable[object]]) -> bytes:
    """CSV in which text stays text. Its byte-order mark makes Excel read Chinese correctly."""
    buffer = io.StringIO()
    for row in rows:
        csv.writer(buffer).writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell for cell in row
        )
    return buffer.getvalue().encode("utf-8-sig")


def head_csv(
    trace: Trace,
    layer: int,
    head: int | None = None,
    *,
    words: bool = False,
    special: bool = True,
    weighted: bool = False,
) -> bytes:
    """A row for each query and a column for each key."""
    shown = attention_map(trace, layer, head, words=words, special=special, weighted=weighted)
    rows = ([label, *weights] for label, weights in zip(shown.labels, shown.weights.tolist(), strict=True))
    return spreadsheet([["from \\ to", *shown.labels], *rows])


def corpus_csv(report: CorpusReport, relations: bool = False) -> bytes:
    """A row for each head, or for each relation."""
    rows = (
        [{"relation": name, **vars(best)} for name, best in report.relations.items()] if relations else report.table()
    )
    return spreadsheet([rows[0], *(row.values() for row in rows)] if rows else [])


def describe(item: Intervention, tokens: Sequence[str], language: str) -> str:
    if isinstance(item, KnockOut):
        part = say(f"knocked.{item.part}", language, layer=item.layer, index=item.index)
        return say(f"knocked.{item.fill}", language, part=part)
    scope = "all" if item.layer is None and item.head is None else "layer" if item.head is None else "head"
    where = say(f"where.{scope}", language, layer="*" if item.layer is None else item.layer, head=item.head)
    if isinstance(item, Block):
        return say("blocked.cells", language, count=len(item.cells), where=where)
    token = f"{item.token} “{tokens[item.token]}”" if item.token < len(tokens) else item.token
    return say("blocked.token", language, token=token, where=where)


def report(trace: Trace, figures: Sequence[Figure] | None = None, *, language: str = "en") -> str:
    """One HTML page that works offline: the request, the predictions and these figures, or else the usual ones."""
    if figures is None:
        figures = [
            attention.overview(trace, language=language),
            attention.head(trace, 0, 0, language=language),
            activations.norms(trace, language=language),
        ]
    settings = trace.settings
    facts = {
        "model": trace.model_name,
        "sentence": settings.text,
        "pair": settings.pair,
        "tokens": " · ".join(trace.tokens),
        "mask": settings.mask if isinstance(settings.mask, str) else list(settings.mask.shape),
        "layers": trace.layers,
        "interventions": "; ".join(describe(item, trace.tokens, language) for item in settings.interventions),
        "predictions": "\n".join(prediction.describe(trace.tokens) for prediction in trace.predictions()),
    }
    rows = "".join(
        f"<dt>{say(name, language)}</dt><dd>{escape(str(fact))}</dd>" for name, fact in facts.items() if fact
    )
    charts = "".join(embedded(figure, with_library=index == 0) for index, figure in enumerate(figures))
    template = (ASSETS / "report.html").read_text(encoding="utf-8")
    return template.format(language=language, facts=rows, caution=say("caution", language), charts=charts)


def embedded(figure: Figure, with_library: bool) -> str:
    """The title and its sentence are set as HTML, where they can wrap."""
    words, bare = figure.layout.meta or {}, Figure(figure)
    if words:
        bare.update_layout(title={"text": "", "subtitle": {"text": ""}}, margin={"t": 30})
    chart = bare.to_html(
        full_html=False, include_plotlyjs=with_library, default_height="560px", config={"displaylogo": False}
    )
    return f"<h2>{escape(words.get('title', ''))}</h2><p>{escape(words.get('caption', ''))}</p>{chart}"
