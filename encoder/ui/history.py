"""The Dataset tab's finished results. Each is a value with its own inputs, whatever the page has chosen since."""

from dataclasses import dataclass, replace

from encoder import Interventions, KnockOut
from encoder.errors import whole_number
from encoder.service.jobs import Job
from encoder.service.state import Source
from encoder.ui.screen import Screen
from encoder.ui.study_inputs import call_of


@dataclass(frozen=True)
class Origin:
    """The file that a result was made from, as the page names it, and how it was read."""

    table: str
    source: Source


def results(screen: Screen) -> list[Job]:
    """The visitor's results, in the order made."""
    return screen.host.jobs.history(screen.visitor)


def find(screen: Screen, id_: str) -> Job | None:
    return screen.host.jobs.from_history(screen.visitor, id_) if id_ else None


def shown(screen: Screen, study: str) -> Job | None:
    """The result of this study that the visitor has gone back to, or else its latest job, which may be running."""
    chosen = find(screen, screen.state.results.shown)
    return chosen if chosen and chosen.slot == study else screen.job(study)


def compared_with(screen: Screen, job: Job) -> Job | None:
    other = find(screen, screen.state.results.compared)
    return other if other and other.slot == job.slot and other.id != job.id else None


def with_first_heads(job: Job, count: int) -> Interventions:
    """The interventions that a ranking of heads was made under, and a knock-out for each of its first heads."""
    heads = job.result.order[: whole_number("count", count, 0, len(job.result.order))]
    return Interventions([*job.about.request.interventions, *(KnockOut("head", *head) for head in heads)])


def heads_knocked_out(screen: Screen, job: Job) -> int | None:
    """How many of the result's heads are gone, if the page stands on a point of its curve. That outdates nothing."""
    counts = getattr(getattr(job.result, "curve", None), "removed", ())
    now = call_of(screen, job.slot) if counts else None
    for count in counts:
        if now == replace(job.about, request=job.about.request.change({"interventions": with_first_heads(job, count)})):
            return count
    return None
