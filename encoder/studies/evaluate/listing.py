"""An evaluation's table of examples: filtered, sorted, and a page at a time."""

from typing import Any

from encoder.analysis.blocks import (
    NOT_MEASURED,
    AskAboutRow,
    Button,
    Card,
    Choose,
    Control,
    Inline,
    Lines,
    Link,
    Note,
    OpenRow,
    Row,
    Table,
    Text,
    Thumbnail,
)
from encoder.catalogue import say
from encoder.inputs.picture_files import StoredPicture
from encoder.studies.common.cells import answer, page_of, shortened
from encoder.studies.evaluate.result import Evaluation
from encoder.studies.evaluate.settings import Settings
from encoder.tasks.masked import MaskedCase
from encoder.tasks.scoring import Case


def chosen_cell(result: Evaluation, settings: Settings) -> tuple[str, str] | None:
    """The true label and the predicted one, of the confusion matrix's chosen cell."""
    true, predicted, labels = settings.true, settings.predicted, result.drawn_labels
    if true is None or predicted is None or max(true, predicted) >= len(labels):
        return None
    return labels[true], labels[predicted]


def filtered(result: Evaluation, settings: Settings) -> list[Case]:
    """The cases that pass every filter, the worst first."""
    cases = result.worst_first
    if settings.slice is not None and (part := result.slices.get(settings.slice)):
        rows = {case.row for case in part.cases}
        cases = [case for case in cases if case.row in rows]
    if settings.show == "wrong":
        cases = [case for case in cases if not case.is_right]
    elif settings.show != "all":
        rows = {case.row for case in (result.fixed if settings.show == "fixed" else result.broken)}
        cases = [case for case in cases if case.row in rows]
    if cell := chosen_cell(result, settings):
        cases = [case for case in cases if result.in_cell(case, *cell)]
    if wanted := settings.search.strip().casefold():
        cases = [case for case in cases if wanted in f"{case.text}\n{case.pair or ''}".casefold()]
    return cases


def examples(result: Evaluation, cases: list[Case], settings: Settings, language: str) -> Card:
    columns = ["row", "text", "label", "predicted", *(["confidence"] if result.accuracy is not None else [])]
    columns += ["loss"] if result.scoring.is_loss else []
    order = (columns.index(settings.sort), settings.reverse) if settings.sort in columns else None
    if order:
        cases = sorted(cases, key=lambda case: result.scoring.spelt(getattr(case, settings.sort)), reverse=order[1])
    shown, pages = page_of(cases, settings.page, language)
    names: list[Inline] = [sorting_header(result, name, settings, language) for name in columns]
    if result.baseline:
        names.append(say("listing.baseline", language))
    if can_be_blamed(result):
        names.append(Text(say("listing.cause", language), "cause"))
    title = say("listing", language)
    rows = [cells_of(result, case, language) for case in shown]
    table = Table(title, names, rows, style="whole prose-cells", numbers=[case.row for case in shown], order=order)
    usual = "listing.read.loss" if result.scoring.is_loss else "listing.read"
    about = say("listing.read.sorted" if order else usual, language)
    share = Note(Text(say("listing.share.read", language), "muted")) if result.basis.prompts else None
    return Card(title, [share, filters(result, settings, language), table, pages], about, id="cases")


def can_be_blamed(result: Evaluation) -> bool:
    is_of_pictures = isinstance(result.cases[0].text, StoredPicture)
    return bool(result.labels) and result.scoring.reads_whole_text and not is_of_pictures


def filters(result: Evaluation, settings: Settings, language: str) -> Row:
    kinds = ("all", "wrong", "fixed", "broken") if result.baseline else ("all", "wrong")
    options = {name: say(f"listing.show.{name}", language) for name in kinds}
    items: list[Inline] = [Control("search", say("listing.search", language), settings.search, id="search")]

    def undo(label: str, id_: str, style: str, **changes: Any) -> None:
        items.append(Button(label, Choose(changes | {"page": 0}), id=id_, style=style))

    if result.accuracy is not None:
        items.append(Control("show", say("listing.show", language), settings.show, id="show", options=options))
    if cell := chosen_cell(result, settings):
        label = say("listing.cell", language, true=cell[0], predicted=cell[1])
        undo(label, "chosen-cell", "chip", true=None, predicted=None)
    if settings.slice in result.slices:
        label = say("listing.slice", language, name=settings.slice or say("slices.blank", language))
        undo(label, "chosen-slice", "chip", slice=None)
    if settings.sort != "error":
        undo(say("listing.worst", language), "worst-first", "", sort="error", reverse=False)
    return Row(items)


def sorting_header(result: Evaluation, column: str, settings: Settings, language: str) -> Link:
    """Among prompts the confidence is a share, where SigLIP's own probability for a prompt would be another number."""
    name = "share" if column == "confidence" and result.basis.prompts else column
    name = "masked" if column == "label" and result.scoring.is_loss else name
    action = Choose({"sort": column, "reverse": settings.sort == column and not settings.reverse, "page": 0})
    return Link(say(f"listing.{name}.column", language), action, id=f"sort-{column}", style="quiet")


def with_masks_marked(case: MaskedCase) -> list[str | Text]:
    """The start of the text, with each masked token marked."""
    text, reached = shortened(case.text), 0
    pieces: list[str | Text] = []
    for start, end in (each.span for each in case.masked):
        pieces += [text[reached:start], Text(text[max(start, reached) : end], "ins")]
        reached = end
    return [each for each in (*pieces, text[reached:]) if each not in ("", Text("", "ins"))]


def loss_cells(result: Evaluation, case: MaskedCase, language: str) -> list[Inline]:
    tokens = [Text(answer(result.scoring, case, each, language), "tags") for each in (case.label, case.predicted)]
    text = Link(Lines([with_masks_marked(case)]), OpenRow(case.row))
    cells: list[Inline] = [str(case.row), text, *tokens, f"{case.loss:.3f}"]
    if result.baseline:
        before = result.before.get(case.row)
        cells.append(f"{before.loss:.3f}" if isinstance(before, MaskedCase) else NOT_MEASURED)
    return cells


def cells_of(result: Evaluation, case: Case, language: str) -> list[Inline]:
    if result.scoring.is_loss and isinstance(case, MaskedCase):
        return loss_cells(result, case, language)

    def spelt(value: Any) -> Text:
        return Text(answer(result.scoring, case, value, language), "tags" if isinstance(case.label, tuple) else "")

    texts: list[Inline] = [shortened(text) for text in (case.text, case.pair) if text]
    if isinstance(case.text, StoredPicture):
        texts.insert(0, Thumbnail(case.text))
    mark = {True: Text("✓", "right"), False: Text("✗", "wrong"), None: None}[case.is_right]
    cells: list[Inline] = [
        str(case.row),
        Link(Lines(texts), OpenRow(case.row)),
        spelt(case.label),
        [mark, spelt(case.predicted)],
    ]
    if result.accuracy is not None:
        cells.append(NOT_MEASURED if case.confidence is None else f"{case.confidence:.4f}")
    if result.baseline:
        cells.append(spelt(result.before[case.row].predicted) if case.row in result.before else NOT_MEASURED)
    if can_be_blamed(result):
        label, hint = say("listing.blame", language), say("listing.blame.about", language, row=case.row)
        cells.append(Button(label, AskAboutRow("blame", case.row), style="link blame", hint=hint, reveals="data"))
    return cells
