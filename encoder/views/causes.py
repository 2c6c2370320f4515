"""Charts that lead from a score to its cause: slices, words, stress, blame, and a retrieval's queries."""

from collections.abc import Mapping, Sequence
from typing import Any

from plotly.graph_objects import Figure

from encoder.analysis.causes.blame import Blame
from encoder.analysis.causes.stress import Stress
from encoder.analysis.causes.words import Words
from encoder.analysis.datasets.evaluation import Evaluation
from encoder.analysis.retrieval.measures import NAMES
from encoder.analysis.retrieval.retrieval import Retrieval
from encoder.catalogue import catalogue, say
from encoder.errors import refuse
from encoder.tasks.estimates import Estimate
from encoder.views import style
from encoder.views.attributions import WARM
from encoder.views.style import Spec, chart

MOST_SLICES = 15
MOST_WORDS = 12
MOST_POINTS = 2_000


def named_rows(title: str, names: Sequence[str]) -> Spec:
    """An axis with a row for each name, the first at the top."""
    return style.token_axis(title, names, downwards=True) | {"fixedrange": True}


def with_intervals(estimates: Sequence[Estimate], name: str, digits: str = ".3f") -> Spec:
    """A dot on each row, with its 95% interval as a line."""
    reach = {
        "array": [max(each.high - each.value, 0) for each in estimates],
        "arrayminus": [max(each.value - each.low, 0) for each in estimates],
    }
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": [each.value for each in estimates],
        "y": list(range(len(estimates))),
        "error_x": {"type": "data", "color": style.BLUE, "width": 0, "thickness": 2} | reach,
        "marker": {"color": style.BLUE, "size": 10},
        "hovertemplate": f"%{{x:{digits}}}<extra></extra>",
    }


def upright_line(x: float, rows: int) -> Spec:
    line = {"line": {"color": style.GREY, "dash": "dot"}, "hoverinfo": "skip", "showlegend": False}
    return {"type": "scatter", "mode": "lines", "x": [x, x], "y": [-0.5, rows - 0.5]} | line


def slice_name(name: str, language: str) -> str:
    return name or say("slices.blank", language)


def sliced_by(result: Evaluation, language: str) -> str:
    return say("slices.length", language) if result.by_length else str(result.basis.by)


@style.takes(Evaluation)
def slices(result: Evaluation, *, language: str = "en") -> Figure:
    """The chief score of the weakest slices, beside that of the whole."""
    scored = {name: part for name, part in result.slices.items() if part.scores}
    if not scored:
        raise refuse("no_such_chart", name="slices")
    shown = dict(list(scored.items())[:MOST_SLICES])
    chief = next(iter(result.scores))
    data = [with_intervals([part.scores[chief] for part in shown.values()], say("slices.this", language))]
    before = [part.baseline.scores.get(chief) if part.baseline else None for part in shown.values()]
    if any(before):
        ring = {"symbol": "diamond-open", "color": style.ORANGE, "size": 10, "line": {"width": 2}}
        values = {"x": [each and each.value for each in before], "name": say("listing.baseline", language)}
        data.append({key: value for key, value in data[0].items() if key != "error_x"} | values | {"marker": ring})
    names = [f"{slice_name(name, language)[:16]} ({part.count:,})" for name, part in shown.items()]
    layout = {
        "xaxis": style.axis(result.chief_name(language)),
        "yaxis": named_rows(say("axis.slice", language), names),
        "showlegend": len(data) > 1,
    }
    note = say("note.weakest", language, drawn=len(shown), count=len(scored)) if len(shown) < len(scored) else ""
    data.append(upright_line(result.scores[chief].value, len(shown)))
    return chart("slices", language, data, layout, note, by=sliced_by(result, language))


