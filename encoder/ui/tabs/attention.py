"""All heads, and one head up close."""

from functools import partial
from typing import Any

from torch import Tensor

from encoder import Trace, analysis, views
from encoder.ui.screen import Screen
from encoder.ui.tabs import cell
from encoder.ui.tree import Node, bind, button, checkbox, el, setting


def captures(screen: Screen) -> list[str]:
    names = ["layers.*.attention.v"] if screen.view.weighted else []
    return names if screen.view.key is None else [*names, *cell.captures(screen)]


def options(screen: Screen) -> dict[str, bool]:
    return {"words": screen.view.words, "special": not screen.view.hide_special, "weighted": screen.view.weighted}


def shown_head(screen: Screen) -> int | None:
    return None if screen.view.mean else screen.head


def statistics(screen: Screen, trace: Trace) -> dict[str, Tensor]:
    return screen.computed("statistics", lambda: analysis.head_statistics(trace))


def tiles(screen: Screen, trace: Trace) -> analysis.HeadTiles:
    how = options(screen)
    return screen.computed(("tiles", *how.values()), lambda: analysis.head_tiles(trace, **how))


def head_map(screen: Screen, trace: Trace) -> analysis.AttentionMap:
    how = options(screen)
    return screen.once("head", lambda: analysis.attention_map(trace, screen.layer, shown_head(screen), **how))


def chosen_cell(screen: Screen, trace: Trace) -> analysis.Cell | None:
    return None if screen.view.key is None else cell.arithmetic(screen, trace)


NUMBERS = (statistics, tiles, head_map, chosen_cell)


def draw(screen: Screen, trace: Trace) -> list[Node]:
    switches = [
        checkbox(screen.say(f"switch.{name}"), bind(f"view.{name}"), getattr(screen.view, name), f"#{name}")
        for name in ("mean", "words", "hide_special", "weighted")
    ]
    test_it = button(screen.say("caution.test"), setting(tab="experiment"), ".link")
    return [
        el(".row", switches),
        screen.attempt(lambda: charts(screen, trace)),
        el("p.muted.row#caution", screen.say("caution"), test_it),
    ]


def charts(screen: Screen, trace: Trace) -> Node:
    how: dict[str, Any] = options(screen) | {"language": screen.language}
    head = shown_head(screen)
    shown = head_map(screen, trace)
    has_cell = screen.view.key is not None
    key = (screen.layer, head, *how.values())
    overview = partial(views.overview, trace, result=tiles(screen, trace), **how)
    heatmap = partial(views.head, trace, screen.layer, head, result=shown, **how)
    lines = partial(views.lines, trace, screen.layer, head, result=shown, **how)
    cell_picker = cell.picker(shown.members, cell.chosen(screen, trace) if has_cell else None)

    def statistic(name: str) -> Node:
        build = partial(views.statistic, statistics(screen, trace), name, language=screen.language)
        return screen.chart(name, build, name, ".short", pick=screen.pick_head())

    return el(
        ".grid",
        screen.chart("overview", overview, tuple(how.values()), ".square", pick=screen.pick_head()),
        screen.chart("head", heatmap, key, ".square", pick=cell_picker),
        facts(screen, trace),
        has_cell and cell.draw(screen, trace),
        screen.chart("lines", lines, key, ".tall", isolate=True),
        statistic("entropy"),
        statistic("distance"),
    )


def facts(screen: Screen, trace: Trace) -> Node:
    layer = screen.layer
    head = shown_head(screen)
    numbers = statistics(screen, trace)
    entropy, distance = (
        float(numbers[name][layer].mean() if head is None else numbers[name][layer, head])
        for name in ("entropy", "distance")
    )
    role = None if head is None else tiles(screen, trace).roles.get((layer, head))
    special = None
    if screen.view.hide_special:
        special = el("span", screen.say("facts.special", share=analysis.special_share(trace, layer, head)))
    return el(
        "p.wide.facts#facts",
        el("b", screen.say("name.mean" if head is None else "name.head", layer=layer, head=head)),
        role and el("span.badge", screen.say(f"role.{role}")),
        el("span", screen.say("facts", entropy=entropy, distance=distance)),
        special,
        el("span.muted", screen.say("facts.hint")),
    )
