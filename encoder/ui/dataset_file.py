"""The dataset that the page has chosen: its file, its columns and its labels."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from encoder import STUDIES, InputError, Limits, Model, Study, TableShape, analysis, data
from encoder.errors import one_of, refuse
from encoder.service.host import Host
from encoder.service.pictures import SAMPLE_SET
from encoder.service.state import Sample, Source
from encoder.service.uploads import uploaded
from encoder.studies.declaration import Suit, table_studies
from encoder.ui.examples import reads_proteins
from encoder.ui.state import PageState

PROTEINS = "proteins.txt"
SAMPLES: tuple[str, ...] = get_args(Sample)


def path_of(name: str) -> Path:
    if not name:
        raise refuse("no_training_table")
    if name.startswith("sample:"):
        return data.SAMPLES / one_of("sample", name.removeprefix("sample:"), SAMPLES)
    return uploaded(name)


def file_keywords(source: Source) -> dict[str, Any]:
    return {"sheet": source.sheet or None, "encoding": None if source.encoding == "utf-8" else source.encoding}


def sheets(host: Host, visitor: str, state: PageState) -> list[str]:
    with suppress(InputError):  # the preview says why
        path = path_of(state.table)
        return host.read_once(visitor, "sheets", path, partial(data.sheets, path, host.limits))
    return []


def preview(host: Host, visitor: str, state: PageState) -> data.Preview:
    path = path_of(state.table)
    keywords: dict[str, Any] = file_keywords(state.table_source) | {"header": state.table_source.header}
    read = partial(data.preview, path, limits=host.limits, **keywords)
    if data.is_collection(path):
        read = partial(preview_zip, path, keywords["encoding"], host.limits)
    return host.read_once(visitor, f"preview {state.table_paths[0]}", (path, keywords), read)


def preview_documents(host: Host, visitor: str, state: PageState) -> data.Preview:
    """A preview of a collection's corpus, where `preview` gives its queries."""
    asked = path_of(state.table), file_keywords(state.table_source)["encoding"]
    read = partial(data.preview_collection, *asked, host.limits, documents=True)
    return host.read_once(visitor, "documents", asked, read)


def preview_zip(path: Path, encoding: str | None, limits: Limits) -> data.Preview:
    """A collection for search comes first, as it may have a logo among its files."""
    try:
        return data.preview_collection(path, encoding, limits)
    except InputError:
        if not data.holds_pictures(path, limits):
            raise
    return data.preview_pictures(path, limits, encoding)


def has_pictures(name: str, host: Host) -> bool:
    """Whether an upload is a zip of class folders."""
    with suppress(InputError):  # the tab says why
        is_zip = (path := path_of(name)).suffix.lower() == ".zip"
        if is_zip and data.holds_pictures(path, host.limits):
            return shape_of(preview_zip(path, None, host.limits)).of_pictures
    return False


def collection_keywords(source: Source) -> dict[str, Any]:
    """What has been chosen for `retrieve`. Only the title and the grade can be none."""
    chosen = {name: getattr(source, name) or None for name in (*data.COLLECTION_COLUMNS, "split")}
    return chosen | {"title": source.title, "label": source.label}


def collection_choices(host: Host, visitor: str, state: PageState) -> list[data.Choice]:
    path, table = path_of(state.table), preview(host, visitor, state)
    keywords = file_keywords(state.table_source) | collection_keywords(state.table_source) | {"sheet": table.sheet}
    read = partial(data.collection_choices, path, limits=host.limits, **keywords)
    choices = host.read_once(visitor, "choices", (path, keywords), read)
    # One table offers the columns of its preview, which knows whether there is a header.
    return choices if data.is_collection(path) else [replace(each, options=table.columns) for each in choices]


def samples_for(model: Model) -> list[str]:
    if model.readout.reads_pictures or reads_proteins(model):
        return [f"sample:{SAMPLE_SET if model.readout.reads_pictures else PROTEINS}"]
    return [f"sample:{name}" for name in SAMPLES if name not in (SAMPLE_SET, PROTEINS)]


