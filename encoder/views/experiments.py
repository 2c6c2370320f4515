"""Charts of what changes when the computation does."""

import torch
from plotly.graph_objects import Figure
from torch import Tensor

from encoder.analysis.experiments import Patching
from encoder.analysis.one_trace.comparison import Comparison
from encoder.catalogue import say
from encoder.errors import whole_number
from encoder.views import style
from encoder.views.attention import head_name
from encoder.views.style import chart


def sweep(scores: Tensor, target: str | None = None, *, language: str = "en") -> Figure:
    """The result of `model.sweep`. Name its target, if it had one."""
    if target is None:
        return style.head_grid("sweep_output", scores, say("scale.moved", language), language)
    return style.head_grid("sweep", scores, say("scale.change", language), language, signed=True, target=target)


def patching(result: Patching, *, language: str = "en") -> tuple[Figure, Figure]:
    """The result of `model.patch`: by layer and token, and by head."""
    scale = say("scale.restored", language)
    pairs = zip(result.tokens, result.source_tokens, strict=True)
    labels = [ours if ours == theirs else f"{ours} ← {theirs}" for ours, theirs in pairs]
    hover = f"%{{x}}, {say('layer', language)} %{{y}}<br>%{{z:.4f}}<extra></extra>"
    layout = {
        "xaxis": style.token_axis(say("token", language), labels),
        "yaxis": style.count_axis(say("layer", language), len(result.by_token), downwards=True),
    }
    by_token = style.heatmap(result.by_token, scale, signed=True, hovertemplate=hover, xgap=1, ygap=1)
    return chart("patch_tokens", language, [by_token], layout), style.head_grid(
        "patch_heads", result.by_head, scale, language, True
    )


def comparison(
    result: Comparison, layer: int, head: int, *, language: str = "en"
) -> tuple[Figure, Figure, Figure, Figure]:
    """One head in A and in B on one scale, their difference, and how much every head changed."""
    place = whole_number("layer", layer, 0, result.a.size(0) - 1), whole_number("head", head, 0, result.a.size(1) - 1)
    a, b = result.a[place], result.b[place]
    layout, top = style.query_key_axes(result.labels, language), float(torch.maximum(a, b).max())
    name, weight = head_name(layer, head, language), say("scale.weight", language)

    def run(letter: str, weights: Tensor, blocked: Tensor) -> Figure:
        data = [style.heatmap(weights.masked_fill(blocked, torch.nan), weight, top=top)]
        note = say("note.blocked", language) if blocked.any() else ""
        return chart("head", language, data, layout | {"plot_bgcolor": style.BLOCKED}, note, name=f"{letter} · {name}")

    return (
        run("A", a, result.blocked[0][place]),
        run("B", b, result.blocked[1][place]),
        chart("difference", language, [style.heatmap(b - a, "B − A", signed=True)], layout, name=name),
        style.head_grid("changed_heads", result.change, say("scale.share", language), language),
    )
