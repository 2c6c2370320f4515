"""The file, and how it is read."""

from collections.abc import Collection
from contextlib import suppress
from typing import get_args

from encoder import STUDIES, InputError, analysis, data
from encoder.analysis.blocks import label_options
from encoder.service.state import MOST_MAPPED, Source
from encoder.ui import dataset_file, history
from encoder.ui.events.datasets import LEAVE_OUT, LEFT_OUT, ChooseColumn, ChooseFile, MapLabel, ReadAs
from encoder.ui.events.jobs import Upload
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import checkbox, el, field, notice, select, table, upload
from encoder.ui.screen import Screen

ROLES = ("text", "pair", "label")
SHOWN_COLUMNS = 8
ENCODINGS = get_args(Source.model_fields["encoding"].annotation)
UNSETTLED = -2
OPEN = " "  # the entry that only asks for a choice; no column has this name
MENUS_OF_EACH_TABLE = (
    ("query_id", "text"),
    ("document_id", "pair", "title"),
    ("judged_query", "judged_document", "label"),
)
MOST_OPTIONS = 10_000  # in all the menus of labels together
HEADED_ENDINGS = (".csv", ".tsv", ".xlsx", ".txt")


def file_names(screen: Screen) -> dict[str, str]:
    """What the page calls each sample that suits the model, and each upload that it or one of its results has."""
    state = screen.state
    samples = {each: screen.say(each.replace("sample:", "corpus.")) for each in dataset_file.samples_for(screen.model)}
    files = [
        *state.files,
        state.corpus_file,
        state.training_table,
        *(job.origin.table for job in history.results(screen)),
    ]
    return samples | dataset_file.names_of(each for each in files if each and not each.startswith("sample:"))


def controls(screen: Screen) -> Node:
    name = screen.state.table
    files = ({} if name else {"": screen.say("source.choose")}) | file_names(screen)
    is_for_training = STUDIES[screen.view.study].about == "example"
    may_lack_header = not name.startswith("sample:") and name.lower().endswith(HEADED_ENDINGS)
    header = checkbox(
        screen.say("source.header"), ReadAs(field="header"), screen.state.table_source.header, "#has-header"
    )
    is_text = bool(name) and not name.startswith("sample:") and not name.lower().endswith((".xlsx", ".parquet"))
    encodings = {each: screen.say(f"encoding.{each}") for each in ENCODINGS}
    encoding = select(
        screen.say("source.encoding"),
        ReadAs(field="encoding"),
        screen.state.table_source.encoding,
        encodings,
        "#encoding",
    )
    endings = ".zip" if screen.is_of_picture else ",".join([*data.FILE_ENDINGS, ".zip"])
    return el(
        ".row",
        select(
            screen.say("source.training_table" if is_for_training else "corpus.file"),
            ChooseFile(),
            name,
            files,
            "#corpus-file",
        ),
        upload(screen.say("corpus.upload"), Upload(kind="corpus"), endings, "#corpus-upload"),
        sheet_menu(screen),
        is_text and encoding,
        may_lack_header and header,
    )


def sheet_menu(screen: Screen) -> Node | None:
    titles = dataset_file.sheets(screen.host, screen.visitor, screen.state)
    if len(titles) < 2:
        return None
    chosen = screen.state.table_source.sheet
    with suppress(InputError):  # several fit, so none is chosen yet
        chosen = dataset_file.preview(screen.host, screen.visitor, screen.state).sheet or ""
    options = ({} if chosen else {"": screen.say("source.choose")}) | {title: title for title in titles}
    return select(screen.say("source.sheet"), ReadAs(field="sheet"), chosen, options, "#sheet")


def preview(screen: Screen, found: data.Preview) -> Node:
    """The rows fold away once there is a result to look at."""
    chosen = dataset_file.chosen_columns(found, screen.state.table_source, screen.model)
    job = screen.job(screen.view.study)
    is_measured = (
        job and job.status == "done" and job.about.argument("table") == dataset_file.path_of(screen.state.table)
    )

    def rows(id_: str, size: str, part: data.Preview) -> Node:
        summary = el("summary", screen.say(size, rows=part.count, columns=len(part.columns)))
        return el(f"details#{id_}", summary, first_and_last(screen, part, chosen), open=None if is_measured else "")

    def documents() -> Node:
        corpus = dataset_file.preview_documents(screen.host, screen.visitor, screen.state)
        return rows("preview-documents", "source.documents", corpus)

    is_collection = dataset_file.shape_of(found).is_collection
    return el(
        ".stack.tight",
        rows("preview", "source.queries" if is_collection else "source.size", found),
        is_collection and parts.attempt(screen, documents),
        el(".row", column_menus(screen, found)),
        collection_menus(screen) if "split" in STUDIES[screen.view.study].keywords else None,
        label_menus(screen) if "labels" in STUDIES[screen.view.study].keywords else None,
    )


def first_and_last(screen: Screen, found: data.Preview, chosen: Collection[str | None]) -> Node:
    shown = [at for at, name in enumerate(found.columns) if at < SHOWN_COLUMNS or name in chosen]
    rows: list[list[object]] = [[row, *(cells[at] for at in shown)] for row, cells in found.rows]
    if found.count > len(rows):
        rows.insert(-2, ["⋮", *("" for _ in shown)])
    header = [screen.say("listing.row"), *(found.columns[at] for at in shown)]
    return table(screen.say("source.preview"), header, rows, marks=".prose-cells")


