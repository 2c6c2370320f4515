"""The selected layer as this model really builds it, stage by stage."""

import inspect
import textwrap
from itertools import groupby
from pathlib import Path

from encoder import views
from encoder.analysis.one_trace.words import units
from encoder.checkpoints.checkpoint import Stage
from encoder.runs.trace import Trace
from encoder.ui.scene import Scene
from encoder.ui.tabs import cell
from encoder.ui.tree import Node, button, card, el, setting

FORMULAS = {
    "embeddings.tokens": "E[id]",
    "embeddings.scaled": "E[id] · √d",
    "embeddings.positions": "P[position]",
    "embeddings.segments": "S[sentence]",
    "input": "x",
    "attention.q": "q = x W_q + b_q",
    "attention.k": "k = x W_k + b_k",
    "attention.v": "v = x W_v + b_v",
    "attention.q_rotated": "rotate(q, position · θ)",
    "attention.k_rotated": "rotate(k, position · θ)",
    "attention.bias": "B[bucket(key − query), head]",
    "attention.scores": "q kᵀ / √d_head",
    "attention.masked": "where(mask, scores, lowest number)",
    "attention.weights": "softmax(masked scores)",
    "attention.mixed": "weights · v",
    "attention.output": "concat(heads) W_o + b_o",
    "attention.residual": "x + attention output",
    "feed_forward.up": "x W_up + b_up",
    "feed_forward.gate": "x W_gate + b_gate",
    "feed_forward.activations": "{activation}(up)",
    "feed_forward.output": "activations · W_down + b_down",
    "feed_forward.residual": "x + feed-forward output",
    "output": "x",
}
SIDE_BY_SIDE = (("tokens", "positions", "segments"), ("q", "k", "v"), ("q_rotated", "k_rotated"), ("up", "gate"))


def stages(scene: Scene) -> dict[str, Stage]:
    """By the short names that stay the same from layer to layer, in the order computed."""
    prefix = f"layers.{scene.layer}."
    return {
        "final" if name == "output" else name.removeprefix(prefix): stage
        for name, stage in scene.checkpoint.stages.items()
        if name.startswith(prefix) or not name.startswith("layers.")
    }


def chosen(scene: Scene) -> str:
    return scene.view.stage if scene.view.stage in stages(scene) else "attention.weights"


def captures(scene: Scene) -> list[str]:
    return [stages(scene)[chosen(scene)].name, *cell.captures(scene)]


def draw(scene: Scene, trace: Trace) -> Node:
    name = chosen(scene)
    stage = stages(scene)[name]
    tensor = trace[stage.name]
    axes = ("head", "query", "key") if stage.pairwise else ("head", "token", "unit")[3 - tensor.dim() :]
    shape = " × ".join(scene.say(f"shape.{axis}", count=size) for axis, size in zip(axes, tensor.shape, strict=True))
    pick = {"pick": cell.picker(units(trace.text).members, cell.chosen(scene, trace))} if stage.pairwise else {}
    return el(
        ".inside",
        card(scene.say("diagram", layer=scene.layer), diagram(scene, name), marks="#diagram"),
        el(
            ".stack",
            card(
                title(scene, name),
                el("p", scene.say(f"stage.{words_key(scene, name)}.about")),
                el("p.row", el("code.formula", formula(scene, name)), el("span.muted#shape", shape)),
                source(stage),
                marks="#stage",
            ),
            scene.chart(
                "tensor",
                lambda: views.value(trace, stage.name, scene.head, language=scene.language),
                (stage.name, scene.head),
                "",
                **pick,
            ),
            cell.draw(scene, trace),
        ),
    )


def words_key(scene: Scene, name: str) -> str:
    """Some stages mean one thing in one model and another in the next."""
    config, network = scene.model.config, scene.model.network
    if name == "final":
        return "final" if list(network.encoder.norm_layer.parameters()) else "final_plain"
    if name == "embeddings.positions" and "embeddings.scaled" in scene.checkpoint.stages:
        return "embeddings.waves"
    if name == "attention.norm" and not list(
        network.get_submodule(f"encoder.encoder_layers.{scene.layer}.sublayers.0").parameters()
    ):
        return "norm_skipped"
    return f"norm_{config.norm}" if name in ("attention.norm", "feed_forward.norm") else name


def title(scene: Scene, name: str) -> str:
    return scene.say(f"stage.{words_key(scene, name)}")


def formula(scene: Scene, name: str) -> str:
    key, present, config = words_key(scene, name), stages(scene), scene.model.config
    tutorial = "embeddings.scaled" in present
    norm = "gain · (x − mean) / (std + ε) + bias" if tutorial else "gain · (x − mean) / √(variance + ε) + bias"
    if not getattr(config, "norm_bias", True):
        norm = norm.removesuffix(" + bias")
    parts = " + ".join(part for part in ("positions", "segments") if f"embeddings.{part}" in present)
    special = {
        "embeddings.waves": "sin, cos(position / 10000^(2i / d))",
        "embeddings.norm": f"norm({' + '.join(filter(None, ['tokens', parts]))})",
        "embeddings.output": " + ".join(filter(None, ["scaled", parts]))
        if tutorial
        else "x W + b"
        if getattr(config, "d_embedding", None)
        else "x",
        **dict.fromkeys(("norm_pre", "norm_post", "final"), norm),
        **dict.fromkeys(("norm_skipped", "final_plain"), "x"),
    }
    text = (FORMULAS | special)[key].format(activation=config.activation)
    if not getattr(config, f"{name.partition('.')[0]}_bias", True):
        text = text.partition(" + b_")[0]
    if name == "attention.scores" and "attention.bias" in present:
        text += " + bias"
    return text + " · gate" if name == "feed_forward.activations" and "feed_forward.gate" in present else text


def diagram(scene: Scene, selected: str) -> Node:
    """The stream is the spine. Each sublayer branches off it, and is added back."""

    def branch(name: str) -> str:
        part, _, leaf = name.rpartition(".")
        on_spine = leaf == "residual" or (leaf == "norm" and scene.model.config.norm == "post")
        return "" if on_spine or name == "embeddings.output" else part

    def row(name: str) -> object:
        return next((group for group in SIDE_BY_SIDE if name.rpartition(".")[2] in group), name)

    def node(name: str) -> Node:
        return button(
            title(scene, name),
            setting(stage=name),
            ".stage",
            aria_pressed=str(name == selected).lower(),
            data_stage=name,
        )

    blocks = []
    for part, names in groupby(stages(scene), key=branch):
        rows = [el(".stages", [node(name) for name in group]) for _, group in groupby(names, key=row)]
        blocks.append(
            el(f".branch.{part}", el("small", scene.say(f"part.{part}")), rows) if part else el(".spine", rows)
        )
    return el(".diagram", blocks)


def source(stage: Stage) -> Node:
    """The function that the running model was in when it named this value."""
    lines, first = inspect.getsourcelines(stage.code)
    numbered = enumerate(textwrap.dedent("".join(lines)).splitlines(), first)
    place = "/".join(Path(stage.code.co_filename).parts[-3:])
    shown = [el("mark" if number == stage.line else "span", line + "\n") for number, line in numbered]
    return el(".source", el("small.muted", f"{place}:{stage.line}"), el("pre#source", shown, tabindex=0))
