"""What the model answers, and what the interventions did to it."""

from encoder.analysis.one_trace.comparison import effect
from encoder.runs.trace import Prediction, Trace
from encoder.ui.scene import Scene
from encoder.ui.tree import Node, button, el, notice, strip
from encoder.views.exports import describe

MOST_MASKS = 6


def draw(scene: Scene, trace: Trace) -> Node:
    changed = bool(scene.request.interventions)
    plain = scene.host.trace(scene.model, scene.request.change({"interventions": []})) if changed else None
    rows = scene.remember("blocked rows", trace.blocked_rows)
    dismiss = button("×", {"do": "bind", "field": "dropped", "value": ""}, ".quiet", aria_label=scene.say("dismiss"))
    return el(
        "#outcome",
        changed and chips(scene, trace.tokens),
        scene.state.dropped and notice(scene.say("dropped", items=scene.state.dropped), "info", dismiss),
        notice(scene.say("blocked_rows", count=len(rows), tokens=len(trace.text))) if rows else None,
        bool(trace.predictions())
        and el(
            ".answers",
            plain and answers(scene, plain, "plain", "#before"),
            answers(scene, trace, "changed" if changed else "predictions", "#predictions"),
        ),
        plain
        and el("", el("h3", scene.say("moved")), strip(trace.tokens, effect(plain, trace).tolist(), "#moved", ".1%")),
        similarity(scene),
    )


def chips(scene: Scene, tokens: list[str]) -> Node:
    items = scene.request.interventions
    labels = [describe(item, tokens, scene.language) for item in items]
    return el(
        ".row#interventions",
        [
            button(f"{label} ×", {"do": "remove", "item": item}, ".chip", aria_label=scene.say("remove", item=label))
            for label, item in zip(labels, items.to_json(), strict=True)
        ],
    )


def answers(scene: Scene, trace: Trace, title: str, marks: str) -> Node | None:
    predictions = trace.predictions()
    if not predictions:
        return None
    if trace.plan.checkpoint.task and trace.plan.checkpoint.task.kind == "tagger":
        return el(marks, el("h3", scene.say(title)), el(".strip", [tag(trace, each) for each in predictions]))
    hidden = len(predictions) - MOST_MASKS
    more = hidden > 0 and el("p.muted", scene.say("more_masks", count=hidden))
    return el(
        marks,
        el("h3", scene.say(title)),
        [guesses(scene, each, len(predictions) > 1) for each in predictions[:MOST_MASKS]],
        more,
    )


def tag(trace: Trace, prediction: Prediction) -> Node:
    label, chance = prediction.labels[0], prediction.probabilities[0]
    marks = "" if label == "O" else ".mask"  # "O" is the usual tag for "nothing here"
    return el(
        f"span.token{marks}",
        el("span", trace.tokens[prediction.position or 0]),
        el("small", el("b", label), f" {chance:.2f}"),
    )


def guesses(scene: Scene, prediction: Prediction, numbered: bool) -> Node:
    entries = [
        el("span.guess", el("span", label), el("b", f"{chance:.3f}"), style=f"--share: {chance:.1%}")
        for label, chance in zip(prediction.labels, prediction.probabilities, strict=True)
    ]
    return el(".guesses", numbered and el("span.muted", f"{scene.say('token')} {prediction.position}"), entries)


def similarity(scene: Scene) -> Node | None:
    request = scene.request
    if not scene.checkpoint.pooling or scene.model.task == "classifier":
        return None
    if not request.pair.strip():
        return el("p.muted", scene.say("similarity.hint"))
    # Painted cells and padding belong to the joined input, so only knock-outs apply to each sentence alone.
    options = {"mask": request.mask, "layers": request.layers, "interventions": request.interventions.knock_outs}
    cosine = scene.remember("cosine", lambda: scene.model.similarity(request.text, request.pair, **options))
    return el(
        "p#cosine",
        scene.say("similarity", pooling=scene.say(f"pooling.{scene.checkpoint.pooling}")),
        " ",
        el("b", f"{cosine:.4f}"),
    )
