"""Every method put to the test, on this very text."""

from encoder import views
from encoder.ui.events.jobs import Start
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import card, el
from encoder.ui.screen import Screen
from encoder.ui.tabs.explain import methods


def draw(screen: Screen) -> Node:
    job = screen.job("faithfulness")
    if job is None and not methods.has_answer(screen):
        return card(screen.say("trust"), el("p.muted", screen.say("trust.no_answer")), marks="#trust")
    result = job.result if job and job.result and job.result.ranking else None
    skipped = result.skipped.items() if result else ()
    controls = card(
        screen.say("trust"),
        el("p.muted", screen.say("trust.about")),
        jobs.controls(screen, job, screen.say("trust.start"), Start(job="faithfulness")),
        job and result and jobs.heading(screen, job),
        result and el("p#verdict", result.verdict(screen.language)),
        [el("p.muted", screen.state.explain(error)) for _, error in skipped],
        marks="#trust",
    )
    chart = result and parts.chart(screen, "faithfulness", lambda: views.faithfulness(result, language=screen.language))
    return el(".stack", controls, chart)
