"""The user's own text, shaded by each word's part in the answer, and the answer without a word."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from encoder import InputError, Trace, analysis, views
from encoder.ui.events.controls import Bind, set_view
from encoder.ui.panels import jobs, outcome
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node, Pick
from encoder.ui.rendering.tree import button, card, el, notice, select
from encoder.ui.screen import Screen
from encoder.ui.study_inputs import call_of
from encoder.ui.tabs.explain import methods, neurons, overlay
from encoder.ui.tabs.explain.methods import Scores

CHOICES = {"by": ("word", "token", "sentence"), "baseline": ("mask", "pad", "zero")}


def taken_out(screen: Screen, trace: Trace) -> list[int]:
    removable = trace.text.positions("text", "unknown")
    return [position for position in removable if position in screen.view.without]


def without(screen: Screen, trace: Trace) -> analysis.Removal | None:
    """The run without the word that was clicked."""
    if not (positions := taken_out(screen, trace)):
        return None
    asked = screen.question()
    keywords = asked.keywords() if methods.has_answer(screen) else {}
    baseline = call_of(screen, "occlusion").settings.get("baseline") if methods.chosen(screen) == "occlusion" else None
    return screen.once("without", lambda: analysis.take_out(trace, positions, **keywords, baseline=baseline))


def draw(screen: Screen, trace: Trace) -> Node:
    method = methods.chosen(screen)
    choices = [
        button(
            screen.say(f"method.{each}"), methods.choosing(screen, each), f"#choose-{each}", aria_pressed=each == method
        )
        for each in methods.offered(screen)
    ]
    try:
        scores = methods.chosen_scores(screen, trace)
        refusal = None
    except InputError as error:
        scores = None
        refusal = notice(screen.state.explain(error), "error", offer(screen, error.values.get("offer")))
        if error.key == "no_head.to_explain" and trace.picture:
            refusal = notice(screen.say("method.needs_similarity"), "info", offer(screen, "attention"))
    explanation = el(
        f".method#method-{method}",
        el("p.muted", screen.say(f"method.{method}.about")),
        refusal or blind_to_the_contrast(screen, method),
        job_controls(screen, method),
        scores and not trace.picture and shaded(screen, trace, scores),
        scores and scores.is_current and parts.attempt(screen, lambda: experiment(screen, trace)),
        scores and scores.is_current and trace.picture and el(".row", overlay.strongest_button(screen, trace, scores)),
    )
    chooser = card(screen.say("attributions"), el(".segments", choices), explanation, marks="#attributions")
    has_neurons = method in methods.RELEVANCES and scores and not methods.job_of(screen, method)
    if trace.picture:
        shown = scores and overlay.chart(screen, scores, taken_out(screen, trace))
        return el(".grid", shown, chooser, has_neurons and neurons.draw(screen, trace))
    return el(
        ".stack",
        chooser,
        el(
            ".grid",
            not refusal and bars(screen, trace),
            has_neurons and neurons.draw(screen, trace),
        ),
    )


def offer(screen: Screen, method: object) -> Node | None:
    if not isinstance(method, str) or method not in methods.offered(screen):
        return None
    label = screen.say("method.offer", method=screen.say(f"method.{method}"))
    return button(label, methods.choosing(screen, method), ".primary#offer")


def blind_to_the_contrast(screen: Screen, method: str) -> Node | None:
    if method not in methods.FOLLOW_ATTENTION or not (screen.view.target.strip() and methods.has_answer(screen)):
        return None
    return notice(
        screen.say("method.blind", method=screen.say(f"method.{method}")),
        "info",
        offer(screen, methods.offered(screen)[0]),
    )


def job_controls(screen: Screen, method: str) -> Node | None:
    if (start := methods.job_of(screen, method)) is None:
        return None
    job = screen.job(start.job)
    asked = call_of(screen, start.job).settings
    lists = [
        select(screen.say(name), Bind(field=f"view.{name}"), asked[name], options(screen, name), f"#{name}")
        for name in CHOICES
        if name in asked
    ]
    has_result = job is not None and not job.active and job.result is not None
    return el(
        ".stack.tight",
        el(".row.settings", lists, jobs.controls(screen, job, screen.say("compute"), start)),
        job and job.error and el(".row", offer(screen, job.error.values.get("offer"))),
        job and has_result and jobs.heading(screen, job),
        job and job.status == "done" and job.result.gradients and completeness(screen, job.result.gradients),
    )


def options(screen: Screen, setting: str) -> dict[str, str]:
    return {name: screen.say(f"{setting}.{name}") for name in CHOICES[setting]}


def completeness(screen: Screen, gradients: analysis.Gradients) -> Node:
    words = screen.say(
        "completeness",
        total=float(gradients.scores.sum()),
        metric=gradients.metric.describe(screen.language),
        change=gradients.change,
        error=gradients.error,
    )
    return el("p.muted#completeness", words)


def shaded(screen: Screen, trace: Trace, scores: Scores) -> Node:
    words = [each for sentence in scores.words for each in sentence if each.positions]
    top = max([0, *(methods.size_of(each.score) for each in words)])
    removable = set(trace.text.positions("text", "unknown")) if scores.is_current else set()
    out = set(taken_out(screen, trace)) & removable
    clickable = [each for each in words if removable.intersection(each.positions)]
    # The keyboard stops at one word, and the arrows lead to the others.
    stop = next((each for each in clickable if out.intersection(each.positions)), clickable[0] if clickable else None)

    def drawn(stretch: analysis.Stretch) -> Node | str:
        if not stretch.positions:
            return stretch.text
        look: dict[str, Any] = {
            "style": f"background: {views.shade(stretch.score, top)}",
            "title": methods.written(screen, stretch.score),
            "data_unmeasured": math.isnan(stretch.score) or None,
        }
        if not removable.intersection(stretch.positions):
            return el("span.word", stretch.text, **look)
        is_out = bool(out.intersection(stretch.positions))
        event = set_view(without=[] if is_out else list(stretch.positions))
        return button(stretch.text, event, ".word", aria_pressed=is_out, tabindex=0 if stretch is stop else -1, **look)

    sentences = [el("p", [drawn(each) for each in sentence], dir="auto") for sentence in scores.words]
    return el(
        ".stack.tight",
        el(
            "#shaded",
            sentences,
            role="toolbar" if stop else "group",
            aria_label=screen.say("shaded.keys"),
            tabindex=None if stop else 0,
        ),
        key(screen, scores, top, words),
    )


def key(screen: Screen, scores: Scores, top: float, words: Sequence[analysis.Stretch]) -> Node:
    """The scale, how to read it, and what the tokens that were not typed have got."""
    low = -top if scores.metric else 0
    colours = [views.shade(score, top) for score in ((low, 0, top) if low else (0, top))]
    bar = el("i", style=f"background: linear-gradient(90deg, {', '.join(colours)})")
    reading = screen.say("shaded.read.share")
    if scores.metric:
        reading = screen.say("shaded.read", metric=scores.metric.describe(screen.language))
    special = float(scores.by_token.sum()) - sum(each.score for each in words)
    rest = screen.say("shaded.special", score=special) if abs(special) >= 0.0005 else ""
    scale = el("span.shades", f"{low:.3g}".replace("-", "−"), bar, f"+{top:.3g}")
    return el("p.muted#shaded-key", scale, f"{reading} {rest}")


def experiment(screen: Screen, trace: Trace) -> Node:
    """What the model answers without the word that was clicked."""
    if (result := without(screen, trace)) is None:
        return el("p.muted#without", screen.say("without.hint"), role="status")
    word = joined(trace, taken_out(screen, trace))
    put_back = button(screen.say("without.put_back"), set_view(without=[]), ".link#put-back")

    def answers(title: str, run: Trace) -> Node:
        lists = outcome.guess_lists(screen, [each.first(3) for each in outcome.predictions_shown(screen, run)])
        return el(f"#{title}-word", el("h3", screen.say(f"without.{title}", word=word)), lists)

    greyed = trace.picture and overlay.greyed(screen, trace, taken_out(screen, trace))
    sides = bool(trace.predictions()) and el(".answers", answers("with", trace), answers("without", result.trace))
    return el("#without", el("p", what_changed(screen, trace, result), " ", put_back), sides, greyed, role="status")


def what_changed(screen: Screen, trace: Trace, result: analysis.Removal) -> str:
    word = joined(trace, taken_out(screen, trace))
    if result.metric is None:
        return screen.say("without.moved", word=word, share=result.moved)
    measured = result.metric.describe(screen.language)
    return screen.say("without.numbers", word=word, metric=measured, before=result.before, after=result.after)


def joined(trace: Trace, positions: list[int]) -> str:
    if trace.picture:
        return str(len(positions))
    tokens = [trace.text.tokens[at] for at in positions]
    word = tokens[0].word
    is_whole_word = [token for token in trace.text.tokens if token.word == word] == tokens
    return trace.text.words[word] if is_whole_word else " ".join(token.label for token in tokens)


def bars(screen: Screen, trace: Trace) -> Node | None:
    if not (found := methods.side_by_side(screen, trace)):
        return None
    explained = next((each.metric for each in found.values() if each.metric), None)
    scores = {method: each.by_token for method, each in found.items()}
    build = partial(views.attribution, trace.tokens, scores, metric=explained, language=screen.language)
    pick = Pick(action="take_out", columns=len(trace.tokens), rows=1)
    if out := taken_out(screen, trace):
        pick["at"] = [out[0], 0]
    result = without(screen, trace)
    hint = "without.special" if screen.view.without else "without.bar_hint"
    below = el("p.muted", what_changed(screen, trace, result) if result else screen.say(hint))
    bases = [
        job.result.basis
        for method in found
        if (start := methods.job_of(screen, method)) and (job := screen.job(start.job))
    ]
    basis = " ".join(each.describe(screen.language) for each in bases) or None
    return parts.chart(screen, "attribution", build, pick=pick, below=below, basis=basis)
