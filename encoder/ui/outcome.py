"""What the model answers, and what the interventions did to it."""

from encoder import Prediction, Trace, analysis, views
from encoder.ui.screen import Screen
from encoder.ui.tree import Node, button, el, notice, strip

MOST_MASKS = 6


def plain_trace(screen: Screen, trace: Trace) -> Trace | None:
    return screen.trace(run=screen.run.plain) if screen.request.interventions else None


def moved(screen: Screen, trace: Trace) -> list[float] | None:
    plain = plain_trace(screen, trace)
    return screen.computed("moved", lambda: analysis.effect(plain, trace).tolist()) if plain else None


def blocked_rows(screen: Screen, trace: Trace) -> list[int]:
    return screen.computed("blocked rows", trace.blocked_rows)


def cosine(screen: Screen, trace: Trace) -> float | None:
    """Between the two sentences, each encoded alone."""
    request = screen.request
    if not embeds_sentences(screen) or not request.pair.strip():
        return None
    options = request.options_for_any_text()
    return screen.computed("cosine", lambda: screen.model.similarity(request.text, request.pair, **options))


def embeds_sentences(screen: Screen) -> bool:
    return screen.model.pooling is not None and screen.model.task != "classifier"


NUMBERS = (moved, blocked_rows, cosine)


def draw(screen: Screen, trace: Trace) -> Node:
    changed = bool(screen.request.interventions)
    plain = plain_trace(screen, trace)
    shifts = moved(screen, trace)
    rows = blocked_rows(screen, trace)
    dismiss = button("×", {"do": "bind", "field": "dropped", "value": ""}, ".quiet", aria_label=screen.say("dismiss"))
    return el(
        "#outcome",
        changed and chips(screen, trace.tokens),
        screen.state.dropped and notice(screen.say("dropped", items=screen.state.dropped), "info", dismiss),
        notice(screen.say("blocked_rows", count=len(rows), tokens=len(trace.tokens))) if rows else None,
        bool(trace.predictions())
        and el(
            ".answers",
            plain and answers(screen, plain, "plain", "#before"),
            answers(screen, trace, "changed" if changed else "predictions", "#predictions"),
        ),
        shifts and el("", el("h3", screen.say("moved")), strip(trace.tokens, shifts, "#moved", ".1%")),
        similarity(screen, trace) if embeds_sentences(screen) else None,
    )


def chips(screen: Screen, tokens: list[str]) -> Node:
    items = screen.request.interventions
    labels = [views.describe(item, tokens, language=screen.language) for item in items]
    return el(
        ".row#interventions",
        [
            button(f"{label} ×", {"do": "remove", "item": item}, ".chip", aria_label=screen.say("remove", item=label))
            for label, item in zip(labels, items.to_json(), strict=True)
        ],
    )


def answers(screen: Screen, trace: Trace, title: str, marks: str) -> Node | None:
    predictions = trace.predictions()
    if not predictions:
        return None
    is_tagging = any(
        trace.text.tokens[each.position].role != "mask" for each in predictions if each.position is not None
    )
    if is_tagging:
        return el(marks, el("h3", screen.say(title)), el(".strip", [tag(trace, each) for each in predictions]))
    hidden = len(predictions) - MOST_MASKS
    more = hidden > 0 and el("p.muted", screen.say("more_masks", count=hidden))
    return el(
        marks,
        el("h3", screen.say(title)),
        [guesses(screen, each, len(predictions) > 1) for each in predictions[:MOST_MASKS]],
        more,
    )


def tag(trace: Trace, prediction: Prediction) -> Node:
    label = prediction.labels[0]
    chance = prediction.probabilities[0]
    marks = "" if label == "O" else ".mask"  # "O" is the usual tag for "nothing here"
    return el(
        f"span.token{marks}",
        el("span", trace.tokens[prediction.position or 0]),
        el("small", el("b", label), f" {chance:.2f}"),
    )


def guesses(screen: Screen, prediction: Prediction, numbered: bool) -> Node:
    def guess(label: str, value: float) -> Node:
        if not prediction.is_score:
            return el("span.guess", el("span", label), el("b", f"{value:.3f}"), style=f"--share: {value:.1%}")
        name = screen.say("metric.score") if label == "LABEL_0" and len(prediction.labels) == 1 else label
        return el("span.guess", el("span", name), el("b", f"{value:.3f}"), style="--share: 0%")

    entries = [guess(label, value) for label, value in zip(prediction.labels, prediction.values, strict=True)]
    return el(".guesses", numbered and el("span.muted", f"{screen.say('token')} {prediction.position}"), entries)


def similarity(screen: Screen, trace: Trace) -> Node:
    if (value := cosine(screen, trace)) is None:
        return el("p.muted", screen.say("similarity.hint"))
    words = screen.say("similarity", pooling=screen.say(f"pooling.{screen.model.pooling}"))
    return el("p#cosine", words, " ", el("b", f"{value:.4f}"))
