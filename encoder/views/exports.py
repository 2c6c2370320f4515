"""Files to take away."""

from collections.abc import Sequence
from dataclasses import replace
from html import escape

from plotly.graph_objects import Figure

from encoder.analysis.datasets.report import CorpusReport
from encoder.analysis.one_trace.words import attention_map
from encoder.catalogue import ASSETS, say
from encoder.data.spreadsheet import spreadsheet
from encoder.errors import expect
from encoder.runs.interventions import Block, Intervention, KnockOut
from encoder.runs.trace import Trace
from encoder.tasks.readouts import Prediction
from encoder.views import activations, attention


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
    if not relations:
        return report.to_csv()
    rows = [{"relation": name, **vars(best)} for name, best in report.relations.items()]
    return spreadsheet([rows[0].keys(), *(row.values() for row in rows)] if rows else [])


def describe(item: Intervention, tokens: Sequence[str] = (), *, language: str = "en") -> str:
    """An intervention in a few words."""
    if isinstance(item, KnockOut):
        part = say(f"knocked.{item.part}", language, layer=item.layer, index=item.index)
        return say(f"knocked.{item.fill}", language, part=part)
    scope = "all" if item.layer is None and item.head is None else "layer" if item.head is None else "head"
    where = say(f"where.{scope}", language, layer="*" if item.layer is None else item.layer, head=item.head)
    if isinstance(item, Block):
        return say("blocked.cells", language, count=len(item.cells), where=where)
    token = f"{item.token} “{tokens[item.token]}”" if item.token < len(tokens) else item.token
    return say("blocked.token", language, token=token, where=where)


def report(trace: Trace, figures: Sequence[Figure] | None = None, *, language: str = "en", more: str = "") -> str:
    """One HTML page that works offline: the request, the predictions and these figures, or else the usual ones.

    `more` is HTML to put after them.
    """
    expect("report", trace, Trace)
    if figures is None:
        figures = [
            attention.overview(trace, language=language),
            attention.head(trace, 0, 0, language=language),
            activations.norms(trace, language=language),
        ]
    settings = trace.settings
    facts = {
        "model": trace.model_name,
        "sentence": settings.text if isinstance(settings.text, str) else " ".join(map(str, settings.text)),
        "pair": settings.pair,
        "tokens": " · ".join(trace.tokens),
        "mask": settings.mask if isinstance(settings.mask, str) else list(settings.mask.shape),
        "layers": trace.layers,
        "interventions": "; ".join(describe(item, trace.tokens, language=language) for item in settings.interventions),
        "predictions": "\n".join(named(each, language).describe(trace.tokens) for each in trace.predictions()),
    }
    rows = "".join(
        f"<dt>{say(name, language)}</dt><dd>{escape(str(fact))}</dd>" for name, fact in facts.items() if fact
    )
    charts = "".join(embedded(figure, with_library=index == 0) for index, figure in enumerate(figures))
    template = (ASSETS / "report.html").read_text(encoding="utf-8")
    return template.format(language=language, facts=rows, caution=say("caution", language), charts=charts + more)


def named(prediction: Prediction, language: str) -> Prediction:
    """A reranker's one output has no name of its own."""
    return (
        replace(prediction, labels=(say("metric.score", language),))
        if prediction.labels == ("LABEL_0",)
        else prediction
    )


def embedded(figure: Figure, with_library: bool) -> str:
    """The title and its sentence are set as HTML, where they can wrap."""
    words = figure.layout.meta or {}
    bare = Figure(figure)
    if words:
        bare.update_layout(title={"text": "", "subtitle": {"text": ""}}, margin={"t": 30})
    chart = bare.to_html(
        full_html=False, include_plotlyjs=with_library, default_height="560px", config={"displaylogo": False}
    )
    return f"<h2>{escape(words.get('title', ''))}</h2><p>{escape(words.get('caption', ''))}</p>{chart}"