@style.takes(Words)
def words(result: Words, label: Any = None, *, language: str = "en") -> Figure:
    """The words that argue most for one label, which is the model's first unless another is given."""
    label = result.labels[0] if label is None else label
    top = result.top(label, MOST_WORDS)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [each.relevance for each in top],
        "y": list(range(len(top))),
        "marker": {"color": WARM},
        "hovertemplate": "%{x:.3f}<extra></extra>",
    }
    layout = {
        "xaxis": style.axis(say("axis.word_relevance", language)),
        "yaxis": named_rows(say("words.word", language), [each.text for each in top]),
    }
    return chart("words", language, [bars], layout, label=label)


def change_name(name: str, language: str = "en") -> str:
    """A user's own function goes by its name."""
    kind, _, text = name.partition(":")
    return say(f"change.{kind}", language, text=text) if f"change.{kind}" in catalogue(language) else name


@style.takes(Stress)
def stress(result: Stress, *, language: str = "en") -> Figure:
    """The share of answers that each change flips."""
    rates: Mapping[str, Estimate] = {name: test.flip_rate for name, test in result.tests.items() if test.flip_rate}
    if not rates:
        raise refuse("no_such_chart", name="stress")
    top = max(0.2, *(each.high for each in rates.values()))
    layout = {
        "xaxis": style.axis(say("axis.flipped", language), tickformat=".0%", range=[-0.03 * top, 1.04 * top]),
        "yaxis": named_rows(say("stress.change", language), [change_name(name, language) for name in rates]),
    }
    return chart("stress", language, [with_intervals(list(rates.values()), "", ".1%")], layout)


@style.takes(Blame)
def blame(result: Blame, *, language: str = "en") -> Figure:
    """Each training row by both cosines. In a large table, only the first rows by either."""
    alike = {each.row: each.score for each in result.similar_rows}
    leaders = {each.row for rows in (result.rows, result.similar_rows) for each in rows[: MOST_POINTS // 2]}
    drawn = [each for each in result.rows if each.row in leaders or len(result.rows) <= MOST_POINTS]
    data = []
    for name, agrees, colour in (("same", True, style.ORANGE), ("other", False, style.BLUE)):
        rows = [each for each in drawn if (each.label == result.answer) == agrees]
        data.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": say(f"blame.{name}", language),
                "x": [round(each.score, 4) for each in rows],
                "y": [round(alike[each.row], 4) for each in rows],
                "text": [f"{each.row}: {style.literal(each.text[:60])}" for each in rows],
                "marker": {"color": colour, "size": 6, "opacity": 0.7},
                "hovertemplate": "%{text}<extra></extra>",
            }
        )
    x, y = (style.axis(say(f"axis.{name}_cosine", language), fixedrange=False) for name in ("gradient", "state"))
    count = len(result.rows)
    note = say("note.leaders", language, drawn=len(drawn), count=count) if len(drawn) < count else ""
    return chart("blame", language, data, {"xaxis": x, "yaxis": y, "showlegend": True}, note)


@style.takes(Retrieval)
def queries(result: Retrieval, *, language: str = "en") -> Figure:
    """Each query's nDCG, the worst first, beside the baseline's."""
    ordered = result.worst_first
    own: Spec = {
        "type": "scatter",
        "mode": "markers",
        "name": say("slices.this", language),
        "x": list(range(1, len(ordered) + 1)),
        "y": [each.scores[NAMES[0]] for each in ordered],
        "text": [style.literal(each.text[:60]) for each in ordered],
        "marker": {"color": style.BLUE, "size": 6},
        "hovertemplate": "%{y:.3f} %{text}<extra></extra>",
    }
    data = [own]
    if result.before:
        before = [result.before[each.id].scores[NAMES[0]] if each.id in result.before else None for each in ordered]
        marker = {"color": style.ORANGE, "size": 6, "symbol": "diamond-open"}
        data.append(own | {"y": before, "name": say("listing.baseline", language), "marker": marker})
    layout = {
        "xaxis": style.axis(say("axis.queries", language)),
        "yaxis": style.axis(say(f"score.{NAMES[0]}", language), range=[-0.04, 1.04]),
        "showlegend": len(data) > 1,
    }
    return chart("queries", language, data, layout)
