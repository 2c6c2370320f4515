"""Charts of learning."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, Protocol

import torch
from plotly.graph_objects import Figure

from encoder.analysis.one_trace.tiles import shrink
from encoder.catalogue import say
from encoder.errors import one_of, whole_number
from encoder.views import style
from encoder.views.attention import head_name, tiles
from encoder.views.style import chart


class Run(Protocol):
    """What the charts read of a `TrainingRun`. Training comes below the charts in the order of imports."""

    @property
    def snapshots(self) -> Sequence[Any]: ...

    @property
    def probe(self) -> str: ...

    @property
    def probe_tokens(self) -> Sequence[str]: ...


def curves(runs: Mapping[str, Run], measure: str = "accuracy", *, language: str = "en") -> Figure:
    """`"accuracy"` or `"loss"` by step, a line for each named run."""
    one_of("measure", measure, ("accuracy", "loss"))
    data = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": style.literal(name),
            "x": [snapshot.step for snapshot in run.snapshots],
            "y": [getattr(snapshot, measure) for snapshot in run.snapshots],
            "line": {"color": colour},
            "hovertemplate": "%{y:.3f}",
        }
        for (name, run), colour in zip(runs.items(), cycle(style.PALETTE))
    ]
    span = {"range": [-0.02, 1.02], "tickformat": ".0%"} if measure == "accuracy" else {"rangemode": "tozero"}
    layout = {
        "xaxis": style.axis(say("axis.step", language)),
        "yaxis": style.axis(say(f"axis.{measure}", language), **span),
    }
    return chart(measure, language, data, layout | {"showlegend": True, "hovermode": "x"})


def snapshot(run: Run, index: int = -1, head: tuple[int, int] | None = None, *, language: str = "en") -> Figure:
    """All heads at one snapshot, or one `(layer, head)` with its tokens."""
    taken = run.snapshots[whole_number("index", index, -len(run.snapshots), len(run.snapshots) - 1)]
    if head is None:
        data, layout = tiles(torch.stack([shrink(maps) for maps in taken.attention]), False, language)
        return chart("snapshot", language, data, layout, step=taken.step, probe=run.probe)
    data = [style.heatmap(taken.attention[head], say("scale.weight", language), top=1)]
    return chart(
        "head", language, data, style.query_key_axes(run.probe_tokens, language), name=head_name(*head, language)
    )
