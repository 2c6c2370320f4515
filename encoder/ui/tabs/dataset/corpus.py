"""What heads and neurons do over many sentences."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from encoder import CorpusReport, views
from encoder.service.jobs import Job
from encoder.service.runnable import fit
from encoder.service.state import Request
from encoder.ui.events.controls import Bind, Set, SetNumber, set_view
from encoder.ui.events.in_browser import Download
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el, notice, select, slider, table
from encoder.ui.screen import Screen


def draw(screen: Screen, job: Job) -> list[Node | None]:
    report: CorpusReport = job.result
    name = screen.view.statistic if screen.view.statistic in report.statistics else "entropy"
    pick = parts.pick_head((report.layers, report.heads))
    by_head = partial(views.statistic, report, name, language=screen.language)
    relations = button(screen.say("download.relations_csv"), Download(kind="relations_csv"), "#download-relations_csv")
    counts = screen.say("corpus.size", sentences=report.sentences, tokens=report.tokens)
    details = [el(".wide", notice(screen.say("corpus.other_model", model=job.about.request.model)))]
    if jobs.is_for_this_model(screen, job):
        parts.colour_map(screen, by_head, jobs.is_current(screen, job))
        details = examples_and_syntax(screen, report, job.about.request)
    return [
        el(".row#corpus-summary", el("b", counts), relations if report.relations else None),
        el(
            ".row",
            select(
                screen.say("corpus.statistic"),
                Bind(field="view.statistic"),
                name,
                {each: screen.say(f"statistic.{each}") for each in report.statistics},
                "#statistic",
            ),
        ),
        el(
            ".grid",
            parts.chart(screen, "corpus-heads", by_head, (job.started, name), pick=pick),
            parts.chart(
                screen,
                "clusters",
                lambda: views.clusters(report, language=screen.language),
                job.started,
                pick={**pick, "by_points": True},
            ),
            details,
        ),
    ]


def examples_and_syntax(screen: Screen, report: CorpusReport, request: Request) -> list[Node]:
    layer = min(screen.layer, report.layers - 1)
    title = screen.say("corpus.examples", name=screen.say("name.head", layer=layer, head=screen.head))
    examples = example_list(screen, report.head_examples(layer, screen.head), {"tab": "attention"})
    return [
        card(title, examples, marks="#head-examples"),
        neurons(screen, report, layer),
        *(syntax(screen, report, request) if report.relations else []),
    ]


def example_list(screen: Screen, examples: Sequence[Any], view: dict[str, object]) -> Node:
    entries = []
    for example in examples:
        tokens = screen.model.plan(example.text, layers=1, truncate=True).tokens
        pair = example.token != example.key
        where = f"{tokens[example.token]} → {tokens[example.key]}" if pair else tokens[example.token]
        place = set_view(**view, token=example.token, key=example.key if pair else None, mean=False, auto_head=False)
        event = Set(values=place.values | {"request.text": example.text, "request.pair": ""})
        entries.append(
            el(
                "button.sentence",
                el("b", f"{where} · {example.strength:.2f}"),
                el("span", example.text),
                type="button",
                on=event,
            )
        )
    return el(".stack.tight", entries or el("p.muted", screen.say("none")))


def neurons(screen: Screen, report: CorpusReport, layer: int) -> Node:
    strongest = report.top_neurons(layer, 4)
    last = screen.model.config.d_ff - 1
    chosen = strongest[0] if screen.view.neuron is None else min(screen.view.neuron, last)
    set_neuron = SetNumber(field="view.neuron", label=screen.say("neuron"), low=0, high=last)
    choices = [button(f"#{neuron}", set_view(neuron=neuron), aria_pressed=neuron == chosen) for neuron in strongest]
    return card(
        screen.say("corpus.examples", name=screen.say("knocked.neuron", layer=layer, index=chosen)),
        el(".row", parts.number(screen, set_neuron, chosen), choices),
        example_list(screen, report.neuron_examples(layer, chosen), {"tab": "activations", "neuron": chosen}),
        marks="#neuron-examples",
    )


def syntax(screen: Screen, report: CorpusReport, request: Request) -> list[Node]:
    relations = report.relations
    name = next(each for each in (screen.state.relation, "det", *relations) if each in relations)
    rows = [
        [
            button(
                each,
                Set(values={"relation": each, "example": 0, "view.layer": best.layer, "view.head": best.head}),
                ".link",
            ),
            f"{best.layer}, {best.head}",
            screen.say(f"direction.{best.direction}"),
            "–" if best.held_out is None else f"{best.held_out:.3f}",
            "–" if best.held_out_baseline is None else f"{best.held_out_baseline:.3f} ({best.offset:+d})",
            f"{best.count:,}",
        ]
        for each, best in relations.items()
    ]
    header = [
        screen.say(f"syntax.{column}") for column in ("relation", "head", "direction", "accuracy", "baseline", "count")
    ]
    sentences = report.relation_examples(name)
    index = min(screen.state.example, len(sentences) - 1)
    example = request.change({"text": sentences[index].text})
    trace = screen.trace(run=fit(screen.model, example))
    arcs = parts.chart(
        screen,
        "arcs",
        lambda: views.arcs(trace, sentences[index], name, relations[name], language=screen.language),
        None,
        ".wide.short",
        basis=trace.basis.describe(screen.language),
        below=slider(
            screen.say("sentence"),
            Bind(field="example"),
            index,
            0,
            len(sentences) - 1,
            shown=f"{index + 1} / {len(sentences)}",
        ),
    )
    listing = table(screen.say("syntax"), header, rows, list(relations).index(name), "#relations")
    return [card(screen.say("syntax"), el("p.muted", screen.say("syntax.read")), listing, marks=".wide"), arcs]
