"""The panel below a corpus's blocks: the sentences that it shows are tokenised or run by the page's model."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from encoder import CorpusReport
from encoder.service.jobs import Job
from encoder.service.runnable import fit
from encoder.service.state import Request
from encoder.studies.corpus import Settings, charts
from encoder.ui.events.controls import SetNumber, set_view
from encoder.ui.events.results import Look, OpenSentence
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el, notice, slider
from encoder.ui.screen import Screen


def draw(screen: Screen, job: Job) -> list[Node | None]:
    report: CorpusReport = job.result
    if not jobs.is_for_this_model(screen, job):
        return [notice(screen.say("corpus.other_model", model=job.about.request.model))]
    layer = min(screen.layer, report.layers - 1)
    title = screen.say("corpus.examples", name=screen.say("name.head", layer=layer, head=screen.head))
    examples = example_list(screen, report.head_examples(layer, screen.head), "head-examples", {"tab": "attention"})
    return [
        arcs(screen, report, job.about.request) if report.relations else None,
        el(".grid", card(title, examples, marks="#head-examples"), neurons(screen, report, layer)),
    ]


def example_list(screen: Screen, examples: Sequence[Any], id_: str, view: dict[str, object]) -> Node:
    entries = []
    for example in examples:
        tokens = screen.model.plan(example.text, layers=1, truncate=True).tokens
        pair = example.token != example.key
        where = f"{tokens[example.token]} → {tokens[example.key]}" if pair else tokens[example.token]
        place = {"token": example.token, "key": example.key if pair else None, "mean": False, "auto_head": False}
        event = OpenSentence(text=example.text, view=view | place, reveals=id_)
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
        example_list(
            screen, report.neuron_examples(layer, chosen), "neuron-examples", {"tab": "activations", "neuron": chosen}
        ),
        marks="#neuron-examples",
    )


def arcs(screen: Screen, report: CorpusReport, request: Request) -> Node:
    """The chosen relation's arcs in one of its sentences, beside its best head's guesses."""
    settings = cast(Settings, screen.state.studies["corpus"])
    name = settings.relation_in(report)
    sentences = report.relation_examples(name)
    index = min(settings.example, len(sentences) - 1)
    trace = screen.trace(run=fit(screen.model, request.change({"text": sentences[index].text})))
    build = partial(charts.arcs, trace, sentences[index], name, report.relations[name], language=screen.language)
    shown = f"{index + 1} / {len(sentences)}"
    choice = slider(screen.say("sentence"), Look(field="example"), index, 0, len(sentences) - 1, shown=shown)
    return parts.chart(screen, "arcs", build, None, ".short", basis=trace.basis.describe(screen.language), below=choice)
