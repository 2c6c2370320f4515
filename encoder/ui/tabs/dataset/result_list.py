"""The list of finished results: each can be gone back to, compared with the one shown, and ticked for the report."""

from itertools import dropwhile

from encoder.service import uploads
from encoder.service.jobs import HISTORY_LENGTH, Job
from encoder.ui.events.in_browser import Download
from encoder.ui.events.results import Compare, Include, ShowResult
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el
from encoder.ui.screen import Screen
from encoder.ui.tabs.dataset import source


def report_button(screen: Screen) -> Node:
    return button(screen.say("report"), Download(kind="results"), "#download-results", title=screen.say("report.about"))


def draw(screen: Screen, results: list[Job], shown: Job | None) -> Node:
    """The latest result stands first."""
    files = source.file_names(screen)
    for job in results:
        uploads.note_use(job.origin.table)  # its buttons may need the file again
    key = "headlines", screen.language, *(job.id for job in results)
    headlines = screen.computed(key, lambda: [job.result.headline(screen.language) for job in results])
    entries = [
        entry(screen, job, shown, [*telling_apart(screen, job, results, files), *first_score(headline)])
        for job, headline in zip(results, headlines, strict=True)
    ]
    about = screen.say("results.read") + (
        f" {screen.say('results.full', count=HISTORY_LENGTH)}" * (len(results) >= HISTORY_LENGTH)
    )
    return el(
        "section.card#history",
        el(".heading", el("h2", screen.say("results")), el("p.muted", about), report_button(screen)),
        el("ol.scroll", entries[::-1], tabindex=0, aria_label=screen.say("results")),
    )


def telling_apart(screen: Screen, job: Job, results: list[Job], files: dict[str, str]) -> list[str]:
    """The table and the model, and each further fact of the basis that another result of this study does not share."""
    basis = job.result.basis
    named = [files.get(job.origin.table, basis.data), basis.model.rstrip("/").rpartition("/")[2]]
    others = [settings_in(screen, each) for each in results if each.slot == job.slot]
    own = [fact for fact in settings_in(screen, job) if not all(fact in each for each in others)]
    return [*named, *own, *([] if basis.complete else [screen.say("results.partial")])]


def settings_in(screen: Screen, job: Job) -> list[str]:
    """The facts that follow the model's name in the basis's line."""
    basis = job.result.basis
    facts = basis.describe(screen.language).split(" · ")
    return list(dropwhile(lambda fact: not fact.startswith(basis.model), facts))[1:]


def first_score(headline: dict[str, float]) -> list[str]:
    return [f"{score} = {value:.3f}" for score, value in list(headline.items())[:1]]


def entry(screen: Screen, job: Job, shown: Job | None, facts: list[str]) -> Node:
    state, basis = screen.state, job.result.basis
    is_shown = shown is not None and shown.id == job.id
    name = screen.say("results.name", number=job.number)
    tick = el(
        f"input#include-{job.number}",
        type="checkbox",
        on=Include(result=job.id),
        checked=job.id not in state.unreported,
        aria_label=screen.say("results.include", name=name),
    )
    title = f"{name} {screen.say(f'study.{job.slot}')}"
    hint = {"title": basis.describe(screen.language), "aria_current": is_shown, "data_reveals": f"{job.slot}-inputs"}
    show = button(title, ShowResult(result=job.id), f".link#show-{job.number}", **hint)
    compare = button(
        screen.say("results.compare"),
        Compare(result=job.id),
        f"#compare-{job.number}",
        aria_pressed=state.results.compared == job.id,
        data_reveals="comparison",
    )
    can_be_compared = shown is not None and shown.slot == job.slot and not is_shown
    return el(
        f"li{'.marked' if is_shown else ''}#result-{job.number}",
        el("label.check", tick),
        el(".about", show, el("span.muted", " · ".join(filter(None, facts)))),
        can_be_compared and compare,
    )