def column_menus(screen: Screen, found: data.Preview) -> list[Node]:
    if len(found.columns) < 2 or dataset_file.shape_of(found).of_pictures:
        return []
    menus = []
    for role, chosen in zip(
        ROLES, dataset_file.chosen_columns(found, screen.state.table_source, screen.model), strict=True
    ):
        may_be_none = role == "pair" or (role == "label" and not dataset_file.usual_label(found, screen.model))
        options = ({"": screen.say("source.none")} if may_be_none else {}) | {name: name for name in found.columns}
        label = screen.say(f"source.{role}")
        menus.append(select(label, ChooseColumn(field=role), chosen or "", options, f"#{role}-column"))
    wanted = STUDIES[screen.view.study].inputs
    return [menu for role, menu in zip(ROLES, menus, strict=True) if f"{role}_column" in wanted]


def collection_menus(screen: Screen) -> Node | None:
    """The split and the columns that a search reads. A collection's many menus fold away unless one needs a choice."""
    try:
        choices = dataset_file.collection_choices(screen.host, screen.visitor, screen.state)
    except InputError:  # the job says what is wrong
        return None
    given = dataset_file.collection_keywords(screen.state.table_source)
    chosen = {each.keyword: each.usual if given[each.keyword] is None else given[each.keyword] for each in choices}
    menus = {each.keyword: collection_menu(screen, each, chosen[each.keyword]) for each in choices if each.options[1:]}
    if "split" not in chosen:
        return el(".row", list(menus.values()))
    split = menus.pop("split", None)
    unsettled = sum(chosen[keyword] is None for keyword in menus)
    is_touched = any(given[keyword] is not None for keyword in menus)
    columns = el(
        "details#collection-columns",
        el("summary", screen.say("collection.unsettled" if unsettled else "collection.columns", count=unsettled)),
        [el(".row", [menus[keyword] for keyword in row if keyword in menus]) for row in MENUS_OF_EACH_TABLE],
        open="" if unsettled or is_touched else None,
    )
    return el(".stack.tight", split and el(".row", split), columns)


def collection_menu(screen: Screen, choice: data.Choice, chosen: str | None) -> Node:
    options = {name: name for name in choice.options}
    if choice.keyword in ("title", "label"):
        options = {"": screen.say(f"collection.{choice.keyword}.none")} | options
    if chosen not in options:
        options, chosen = {OPEN: screen.say("source.choose")} | options, OPEN
    label, id_ = screen.say(f"collection.{choice.keyword}"), f"#collection-{choice.keyword.replace('_', '-')}"
    return select(label, ChooseColumn(field=choice.keyword), chosen, options, id_)


def label_menus(screen: Screen) -> Node | None:
    """Which of the model's labels each value stands for. They are folded away where the names say it all."""
    try:
        reading = dataset_file.label_reading(screen.host, screen.visitor, screen.state, screen.model)
    except InputError:  # it is no question of labels, and the job says what it is
        return None
    if reading is None:
        return None
    if len(reading.rows) > MOST_MAPPED:
        return notice(screen.state.explain(reading.question), "error") if reading.question else None
    is_plain = reading.rule == "names" and not reading.question and None not in reading.mapping.values()
    unsettled = len(reading.rows) - len(reading.mapping)
    are_too_many = len(reading.rows) * len(screen.model.labels) > MOST_OPTIONS
    return el(
        "details#label-mapping",
        el(
            "summary",
            screen.say("source.labels.unsettled" if unsettled else f"source.labels.{reading.rule}", count=unsettled),
        ),
        label_boxes(screen, reading)
        if are_too_many
        else el(".row", [label_menu(screen, reading, each) for each in reading.rows]),
        open=None if is_plain else "",
    )


def distinct_labels(screen: Screen) -> dict[int, str]:
    """A table names a label, so of those that are spelt alike only the first is offered."""
    labels = screen.model.labels
    first = {label: index for index, label in reversed(list(enumerate(labels)))}
    return {index: labels[index] for index in label_options(labels) if first[labels[index]] == index}


def label_menu(screen: Screen, reading: analysis.LabelReading, value: str) -> Node:
    labels = screen.model.labels
    options = distinct_labels(screen) | {LEFT_OUT: screen.say("source.leave_out")}
    label = reading.mapping.get(value, screen.say("source.choose"))
    chosen = LEFT_OUT if label is None else labels.index(label) if label in labels else UNSETTLED
    if chosen == UNSETTLED:  # or a tag of another scheme
        options = {UNSETTLED: str(label)} | options
    return select(stands_for(screen, reading, value), MapLabel(found=value[:300]), chosen, options, ".label-menu")


def label_boxes(screen: Screen, reading: analysis.LabelReading) -> Node:
    """In place of menus that would each list a thousand labels: boxes that share one list, which typing searches."""

    def box(value: str) -> Node:
        label = reading.mapping.get(value, "")
        shown = {"value": LEAVE_OUT if label is None else label, "placeholder": screen.say("source.choose")}
        typed = el("input.label-menu", type="text", list="model-labels", on=MapLabel(found=value[:300]), **shown)
        return field(stands_for(screen, reading, value), typed)

    leave_out = el("option", screen.say("source.leave_out"), value=LEAVE_OUT)
    labels = el("datalist#model-labels", leave_out, [el("option", each) for each in distinct_labels(screen).values()])
    return el(".row", list(map(box, reading.rows)), labels)


def stands_for(screen: Screen, reading: analysis.LabelReading, value: str) -> str:
    name = f"{value} ({reading.class_names[value]})" if value in reading.class_names else value
    return screen.say("source.stands_for", value=name[:40])
