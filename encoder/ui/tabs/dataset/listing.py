"""The table of examples: filtered, sorted, and a page at a time."""

from typing import Any, TypeVar

from encoder import STUDIES, Evaluation, analysis, data, views
from encoder.ui.events.causes import BlameExample
from encoder.ui.events.controls import Set
from encoder.ui.events.datasets import Filter, OpenExample
from encoder.ui.panels import picture
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el, field, select
from encoder.ui.screen import Screen

PAGE_ROWS = 10
Row = TypeVar("Row")


def chosen_cell(screen: Screen, result: Evaluation) -> tuple[str, str] | None:
    """The true label and the predicted one."""
    true, predicted = screen.state.listing.true, screen.state.listing.predicted
    if true is None or predicted is None or max(true, predicted) >= len(result.labels):
        return None
    return result.labels[true], result.labels[predicted]


def filtered(screen: Screen, result: Evaluation) -> list[analysis.Case]:
    """The worst first."""
    listing = screen.state.listing
    cases = result.worst_first
    if part := result.slices.get(listing.slice):  # type: ignore[arg-type]
        rows = {case.row for case in part.cases}
        cases = [case for case in cases if case.row in rows]
    if listing.show == "wrong":
        cases = [case for case in cases if not case.is_right]
    elif listing.show != "all":
        rows = {case.row for case in (result.fixed if listing.show == "fixed" else result.broken)}
        cases = [case for case in cases if case.row in rows]
    if cell := chosen_cell(screen, result):
        cases = [case for case in cases if result.in_cell(case, *cell)]
    if wanted := listing.search.strip().casefold():
        cases = [case for case in cases if wanted in f"{case.text}\n{case.pair or ''}".casefold()]
    return cases


def draw(screen: Screen, result: Evaluation, cases: list[analysis.Case]) -> Node:
    listing = screen.state.listing
    if listing.sort != "error" and (listing.sort != "confidence" or result.accuracy is not None):
        cases = sorted(
            cases, key=lambda case: result.scoring.spelt(getattr(case, listing.sort)), reverse=listing.reverse
        )
    shown, pages = page_of(screen, cases)
    columns = ["row", "text", "label", "predicted", *(["confidence"] if result.accuracy is not None else [])]
    header = [sorting_header(screen, name) for name in columns]
    if result.baseline:
        header.append(el("th", screen.say("listing.baseline"), scope="col"))
    if can_be_blamed(screen, result):
        header.append(el("th", el("span.cause", screen.say("listing.cause")), scope="col"))
    files = [case.text for case in shown if isinstance(case.text, data.StoredPicture)]
    images: dict[str, Node | None] = (
        dict(zip(files, picture.thumbnails(screen, "thumbnails", files), strict=True)) if files else {}
    )
    body = [row_of(screen, result, case, images.get(case.text)) for case in shown]
    rows = el("table", el("thead", el("tr", header)), el("tbody", body))
    return card(
        screen.say("listing"),
        el("p.muted", screen.say("listing.read" if listing.sort == "error" else "listing.read.sorted")),
        controls(screen, result),
        el(".scroll.whole.prose-cells", rows, tabindex=0, role="group", aria_label=screen.say("listing")),
        pages,
        marks="#cases",
    )


def page_of(screen: Screen, rows: list[Row]) -> tuple[list[Row], Node]:
    """The rows on the open page, and the line that says where it is and turns it."""
    last_page = max(0, len(rows) - 1) // PAGE_ROWS
    page = min(screen.state.listing.page, last_page)
    first = page * PAGE_ROWS
    shown = rows[first : first + PAGE_ROWS]
    place = screen.say("listing.place", first=first + 1, last=first + len(shown), count=len(rows))

    def turn(name: str, to: int) -> Node:
        event = Set(values={"listing.page": min(max(to, 0), last_page)})
        return button(screen.say(f"listing.{name}"), event, f"#{name}-page", aria_disabled=not 0 <= to <= last_page)

    return shown, el(
        ".row.navigation",
        el("span.muted#listed", place if rows else screen.say("listing.nothing"), role="status"),
        [turn("previous", page - 1), turn("next", page + 1)] if last_page else None,
    )


def can_be_blamed(screen: Screen, result: Evaluation) -> bool:
    return bool(result.labels) and STUDIES["blame"].applies(screen.model.readout)


def controls(screen: Screen, result: Evaluation) -> Node:
    listing = screen.state.listing
    box = el("input#search", type="text", dir="auto", live=True, on=Filter(field="search"), value=listing.search)
    kinds = ("all", "wrong", "fixed", "broken") if result.baseline else ("all", "wrong")
    options = {name: screen.say(f"listing.show.{name}") for name in kinds}
    show = select(screen.say("listing.show"), Filter(field="show"), listing.show, options, "#show")
    cell = chosen_cell(screen, result)
    let_go = Set(values={"listing.true": None, "listing.predicted": None, "listing.page": 0})
    whole = Set(values={"listing.slice": None, "listing.page": 0})
    unsort = Set(values={"listing.sort": "error", "listing.reverse": False, "listing.page": 0})
    return el(
        ".row",
        field(screen.say("listing.search"), box, ".grow"),
        result.accuracy is not None and show,
        cell and button(screen.say("listing.cell", true=cell[0], predicted=cell[1]), let_go, ".chip#chosen-cell"),
        listing.slice in result.slices
        and button(
            screen.say("listing.slice", name=listing.slice or screen.say("slices.blank")), whole, ".chip#chosen-slice"
        ),
        listing.sort != "error" and button(screen.say("listing.worst"), unsort, "#worst-first"),
    )


def sorting_header(screen: Screen, name: str) -> Node:
    listing = screen.state.listing
    is_sorted = listing.sort == name
    event = Set(values={"listing.sort": name, "listing.reverse": is_sorted and not listing.reverse, "listing.page": 0})
    direction = ("descending" if listing.reverse else "ascending") if is_sorted else None
    control = button(screen.say(f"listing.{name}.column"), event, f".quiet#sort-{name}")
    return el("th", control, scope="col", aria_sort=direction)


def row_of(screen: Screen, result: Evaluation, case: analysis.Case, thumbnail: Node | None) -> Node:
    texts: list[Node | None] = [
        el("span", views.dataset_tables.shortened(text), dir="auto") for text in (case.text, case.pair) if text
    ]
    if thumbnail:
        texts.insert(0, thumbnail)
    mark = {True: "✓", False: "✗", None: ""}[case.is_right]
    cells: list[Any] = [
        case.row,
        button(texts, OpenExample(row=case.row), ".example"),
        answer(screen, result, case, case.label),
        [el(f"b.is-{'right' if case.is_right else 'wrong'}", mark), answer(screen, result, case, case.predicted)],
    ]
    if case.confidence is not None:
        cells.append(f"{case.confidence:.4f}")
    if result.baseline:
        before = result.before.get(case.row)
        cells.append(before and answer(screen, result, case, before.predicted))
    if can_be_blamed(screen, result):
        about = screen.say("listing.blame.about", row=case.row)
        cells.append(button(screen.say("listing.blame"), BlameExample(row=case.row), ".link.blame", title=about))
    marked = ".marked" if case.row == screen.state.listing.opened else ""
    kind = "td.tags" if isinstance(case.label, tuple) else "td"
    return el(f"tr#row-{case.row}{marked}", [el(kind, cell) for cell in cells])


def answer(screen: Screen, result: Evaluation, case: analysis.Case, value: Any) -> str:
    return views.dataset_tables.answer(result.scoring, case, value, screen.language)
