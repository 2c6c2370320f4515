"""The dimensions of the residual stream that stand out, and the knock-out of those or of any other."""

from encoder import Trace, analysis
from encoder.ui.events.controls import SetNumber, set_view
from encoder.ui.events.interventions import Toggle
from encoder.ui.panels import outcome
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el
from encoder.ui.screen import Screen

MOST_NAMED = 6


def found(screen: Screen, trace: Trace) -> list[analysis.Outlier]:
    """They are the plain run's, so a dimension that has been knocked out keeps its button."""
    plain = outcome.plain_trace(screen, trace) or trace
    return screen.computed("outliers", lambda: analysis.outlier_dimensions(plain))[:MOST_NAMED]


def chosen(screen: Screen, trace: Trace) -> int:
    if screen.view.dimension is not None:
        return min(screen.view.dimension, screen.model.config.d_model - 1)
    return next((each.dimension for each in found(screen, trace)), 0)


def box(screen: Screen, trace: Trace, marks: str) -> Node:
    last = screen.model.config.d_model - 1
    event = SetNumber(field="view.dimension", label=screen.say("contexts.of.dimension"), low=0, high=last)
    return parts.number(screen, event, chosen(screen, trace), marks)


def draw(screen: Screen, trace: Trace) -> Node:
    knock_outs = screen.request.interventions.knock_outs
    out = {item.index for item in knock_outs if item.part == "dimension" and item.layer is None}

    def knock(dimension: int, marks: str, beside_box: bool = False) -> Node:
        words = screen.say(f"knock.dimension{'.undo' if dimension in out else ''}", index=dimension)
        toggle = Toggle(part="dimension", index=dimension, beside_box=beside_box)
        return button(words, toggle, marks, aria_pressed=dimension in out)

    def row(outlier: analysis.Outlier) -> Node:
        facts = screen.say(
            "outliers.facts", deviations=outlier.deviations, count=len(outlier.layers), layers=trace.layers
        )
        return el("li", knock(outlier.dimension, f"#knock-outlier-{outlier.dimension}"), el("span.muted", facts))

    named = found(screen, trace)
    measure = set_view(tab="corpus", study="evaluate")
    return card(
        screen.say("outliers"),
        el("p.muted", screen.say("outliers.read" if named else "outliers.none")),
        el("ul", list(map(row, named))),
        el(
            ".row.asked",
            box(screen, trace, "#dimension"),
            knock(chosen(screen, trace), "#knock-dimension", beside_box=True),
        ),
        bool(out and screen.model.task) and button(screen.say("outliers.measure"), measure, ".link#measure-damage"),
        marks=".wide#outliers",
    )
