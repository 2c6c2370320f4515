"""The line above a result: what it was computed on, and its downloads."""

from encoder.service.jobs import Job
from encoder.ui.events.in_browser import Download
from encoder.ui.panels import jobs
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el
from encoder.ui.screen import Screen


def heading(screen: Screen, job: Job, still_holds: bool = False) -> Node:
    downloads = [
        button(
            ending.upper(),
            Download(kind=f"{job.slot}_{ending}"),
            f"#download-{job.slot}_{ending}",
            aria_label=screen.say("study.download", kind=ending.upper()),
        )
        for ending in ("csv", "json")
    ]
    return el(".heading.exports", jobs.inputs(screen, job, still_holds), el(".segments", downloads))
