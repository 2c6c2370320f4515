"""A control for each of a study's settings, chosen by the setting's type."""

from encoder import Study, data
from encoder.catalogue import catalogue
from encoder.studies.settings import Input
from encoder.ui import dataset_file
from encoder.ui.events.controls import Bind
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import checkbox, el, field, select
from encoder.ui.screen import Screen
from encoder.ui.study_inputs import own_values
from encoder.ui.tabs import train


def own_controls(screen: Screen, study: Study, table: data.Preview | None) -> Node | None:
    """The ticks stand in one row, and the boxes and menus in the next. Without ticks, they fit beside the button."""
    marks = {name: mark for name, mark in study.settings.inputs().items() if mark.has_control}
    ticks = [name for name in marks if study.settings.kind_of(name) is bool]
    rows = [
        el(".row", [control(screen, study, name, marks[name], table) for name in names])
        for names in (ticks, [name for name in marks if name not in ticks])
        if names
    ]
    return el(f".stack.tight{'.with-ticks' if ticks else ''}#study-settings", rows) if rows else None


def control(screen: Screen, study: Study, name: str, mark: Input, table: data.Preview | None) -> Node:
    key = mark.label or f"{study.name}.{name}"
    label = catalogue(screen.language).get(key, name.replace("_", " "))
    event, id_ = Bind(field=f"studies.{study.name}.{name}"), mark.id or name.replace("_", "-")
    value, kind = getattr(screen.state.studies[study.name], name), study.settings.kind_of(name)
    if mark.among == "models":
        return model_box(screen, label, event, value, id_, catalogue(screen.language).get(f"{key}.none"), mark)
    if mark.among == "columns":
        chosen = own_values(screen, study, table)[name] or ""
        return select(label, event, chosen, columns(screen, mark, table), f"#{id_}")
    if choices := study.settings.choices_of(name):
        options = {each: catalogue(screen.language).get(f"{key}.{each}", str(each)) for each in choices}
        return select(label, event, value, options, f"#{id_}")
    if kind is bool:
        return checkbox(label, event, value, f"#{id_}")
    shown = "" if value is None else value
    if kind is str:
        return field(label, el(f"input#{id_}", type="text", dir="auto", on=event, value=shown), ".grow")
    return field(label, el(f"input#{id_}", type="number", step=1 if kind is int else "any", on=event, value=shown))


def columns(screen: Screen, mark: Input, table: data.Preview | None) -> dict[str, str]:
    """The table's columns but for its texts. Pictures all have one length, so they are not sliced by that."""
    options = {"": screen.say("source.none")}
    if mark.or_length and not screen.is_of_picture:
        options["length"] = screen.say("slices.length")
    texts = dataset_file.chosen_columns(table, screen.state.table_source, screen.model)[:2] if table else ()
    return options | {name: name for name in (table.columns if table else ()) if name not in texts}


def model_box(
    screen: Screen, label: str, event: Bind, value: str, id_: str, placeholder: str | None, mark: Input
) -> Node:
    """A box for a second model's name, which suggests those that the page offers."""
    offered = (*mark.or_names, *screen.host.models.offered, *train.own_models(screen))
    names = [each for each in offered if each != screen.request.model]
    box = el(
        f"input#{id_}",
        type="text",
        list=f"{id_}-models",
        on=event,
        value=value,
        placeholder=placeholder,
        spellcheck=False,
    )
    return el(".grow", field(label, box, ".grow"), el(f"datalist#{id_}-models", [el("option", each) for each in names]))


def shared_controls(screen: Screen, study: Study) -> list[Node | bool]:
    """Those that several studies have: whether long texts are cut, and the template of a class's prompt."""
    keywords, state = study.keywords, screen.state
    can_be_cut = "truncate" in keywords and not ("labels" in keywords and screen.model.readout.labels_each_token)
    cutting = Bind(field=f"{state.table_paths[1]}.cut")
    cut = checkbox(screen.say("study.truncate"), cutting, state.table_source.cut, "#truncate")
    template = el(
        "input#class-prompt", type="text", dir="auto", on=Bind(field="view.class_prompt"), value=state.view.class_prompt
    )
    return [
        can_be_cut and not (screen.is_of_picture or screen.request.most_tokens) and cut,
        "prompts" in keywords and screen.model.takes_prompts and field(screen.say("class_prompt"), template),
    ]
