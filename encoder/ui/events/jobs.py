"""Events that start and stop long jobs, and that bring their files."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import Literal

from encoder import STUDIES, data
from encoder.errors import one_of, refuse
from encoder.limits import MB
from encoder.service import work
from encoder.service.jobs import Job
from encoder.service.state import TRAINED, Name
from encoder.service.uploads import uploaded
from encoder.ui import dataset_file
from encoder.ui.events.concepts import start_for_activations
from encoder.ui.events.controls import PickModel
from encoder.ui.events.datasets import ChooseFile
from encoder.ui.events.event import Changes, Context, Event
from encoder.ui.events.pictures import ChoosePicture
from encoder.ui.history import Origin
from encoder.ui.screen import Screen
from encoder.ui.sources import CONCEPT, CONTEXTS
from encoder.ui.state import DOCUMENT
from encoder.ui.study_inputs import call_of


class Start(Event):
    do: Literal["start"] = "start"
    job: Name  # a study, "train", "document", "contexts" or "concept"

    def changes(self, context: Context) -> Changes:
        if one_of("job", self.job, [*STUDIES, "train", DOCUMENT, CONTEXTS, CONCEPT]) == "train":
            return start_training(context)
        if self.job in (CONTEXTS, CONCEPT):
            return start_for_activations(context.screen, self.job)
        if self.job == DOCUMENT:
            return start_document(context.screen)
        study = STUDIES[self.job]
        call = call_of(context.screen, self.job)
        job = Job(context.visitor, self.job, call)
        changes: Changes = {"view.method": study.fixed["method"]} if "method" in study.fixed else {}
        if study.reads_table:
            asking = context.state.change({"view.study": self.job})
            dataset_file.path_of(asking.table)  # which refuses an upload that has expired
            job.origin = Origin(asking.table, asking.table_source)
            changes = fresh_look(self.job) | {"results": {}}
            changes |= {"training_model": call.request.model} if study.about == "example" else {}
        elif None in call.arguments:
            raise refuse("nothing_to_match")
        context.host.start(job, work.study, call.request, call, others=call.other_models)
        return changes


def fresh_look(study: str) -> Changes:
    """The changes that forget what was chosen about the study's last result, such as a page or a filter."""
    return {f"studies.{study}.{name}": value for name, value in STUDIES[study].settings.fresh_look().items()}


def start_document(screen: Screen) -> Changes:
    screen.host.start(Job(screen.visitor, DOCUMENT, screen.request), work.document, screen.request, screen.request)
    return {}


def start_training(context: Context) -> Changes:
    state = context.state
    if state.error_at == "view.steps":  # the box holds a number that was refused
        return {}
    name = TRAINED + secrets.token_hex(4)
    text = state.training_text.strip()
    if state.view.task == "words" and not text:
        file = state.training_file
        text = data.read_text(uploaded(file) if file else data.SAMPLES / "sentences.txt")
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
    kind: Literal["corpus", "training", "model", "picture", "second_picture"]
    value: str = ""  # where Gradio has put the file

    def changes(self, context: Context) -> Changes:
        if self.kind == "training":
            return {"training_file": self.value, "training_text": ""}
        if self.kind == "corpus":
            uploaded(self.value)
            return ChooseFile(value=self.value).changes(context)
        if self.kind != "model":
            uploaded(self.value)
            return ChoosePicture(value=self.value, is_second=self.kind == "second_picture").changes(context)
        name = f"{TRAINED}{secrets.token_hex(4)} {Path(self.value).name[:60]}"
        context.host.open_upload(context.visitor, name, uploaded(self.value))
        return OpenTrained(name=name).changes(context)


class TooLarge(Event):
    """In place of an upload that the browser did not send."""

    do: Literal["too_large"] = "too_large"

    def changes(self, context: Context) -> Changes:
        raise refuse("upload_size", limit=context.host.limits.upload_bytes // MB)
