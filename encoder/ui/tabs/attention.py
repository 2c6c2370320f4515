"""All heads, and one head up close."""

from functools import partial

from encoder import views
from encoder.analysis.attribution.flow import VALUES
from encoder.analysis.one_trace.heads import head_roles, head_statistics
from encoder.analysis.one_trace.words import special_share, units
from encoder.runs.trace import Trace
from encoder.ui.scene import Scene
from encoder.ui.tabs import cell
from encoder.ui.tree import Node, bind, button, checkbox, el, setting


def captures(scene: Scene) -> list[str]:
    return [VALUES] * scene.view.weighted + (cell.captures(scene) if scene.view.key is not None else [])


def options(scene: Scene) -> dict[str, bool]:
    return {"words": scene.view.words, "special": not scene.view.hide_special, "weighted": scene.view.weighted}


def draw(scene: Scene, trace: Trace) -> list[Node | bool]:
    view, layer, how = scene.view, scene.layer, options(scene)
    head = None if view.mean else scene.head
    key = (layer, head, *how.values())
    statistics = scene.remember("statistics", lambda: head_statistics(trace))
    members = units(trace.text, view.words, not view.hide_special).members
    switches = [
        checkbox(scene.say(f"switch.{name}"), bind(f"view.{name}"), getattr(view, name), f"#{name}")
        for name in ("mean", "words", "hide_special", "weighted")
    ]
    return [
        el(".row", switches),
        scene.attempt(
            lambda: el(
                ".grid",
                scene.chart(
                    "overview",
                    lambda: views.overview(trace, **how, language=scene.language),
                    key[2:],
                    ".square",
                    pick=scene.pick_head(),
                ),
                scene.chart(
                    "head",
                    lambda: views.head(trace, layer, head, **how, language=scene.language),
                    key,
                    ".square",
                    pick=cell.picker(members, None if view.key is None else cell.chosen(scene, trace)),
                ),
                facts(scene, trace, statistics, head),
                view.key is not None and cell.draw(scene, trace),
                scene.chart(
                    "lines",
                    lambda: views.lines(trace, layer, head, **how, language=scene.language),
                    key,
                    ".tall",
                    isolate=True,
                ),
                [
                    scene.chart(
                        name,
                        partial(views.statistic, statistics, name, language=scene.language),
                        name,
                        ".short",
                        pick=scene.pick_head(),
                    )
                    for name in ("entropy", "distance")
                ],
            )
        ),
        el(
            "p.muted.row#caution",
            scene.say("caution"),
            button(scene.say("caution.test"), setting(tab="experiment"), ".link"),
        ),
    ]


def facts(scene: Scene, trace: Trace, statistics: dict, head: int | None) -> Node:
    layer = scene.layer
    entropy, distance = (
        float(statistics[name][layer].mean() if head is None else statistics[name][layer, head])
        for name in ("entropy", "distance")
    )
    role = None if head is None else head_roles(statistics).get((layer, head))
    return el(
        "p.wide.facts#facts",
        el("b", views.attention.head_name(layer, head, scene.language)),
        role and el("span.badge", scene.say(f"role.{role}")),
        el("span", scene.say("facts", entropy=entropy, distance=distance)),
        scene.view.hide_special and el("span", scene.say("facts.special", share=special_share(trace, layer, head))),
        el("span.muted", scene.say("facts.hint")),
    )
