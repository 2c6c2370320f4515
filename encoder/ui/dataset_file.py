"""The dataset that the page has chosen: its file, its columns and its labels."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

from encoder import InputError, Model, analysis, data
from encoder.errors import one_of
from encoder.service.host import Host
from encoder.service.state import Sample, Source
from encoder.ui.state import PageState
from encoder.ui.web.uploads import uploaded

SAMPLES: tuple[str, ...] = get_args(Sample)


def path_of(name: str) -> Path:
    if name.startswith("sample:"):
        return data.SAMPLES / one_of("sample", name.removeprefix("sample:"), SAMPLES)
    return uploaded(name)


def file_keywords(source: Source) -> dict[str, Any]:
    return {"sheet": source.sheet or None, "encoding": None if source.encoding == "utf-8" else source.encoding}


def sheets(host: Host, visitor: str, state: PageState) -> list[str]:
    with suppress(InputError):  # the preview says why
        path = path_of(state.corpus_file)
        return host.read_once(visitor, "sheets", path, partial(data.sheets, path, host.limits))
    return []


def preview(host: Host, visitor: str, state: PageState) -> data.Preview:
    path = path_of(state.corpus_file)
    keywords: dict[str, Any] = file_keywords(state.source) | {"header": state.source.header}
    return host.read_once(
        visitor, "preview", (path, keywords), partial(data.preview, path, limits=host.limits, **keywords)
    )


def given_labels(source: Source, model: Model) -> dict[str, str | None]:
    """What was chosen for another model, with other labels, no longer applies."""
    applies = all(label is None or label in model.labels for label in source.labels.values())
    return source.labels if applies and len(model.labels) > 1 else {}


def label_reading(host: Host, visitor: str, state: PageState, model: Model) -> analysis.LabelReading | None:
    if len(model.labels) < 2:
        return None
    table = preview(host, visitor, state)
    arguments = path_of(state.corpus_file), *chosen_columns(table, state.source)
    keywords: dict[str, Any] = file_keywords(state.source) | {
        "sheet": table.sheet,
        "labels": given_labels(state.source, model),
    }
    asked = arguments, keywords, model.task, model.labels
    return host.read_once(visitor, "labels", asked, partial(model.read_labels, *arguments, **keywords))


def chosen_columns(table: data.Preview, source: Source) -> tuple[str | None, str | None, str | None]:
    """A table that has no usual name for its text starts on the column with the longest cells."""
    lengths = [sum(len(cells[index]) for _, cells in table.rows) for index in range(len(table.columns))]
    longest = table.columns[lengths.index(max(lengths))] if lengths else None
    return (
        source.text or table.usual.text or longest,
        table.usual.pair if source.pair is None else source.pair or None,
        source.label or table.usual.label,
    )


def suited_study(table: data.Preview) -> str:
    if {"clean", "corrupt"} <= {name.casefold() for name in table.columns}:
        return "circuit"
    is_treebank = table.name.lower().endswith(".conllu")
    return "corpus" if is_treebank or len(table.columns) < 2 else "evaluate"
