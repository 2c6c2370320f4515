"""A long job on the page: its button, its progress, and what its result was computed on."""

import re
from pathlib import Path
from typing import get_args

from encoder.service.jobs import Job
from encoder.service.state import Asked, Study
from encoder.ui.events.jobs import Start, Stop
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el, notice
from encoder.ui.screen import POLL_SECONDS, Screen

SHOWN_CHARACTERS = 80


def controls(screen: Screen, job: Job | None, label: str, start: Start) -> Node:
    """One button that starts or stops a job, and its progress."""
    place = f".job#{start.job}-job"
    on_cpu = job and job.no_gpu and el("span.muted.no-gpu", screen.say(f"job.no_gpu.{job.no_gpu}"), role="status")
    if job is None or not job.active:
        latest = job and (job.interrupted or job)
        error = latest and latest.error and notice(screen.state.explain(latest.error), "error")
        stopped = latest and latest.status == "stopped" and el("span.muted", screen.say("job.stopped"))
        kept = latest is not job and el("span.muted", screen.say("job.earlier_kept"))
        status = latest.status if latest else ""
        return el(place, button(label, start, ".primary"), error or stopped, kept, on_cpu, data_status=status)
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


def is_current(screen: Screen, job: Job) -> bool:
    return job.about == screen.asked(job.slot)


def is_for_this_model(screen: Screen, job: Job) -> bool:
    return job.about.request.model_key == screen.request.model_key


def inputs(screen: Screen, job: Job, still_holds: bool = False) -> Node:
    """What a result was computed on, and whether it is out of date or partial."""
    asked: Asked = job.about
    request = asked.request
    texts = [screen.say("quoted", text=shortened(text)) for text in (request.text, request.pair) if text.strip()]
    if job.slot in get_args(Study):
        columns = ", ".join(filter(None, [asked.reading.get("sheet"), *asked.columns]))
        texts = [Path(asked.source.removeprefix("sample:")).name + (f" ({columns})" if columns else "")]
    elif job.slot == "matching":
        texts.append(screen.say("quoted", text=shortened(asked.source)))
    elif asked.source:
        texts.insert(0, screen.say("job.source", text=shortened(asked.source)))
    mask, _, reach = request.mask.partition(":")
    mask_name = re.split("[:：]", screen.say(f"mask.{mask}"))[0]  # without the menu's explanation
    facts = [*texts, request.model.split("/")[-1], screen.say("job.mask", mask=f"{mask_name} {reach}".strip())]
    facts += [screen.say(f"job.{name}", value=screen.say(f"{name}.{value}")) for name, value in asked.settings.items()]
    if asked.against:
        facts.append(screen.say("job.against", model=asked.against.split("/")[-1]))
    if request.layers:
        facts.append(screen.say("job.layers", count=request.layers))
    if request.truncate and job.slot not in get_args(Study):  # a study's notes say how many were cut
        facts.append(screen.say("job.truncated"))
    if request.pad_to:
        facts.append(screen.say("job.padded", count=request.pad_to))
    if request.interventions:
        facts.append(screen.say("job.interventions", count=len(request.interventions)))
    is_partial = not job.active and job.progress is not None and job.progress.done < job.progress.total
    return el(
        f"p.inputs#{job.slot}-inputs",
        not (still_holds or is_current(screen, job)) and el("b.flag", screen.say("job.outdated")),
        is_partial and el("b.flag", screen.say("job.partial")),
        el("span", screen.say("job.inputs", inputs=" · ".join(facts))),
    )


def shortened(text: str) -> str:
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 1]}…"
