"""What heads and neurons do over many sentences."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from encoder import CorpusReport, data, views
from encoder.service.runnable import fit
from encoder.service.state import Request
from encoder.ui.screen import Screen
from encoder.ui.tree import Node, bind, button, card, el, field, notice, number, select, setting, slider, table, upload


def draw(screen: Screen) -> list[Node | None]:
    state = screen.state
    job = screen.job("corpus")
    files = {f"sample:{name}": screen.say(f"corpus.{name}") for name in ("treebank.conllu", "sentences.txt")}
    files.setdefault(state.corpus_file, Path(state.corpus_file).name)
    controls = el(
        ".row",
        select(screen.say("corpus.file"), bind("corpus_file"), state.corpus_file, files, "#corpus-file"),
        upload(screen.say("corpus.upload"), {"do": "corpus_file"}, ",".join(data.FILE_ENDINGS), "#corpus-upload"),
        field(
            screen.say("corpus.column"),
            el("input#column", type="text", live=True, on=bind("column"), value=state.column, placeholder="text"),
        ),
        screen.job_controls(job, screen.say("corpus.start"), {"do": "corpus"}, "corpus-job"),
    )
    parts: list[Node | None] = [el("p.muted", screen.say("corpus.about")), controls]
    if job is None or job.active or not job.result or not job.result.sentences:
        return parts
    request = job.about[0]
    if request.model_key != screen.request.model_key:
        return [*parts, notice(screen.say("corpus.other_model", model=request.model))]
    return [*parts, *results(screen, job.result, request, job.started)]


def results(screen: Screen, report: CorpusReport, request: Request, stamp: float) -> list[Node | None]:
    name = screen.view.statistic if screen.view.statistic in report.statistics else "entropy"
    layer = min(screen.layer, report.layers - 1)
    language = screen.language
    pick = screen.pick_head(shape=(report.layers, report.heads))
    kinds = ["corpus_csv", "corpus_json"]
    if report.relations:
        kinds.append("relations_csv")
    lines = ", ".join(map(str, report.too_long_lines)) + (", …" if report.too_long > len(report.too_long_lines) else "")
    counts = screen.say(
        "corpus.counts",
        sentences=report.sentences,
        tokens=report.tokens,
        mask=request.mask,
        layers=report.layers,
        count=len(request.interventions.knock_outs),
    )
    examples = example_list(screen, report.head_examples(layer, screen.head), {"tab": "attention"})
    return [
        el(
            ".row#corpus-summary",
            el("b", counts),
            [
                button(screen.say(f"download.{kind}"), {"do": "download", "kind": kind}, f"#download-{kind}")
                for kind in kinds
            ],
        ),
        notice(screen.say("corpus.too_long", count=report.too_long, lines=lines)) if report.too_long else None,
        el(
            ".row",
            select(
                screen.say("corpus.statistic"),
                bind("view.statistic"),
                name,
                {each: screen.say(f"statistic.{each}") for each in report.statistics},
                "#statistic",
            ),
        ),
        el(
            ".grid",
            screen.chart(
                "corpus-heads",
                lambda: views.statistic(report.statistics, name, language=language),
                (stamp, name),
                pick=pick,
            ),
            screen.chart(
                "clusters", lambda: views.clusters(report, language=language), stamp, pick=pick | {"points": True}
            ),
            card(
                screen.say("corpus.examples", name=screen.say("name.head", layer=layer, head=screen.head)),
                examples,
                marks="#head-examples",
            ),
            neurons(screen, report, layer),
            syntax(screen, report, request) if report.relations else [],
        ),
    ]


def example_list(screen: Screen, examples: Sequence[Any], view: dict[str, object]) -> Node:
    entries = []
    for example in examples:
        tokens = screen.model.plan(example.text, layers=1).tokens
        pair = example.token != example.key
        where = f"{tokens[example.token]} → {tokens[example.key]}" if pair else tokens[example.token]
        event = setting(**view, token=example.token, key=example.key if pair else None, mean=False)
        event["values"] |= {"request.text": example.text, "request.pair": ""}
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
    choices = [
        button(f"#{neuron}", setting(neuron=neuron), aria_pressed=str(neuron == chosen).lower()) for neuron in strongest
    ]
    return card(
        screen.say("corpus.examples", name=screen.say("knocked.neuron", layer=layer, index=chosen)),
        el(".row", number(screen.say("neuron"), bind("view.neuron"), chosen, 0, last), choices),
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
                {
                    "do": "set",
                    "values": {"relation": each, "example": 0, "view.layer": best.layer, "view.head": best.head},
                },
                ".link",
            ),
            f"{best.layer}, {best.head}",
            screen.say(f"direction.{best.direction}"),
            f"{best.accuracy:.3f}",
            f"{best.baseline:.3f} ({best.offset:+d})",
            f"{best.count:,}",
        ]
        for each, best in relations.items()
    ]
    header = [
        screen.say(f"syntax.{column}") for column in ("relation", "head", "direction", "accuracy", "baseline", "count")
    ]
    sentences = report.relation_examples(name)
    index = min(screen.state.example, len(sentences) - 1)
    as_measured = {"pair": "", "pad_to": None, "dropout_seed": None, "architecture.dropout": None}
    example = request.change(as_measured | request.options_for_any_text() | {"text": sentences[index].text})
    trace = screen.trace(run=fit(screen.model, example))
    arcs = screen.chart(
        "arcs",
        lambda: views.arcs(trace, sentences[index], name, relations[name], language=screen.language),
        None,
        ".wide.short",
    )
    arcs["children"].append(
        slider(
            screen.say("sentence"),
            bind("example"),
            index,
            0,
            len(sentences) - 1,
            shown=f"{index + 1} / {len(sentences)}",
        )
    )
    listing = table(screen.say("syntax"), header, rows, list(relations).index(name), "#relations")
    return [card(screen.say("syntax"), el("p.muted", screen.say("syntax.read")), listing, marks=".wide"), arcs]
