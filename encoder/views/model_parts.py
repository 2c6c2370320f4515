"""Charts of which heads a task needs, and of what each layer holds."""

from collections.abc import Sequence

import torch
from plotly.graph_objects import Figure

from encoder.analysis.datasets.circuits import CircuitCurve, HeadScores
from encoder.analysis.datasets.probes import Probing
from encoder.analysis.datasets.pruning import Importance, PruningCurve
from encoder.catalogue import say
from encoder.tasks.estimates import Estimate
from encoder.views import style
from encoder.views.style import Spec, chart

NOTICEABLE_SHARE = 0.1


def line(name: str, x: Sequence[int], y: Sequence[float], colour: str, dash: str = "solid") -> Spec:
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": name,
        "x": list(x),
        "y": list(y),
        "line": {"color": colour, "dash": dash},
        "marker": {"size": 8 if dash == "solid" else 5},
        "hovertemplate": "%{x}: %{y:.3f}<extra></extra>",
    }


def line_with_intervals(name: str, x: Sequence[int], estimates: Sequence[Estimate]) -> Spec:
    bars = {
        "array": [each.high - each.value for each in estimates],
        "arrayminus": [each.value - each.low for each in estimates],
        "thickness": 1,
        "width": 3,
    }
    return line(name, x, [each.value for each in estimates], style.BLUE) | {"error_y": bars}


@style.takes(Importance)
def importance(result: Importance, *, language: str = "en") -> Figure:
    return style.head_grid("importance", result.scores, say("scale.importance", language), language, count=result.count)


@style.takes(PruningCurve)
def pruning_curve(curve: PruningCurve, *, language: str = "en") -> Figure:
    ours = line_with_intervals(say("curve.least_needed", language), curve.removed, curve.values)
    data = [ours | {"customdata": [[count, 0] for count in curve.removed]}]
    if curve.random:
        data.insert(0, line(say("curve.random", language), curve.removed, curve.random, style.GREY, "dot"))
    layout = {
        "xaxis": style.axis(say("axis.removed", language), tickvals=curve.removed),
        "yaxis": style.axis(say(f"score.{curve.score}", language)),
        "showlegend": True,
    }
    return chart("pruning_curve", language, data, layout, count=curve.count)


@style.takes(HeadScores)
def circuit(result: HeadScores, count: int | None = None, *, language: str = "en") -> Figure:
    """Every head's share, or only the top ones'. It is exact where that was measured, and otherwise an estimate."""
    scores = result.scores.clone() if count is None else torch.full_like(result.scores, torch.nan)
    shown = result.heads(result.scores.numel() if count is None else count)
    for head in shown:
        scores[head] = result.exact.get(head, result.scores[head])
    exact = [head for head in shown if head in result.exact]
    key = "circuit" if count is None else "circuit_top"
    scale = say("scale.gap" if len(exact) == len(shown) else "scale.gap.estimated", language)
    note = say("note.circuit.exact" if exact else "note.circuit.estimated", language, count=len(exact))
    figure = style.head_grid(key, scores, scale, language, True, NOTICEABLE_SHARE, note, count=count)
    outline = {"type": "rect", "line": {"color": style.GREY, "width": 2}}
    boxes = [
        outline | {"x0": head - 0.5, "x1": head + 0.5, "y0": layer - 0.5, "y1": layer + 0.5} for layer, head in exact
    ]
    return figure.update_layout(shapes=boxes)


@style.takes(CircuitCurve)
def circuit_curve(curve: CircuitCurve, *, language: str = "en") -> Figure:
    data = [
        line(say("curve.random", language), curve.kept, curve.random, style.GREY, "dot"),
        line(say("curve.top", language), curve.kept, curve.restored, style.BLUE),
    ]
    layout = {
        "xaxis": style.axis(say("axis.kept", language)),
        "yaxis": style.axis(say("axis.restored", language)),
        "showlegend": True,
    }
    return chart("circuit_curve", language, data, layout, count=curve.count)


@style.takes(Probing)
def probing(result: Probing, *, language: str = "en") -> Figure:
    depths = range(len(result.accuracy))
    majority = line(say("curve.majority", language), depths, [result.majority for _ in depths], style.GREY, "dot")
    data = [
        line_with_intervals(say("curve.probe", language), depths, result.accuracy),
        line(say("curve.control", language), depths, [each.value for each in result.control], style.ORANGE, "dash"),
        majority | {"mode": "lines"},
    ]
    layout = {
        "xaxis": style.count_axis(say("axis.depth", language), len(depths)),
        "yaxis": style.axis(say("score.accuracy", language), range=[0, 1.03]),
        "showlegend": True,
    }
    return chart("probing", language, data, layout)
