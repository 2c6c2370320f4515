"""One head up close, and the search for the head that links two tokens."""

from functools import partial

from encoder import Trace, analysis, views
from encoder.ui.events.controls import Bind, Select, set_view
from encoder.ui.events.interventions import Toggle
from encoder.ui.rendering import parts, scene
from encoder.ui.rendering.protocol import Node, Pick
from encoder.ui.rendering.tree import button, card, checkbox, el, select
from encoder.ui.screen import Screen
from encoder.ui.tabs import cell

RANKED_HEADS = 6


def captures(screen: Screen) -> list[str]:
    names = ["layers.*.attention.v"] if screen.view.weighted else []
    return names if screen.view.key is None else [*names, *screen.in_every_layer(cell.captures(screen))]


def chosen_cell(screen: Screen, trace: Trace) -> analysis.Cell | None:
    if screen.view.key is None:
        return None
    cell.switched(screen, trace)
    return cell.arithmetic(screen, trace)


NUMBERS = (chosen_cell,)


def draw(screen: Screen, trace: Trace) -> list[Node | None]:
    has_cell = screen.view.key is not None
    pick = cell.picker(scene.sent_heads(screen, trace).maps.members, cell.chosen(screen, trace) if has_cell else None)
    test_it = button(screen.say("caution.test"), set_view(tab="experiment"), ".link")
    beside = el(
        ".stack",
        ranking(screen, trace),
        switches(screen),
        el("p.muted#caution", screen.say("caution"), " ", test_it),
    )
    return [
        el(".head-and-tools", head_chart(screen, trace, "head", pick), beside),
        parts.attempt(screen, lambda: cell.draw(screen, trace)) if has_cell else None,
    ]


def head_chart(screen: Screen, trace: Trace, name: str, pick: Pick | None) -> Node:
    """Its numbers and its words are the selected head's, which the browser fills in."""
    how = scene.switches(screen)
    build = partial(views.scene.empty_head, trace, scene.sent_heads(screen, trace), screen.language, how["weighted"])
    knock_out = name == "head" and knock_out_button(screen)
    facts = el(".row.facts", el("p.muted#facts", shows="facts"), knock_out)
    return parts.chart(screen, name, build, tuple(how.values()), ".fill", pick=pick, of_head=True, below=facts)


def knock_out_button(screen: Screen) -> Node:
    out = [(item.layer, item.index) for item in screen.request.interventions.knock_outs if item.part == "head"]
    is_out = bool(out) and (screen.layer, screen.head) in out  # the selection is read only if it matters
    return button(screen.say("knock.head.undo" if is_out else "knock.head"), Toggle(part="head"), "#knock-head")


def switches(screen: Screen) -> Node:
    boxes = [
        checkbox(screen.say(f"switch.{name}"), Bind(field=f"view.{name}"), getattr(screen.view, name), f"#{name}")
        for name in ("mean", "words", "hide_special", "weighted", "ids")
        if not (screen.is_of_picture and name in ("words", "ids"))
    ]
    return el("section.card#switches", el(".checks", boxes))


def ranking(screen: Screen, trace: Trace) -> Node:
    key = None if screen.view.to is None else min(screen.view.to, len(trace.tokens) - 1)
    options = {None: screen.say("metric.choose")} | {at: f"{at} · {token}" for at, token in enumerate(trace.tokens)}
    chooser = select(screen.say("ranking.to"), Bind(field="view.to"), key, options, "#to")
    if key is None:
        return card(screen.say("ranking"), el("p.muted", screen.say("ranking.hint")), chooser, marks="#ranking")
    query = screen.token
    parts.colour_map(screen, lambda: views.link(trace, query, key, language=screen.language))
    best = [
        button(
            [el("span", screen.say("name.head", layer=link.layer, head=link.head)), el("b", f"{link.weight:.3f}")],
            Select(layer=link.layer, head=link.head),
            ".guess",
            style=f"--share: {link.weight:.1%}",
        )
        for link in analysis.rank_heads(trace, query, key)[:RANKED_HEADS]
    ]
    words = screen.say("ranking.read", query=trace.tokens[query], key=trace.tokens[key])
    return card(screen.say("ranking"), el("p.muted", words), chooser, el(".guesses", best), marks="#ranking")
