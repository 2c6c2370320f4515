"""The vectors: their values, lengths and directions, and the neurons that write to them."""

from encoder import views
from encoder.analysis.one_trace.geometry import WRITES, top_neurons
from encoder.runs.trace import Trace
from encoder.ui.scene import Scene
from encoder.ui.tree import Node, bind, button, card, el, setting, slider, strip


def neurons_name(scene: Scene) -> str:
    return f"layers.{scene.layer}.feed_forward.activations"


def captures(scene: Scene) -> list[str]:
    return [*WRITES, neurons_name(scene)]


def draw(scene: Scene, trace: Trace) -> Node:
    language, token = scene.language, scene.token(trace)
    hidden = f"layers.{scene.layer}.output"
    depth = scene.layer + 1 if scene.view.depth is None else min(scene.view.depth, trace.layers)
    similarity = scene.chart("similarity", lambda: views.similarity(trace, depth, language=language), depth, ".square")
    similarity["children"].append(slider(scene.say("axis.depth"), bind("view.depth"), depth, 0, trace.layers, "#depth"))
    return el(
        ".grid",
        scene.chart("hidden", lambda: views.value(trace, hidden, language=language), hidden, ".wide"),
        scene.chart(
            "feed-forward", lambda: views.value(trace, neurons_name(scene), language=language), scene.layer, ".wide"
        ),
        similarity,
        scene.chart("paths", lambda: views.paths(trace, token, language=language), token, ".square"),
        scene.chart("norms", lambda: views.norms(trace, token, language=language), token),
        scene.chart("writes", lambda: views.layer_writes(trace, language=language), ()),
        neurons(scene, trace, token),
    )


def neurons(scene: Scene, trace: Trace, token: int) -> Node:
    strongest = top_neurons(trace, scene.layer, token)
    chosen = strongest[0][0] if scene.view.neuron is None else min(scene.view.neuron, scene.model.config.d_ff - 1)
    choices = [
        el(
            "button.token",
            el("span", f"#{neuron}"),
            el("small", f"{value:.2f}"),
            type="button",
            on=setting(neuron=neuron),
            aria_pressed=str(neuron == chosen).lower(),
        )
        for neuron, value in strongest
    ]
    knock = {"do": "knock_out", "part": "neuron", "layer": scene.layer, "index": chosen}
    return card(
        scene.say("neurons", token=trace.tokens[token], layer=scene.layer),
        el("p.muted", scene.say("neurons.read")),
        el(".strip", choices),
        el("h3", scene.say("neurons.sentence", neuron=chosen)),
        strip(trace.tokens, trace[neurons_name(scene)][:, chosen].tolist(), "#neuron-sentence"),
        el(".row", button(scene.say("knock.neuron", index=chosen), knock)),
        marks=".wide#neurons",
    )
