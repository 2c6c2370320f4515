"""Events that start and stop long jobs, and that bring their files."""

import secrets
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from encoder import data
from encoder.catalogue import ASSETS
from encoder.errors import refuse
from encoder.limits import MB
from encoder.service import work
from encoder.service.jobs import Job
from encoder.service.state import TRAINED, Asked, Name, Request, Study
from encoder.ui import dataset_file
from encoder.ui.events.controls import PickModel
from encoder.ui.events.datasets import ChooseFile
from encoder.ui.events.event import Changes, Context, Event
from encoder.ui.state import Listing
from encoder.ui.web.uploads import uploaded

METHODS: dict[str, tuple[str, work.Work]] = {
    "gradients": ("integrated_gradients", work.gradients),
    "occlusion": ("occlusion", work.occlusion),
    "alti": ("alti", work.alti),
}


class Start(Event):
    do: Literal["start"] = "start"
    job: Literal["sweep", "gradients", "occlusion", "alti", "faithfulness", "matching", "patch", "train"] | Study

    def changes(self, context: Context) -> Changes:
        if self.job == "train":
            return start_training(context)
        asked = context.screen.asked(self.job)
        request = asked.request
        job = Job(context.visitor, self.job, asked)
        match self.job:
            case "corpus" | "evaluate" | "prune" | "circuit" | "probe":
                return start_study(context, job)
            case "sweep" | "faithfulness":
                task = work.sweep if self.job == "sweep" else work.faithfulness
                context.host.start(job, task, request, request, asked.question)
            case "gradients" | "occlusion" | "alti":
                method, explain = METHODS[self.job]
                context.host.start(job, explain, request, request, asked.question, *asked.settings.values())
                return {"view.method": method}
            case "matching":
                if (other := context.screen.other) is None:
                    raise refuse("nothing_to_match")
                context.host.start(job, work.matching, request, request, other.request)
            case "patch":
                context.host.start(job, work.patch, request, request, asked.source, asked.question)
        return {}


def start_study(context: Context, job: Job) -> Changes:
    asked: Asked = job.about
    request = asked.request
    start = partial(context.host.start, job)
    path = dataset_file.path_of(asked.source)
    match job.slot:
        case "corpus":
            start(work.corpus, request, request, path, asked.columns[0], asked.reading)
            return {"relation": "", "example": 0}
        case "evaluate":
            other = Request(model=asked.against) if asked.against else None
            task = work.compare if other else work.evaluate
            start(task, request, request, path, asked.columns, asked.reading, other=other)
            return {"listing": Listing()}
        case "circuit":
            start(work.circuit, request, request, path, asked.reading)
        case _:
            start(
                work.prune if job.slot == "prune" else work.probe, request, request, path, asked.columns, asked.reading
            )
    return {}


def start_training(context: Context) -> Changes:
    state = context.state
    if state.error_at == "view.steps":  # the box holds a number that was refused
        return {}
    name = TRAINED + secrets.token_hex(4)
    text = state.training_text.strip()
    if state.view.task == "words" and not text:
        file = state.training_file
        text = data.read_text(uploaded(file) if file else ASSETS / "samples" / "sentences.txt")
    job = Job(context.visitor, name, state.recipe())
    context.host.start(job, work.train, state.request, replace(state.recipe(), text=text))
    return {"run": name, "snapshot": None}


class Stop(Event):
    do: Literal["stop"] = "stop"
    job: Name | None = None  # None stops them all

    def changes(self, context: Context) -> Changes:
        context.host.jobs.stop(context.visitor, self.job)
        return {}


class OpenTrained(Event):
    """On the input and under the mask that it was watched with."""

    do: Literal["open_trained"] = "open_trained"
    name: str

    def changes(self, context: Context) -> Changes:
        notes = context.host.trained(context.visitor, self.name).training_notes
        return PickModel(value=self.name).changes(context) | {
            "request.text": notes.get("probe", context.state.request.text),
            "request.pair": "",
            "request.mask": notes.get("mask", "full"),
            "view.tab": "attention",
            "view.auto_head": False,
        }


class Upload(Event):
    do: Literal["upload"] = "upload"
    kind: Literal["corpus", "training", "model"]
    value: str = ""  # where Gradio has put the file

    def changes(self, context: Context) -> Changes:
        if self.kind == "training":
            return {"training_file": self.value, "training_text": ""}
        if self.kind == "corpus":
            uploaded(self.value)
            return ChooseFile(value=self.value).changes(context)
        name = f"{TRAINED}{secrets.token_hex(4)} {Path(self.value).name[:60]}"
        context.host.open_upload(context.visitor, name, uploaded(self.value))
        return OpenTrained(name=name).changes(context)


class TooLarge(Event):
    """In place of an upload that the browser did not send."""

    do: Literal["too_large"] = "too_large"

    def changes(self, context: Context) -> Changes:
        raise refuse("upload_size", limit=context.host.limits.upload_bytes // MB)