def given_labels(source: Source, model: Model) -> dict[str, str | None]:
    """What was chosen for another model, with other labels, no longer applies."""
    applies = all(label is None or label in model.labels for label in source.labels.values())
    return source.labels if applies and len(model.labels) > 1 else {}


def label_reading(host: Host, visitor: str, state: PageState, model: Model) -> analysis.LabelReading | None:
    if len(model.labels) < 2:
        return None
    table = preview(host, visitor, state)
    arguments = path_of(state.table), *chosen_columns(table, state.table_source, model)
    keywords: dict[str, Any] = file_keywords(state.table_source) | {
        "sheet": table.sheet,
        "labels": given_labels(state.table_source, model),
    }
    asked = arguments, keywords, model.task, model.labels
    return host.read_once(visitor, "labels", asked, partial(model.read_labels, *arguments, **keywords))


def chosen_columns(table: data.Preview, source: Source, model: Model) -> tuple[str | None, str | None, str | None]:
    """A table that has no usual name for its text starts on the column with the longest cells."""
    lengths = [sum(len(cells[index]) for _, cells in table.rows) for index in range(len(table.columns))]
    longest = table.columns[lengths.index(max(lengths))] if lengths else None
    return (
        source.text or table.usual.text or longest,
        table.usual.pair if source.pair is None else source.pair or None,
        source.label or usual_label(table, model),
    )


def usual_label(table: data.Preview, model: Model) -> str | None:
    """None where each of several labels has a column, or where several columns could hold a question's answers."""
    if model.readout.needs_passage and len(table.usual_labels) > 1:
        return None
    has_sets = model.readout.independent and len(model.labels) > 1
    return None if has_sets and data.has_every_label(table.columns, model.labels) else table.usual.label


def shape_of(table: data.Preview) -> TableShape:
    """A column of any name can be chosen as the label or as the second text, so only their number rules one out."""
    if table.name.lower().endswith(".zip"):
        of_pictures = table.usual.text == "picture"
        return TableShape(is_collection=not of_pictures, of_pictures=of_pictures, may_have_label=of_pictures)
    is_treebank = table.name.lower().endswith(".conllu")
    return TableShape(
        may_have_label=len(table.columns) > 1,
        may_have_pair=not is_treebank and len(table.columns) - bool(table.usual.label) > 1,
        is_contrasts={"clean", "corrupt"} <= {name.casefold() for name in table.columns},
        has_queries=str(table.usual.text).casefold() == "query",
        is_sentences=is_treebank or len(table.columns) < 2,
    )


def is_offered(name: str, model: Model, table: data.Preview | None) -> bool:
    study = STUDIES[name]
    return study.applies(model.readout) and (table is None or study.fits(model.readout, shape_of(table)))


def suited_study(shape: TableShape, model: Model, asked: str = "") -> str:
    """The question to open for a file that has just been chosen, where `asked` was open before."""

    def suit(study: Study) -> Suit:
        is_kept = (
            study.name == asked and study.stays and study.applies(model.readout) and study.fits(model.readout, shape)
        )
        return max(study.suits(model.readout, shape), Suit.ALREADY_ASKED if is_kept else Suit.NO)

    return max(table_studies().values(), key=suit).name


def usual_study(model: Model) -> str:
    """The question that suits the model's first sample."""
    of_pictures = model.readout.reads_pictures
    return suited_study(TableShape(of_pictures=of_pictures, is_sentences=not of_pictures), model)


def names_of(files: Iterable[str]) -> dict[str, str]:
    """What to call each of these uploads. Of those that have one name, the later ones get a number."""

    def uploaded_at(file: str) -> tuple[int, str]:
        with suppress(InputError, OSError):
            return uploaded(file).stat().st_mtime_ns, file
        return 0, file

    names: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for file in sorted(set(files), key=uploaded_at):
        seen[name := Path(file).name] += 1
        names[file] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names
