"""Events that choose the Dataset tab's file, how it is read, and the question."""

from contextlib import suppress
from typing import Literal

from encoder import STUDIES, InputError
from encoder.data.label_rules import find
from encoder.errors import quote, refuse, whole_number
from encoder.service.state import Name, Source, TableStudy
from encoder.ui import dataset_file
from encoder.ui.events.detours import Back
from encoder.ui.events.event import Changes, Context, Event
from encoder.ui.state import MOST_FILES, PageState

LEFT_OUT = -1
LEAVE_OUT = "-"  # as it is typed, where the labels are too many for menus


class ChooseFile(Event):
    """Choosing a file opens the question that suits the file. Nothing runs until the user has seen how it is read."""

    do: Literal["file"] = "file"
    value: Name = ""

    def changes(self, context: Context) -> Changes:
        return with_suited_study(context, switching_to(context.state, self.value))


def switching_to(state: PageState, name: str) -> Changes:
    """The changes that give the open question this file, read as it was when last chosen."""
    known = {each: source for each, source in state.files.items() if each != state.table}
    known |= {state.table: state.table_source} if state.table else {}
    source = known.pop(name, state.source if name == state.corpus_file else Source())
    return dict(zip(state.table_paths, (name, source), strict=True)) | {
        "files": dict(list(known.items())[-MOST_FILES:])
    }


def with_suited_study(context: Context, changes: Changes) -> Changes:
    asked = context.state.view.study
    with suppress(InputError):  # the tab says why
        if STUDIES[asked].about != "example":  # a training table is chosen for that question alone
            table = dataset_file.preview(context.host, context.visitor, context.state.change(changes))
            suited = dataset_file.suited_study(dataset_file.shape_of(table), context.screen.model, asked)
            return changes | {"view.study": suited}
    return changes


class ChooseQuestion(Event):
    """Opens a question on its latest result. That ends the detour to a question about one example."""

    do: Literal["question"] = "question"
    study: TableStudy

    def changes(self, context: Context) -> Changes:
        asked = context.state.view.study
        back = Back(kind=asked).changes(context) if asked != self.study else {}
        return back | {"view.study": self.study, "results.shown": "", "results.compared": ""}


class ChooseColumn(Event):
    """Another column of labels has other values, so what those of the last one stood for goes."""

    do: Literal["column"] = "column"
    field: Name
    value: str = ""

    def changes(self, context: Context) -> Changes:
        source = context.state.table_paths[1]
        return {f"{source}.{self.field}": self.value} | ({f"{source}.labels": {}} if self.field == "label" else {})


class ReadAs(Event):
    """Chooses the header, the sheet or the encoding. The columns may then have other names, so those chosen go."""

    do: Literal["read_as"] = "read_as"
    field: Literal["header", "sheet", "encoding"]
    value: str | bool | int | float | None = None

    def changes(self, context: Context) -> Changes:
        kept = context.state.table_source.model_dump(include={"header", "sheet", "encoding", "cut"})
        changes: Changes = {context.state.table_paths[1]: kept | {self.field: self.value}}
        try:
            dataset_file.preview(context.host, context.visitor, context.state)
        except InputError:  # so no question has been chosen for this file yet
            return with_suited_study(context, changes)
        return changes


class MapLabel(Event):
    """Says what one of the table's values stands for. The others keep what their menus show."""

    do: Literal["map_label"] = "map_label"
    found: Name
    value: int | Name = LEFT_OUT  # an index into the model's labels, or a label as typed

    def changes(self, context: Context) -> Changes:
        model = context.screen.model
        reading = dataset_file.label_reading(context.host, context.visitor, context.state, model)
        if reading is None or self.found not in reading.rows:
            raise refuse("result_gone")
        if isinstance(self.value, str):
            index = index_of(self.value.strip(), model.labels)
        elif self.value < LEFT_OUT:  # the entry that only asks for a choice
            return {}
        else:
            index = whole_number("label", self.value, LEFT_OUT, len(model.labels) - 1)
        given = dataset_file.given_labels(context.state.table_source, model)
        shown = reading.mapping if reading.rule == "positions" else given
        chosen = {self.found: None if index == LEFT_OUT else model.labels[index]}
        return {f"{context.state.table_paths[1]}.labels": shown | chosen}


def index_of(typed: str, labels: list[str]) -> int:
    if typed == LEAVE_OUT:
        return LEFT_OUT
    if not (label := find(typed, labels)):
        raise refuse("label_typed", label=quote(typed))
    return labels.index(label)
