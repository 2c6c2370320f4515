"""What each event does to the state. Nothing here draws."""

import inspect
import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from gradio.utils import get_upload_folder
from pydantic import Field, ValidationError, create_model

from encoder import Block, BlockToken, Interventions, KnockOut, Recipe, data
from encoder.catalogue import ASSETS
from encoder.errors import one_of, quote, refuse
from encoder.service import links, work
from encoder.service.host import Host
from encoder.service.jobs import Job
from encoder.service.runnable import fit
from encoder.service.state import TRAINED, Frozen, Index, Question
from encoder.ui.lessons import LESSONS
from encoder.ui.screen import PageState

SAMPLES = ("treebank.conllu", "sentences.txt")
Changes = dict[str, Any]
Intervention = KnockOut | Block | BlockToken
Cell = Annotated[list[Index], Field(min_length=2, max_length=2)]  # column, row
Stroke = Annotated[list[Cell], Field(min_length=1)]


@dataclass(frozen=True)
class Actions:
    """One method for each kind of event. Its signature says what the event holds, and it returns the changes."""

    host: Host
    visitor: str
    state: PageState

    def do_set(self, values: Changes) -> Changes:
        return values

    def do_bind(self, field: str, value: object) -> Changes:
        return {field: value}

    def do_model(self, value: str) -> Changes:
        name = value.strip().removeprefix("https://huggingface.co/").strip("/")
        return {"request.model": name, "picked": True} if name else {}

    def do_open_trained(self, name: str) -> Changes:
        """On the input and under the mask that it was watched with."""
        notes = self.host.trained(self.visitor, name).training_notes
        changes = {"request.text": notes.get("probe", self.state.request.text), "request.pair": ""}
        return self.do_model(name) | changes | {"request.mask": notes.get("mask", "full"), "view.tab": "attention"}

    def do_window(self, value: int | None) -> Changes:
        return {"request.mask": f"window:{value or 0}"}

    def do_select_head(self, x: int, y: int) -> Changes:
        return {"view.head": x, "view.layer": y, "view.mean": False, "view.key": None}

    def do_select_cell(self, x: int, y: int) -> Changes:
        return {"view.key": x, "view.token": y, "view.mean": False}

    def do_lesson(self, value: str) -> Changes:
        if not value:
            return {"view.lesson": ""}
        lesson = LESSONS[one_of("lesson", value, LESSONS)]
        return {"request": lesson.request, "view": lesson.view, "dropped": ""}

    def do_link(self, fragment: str) -> Changes:
        return dict(links.from_fragment(fragment, self.host.limits))

    def do_pin(self) -> Changes:
        return {"pinned": self.state.request}

    def do_knock_out(self, part: str, layer: int, index: int | None = None) -> Changes:
        """A second time puts the part back."""
        view = self.state.view
        items = self.state.request.interventions
        measured = view.tool == "sweep"  # a sweep measures zeroing
        item = KnockOut(part, layer, index, "zero" if measured else view.fill)
        same = [other for other in items if isinstance(other, KnockOut) and replace(other, fill=item.fill) == item]
        return self._interventions(remove=same, add=[] if same else [item])

    def do_knock_out_head(self, x: int, y: int) -> Changes:
        return self.do_knock_out("head", y, x) | self.do_select_head(x, y)

    def do_paint(self, cells: Stroke, layer: int | None, head: int | None, first: bool) -> Changes:
        """A stroke that starts on paint erases; any other paints."""
        items = self.state.request.interventions
        stroke = Block(tuple((y, x) for x, y in cells), layer, head)
        if self.state.view.brush == "token":
            tokens: list[Intervention] = [BlockToken(x, layer, head) for x, _ in cells]
            erasing = tokens[0] in items if first else self.state.erasing
            return self._interventions(remove=tokens if erasing else [], add=[] if erasing else tokens) | {
                "erasing": erasing
            }
        old = [item for item in items if isinstance(item, Block) and (item.layer, item.head) == (layer, head)]
        painted = {cell for item in old for cell in item.cells}
        erasing = (cells[0][1], cells[0][0]) in painted if first else self.state.erasing
        painted = painted - set(stroke.cells) if erasing else painted | set(stroke.cells)
        new = [replace(stroke, cells=tuple(painted))] if painted else []
        return self._interventions(remove=old, add=new) | {"erasing": erasing}

    def do_remove(self, item: dict[str, Any]) -> Changes:
        return self._interventions(remove=Interventions([item]), add=[])

    def _interventions(self, remove: Sequence[Intervention], add: Sequence[Intervention]) -> Changes:
        kept = [item for item in self.state.request.interventions if item not in remove]
        items = Interventions([*kept, *add])
        if add:
            items.check_count(self.host.limits)
        return {"request.interventions": items, "dropped": ""}

    def do_stop(self) -> Changes:
        self.host.jobs.stop(self.visitor)
        return {}

    def do_sweep(self, position: int | None) -> Changes:
        return self._start("sweep", work.sweep, self._question(position))

    def do_gradients(self, position: int | None) -> Changes:
        return self._start("gradients", work.gradients, self._question(position))

    def do_alti(self) -> Changes:
        return self._start("alti", work.alti)

    def do_patch(self, position: int | None) -> Changes:
        return self._start("patch", work.patch, self.state.view.source, self._question(position).without_target())

    def do_corpus(self) -> Changes:
        name = self.state.corpus_file
        sample = name.startswith("sample:") and one_of("sample", name.removeprefix("sample:"), SAMPLES)
        path = ASSETS / "samples" / sample if sample else uploaded(name)
        return self._start("corpus", work.corpus, path, self.state.column.strip() or None) | {
            "relation": "",
            "example": 0,
        }

    def _question(self, position: int | None) -> Question:
        return self.state.view.question(self.host.model(self.state.request, self.visitor), position)

    def _start(self, slot: str, task: Callable[..., Any], *arguments: object) -> Changes:
        request = fit(self.host.model(self.state.request, self.visitor), self.state.request).request
        self.host.start(Job(self.visitor, slot, (request, *arguments)), task, request, request, *arguments)
        return {}

    def do_train(self) -> Changes:
        request = self.state.request
        view = self.state.view
        name = TRAINED + secrets.token_hex(4)
        text = self.state.training_text.strip()
        if view.task == "words" and not text:
            file = self.state.training_file
            text = data.read_text(uploaded(file) if file else ASSETS / "samples" / "sentences.txt")
        recipe = Recipe(
            view.task, request.architecture.over(Recipe.config), request.mask, request.seed, view.steps, text
        )
        self.host.start(Job(self.visitor, name, replace(recipe, text=None)), work.train, request, recipe)
        return {"run": name, "snapshot": None}

    def do_corpus_file(self, value: str) -> Changes:
        """An upload is measured at once."""
        return {"corpus_file": value} | replace(self, state=self.state.change({"corpus_file": value})).do_corpus()

    def do_training_file(self, value: str) -> Changes:
        return {"training_file": value, "training_text": ""}

    def do_model_file(self, value: str) -> Changes:
        name = TRAINED + secrets.token_hex(4)
        self.host.open_upload(self.visitor, name, uploaded(value))
        return self.do_open_trained(name)

    def do_too_large(self) -> Changes:
        raise refuse("upload_size", limit=self.host.limits.upload_bytes // 1_000_000)


def uploaded(name: str) -> Path:
    """Only what a visitor uploaded can be named, never another file on the server."""
    if not os.path.isfile(name) or not Path(name).resolve().is_relative_to(Path(get_upload_folder()).resolve()):
        raise refuse("upload_gone")
    return Path(name).resolve()


@cache
def event_type(method: str) -> type[Frozen]:
    """The fields that an event must have, from the signature of the method that handles it."""
    _, *parameters = inspect.signature(getattr(Actions, method)).parameters.values()
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default) for each in parameters
    }
    return create_model(method, __base__=Frozen, **fields)


def apply(host: Host, visitor: str, state: PageState, event: dict[str, Any]) -> PageState:
    """The event is checked first. Whatever fails after that is our own fault, and the caller logs it as such."""
    method = f"do_{event.get('do')}"
    if not hasattr(Actions, method):
        raise refuse("event", value=quote(event))
    try:
        arguments = event_type(method).model_validate({name: event[name] for name in event if name != "do"})
    except ValidationError:
        raise refuse("event", value=quote(event)) from None
    return state.change(getattr(Actions(host, visitor, state), method)(**dict(arguments)))
