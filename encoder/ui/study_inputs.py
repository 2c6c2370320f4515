"""What a study would be asked now: each input and setting that it declares, read from the page."""

from contextlib import suppress
from typing import Any

from encoder import STUDIES, InputError, Study
from encoder.service import pictures
from encoder.service.state import Call
from encoder.ui import dataset_file
from encoder.ui.screen import Screen


def call_of(screen: Screen, name: str) -> Call:
    study = STUDIES[name]
    if study.reads_table:
        request, values = screen.request.for_any_text(), table_values(screen)
        settings = ("sheet", "encoding", *study.settings)
    else:
        request, values = screen.request, text_values(screen, study)
        settings = study.settings
    given = {setting: value for setting in settings if (value := values.get(setting)) is not None}
    return Call(name, request, tuple(values.get(each) for each in study.arguments), {**study.fixed, **given})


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


def table_values(screen: Screen) -> dict[str, Any]:
    source, view, request = screen.state.source, screen.view, screen.state.request
    values = dataset_file.file_keywords(source) | dataset_file.collection_keywords(source)
    values |= {
        "labels": dataset_file.given_labels(source, screen.model) or None,
        "truncate": None if source.cut else False,  # None leaves it to the study, as a tagger's text cannot be cut
        "against": screen.host.models.listed_as(view.against.strip()) or None,
        "reranker": screen.host.models.listed_as(view.reranker.strip()) or None,
        "prompts": view.class_prompt if screen.model.takes_prompts else None,
        "changes": view.changes,
        "example": request.text,
    }
    with suppress(InputError):  # the tab says why
        values["table"] = dataset_file.path_of(screen.state.corpus_file)
        table = dataset_file.preview(screen.host, screen.visitor, screen.state)
        columns = dataset_file.chosen_columns(table, source, screen.model)
        values |= dict(zip(("text_column", "pair_column", "label_column"), columns, strict=True), sheet=table.sheet)
        values["by"] = dataset_file.sliced_by(table, view) or None
        values["example"] = (request.text, request.pair) if values["pair_column"] else request.text
    return values
