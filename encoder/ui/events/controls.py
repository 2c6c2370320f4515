"""Events that set the text, the model, or what is looked at."""

from typing import Any, Literal

from encoder import STUDIES, InputError
from encoder.errors import quote, refuse, whole_number
from encoder.service import links, pictures
from encoder.service.state import Index, Name, Shared
from encoder.ui import marks
from encoder.ui.events.concepts import bound, is_about_concept
from encoder.ui.events.detours import detour
from encoder.ui.events.event import Changes, Context, Event
from encoder.ui.examples import EXAMPLES
from encoder.ui.state import DOCUMENT, PageState

LABEL_CHARACTERS = 300  # that the state holds of one


class Set(Event):
    do: Literal["set"] = "set"
    values: dict[str, Any]

    def changes(self, context: Context) -> Changes:
        return self.values


def set_view(**view: object) -> Set:
    return Set(values={f"view.{name}": value for name, value in view.items()})


class Bind(Event):
    do: Literal["bind"] = "bind"
    field: str
    value: str | bool | int | float | None = None

    def changes(self, context: Context) -> Changes:
        if is_about_concept(self.field):
            return bound(context, self.field, self.value)
        if self.field in ("view.target", "view.other", "view.metric"):
            return {self.field: self.value, "view.follows_answer": False}
        if self.field == "request.pair" and not self.value:  # or its box would go from under the cursor
            return {self.field: self.value, "view.pair_open": True}
        if self.field.startswith("request.architecture."):  # a choice that the others rule out is refused
            context.state.change({self.field: self.value}).request.check_architecture()
        return {self.field: self.value}


class ChooseLabel(Event):
    """Chooses the target, or what it is set against, in the menu of the model's labels."""

    do: Literal["label"] = "label"
    field: Literal["target", "other"]
    value: Index | Name = ""  # an index into the labels; an entry that is none of them is a text

    def changes(self, context: Context) -> Changes:
        label, index = self.value, None
        if isinstance(self.value, int):
            labels = context.screen.labels
            label = labels[whole_number(self.field, self.value, 0, len(labels) - 1)][:LABEL_CHARACTERS]
            is_known_by_name = labels.count(label) == 1 and label and label == label.strip()
            index = None if is_known_by_name else self.value  # a name reads better in a link and in a script
        return {f"view.{self.field}": label, f"view.{self.field}_index": index, "view.follows_answer": False}


class SetNumber(Event):
    """From a box for a whole number. A refusal stands beside the box, and calls it by its label."""

    do: Literal["number"] = "number"
    field: str
    label: str
    low: int
    high: int
    if_blank: int | None = None
    value: int | float | None = None

    def changes(self, context: Context) -> Changes:
        number = self.if_blank
        if self.value is not None:
            try:
                number = whole_number(f"“{self.label}”", self.value, self.low, self.high)
            except InputError as error:
                return {"error": context.state.explain(error), "error_at": self.field}
        return {self.field: f"window:{number}" if self.field == "request.mask" else number}


class Select(Event):
    """The browser shows this at once, and sends it only with the next request."""

    do: Literal["select"] = "select"
    layer: Index | None = None
    head: Index | None = None
    token: Index | None = None

    def changes(self, context: Context) -> Changes:
        chosen = {f"view.{name}": index for name, index in self.model_dump(exclude={"do"}, exclude_none=True).items()}
        if self.head is not None:
            chosen |= {"view.mean": False, "view.key": None}
        return chosen | {"view.auto_head": False}


class SelectCell(Event):
    do: Literal["select_cell"] = "select_cell"
    query: Index
    key: Index

    def changes(self, context: Context) -> Changes:
        return SelectWord(token=self.query, key=self.key).changes(context) | {"view.mean": False}


class SelectWord(Event):
    """Chooses the token that reads, the one that is read, or both.

    A long text's pane shows the last run, which may be of an earlier text, so the positions are carried over from that.
    """

    do: Literal["select_word"] = "select_word"
    token: Index | None = None
    key: Index | None = None

    def changes(self, context: Context) -> Changes:
        chosen = {"view.key": self.key} | ({} if self.token is None else {"view.token": self.token})
        job = context.host.jobs.find(context.visitor, DOCUMENT)
        if job and job.result and context.screen.is_document:
            present = context.screen.run.plan.text
            chosen = {path: marks.carried(at, job.result.text, present) for path, at in chosen.items()}
        return chosen | {"view.auto_head": False}


class PickModel(Event):
    do: Literal["model"] = "model"
    value: str = ""

    def changes(self, context: Context) -> Changes:
        name = context.host.models.listed_as(self.value.strip())
        if name.startswith(("/", "./", "../", "~")) or "\\" in name:
            raise refuse("path_not_offered", model=quote(name))
        name = name.removeprefix("https://huggingface.co/").strip("/")
        return {"request.model": name, "picked": True} if name else {}


class ShowExample(Event):
    do: Literal["example"] = "example"
    text: str
    pair: str = ""
    model: str = ""  # where the present one cannot read it
    passages: str | None = None

    def changes(self, context: Context) -> Changes:
        view = {"token": None, "key": None, "to": None, "target": "", "other": "", "side": 0, "pair_open": False}
        sentences = {"request.text": self.text, "request.pair": self.pair}
        changes = sentences | set_view(auto_head=True, without=[], **view).values
        changes |= {} if self.passages is None else {"view.passages": self.passages}
        return over_any_work(context.state, "example", changes | PickModel(value=self.model).changes(context))


def over_any_work(state: PageState, kind: str, changes: Changes) -> Changes:
    """A detour, unless the page shows only what it offered by itself, to which nobody needs a way back."""
    request = state.request
    is_example = (request.text, request.pair) in [(each.text, each.pair) for each in EXAMPLES]
    has_own_files = any(map(pictures.is_upload, [state.corpus_file, *state.pictures]))
    loses_settings = kind == "link" and (has_own_files or request.interventions or request.prompts or state.pinned)
    loses_settings = loses_settings or (
        kind == "link" and bool(state.concept.examples or state.concept.counter_examples)
    )
    if state.detours or marks.painted(state) or loses_settings or (request.text.strip() and not is_example):
        return detour(state, kind, changes)
    return changes


class OpenLink(Event):
    do: Literal["link"] = "link"
    fragment: str

    def changes(self, context: Context) -> Changes:
        return over_any_work(context.state, "link", opening(links.from_fragment(self.fragment, context.host.limits)))


def opening(shared: Shared) -> Changes:
    dataset = {"corpus_file": f"sample:{shared.sample}", "source": shared.sample_source, "results": {}}
    if STUDIES[shared.view.study].about == "example":  # the link's table is then the one that trained the model
        dataset |= {"training_table": dataset["corpus_file"], "training_source": shared.sample_source}
    return dict(shared) | dataset | {"dropped": ""}


class Pin(Event):
    do: Literal["pin"] = "pin"

    def changes(self, context: Context) -> Changes:
        screen = context.screen
        if screen.other is None:
            return {"pinned": screen.request}
        other = {"pair": screen.other.request.text, "other_paint": context.state.request.other_paint}
        return {"pinned": screen.request.change(other)}


class ForgetMissingMarks(Event):
    """Marks that were made under another model stay, for when that one is chosen again."""

    do: Literal["forget_marks"] = "forget_marks"

    def changes(self, context: Context) -> Changes:
        state = context.state
        kept = {name: each for name, each in state.anchors.items() if each.model != state.request.model}
        return {"anchors": {name: each.change({"missing": []}) for name, each in kept.items()}}
