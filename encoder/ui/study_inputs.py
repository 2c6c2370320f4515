"""What a study would be asked now: each input and setting that it declares, read from the page."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from encoder import STUDIES, InputError, Study, data
from encoder.service import pictures
from encoder.service.state import Call
from encoder.ui import dataset_file
from encoder.ui.screen import Screen


def call_of(screen: Screen, name: str) -> Call:
    study = STUDIES[name]
    if study.reads_table:
        request, values = screen.request.for_any_text(), table_values(screen, study)
        own = [keyword for keyword in screen.state.studies[name].keywords() if keyword not in study.arguments]
        keywords = ("sheet", "encoding", *study.keywords, *own)
    else:
        request, values = screen.request, text_values(screen, study)
        keywords = study.keywords
    given = {keyword: value for keyword in keywords if (value := values.get(keyword)) is not None}
    call = Call(name, request, tuple(values.get(each) for each in study.arguments), {**study.fixed, **given})
    stamps = (screen.host.models.saved_stamp(each.model) for each in call.other_models.values())
    return replace(call, other_stamps=tuple(stamps))


def text_values(screen: Screen, study: Study) -> dict[str, Any]:
    view = screen.view
    masks = study.fixed.get("method") == "occlusion" and screen.model.has_mask_token
    values = {"text": screen.request.input, "source": view.source, "by": "sentence" if screen.is_document else view.by}
    values["baseline"] = view.baseline or ("mask" if masks else "pad")
    if screen.is_of_picture:  # a patch is its own word, and grey its only baseline
        values |= {"source": pictures.picture_file(screen.second_picture), "by": None, "baseline": None}
    return values | screen.question().keywords() | second_text(screen)


def second_text(screen: Screen) -> dict[str, Any]:
    """Where each of two sentences is encoded alone, the other one has its own prompt and no painted cells."""
    if screen.other is None:
        return {}
    first, second = screen.request.options(), screen.other.request.options()
    own = {name: value for name, value in second.items() if value != first[name]}
    return {"second_text": screen.other.request.text, "second_options": own or None}


def table_values(screen: Screen, study: Study) -> dict[str, Any]:
    state = screen.state.change({"view.study": study.name})  # which tells the training table from the dataset
    source, request = state.table_source, state.request
    values = dataset_file.file_keywords(source) | dataset_file.collection_keywords(source)
    values |= {
        "labels": dataset_file.given_labels(source, screen.model) or None,
        # None leaves it to the study, as a tagger's text cannot be cut.
        "truncate": screen.request.most_tokens or (None if source.cut else False),
        "prompts": state.view.class_prompt if screen.model.takes_prompts else None,
        "example": request.text,
    }
    table = None
    with suppress(InputError):  # the tab says why
        values["table"] = dataset_file.path_of(state.table)
        table = dataset_file.preview(screen.host, screen.visitor, state)
        columns = dataset_file.chosen_columns(table, source, screen.model)
        values |= dict(zip(("text_column", "pair_column", "label_column"), columns, strict=True), sheet=table.sheet)
        values["example"] = (request.text, request.pair) if values["pair_column"] else request.text
    return values | own_values(screen, study, table)


def own_values(screen: Screen, study: Study, table: data.Preview | None) -> dict[str, Any]:
    """The study's own keywords. A column that was chosen in another table no longer applies."""
    values = screen.state.studies[study.name].keywords()
    for name, mark in study.settings.inputs().items():
        if name in values and mark.among == "models":
            values[name] = screen.host.models.listed_as(values[name].strip()) or None
        elif name in values and mark.among == "columns":
            offered = [*(table.columns if table else ()), *(["length"] if mark.or_length else [])]
            values[name] = values[name] if values[name] in offered else None
    return values
