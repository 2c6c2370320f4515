"""A long job on the page: its button, its progress, and what its result was computed on."""

from dataclasses import replace

from encoder import STUDIES, Result
from encoder.service.jobs import Job
from encoder.service.state import Call
from encoder.ui.events.in_browser import Download
from encoder.ui.events.jobs import Start, Stop
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el, notice
from encoder.ui.screen import POLL_SECONDS, Screen
from encoder.ui.study_inputs import call_of


def controls(screen: Screen, job: Job | None, label: str, start: Start) -> Node:
    """One button that starts or stops a job, and its progress."""
    place = f".job#{start.job}-job"
    begin = button(label, start, ".primary")
    if job is None:
        return el(place, begin, data_status="")
    on_cpu = job.no_gpu and el("span.muted.no-gpu", screen.say(f"job.no_gpu.{job.no_gpu}"), role="status")
    if not job.active:
        return el(place, begin, why_unfinished(screen, job), on_cpu, data_status=job.last_attempt.status)
    screen.poll = POLL_SECONDS
    if job.status == "waiting":
        words = screen.say("job.waiting", count=screen.host.jobs.ahead_of(screen.visitor))
    elif job.progress and job.seconds_left is not None:
        words = screen.say("job.running", done=job.progress.done, total=job.progress.total, seconds=job.seconds_left)
    else:
        words = screen.say("job.starting")
    done = job.progress.done / max(job.progress.total, 1) if job.progress else 0
    bar = el("progress", max=1, value=round(done, 3), aria_label=label)
    stop = button(screen.say("job.stop"), Stop(job=job.slot))
    return el(place, stop, bar, el("span.muted", words), on_cpu, data_status=job.status)


def why_unfinished(screen: Screen, job: Job) -> list[Node | bool]:
    """Why the last attempt did not finish, until another model or table is chosen, or its refusal is heeded."""
    latest = job.last_attempt
    if latest.status == "done" or (isinstance(latest.about, Call) and not is_for_this_model(screen, latest)):
        return []
    if latest.origin and latest.origin.table != screen.state.table:
        return []
    if latest.error and isinstance(latest.about, Call) and is_asked_otherwise(screen, latest.about):
        return []
    cause = (
        notice(screen.state.explain(latest.error), "error")
        if latest.error
        else el("span.muted", screen.say("job.stopped"))
    )
    return [cause, latest is not job and el("span.muted", screen.say("job.earlier_kept"))]


def is_asked_otherwise(screen: Screen, call: Call) -> bool:
    """A result's button starts a study of a table under that result's options, so the page's are not compared there."""
    now = call_of(screen, call.study)
    return call != (replace(now, request=call.request) if STUDIES[call.study].reads_table else now)


def is_current(screen: Screen, job: Job) -> bool:
    return job.about == call_of(screen, job.slot)


def is_for_this_model(screen: Screen, job: Job) -> bool:
    return job.about.request.model_key == screen.request.model_key


def heading(screen: Screen, job: Job, still_holds: bool = False, more: Node | None = None) -> Node:
    """Above a study's result: what it was computed on, whether that is out of date, its downloads and its caveats."""
    result: Result = job.result
    screen.studies[job.slot] = job.about
    basis = el(
        f"p.inputs#{job.slot}-inputs",
        not (still_holds or is_current(screen, job)) and el("b.flag", screen.say("job.outdated")),
        el("span", result.basis.describe(screen.language)),
    )
    downloads = [
        button(
            ending.upper(),
            Download(kind=f"{job.slot}_{ending}"),
            f"#download-{job.slot}_{ending}",
            aria_label=screen.say("study.download", kind=ending.upper()),
        )
        for ending in ("csv", "json")
    ]
    downloads += [
        button(screen.say(f"download.{table}_csv"), Download(kind=f"{table}_csv"), f"#download-{table}_csv")
        for table, rows_of in STUDIES[job.slot].more_tables.items()
        if not job.active and rows_of(result)
    ]
    caveats = [] if job.active else [notice(each) for each in result.caveats(screen.language)]
    if caveats and not result.basis.complete:
        caveats[0]["attributes"]["class"] = "notice partial"
    return el(
        ".stack.tight", el(".heading.exports", basis, not job.active and el(".segments", downloads, more)), caveats
    )
