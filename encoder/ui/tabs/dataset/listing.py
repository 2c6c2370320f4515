"""The table of examples: filtered, sorted, and a page at a time."""

from typing import Any

from encoder import Evaluation, analysis
from encoder.ui.events.controls import Set
from encoder.ui.events.datasets import Filter, OpenExample
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el, field, select
from encoder.ui.screen import Screen

PAGE_ROWS = 10
SHOWN_CHARACTERS = 240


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
    if listing.sort != "error":
        cases = sorted(cases, key=lambda case: getattr(case, listing.sort) or 0, reverse=listing.reverse)
    last_page = max(0, len(cases) - 1) // PAGE_ROWS
    page = min(listing.page, last_page)
    shown = cases[page * PAGE_ROWS : (page + 1) * PAGE_ROWS]
    columns = ["row", "text", "label", "predicted", *(["confidence"] if result.accuracy is not None else [])]
    header = [sorting_header(screen, name) for name in columns]
    if result.baseline:
        header.append(el("th", screen.say("listing.baseline"), scope="col"))
    rows = el("table", el("thead", el("tr", header)), el("tbody", [row_of(screen, result, case) for case in shown]))
    first = page * PAGE_ROWS
    place = screen.say("listing.place", first=first + 1, last=first + len(shown), count=len(cases))

    def turn(name: str, to: int) -> Node:
        event = Set(values={"listing.page": min(max(to, 0), last_page)})
        return button(screen.say(f"listing.{name}"), event, f"#{name}-page", aria_disabled=not 0 <= to <= last_page)

    return card(
        screen.say("listing"),
        el("p.muted", screen.say("listing.read" if listing.sort == "error" else "listing.read.sorted")),
        controls(screen, result),
        el(".scroll.whole.prose-cells", rows, tabindex=0, role="group", aria_label=screen.say("listing")),
        el(
            ".row.navigation",
            el("span.muted#listed", place if cases else screen.say("listing.nothing"), role="status"),
            [turn("previous", page - 1), turn("next", page + 1)] if last_page else None,
        ),
        marks="#cases",
    )


def controls(screen: Screen, result: Evaluation) -> Node:
    listing = screen.state.listing
    box = el("input#search", type="text", dir="auto", live=True, on=Filter(field="search"), value=listing.search)
    kinds = ("all", "wrong", "fixed", "broken") if result.baseline else ("all", "wrong")
    options = {name: screen.say(f"listing.show.{name}") for name in kinds}
    show = select(screen.say("listing.show"), Filter(field="show"), listing.show, options, "#show")
    cell = chosen_cell(screen, result)
    let_go = Set(values={"listing.true": None, "listing.predicted": None, "listing.page": 0})
    unsort = Set(values={"listing.sort": "error", "listing.reverse": False, "listing.page": 0})
    return el(
        ".row",
        field(screen.say("listing.search"), box, ".grow"),
        result.accuracy is not None and show,
        cell and button(screen.say("listing.cell", true=cell[0], predicted=cell[1]), let_go, ".chip#chosen-cell"),
        listing.sort != "error" and button(screen.say("listing.worst"), unsort, "#worst-first"),
    )


def sorting_header(screen: Screen, name: str) -> Node:
    listing = screen.state.listing
    is_sorted = listing.sort == name
    event = Set(values={"listing.sort": name, "listing.reverse": is_sorted and not listing.reverse, "listing.page": 0})
    direction = ("descending" if listing.reverse else "ascending") if is_sorted else None
    control = button(screen.say(f"listing.{name}.column"), event, f".quiet#sort-{name}")
    return el("th", control, scope="col", aria_sort=direction)


def row_of(screen: Screen, result: Evaluation, case: analysis.Case) -> Node:
    texts = [el("span", shortened(text), dir="auto") for text in (case.text, case.pair) if text]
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
    marked = ".marked" if case.row == screen.state.listing.opened else ""
    kind = "td.tags" if isinstance(case.label, tuple) else "td"
    return el(f"tr#row-{case.row}{marked}", [el(kind, cell) for cell in cells])


def answer(screen: Screen, result: Evaluation, case: analysis.Case, value: Any) -> str:
    """Of a sentence's tags, only those of the words that the model has wrong."""
    if isinstance(value, float):
        return f"{value:.3f}"
    if not isinstance(value, tuple):
        return value if result.confusion is not None else screen.say(f"listing.{value}")
    words = zip(case.text.split(" "), value, case.label, case.predicted, strict=False)
    return shortened(", ".join(f"{word}: {tag}" for word, tag, true, predicted in words if true != predicted))


def shortened(text: str) -> str:
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 1]}…"
