"""What heads and neurons do over many sentences."""

from pathlib import Path

from encoder import views
from encoder.analysis.datasets.examples import Example
from encoder.analysis.datasets.survey import CorpusReport
from encoder.analysis.one_trace.heads import STATISTICS
from encoder.data.readers import READERS
from encoder.runs.plan import encode
from encoder.service.state import Request
from encoder.ui.scene import Scene
from encoder.ui.tree import Node, bind, button, card, el, field, notice, number, select, setting, slider, table, upload


def draw(scene: Scene) -> list[Node | None]:
    state, job = scene.state, scene.job("corpus")
    files = {f"sample:{name}": scene.say(f"corpus.{name}") for name in ("treebank.conllu", "sentences.txt")}
    files.setdefault(state.corpus_file, Path(state.corpus_file).name)
    controls = el(
        ".row",
        select(scene.say("corpus.file"), bind("corpus_file"), state.corpus_file, files, "#corpus-file"),
        upload(scene.say("corpus.upload"), {"do": "corpus_file"}, ",".join(filter(None, READERS)), "#corpus-upload"),
        field(
            scene.say("corpus.column"),
            el("input#column", type="text", live=True, on=bind("column"), value=state.column, placeholder="text"),
        ),
        scene.job_controls(job, scene.say("corpus.start"), {"do": "corpus"}, "corpus-job"),
    )
    parts: list[Node | None] = [el("p.muted", scene.say("corpus.about")), controls]
    if job is None or job.active or not job.result or not job.result.sentences:
        return parts
    request = job.about[0]
    if request.model_key != scene.request.model_key:
        return [*parts, notice(scene.say("corpus.other_model", model=request.model))]
    return [*parts, *results(scene, job.result, request, job.started)]


def results(scene: Scene, report: CorpusReport, request: Request, stamp: float) -> list[Node | None]:
    name = scene.view.statistic if scene.view.statistic in STATISTICS else STATISTICS[0]
    layer, language, pick = (
        min(scene.layer, report.layers - 1),
        scene.language,
        scene.pick_head(shape=(report.layers, report.heads)),
    )
    kinds = ["corpus_csv", "corpus_json", *(["relations_csv"] if report.relations else [])]
    lines = ", ".join(map(str, report.too_long_lines)) + (", …" if report.too_long > len(report.too_long_lines) else "")
    counts = scene.say(
        "corpus.counts",
        sentences=report.sentences,
        tokens=report.tokens,
        mask=request.mask,
        layers=report.layers,
        count=len(request.interventions.knock_outs),
    )
    examples = example_list(scene, report.head_examples(layer, scene.head), {"tab": "attention"})
    return [
        el(
            ".row#corpus-summary",
            el("b", counts),
            [
                button(scene.say(f"download.{kind}"), {"do": "download", "kind": kind}, f"#download-{kind}")
                for kind in kinds
            ],
        ),
        notice(scene.say("corpus.too_long", count=report.too_long, lines=lines)) if report.too_long else None,
        el(
            ".row",
            select(
                scene.say("corpus.statistic"),
                bind("view.statistic"),
                name,
                {each: scene.say(f"statistic.{each}") for each in STATISTICS},
                "#statistic",
            ),
        ),
        el(
            ".grid",
            scene.chart(
                "corpus-heads",
                lambda: views.statistic(report.statistics, name, language=language),
                (stamp, name),
                pick=pick,
            ),
            scene.chart(
                "clusters", lambda: views.clusters(report, language=language), stamp, pick=pick | {"points": True}
            ),
            card(
                scene.say("corpus.examples", name=scene.say("name.head", layer=layer, head=scene.head)),
                examples,
                marks="#head-examples",
            ),
            neurons(scene, report, layer),
            syntax(scene, report, request) if report.relations else [],
        ),
    ]


def example_list(scene: Scene, examples: list[Example], view: dict[str, object]) -> Node:
    entries = []
    for example in examples:
        tokens = encode(scene.checkpoint, example.text).tokens
        pair = example.token != example.key
        where = f"{tokens[example.token].label} → {tokens[example.key].label}" if pair else tokens[example.token].label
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
    return el(".stack.tight", entries or el("p.muted", scene.say("none")))


def neurons(scene: Scene, report: CorpusReport, layer: int) -> Node:
    strongest, last = report.top_neurons(layer, 4), scene.model.config.d_ff - 1
    chosen = strongest[0] if scene.view.neuron is None else min(scene.view.neuron, last)
    choices = [
        button(f"#{neuron}", setting(neuron=neuron), aria_pressed=str(neuron == chosen).lower()) for neuron in strongest
    ]
    return card(
        scene.say("corpus.examples", name=scene.say("knocked.neuron", layer=layer, index=chosen)),
        el(".row", number(scene.say("neuron"), bind("view.neuron"), chosen, 0, last), choices),
        example_list(scene, report.neuron_examples(layer, chosen), {"tab": "activations", "neuron": chosen}),
        marks="#neuron-examples",
    )


def syntax(scene: Scene, report: CorpusReport, request: Request) -> list[Node]:
    relations = report.relations
    name = (
        scene.state.relation
        if scene.state.relation in relations
        else "det"
        if "det" in relations
        else next(iter(relations))
    )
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
            scene.say(f"direction.{best.direction}"),
            f"{best.accuracy:.3f}",
            f"{best.baseline:.3f} ({best.offset:+d})",
            f"{best.count:,}",
        ]
        for each, best in relations.items()
    ]
    header = [
        scene.say(f"syntax.{column}") for column in ("relation", "head", "direction", "accuracy", "baseline", "count")
    ]
    sentences = report.relation_examples(name)
    index = min(scene.state.example, len(sentences) - 1)
    knock_outs = request.interventions.knock_outs
    trace = scene.host.trace(
        scene.model,
        request.change(
            {
                "text": sentences[index].text,
                "pair": "",
                "pad_to": None,
                "interventions": knock_outs,
                "architecture.dropout": None,
            }
        ),
    )
    arcs = scene.chart(
        "arcs",
        lambda: views.arcs(trace, sentences[index], name, relations[name], language=scene.language),
        None,
        ".wide.short",
    )
    arcs["children"].append(
        slider(
            scene.say("sentence"),
            bind("example"),
            index,
            0,
            len(sentences) - 1,
            shown=f"{index + 1} / {len(sentences)}",
        )
    )
    listing = table(scene.say("syntax"), header, rows, list(relations).index(name), "#relations")
    return [card(scene.say("syntax"), el("p.muted", scene.say("syntax.read")), listing, marks=".wide"), arcs]
