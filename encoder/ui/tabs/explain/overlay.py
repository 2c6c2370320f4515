"""An explanation laid over the picture, and the answer with some of its patches greyed."""

from functools import partial

from encoder import Trace, views
from encoder.ui.events.controls import set_view
from encoder.ui.rendering import parts, patches
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el
from encoder.ui.screen import Screen
from encoder.ui.tabs.explain import methods
from encoder.ui.tabs.explain.methods import Scores

STRONGEST_SHARE = 0.25


def chart(screen: Screen, scores: Scores, out: list[int]) -> Node:
    """`out` are the tokens that have been greyed."""
    picture = scores.picture
    assert picture
    method = methods.chosen(screen)
    title = screen.say(f"method.{method}")
    if scores.metric:
        title = screen.say("overlay.explains", method=title, metric=scores.metric.describe(screen.language))
    scale = screen.say("scale.relevance" if method in methods.RELEVANCES else "scale.score")
    job = (start := methods.job_of(screen, method)) and screen.job(start.job)
    build = partial(views.overlay, scores.of, scores.by_token, title=title, scale=scale, language=screen.language)
    pick = patches.picker(picture, "take_out", out[0] if len(out) == 1 else None) if scores.is_current else None
    basis = " ".join(job.result.notes(screen.language)) if job else None
    return parts.chart(screen, "attribution", build, marks=".patches", pick=pick, basis=basis)


def strongest_button(screen: Screen, trace: Trace, scores: Scores) -> Node:
    of_patches = trace.text.positions("text")
    count = max(1, round(STRONGEST_SHARE * len(of_patches)))
    strongest = sorted(of_patches[at] for at in scores.by_token[of_patches].topk(count).indices.tolist())
    return button(screen.say("without.strongest", count=count), set_view(without=strongest), "#grey-strongest")


def greyed(screen: Screen, trace: Trace, out: list[int]) -> Node:
    assert trace.picture
    image = views.pictures.data_address(trace.picture.with_patches(out, None).image)
    return el("img.greyed", src=image, alt=screen.say("hidden.grey", count=len(out)))
