"""The slider that steers along the open concept, the switch that erases it, and their effect beside chance."""

from encoder import Erase, InputError, Steer, Trace
from encoder.studies.concept import control
from encoder.ui import sources
from encoder.ui.events.concepts import ERASE, STEER_BY
from encoder.ui.events.controls import Bind
from encoder.ui.panels import outcome
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import checkbox, el, numbers, select, slider, table
from encoder.ui.screen import Screen
from encoder.ui.tabs.activations import concept, values

FURTHEST = 6  # that the slider goes; the two groups' means lie 2 apart


def keep_plain_values(screen: Screen, trace: Trace) -> None:
    """The plain run captures what the tab shows too, so that the slider's next run can resume from it."""
    if any(isinstance(item, Steer) for item in screen.request.interventions):
        screen.trace(values.captures(screen), screen.run.plain)


def shifts(screen: Screen, trace: Trace) -> list[control.Shift]:
    """Nothing, unless a concept is steered or erased. Of several predictions, it is the selected token's."""
    plain = outcome.plain_trace(screen, trace)
    if not plain or trace.picture or not any(isinstance(item, Steer | Erase) for item in screen.request.interventions):
        return []
    positions = [each.position for each in plain.predictions()]
    nth = positions.index(screen.token) if len(positions) > 1 and screen.token in positions else 0
    return screen.computed(("shifts", nth, screen.language), lambda: control.shifts(plain, trace, nth, screen.language))


def draw(screen: Screen, trace: Trace) -> Node | None:
    try:
        found = concept.scores(screen, trace)
    except InputError:  # the concept's panel says why
        found = None
    rows = shifts(screen, trace)
    if not (found or rows):
        return None
    return el(
        "section.card#steering",
        found and controls(screen),
        answers(screen, rows) if rows else el("p.muted", screen.say("steering.about")),
        aria_label=screen.say("steering"),
    )


def controls(screen: Screen) -> Node:
    in_force = sources.along(screen, sources.open_concept(screen))
    by = sum(item.by for item in in_force if isinstance(item, Steer))
    shown = f"{by:+g}".replace("-", "−") if by else "0"
    layer, layers = sources.steered_layer(screen), numbers(range(screen.layers))
    is_erased = any(isinstance(item, Erase) for item in in_force)
    return el(
        ".row",
        slider(screen.say("steering"), Bind(field=STEER_BY), round(by), -FURTHEST, FURTHEST, "#steer-by", shown),
        select(screen.say("steering.layer"), Bind(field="concept.layer"), layer, layers, "#steer-layer"),
        checkbox(screen.say("steering.erase"), Bind(field=ERASE), is_erased, "#erase"),
    )


def answers(screen: Screen, rows: list[control.Shift]) -> Node:
    header = [
        screen.say("steering.answer"),
        screen.say("plain"),
        screen.say("steering.changed"),
        screen.say("steering.random", count=control.DIRECTIONS),
    ]
    cells = [
        [each.label, f"{each.plain:.3f}", el("b", f"{each.changed:.3f}"), f"{each.lowest:.3f} – {each.highest:.3f}"]
        for each in rows
    ]
    return table(screen.say("steering"), header, cells, marks="#shifts")
